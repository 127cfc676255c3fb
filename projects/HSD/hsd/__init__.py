"""The Hierarchical Shot Detector.

`train` and `load` give a `Detector`, and `evaluate` scores one. Underneath, `add_hsd_config` prepares a Detectron2
config and registers `HSDDetector`, and `Trainer` trains one.
"""

from __future__ import annotations

import importlib
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .compatibility import TorchScriptStandIn

if TYPE_CHECKING:
    from .detections import Detections
    from .engine import HSDDetector, Trainer, add_hsd_config, eval_only
    from .engine.request import train
    from .errors import UserError
    from .inference import Detector, load
    from .inference.scoring import compare, evaluate

__version__ = "0.6.6"
__all__ = [
    "Detections",
    "Detector",
    "HSDDetector",
    "Trainer",
    "UserError",
    "add_hsd_config",
    "compare",
    "eval_only",
    "evaluate",
    "load",
    "train",
]

PRECISIONS = ("auto", "float32", "half")
COCO_MODEL = Path(__file__).parent / "pretrained/HSD-N.pth"

# The hub's client, which fetches ImageNet weights, and ONNX Runtime report on their use unless told not to.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

sys.meta_path.insert(0, TorchScriptStandIn)  # type: ignore[arg-type]

# Imported on first use: PyTorch takes seconds, and Detectron2 may be absent.
_HOMES = {
    "Detections": "detections",
    "Detector": "inference",
    "HSDDetector": "engine",
    "Trainer": "engine",
    "UserError": "errors",
    "eval_only": "engine",
    "add_hsd_config": "engine",
    "compare": "inference.scoring",
    "evaluate": "inference.scoring",
    "load": "inference",
    "train": "engine.request",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
