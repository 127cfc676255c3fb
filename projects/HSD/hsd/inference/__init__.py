"""Using a trained model. Nothing here needs Detectron2."""

from __future__ import annotations

from pathlib import Path

from .detector import Detector

__all__ = ["Detector", "load"]


def load(path: str | Path, precision: str = "auto", device: str = "auto") -> Detector:
    """Open a model file for prediction.

    Args:
        precision: "auto" uses bfloat16 on CPUs that compute it natively; "float32" never does.
        device: "auto", "cpu", "cuda" or "cuda:N".
    """
    from ..hardware import choose_device
    from .model_file import read_model_file
    from .torch_runner import TorchRunner

    model = read_model_file(Path(path))
    runner = TorchRunner(model.build_network().to(choose_device(device)), precision)
    return Detector(runner, model.class_names, model.thresholds)
