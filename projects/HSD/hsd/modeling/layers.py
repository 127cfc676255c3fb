"""Small building blocks, and the notation in which configs chain them.

A block is a list of layers with commas between them, such as "1x1 256, 3x3 512 stride=2". The layers are:

    KxK [CHANNELS] [stride=S] [dilation=D] [padding=P]  convolution, batch norm, ReLU
    bottleneck [CHANNELS] [stride=S]                    ResNet's residual block
    separable                                           a 5x5 depthwise and a 1x1 convolution, with a shortcut
    attention                                           a non-local block

Without CHANNELS, a layer keeps the width. Where a setting gives a block to every level, bars may part one for each,
from the finest on, as in "1x1 64 | 1x1 128". The last also serves any further levels.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import UserError
from ..ops.depthwise import DepthwiseConv


class MapShape(NamedTuple):
    channels: int
    height: int
    width: int


class BatchNorm(nn.BatchNorm2d):
    """Batch norm that also trains on one image with a 1 x 1 map, by using its running statistics there."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.numel() == self.num_features:
            return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
        return super().forward(x)


class ConvUnit(nn.Sequential):
    """Convolution, batch norm and ReLU, the last two optional. The default padding keeps the map's size."""

    def __init__(
        self,
        in_channels: int,
        channels: int,
        kernel: int,
        *,
        stride: int = 1,
        dilation: int = 1,
        padding: int | None = None,
        norm: bool = True,
        relu: bool = True,
    ) -> None:
        super().__init__()
        padding = dilation * (kernel // 2) if padding is None else padding
        self.conv = nn.Conv2d(in_channels, channels, kernel, stride, padding, dilation, bias=not norm)
        if norm:
            self.norm = BatchNorm(channels)
        else:
            # With no norm to rescale it, a deep chain needs an initialisation that keeps its variance.
            nn.init.kaiming_uniform_(self.conv.weight, nonlinearity="relu")
        if relu:
            self.relu = nn.ReLU(inplace=True)


class Bottleneck(nn.Module):
    def __init__(self, in_channels: int, channels: int, *, stride: int = 1, norm: bool = True) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            ConvUnit(in_channels, channels // 4, 1, norm=norm),
            ConvUnit(channels // 4, channels // 4, 3, stride=stride, norm=norm),
            ConvUnit(channels // 4, channels, 1, norm=norm, relu=False),
        )
        self.shortcut: nn.Module = nn.Identity()
        if stride != 1 or in_channels != channels:
            self.shortcut = ConvUnit(in_channels, channels, 1, stride=stride, norm=norm, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.residual(x) + self.shortcut(x))


class Separable(nn.Module):
    """Sees further than a 3x3 convolution, at a sixth of its arithmetic or less."""

    def __init__(self, channels: int, norm: bool = True) -> None:
        super().__init__()
        self.depthwise = DepthwiseConv(channels, channels, 5, padding=2, groups=channels, bias=False)
        self.pointwise = ConvUnit(channels, channels, 1, norm=norm, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.pointwise(self.depthwise(x)) + x, inplace=True)


class NonLocal(nn.Module):
    """Self-attention over a whole map, added to it with a weight that starts at zero. The softmax is not scaled."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query = nn.Conv2d(channels, channels // 4, 1)
        self.key = nn.Conv2d(channels, channels // 4, 1)
        self.value = nn.Conv2d(channels, channels, 1)
        self.gamma = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (f(x).flatten(2).transpose(1, 2).unsqueeze(1) for f in (self.query, self.key, self.value))
        if not torch.compiler.is_exporting():
            # The fused kernel, whose memory is linear in the map, needs all three equally wide. Zeros change no score.
            padding = (0, value.shape[-1] - key.shape[-1])
            query, key = F.pad(query, padding), F.pad(key, padding)
        attended = F.scaled_dot_product_attention(query.contiguous(), key.contiguous(), value.contiguous(), scale=1.0)
        return x + self.gamma * attended.squeeze(1).transpose(1, 2).reshape(x.shape)


class L2Norm(nn.Module):
    """Gives each cell unit length, then a learned scale for each channel."""

    def __init__(self, channels: int, scale: float = 20.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.full((channels,), scale))

    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(x.float(), dim=1).to(x.dtype) * self.weight.view(-1, 1, 1)


class Block(nn.Sequential):
    """The layers that `notation` describes. `out_channels` is what the last one gives."""

    def __init__(self, notation: str, in_channels: int, norm: bool = True) -> None:
        super().__init__()
        self.out_channels = in_channels
        for layer in filter(None, map(str.strip, notation.split(","))):
            self.append(self._build_layer(layer, norm))

    def _build_layer(self, layer: str, norm: bool) -> nn.Module:
        in_channels = self.out_channels
        if layer == "attention":
            return NonLocal(in_channels)
        if layer == "separable":
            return Separable(in_channels, norm)
        convolution = re.fullmatch(r"([1-9])x\1( +[1-9]\d*)?(?: +(?:(?:stride|dilation)=[1-9]|padding=\d))*", layer)
        bottleneck = re.fullmatch(r"bottleneck( +[1-9]\d*)?(?: +stride=[1-9])?", layer)
        options: dict[str, Any] = {name: int(value) for name, value in re.findall(r"(\w+)=(\d)", layer)}
        if convolution:
            self.out_channels = int(convolution[2] or in_channels)
            return ConvUnit(in_channels, self.out_channels, int(convolution[1]), norm=norm, **options)
        if bottleneck:
            self.out_channels = int(bottleneck[1] or in_channels)
            return Bottleneck(in_channels, self.out_channels, norm=norm, **options)
        raise UserError(
            f'The config has a layer "{layer}" that cannot be built. Layers look like "3x3 256 stride=2 dilation=1 '
            'padding=1", "bottleneck 2048 stride=2", "separable" or "attention".'
        )


def for_level(notation: str, level: int) -> str:
    return notation.split("|")[: level + 1][-1]


def block_of_width(notation: str, channels: int, key: str) -> Block:
    """A block from the setting `key`, in a place where the width must stay."""
    block = Block(notation, channels)
    if block.out_channels != channels:
        raise UserError(f'{key} must keep the {channels} channels of its level, and "{notation.strip()}" does not.')
    return block
