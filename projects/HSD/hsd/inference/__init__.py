"""Using a trained model. Nothing here needs Detectron2, and an exported file does not need PyTorch either."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from .. import COCO_MODEL, PRECISIONS
from ..errors import UserError
from .detector import Detector

__all__ = ["Detector", "load"]


def load(
    path: str | Path = COCO_MODEL, precision: str = "auto", *, device: str = "auto", runtime: str = "auto"
) -> Detector:
    """Open a model file, or a file from `hsd export`, for prediction.

    Args:
        path: by default, the shipped HSD-N, which knows COCO's classes.
        precision: "auto" uses bfloat16 on CPUs that compute it natively, "half" uses 16 bits on GPUs too, and
            "float32" never does.
        device: "auto", "cpu", "cuda" or "cuda:N". On a GPU, an exported file needs ONNX Runtime's CUDA build.
        runtime: for an exported file: "openvino", "onnxruntime", or "auto" for the faster of those installed.
            For a model file: "pytorch", which "auto" means, or "cuda-graph" to replay the network on a GPU.
    """
    if precision not in PRECISIONS:
        raise UserError(f'The precision is "auto", "float32" or "half", not "{precision}".')
    if Path(path).suffix.lower() == ".onnx":
        from .runtimes.exported import open_exported

        exported = open_exported(Path(path), precision, runtime, device)
        metadata = exported.metadata
        tile = metadata.tiling["tile"] if metadata.tiling else 0
        return Detector(
            exported, metadata.names, metadata.thresholds, tile, metadata.resizing, metadata.trained_on, path=Path(path)
        )

    if runtime not in ("auto", "pytorch", "cuda-graph"):
        raise UserError(
            f'A model file runs in "pytorch" or "cuda-graph", not in "{runtime}". '
            "For OpenVINO or ONNX Runtime, load the file that `hsd export` makes of it."
        )

    from ..hardware import choose_device
    from .model_file import read_model_file
    from .runtimes.pytorch import TorchRunner

    model = read_model_file(Path(path))
    runner = TorchRunner(model.build_network().to(choose_device(device)), precision, runtime == "cuda-graph")
    about = model.architecture
    return Detector(
        runner,
        model.class_names,
        model.thresholds,
        about.tile,
        about.resizing,
        model.trained_on,
        path=Path(path),
        model_file=replace(model, training=None),
    )
