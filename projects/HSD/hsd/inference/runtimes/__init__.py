"""What runs a network behind a `Detector`: PyTorch for a model file, ONNX Runtime or OpenVINO for an export."""
