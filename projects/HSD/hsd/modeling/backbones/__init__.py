"""A backbone maps (B, 3, H, W) normalised BGR images to a list of feature maps, one for each of its strides."""

from __future__ import annotations

from torch import nn

from ..architecture import TIMM, Architecture
from .imagenet import build_timm_backbone, timm_pixel_statistics
from .registered import TORCHVISION_RESNET, RegisteredBackbone


def build_backbone(architecture: Architecture, pretrained: bool = False) -> nn.Module:
    if architecture.backbone.builder == TIMM:
        return build_timm_backbone(architecture.backbone, architecture.input_size, pretrained)
    return RegisteredBackbone(architecture, pretrained)


def pixel_statistics(architecture: Architecture) -> tuple[list[float], list[float]]:
    """The BGR mean and standard deviation, from 0 to 255: the architecture's, or else what ImageNet weights expect."""
    backbone = architecture.backbone
    mean, std = timm_pixel_statistics(backbone.name if backbone.builder == TIMM else TORCHVISION_RESNET.format(50))
    return architecture.pixel_mean or mean, architecture.pixel_std or std
