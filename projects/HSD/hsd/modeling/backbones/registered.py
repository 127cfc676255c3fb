"""Backbones from Detectron2's registry: its ResNet and FPN, and a researcher's own."""

from __future__ import annotations

import re
from functools import reduce
from typing import Any

from torch import Tensor, nn

from ...compatibility import require_detectron2
from ...errors import UserError
from ...settings import to_settings
from ..architecture import Architecture
from .imagenet import create_timm_model, swap_red_and_blue

TORCHVISION_RESNET = "resnet{}.tv_in1k"
# Detectron2's names for a ResNet's tensors to torchvision's.
RENAMES = {
    r"^stem\.": "",
    r"^res(\d)": lambda match: f"layer{int(match[1]) - 1}",
    r"conv(\d)\.norm": r"bn\1",
    r"shortcut\.norm": "downsample.1",
    r"shortcut": "downsample.0",
}


class RegisteredBackbone(nn.Module):
    """Gives the maps at the wanted strides. With `pretrained`, a Detectron2 ResNet in it gets torchvision's weights."""

    def __init__(self, architecture: Architecture, pretrained: bool) -> None:
        super().__init__()
        require_detectron2()
        from detectron2.layers import ShapeSpec
        from detectron2.modeling import BACKBONE_REGISTRY, ResNet

        name, strides = architecture.backbone.builder, architecture.backbone.strides
        if name not in BACKBONE_REGISTRY:
            raise UserError(
                f"MODEL.BACKBONE.NAME is {name}, which is not in Detectron2's BACKBONE_REGISTRY. Import the module "
                'that registers it first, or choose "timm".'
            )
        # HSD freezes any backbone itself, and leaves its tensors' names as they are.
        cfg = _as_config(architecture.backbone_config | to_settings(architecture) | {"MODEL.BACKBONE.FREEZE_AT": 0})
        try:
            self.model = BACKBONE_REGISTRY.get(name)(cfg, ShapeSpec(channels=3))
        except (AssertionError, KeyError) as error:  # how Detectron2's builders refuse their settings
            raise UserError(f"{name} cannot be built from this config: {error!r}") from error
        at_stride = {shape.stride: feature for feature, shape in self.model.output_shape().items()}
        if not at_stride.keys() >= set(strides):
            raise UserError(
                f"{name} gives maps at the strides {list(at_stride)}, but MODEL.HSD.TRUNK.STRIDES asks for {strides}. "
                "Change that key, or the backbone's outputs, such as MODEL.RESNETS.OUT_FEATURES."
            )
        self.features = [at_stride[stride] for stride in strides]
        for module in self.model.modules():
            if pretrained and isinstance(module, ResNet):
                _load_imagenet(module, cfg.MODEL.RESNETS.DEPTH)

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.model(images)
        return [maps[feature] for feature in self.features]


def _as_config(values: dict[str, Any]) -> Any:
    from detectron2.config import CfgNode, get_cfg

    cfg = get_cfg()
    for key, value in values.items():
        *parents, name = key.split(".")
        reduce(lambda node, child: node.setdefault(child, CfgNode()), parents, cfg)[name] = value
    return cfg


def _load_imagenet(resnet: nn.Module, depth: int) -> None:
    source = TORCHVISION_RESNET.format(depth)
    theirs = create_timm_model(source, pretrained=True).state_dict()
    for name, tensor in resnet.state_dict().items():
        their_name = reduce(lambda text, rule: re.sub(*rule, text), RENAMES.items(), name)  # type: ignore[call-overload]
        if their_name not in theirs or theirs[their_name].shape != tensor.shape:
            raise UserError(
                f"The ImageNet weights of {source} do not fit this ResNet's {name}. Set MODEL.HSD.TRUNK.PRETRAINED "
                "False, or take such a backbone from timm."
            )
        tensor.copy_(theirs[their_name])
    swap_red_and_blue(resnet)
