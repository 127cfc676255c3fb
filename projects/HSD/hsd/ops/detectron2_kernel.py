"""Detectron2's CUDA kernel for the deformable convolution, given what it demands.

It reads raw pointers and makes views, so every tensor must be dense and channels-first, the incoming gradient too.
It has no bfloat16 and ignores autocast, and it needs the channels once for each group of offsets.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..errors import UserError


def modulated_deform_conv(features: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
    """As the forms in `deform_conv`."""
    from detectron2.layers.deform_conv import modulated_deform_conv as kernel

    try:
        return _DenseGradient.apply(kernel(*modulated_arguments(features, offsets, weight).values()))
    except NotImplementedError as error:
        raise UserError(
            f'MODEL.HSD.DEFORM_BACKEND is "detectron2", whose kernel does not run on {features.device}. Use "auto".'
        ) from error


def modulated_arguments(features: Tensor, offsets: Tensor, weight: Tensor) -> dict[str, Any]:
    """The arguments, in order, of the function behind Detectron2's `ModulatedDeformConv`."""
    anchors = offsets.shape[1] // (2 * weight.shape[2:].numel())
    return {
        "input": features.repeat(1, anchors, 1, 1).contiguous(),
        "offset": offsets.contiguous(),
        "mask": offsets.new_ones(offsets.shape[0], offsets.shape[1] // 2, *offsets.shape[2:]),
        "weight": weight.contiguous(),
        "bias": None,
        "stride": 1,
        "padding": 1,
        "dilation": 1,
        "groups": anchors * features.shape[1] // weight.shape[1],
        "deformable_groups": anchors,
    }


class _DenseGradient(torch.autograd.Function):
    """Changes nothing but the layout of the gradient, which the head hands back channels-last."""

    @staticmethod
    def forward(ctx: Any, outputs: Tensor) -> Tensor:
        return outputs.view_as(outputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient.contiguous()
