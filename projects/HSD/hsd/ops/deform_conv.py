"""A 3x3 deformable convolution with one set of sampling offsets for each of a cell's N anchors.

It is linear, so sampling and weighting commute, and the two forms here and Detectron2's kernel give
the same numbers. They all take:

    features: (B, C, H, W).
    offsets: (B, N * 18, H, W), by anchor, then tap row by row, then (dy, dx); in cells, from the regular taps.
    weight: (N * O, C, 3, 3), where an anchor's outputs read only its own samples,
        or (N * O, N * C, 3, 3), where they read those of all N anchors.

and return (B, N * O, H, W). Samples are bilinear, and zero outside the map.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ..hardware import true_float32
from . import detectron2_kernel
from .boxes import take
from .sampling import sample_channels, sum_samples

logger = logging.getLogger(__name__)

TAPS = 9
BACKENDS = ("auto", "weight_first", "detectron2")

# On a CPU, sampling all C channels beats weighting first for many outputs, or for a fair number at few cells.
MANY_OUTPUTS = 48
SPARSE_MIN_OUTPUTS, SPARSE_MAX_SHARE = 16, 1 / 3


def deform_conv(
    features: Tensor, offsets: Tensor, weight: Tensor, wanted: Tensor | None = None, backend: str = "auto"
) -> Tensor:
    """Run the form that suits the device and the job.

    Args:
        wanted: (B, H, W), the cells whose outputs will be read. The others may come back as zeros.
        backend: "detectron2" for its CUDA kernel, and "weight_first" for either form in plain PyTorch.
    """
    if backend == "detectron2" and (not features.is_cuda or kernel_is_sound(features.device)):
        return detectron2_kernel.modulated_deform_conv(features, offsets, weight)
    # Counting cells would stall a GPU, and a graph cannot branch on the count. A trace cannot see into a `Function`.
    if not features.is_cpu or torch.compiler.is_exporting() or torch.jit.is_tracing():
        return weight_first(features, offsets, weight)
    outputs = weight.shape[0] // _num_anchors(offsets)
    if wanted is not None and outputs >= SPARSE_MIN_OUTPUTS and wanted.sum() <= SPARSE_MAX_SHARE * wanted.numel():
        return _only_at(features, offsets, weight, wanted)
    return (_SampleFirstOnCpu.apply if outputs >= MANY_OUTPUTS else weight_first)(features, offsets, weight)


def weight_first(features: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
    """Make each tap's share of each output with a 1x1 convolution, sample those, and sum the taps."""
    channels, groups = features.shape[1], _num_groups(features, _num_anchors(offsets), weight)
    by_tap = weight.reshape(groups, weight.shape[0] // groups, -1, channels, TAPS).permute(0, 2, 4, 1, 3)
    shares = F.conv2d(features, by_tap.reshape(-1, channels, 1, 1))
    return sum_samples(shares, sample_positions(offsets), groups)


def sample_first(features: Tensor, offsets: Tensor, weight: Tensor, cells: Tensor) -> Tensor:
    """Sample every channel at (B, M) indices among the H * W cells, and multiply once. Gives (B, M, N * O)."""
    return _sample_and_weigh(features, take(_positions_by_cell(offsets), cells), weight)


def _sample_and_weigh(features: Tensor, positions: Tensor, weight: Tensor, image: Tensor | None = None) -> Tensor:
    """(B, M, N * O) from (B, M, N * 9, 2) positions; `image` is as in `sample_channels`."""
    groups = _num_groups(features, positions.shape[2] // TAPS, weight)
    # By group, then tap, then anchor: the order of a channels-last weight, which then needs no copy.
    ordered = positions.unflatten(2, (groups, -1, TAPS)).transpose(3, 4).flatten(2, 4)
    kernels = weight.permute(0, 2, 3, 1).reshape(groups, -1, TAPS * weight.shape[1])
    samples = sample_channels(features, ordered, image).reshape(-1, groups, kernels.shape[2])
    values = samples.transpose(0, 1) @ kernels.transpose(1, 2)
    return values.transpose(0, 1).reshape(*positions.shape[:2], weight.shape[0])


def _at(features: Tensor, offsets: Tensor, weight: Tensor, places: tuple[Tensor, ...]) -> Tensor:
    """(M, N * O), at the (M,) images, rows and columns of `places`."""
    image, row, column = places
    regular = _regular_positions(offsets).permute(2, 3, 0, 1)[row, column]
    positions = regular + offsets.permute(0, 2, 3, 1)[places].view_as(regular)
    return _sample_and_weigh(features, positions.unsqueeze(1), weight, image).squeeze(1)


def _only_at(features: Tensor, offsets: Tensor, weight: Tensor, wanted: Tensor) -> Tensor:
    """(B, N * O, H, W), which is zero outside the (B, H, W) mask `wanted`."""
    places = wanted.nonzero(as_tuple=True)
    result = features.new_zeros(*wanted.shape, len(weight)).index_put_(places, _at(features, offsets, weight, places))
    return result.permute(0, 3, 1, 2)


class _SampleFirstOnCpu(torch.autograd.Function):
    """Every cell in the forward pass, but in the backward pass only those that the loss read, which are few."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(features, offsets, weight)
        # One image's samples fit in the cache.
        by_cell = [
            _sample_and_weigh(image, _positions_by_cell(own), weight)
            for image, own in zip(features.split(1), offsets.split(1), strict=True)
        ]
        return torch.cat(by_cell).unflatten(1, features.shape[2:]).permute(0, 3, 1, 2)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        inputs = features, offsets, weight = [tensor.detach().requires_grad_() for tensor in ctx.saved_tensors]
        by_cell = gradient.permute(0, 2, 3, 1)
        places = by_cell.norm(dim=-1).nonzero(as_tuple=True)
        with torch.enable_grad():
            return torch.autograd.grad(_at(features, offsets, weight, places), inputs, by_cell[places])


@cache
def kernel_is_sound(device: torch.device) -> bool:
    """Whether Detectron2's kernel gives PyTorch's numbers here. If built for other GPUs, it only prints a line."""
    with torch.inference_mode(False), torch.enable_grad(), true_float32():
        generator = torch.Generator().manual_seed(0)
        shapes = (2, 4, 5, 7), (2, 3 * 2 * TAPS, 5, 7), (6, 4, 3, 3)
        inputs = [torch.randn(shape, generator=generator).to(device).requires_grad_() for shape in shapes]

        def outputs_and_gradients(form: Callable[..., Tensor]) -> Tensor:
            outputs = form(*inputs)
            return torch.cat([x.flatten() for x in (outputs, *torch.autograd.grad(outputs.sin().sum(), inputs))])

        try:
            theirs = outputs_and_gradients(detectron2_kernel.modulated_deform_conv)
            if torch.allclose(theirs, outputs_and_gradients(weight_first), atol=1e-3, rtol=1e-3):
                return True
            fault = "gives wrong numbers"
        except (ImportError, RuntimeError) as error:
            fault = f"fails ({error})"
    logger.warning("On %s, Detectron2's deformable convolution %s, so the PyTorch form is used.", device, fault)
    return False


def sample_positions(offsets: Tensor) -> Tensor:
    """(B, N * 18, H, W) offsets to (B, N * 9, 2, H, W) positions y, x, where a cell's centre is at its index."""
    return _by_tap(offsets) + _regular_positions(offsets)


def _positions_by_cell(offsets: Tensor) -> Tensor:
    return sample_positions(offsets).flatten(3).permute(0, 3, 1, 2)


def cap_at_border(offsets: Tensor) -> Tensor:
    """Rewrite offsets so that zero-padded sampling follows the border rule of the authors' release.

    There, a sample outside [0, H) x [0, W) is zero, and one past the last centre reads that centre.
    """
    regular, by_tap = _regular_positions(offsets), _by_tap(offsets)
    # The middle tap of the last cell. Making a tensor of the sides would wait for a GPU.
    size = regular[TAPS // 2, :, -1:, -1:] + 1
    positions = regular + by_tap
    inside = (positions >= 0) & (positions < size)
    far_outside = -2 - regular
    return torch.where(inside, torch.minimum(by_tap, size - 1 - regular), far_outside).flatten(1, 2)


def _by_tap(offsets: Tensor) -> Tensor:
    return offsets.reshape(-1, _num_anchors(offsets) * TAPS, 2, offsets.shape[2], offsets.shape[3])


def _regular_positions(offsets: Tensor) -> Tensor:
    """(N * 9, 2, H, W): where an ordinary 3x3 convolution samples."""
    # A compiler works on tensors without values, which must not stay in the cache.
    grid = _regular_grid if torch.compiler.is_compiling() else _cached_grid
    return grid(_num_anchors(offsets), offsets.shape[2], offsets.shape[3], offsets.device)


def _regular_grid(anchors: int, height: int, width: int, device: torch.device) -> Tensor:
    taps = torch.arange(anchors * TAPS, device=device).view(-1, 1, 1) % TAPS
    rows = torch.arange(height, device=device).view(-1, 1) + taps // 3 - 1
    columns = torch.arange(width, device=device) + taps % 3 - 1
    return torch.stack(torch.broadcast_tensors(rows, columns), dim=1).float()


# The cached tensor may be used in training after a first use in inference.
_cached_grid = cache(torch.inference_mode(False)(_regular_grid))


def _num_anchors(offsets: Tensor) -> int:
    return offsets.shape[1] // (2 * TAPS)


def _num_groups(features: Tensor, anchors: int, weight: Tensor) -> int:
    return anchors * features.shape[1] // weight.shape[1]
