"""The network in plain PyTorch. Nothing here reads a config or needs Detectron2."""

from .architecture import Architecture, EnhanceSpec, SelectionSpec, StageSpec, TopDownSpec, TrunkSpec
from .losses import Criterion, Targets, detection_losses
from .network import Network

__all__ = [
    "Architecture",
    "Criterion",
    "EnhanceSpec",
    "Network",
    "SelectionSpec",
    "StageSpec",
    "Targets",
    "TopDownSpec",
    "TrunkSpec",
    "detection_losses",
]
