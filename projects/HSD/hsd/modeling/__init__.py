"""The network in plain PyTorch. Nothing here reads a config or needs Detectron2."""

from .architecture import Architecture, EnhanceSpec, SelectionSpec, StageSpec, TopDownSpec, TrunkSpec
from .losses import LossSpec, Targets, detection_losses
from .network import Network

__all__ = [
    "Architecture",
    "EnhanceSpec",
    "LossSpec",
    "Network",
    "SelectionSpec",
    "StageSpec",
    "Targets",
    "TopDownSpec",
    "TrunkSpec",
    "detection_losses",
]
