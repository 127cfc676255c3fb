"""Eight-bit weights and activations for a graph's body, by ONNX Runtime's quantiser."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

# Attention, and the head with its boxes and sample positions, stay in floating point.
QUANTIZED_OPERATORS = ["Conv", "ConvTranspose", "Add", "Relu", "Clip", "MaxPool", "Concat", "Resize"]


class _Pictures(quantization.CalibrationDataReader):
    def __init__(self, images: Iterable[np.ndarray]) -> None:
        self.feeds = ({"image": image[None]} for image in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def quantize(graph: onnx.ModelProto, images: Iterable[np.ndarray]) -> onnx.ModelProto:
    """Calibrate on (H, W, 3) BGR images, and return a graph in the standard quantise-dequantise form."""
    body = [node.name for node in graph.graph.node if "/body/" in node.name and node.op_type in QUANTIZED_OPERATORS]
    # The quantiser gives advice that does not apply here, and would give the root logger a handler to print it.
    silence = logging.NullHandler()
    logging.root.addHandler(silence)
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
            onnx.save(graph, source)
            quantization.quantize_static(
                source,
                target,
                _Pictures(images),
                op_types_to_quantize=QUANTIZED_OPERATORS,
                nodes_to_quantize=body,
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                # With all eight bits in the weights, sums overflow on x86 processors that lack VNNI.
                reduce_range=True,
            )
            return onnx.load(target)
    finally:
        logging.root.removeHandler(silence)
