"""ImageNet networks that give feature maps: SSD's form of VGG16, and anything in timm. All of them read BGR."""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Sequence
from typing import Any

import timm
import torch
from huggingface_hub import try_to_load_from_cache
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import UserError
from ...ops.depthwise import speed_up_depthwise
from ..architecture import BackboneSettings
from ..layers import ConvUnit, L2Norm


class VGG16(nn.Module):
    """Gives conv4_3 at stride 8 and fc7 at stride 16. fc6 and fc7 are convolutions."""

    def __init__(self, settings: BackboneSettings, pretrained: bool) -> None:
        super().__init__()
        if settings.strides != [8, 16]:
            raise UserError(f"VGG16 needs MODEL.HSD.TRUNK.STRIDES [8, 16], not {settings.strides}.")
        self.to_conv4 = nn.Sequential(
            *_vgg_convolutions(3, 64, 2),
            nn.MaxPool2d(2),
            *_vgg_convolutions(64, 128, 2),
            nn.MaxPool2d(2),
            *_vgg_convolutions(128, 256, 3),
            nn.MaxPool2d(2, ceil_mode=True),
            *_vgg_convolutions(256, 512, 3),
        )
        self.to_fc7 = nn.Sequential(
            nn.MaxPool2d(2),
            *_vgg_convolutions(512, 512, 3),
            nn.MaxPool2d(3, stride=1, padding=1),
            ConvUnit(512, 1024, 3, dilation=settings.fc6_dilation, norm=False),
            ConvUnit(1024, 1024, 1, norm=settings.fc7_norm),
        )
        self.conv4_norm = L2Norm(512) if settings.l2_norm else nn.Identity()
        if pretrained:
            self._copy_classifier(create_timm_model(settings.name, pretrained=True))

    @torch.no_grad()
    def _copy_classifier(self, classifier: nn.Module) -> None:
        *convolutions, fc6, fc7 = ((conv.weight, conv.bias) for conv in _convolutions(classifier))
        # As SSD does: every fourth channel, and every third of the 7x7 taps.
        subsampled = [(fc6[0][::4, :, ::3, ::3], fc6[1][::4]), (fc7[0][::4, ::4], fc7[1][::4])]  # type: ignore[index]
        for conv, (weight, bias) in zip(_convolutions(self), convolutions + subsampled, strict=True):
            conv.weight.copy_(weight)
            if conv.bias is not None and bias is not None:
                conv.bias.copy_(bias)

    def forward(self, images: Tensor) -> list[Tensor]:
        conv4 = self.to_conv4(images)
        return [self.conv4_norm(conv4), self.to_fc7(conv4)]


class TimmBackbone(nn.Module):
    """Gives a timm model's last map at each of the wanted strides."""

    def __init__(self, settings: BackboneSettings, input_size: Sequence[int], pretrained: bool) -> None:
        super().__init__()
        options: dict[str, Any] = {"features_only": True}
        if max(settings.strides) < 32:
            options["output_stride"] = max(settings.strides)
        if _pretrained_config(settings.name).fixed_input_size:
            options["img_size"] = tuple(input_size)
        self.model = create_timm_model(settings.name, pretrained=pretrained, **options)
        speed_up_depthwise(self.model)
        self.channels_last = getattr(self.model, "output_fmt", None) == "NHWC"

        reductions = self.model.feature_info.reduction()
        last_at = {reduction: index for index, reduction in enumerate(reductions)}
        self.sizes: list[list[int]] | None = None
        if all(stride in last_at for stride in settings.strides):
            self.indices = [last_at[stride] for stride in settings.strides]
        elif len(reductions) >= len(settings.strides):
            # A plain vision transformer has one stride throughout: its last maps are resized into a pyramid.
            self.indices = list(range(len(reductions)))[-len(settings.strides) :]
            self.sizes = [[math.ceil(side / stride) for side in input_size] for stride in settings.strides]
        else:
            raise UserError(f"{settings.name} has maps at strides {reductions}, too few for MODEL.HSD.TRUNK.STRIDES.")

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.model(images)
        maps = [maps[index].permute(0, 3, 1, 2) if self.channels_last else maps[index] for index in self.indices]
        if self.sizes is not None:
            maps = [F.interpolate(x, size, mode="bilinear") for x, size in zip(maps, self.sizes, strict=True)]
        return maps


def build_timm_backbone(settings: BackboneSettings, input_size: Sequence[int], pretrained: bool) -> nn.Module:
    is_vgg16 = settings.name.partition(".")[0] == "vgg16"
    backbone = VGG16(settings, pretrained) if is_vgg16 else TimmBackbone(settings, input_size, pretrained)
    if pretrained:
        swap_red_and_blue(backbone)
    return backbone


def swap_red_and_blue(backbone: nn.Module) -> None:
    """ImageNet weights expect RGB. Swapping them once is cheaper than swapping every image."""
    for conv in _convolutions(backbone):
        if conv.in_channels == 3:
            conv.weight.data = conv.weight.data.flip(1)


def timm_pixel_statistics(name: str) -> tuple[list[float], list[float]]:
    """The BGR mean and standard deviation, from 0 to 255, that a timm model's weights expect."""
    config = _pretrained_config(name)
    return [255 * value for value in config.mean[::-1]], [255 * value for value in config.std[::-1]]


def _pretrained_config(name: str) -> Any:
    # timm would fetch "hf-hub:" and read "local-dir:" names, which a model file must not be able to ask for.
    if ":" not in name and timm.is_model(name):
        with contextlib.suppress(RuntimeError):  # an unknown tag
            return timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    raise UserError(f'timm has no model "{name}". Set MODEL.HSD.TRUNK.NAME to one of timm.list_pretrained().')


def create_timm_model(name: str, pretrained: bool, **options: Any) -> Any:
    # It would warn that the classifier's weights go unused.
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
    try:
        return timm.create_model(
            name, pretrained, pretrained_cfg_overlay=_cached(name) if pretrained else None, **options
        )
    except Exception as error:  # the hub's client and timm's builders raise many unrelated types
        if pretrained:
            create_timm_model(name, pretrained=False, **options)
            raise UserError(
                f"The ImageNet weights of {name} could not be downloaded from huggingface.co: {error}\n"
                "Check the network and the free disk space, or set MODEL.HSD.TRUNK.PRETRAINED False."
            ) from error
        raise UserError(f"timm cannot build {name} with {options}: {error}") from error


def _cached(name: str) -> dict[str, str] | None:
    """Point timm at weights that were downloaded before. Left to itself, it asks the hub about them on every run."""
    config = _pretrained_config(name)
    repository, _, revision = (config.hf_hub_id or "").partition("@")
    for file in [config.hf_hub_filename] if config.hf_hub_filename else ["model.safetensors", "pytorch_model.bin"]:
        if repository and isinstance(path := try_to_load_from_cache(repository, file, revision=revision or None), str):
            return {"file": path}
    return None


def _vgg_convolutions(in_channels: int, channels: int, count: int) -> list[nn.Module]:
    return [ConvUnit(channels if index else in_channels, channels, 3, norm=False) for index in range(count)]


def _convolutions(model: nn.Module) -> list[nn.Conv2d]:
    return [module for module in model.modules() if isinstance(module, nn.Conv2d)]
