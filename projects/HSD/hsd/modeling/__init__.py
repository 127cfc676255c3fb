"""The network and its losses in plain PyTorch. Only a backbone from Detectron2's registry needs Detectron2."""

from .architecture import Architecture
from .head import StageOutput
from .losses import Targets, detection_losses
from .network import Network

__all__ = ["Architecture", "Network", "StageOutput", "Targets", "detection_losses"]
