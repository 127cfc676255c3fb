"""Depthwise convolutions that train quickly on CPUs.

oneDNN has no fast kernel for two of their gradients, which would then take most of a MobileNet's training step.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class DepthwiseConv(nn.Conv2d):
    """The same parameters and results as its base class."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.is_cpu:
            return _Depthwise.apply(x, self.weight, self.stride[0])
        return super().forward(x)


def speed_up_depthwise(model: nn.Module) -> None:
    """Make each plain depthwise convolution in `model` a `DepthwiseConv`."""
    for conv in model.modules():
        if type(conv) is nn.Conv2d and conv.groups == conv.in_channels == conv.out_channels and conv.bias is None:
            side, stride = conv.kernel_size[0], conv.stride[0]
            plain = ((side, side), (stride, stride), (side // 2, side // 2), (1, 1), "zeros")
            if (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.padding_mode) == plain:
                conv.__class__ = DepthwiseConv


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        output = F.conv2d(x, weight, None, stride, weight.shape[-1] // 2, groups=len(weight))
        ctx.save_for_backward(x.to(output.dtype), weight)
        ctx.stride = stride
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        x, weight = ctx.saved_tensors
        batch, channels, height, width = x.shape
        side = weight.shape[-1]

        def built_in(which: int, dtype: torch.dtype) -> Tensor:
            geometry = ([ctx.stride] * 2, [side // 2] * 2, [1, 1], False, [0, 0], channels)
            tensors = (tensor.to(dtype) for tensor in (gradient, x, weight))
            return torch.ops.aten.convolution_backward(*tensors, None, *geometry, [which == 0, which == 1, False])[
                which
            ]

        # With a stride, the input's gradient is a hundred times as fast in float32 as in bfloat16.
        x_gradient = built_in(0, x.dtype if ctx.stride == 1 else weight.dtype)
        if side <= 3:
            # In bfloat16, oneDNN returns stray memory for a strided map that is one cell wide.
            return x_gradient, built_in(1, x.dtype if width > 1 else weight.dtype), None
        # A wider kernel's gradient is a forward convolution of each map with its own output's gradient.
        maps = x.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
        kernels = gradient.reshape(-1, 1, *gradient.shape[2:])
        by_image = F.conv2d(maps, kernels, padding=side // 2, dilation=ctx.stride, groups=batch * channels)
        return x_gradient, by_image[0, :, :side, :side].reshape(batch, *weight.shape).sum(0, dtype=weight.dtype), None
