"""Convolutions for prediction on x86 CPUs, whose weights are put into oneDNN's layout once and not on every call.

The two operators are those that `torch.compile` emits, without its minute of compiling.
"""

from __future__ import annotations

import platform
from typing import Any

import torch
from torch import Tensor, nn

from ...modeling.folding import PLAIN_CONVOLUTIONS
from ...modeling.layers import ConvUnit
from ...ops import winograd

# On narrower maps the transforms cost more than they save; on smaller ones, reading four times the weights does.
WINOGRAD_MIN_CHANNELS, WINOGRAD_MIN_CELLS = 128, 1000


class PackedConv(nn.Module):
    """Stands in for `conv`, and for a ReLU after it. It packs on first use, when the map's size is known."""

    def __init__(self, conv: nn.Conv2d, relu: bool) -> None:
        super().__init__()
        self.conv, self.relu = conv, relu
        self.packed: dict[bool, Tensor] = {}
        is_plain_3x3 = (conv.kernel_size, conv.stride, conv.dilation, conv.padding) == ((3, 3), (1, 1), (1, 1), (1, 1))
        is_wide = conv.groups == 1 and min(conv.in_channels, conv.out_channels) >= WINOGRAD_MIN_CHANNELS
        self.suits_winograd = is_plain_3x3 and is_wide and conv.weight.dtype == torch.float32

    def forward(self, x: Tensor) -> Tensor:
        conv, (height, width) = self.conv, x.shape[2:]
        in_tiles = self.suits_winograd and height * width >= WINOGRAD_MIN_CELLS
        geometry: tuple[Any, ...] = (conv.padding, conv.stride, conv.dilation, conv.groups)
        if in_tiles:
            x, geometry = winograd.transform_tiles(x), ((0, 0), (1, 1), (1, 1), winograd.GROUPS)
        if in_tiles not in self.packed:
            weight = winograd.transform_kernel(conv.weight) if in_tiles else conv.weight
            self.packed[in_tiles] = torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, list(x.shape))
        bias, activation = (None, "none") if in_tiles else (conv.bias, "relu" if self.relu else "none")
        x = torch.ops.mkldnn._convolution_pointwise(x, self.packed[in_tiles], bias, *geometry, activation, [], "")
        if not in_tiles:
            return x
        x = winograd.restore_tiles(x, height, width)
        if conv.bias is not None:
            x += conv.bias.view(-1, 1, 1)
        return x.relu_() if self.relu else x

    def __getstate__(self) -> dict[str, Any]:
        """Packed tensors can be neither copied nor pickled."""
        return self.__dict__ | {"packed": {}}


def pack_convolutions(body: nn.Module) -> None:
    """Rewrite a body on a CPU in place, once its batch norms are folded and its precision is set."""
    if platform.machine() not in ("x86_64", "AMD64") or not torch.backends.mkldnn.is_available():
        return
    for parent in list(body.modules()):
        children: dict[str, Any] = dict(parent.named_children())
        for name, conv in children.items():
            if type(conv) in PLAIN_CONVOLUTIONS and conv.padding_mode == "zeros" and not isinstance(conv.padding, str):
                is_followed = isinstance(parent, ConvUnit) and not isinstance(children.get("norm"), nn.BatchNorm2d)
                relu = is_followed and "relu" in children
                parent.register_module(name, PackedConv(conv, relu))
                if relu:
                    parent.register_module("relu", nn.Identity())
