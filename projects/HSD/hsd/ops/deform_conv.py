"""A 3x3 deformable convolution with one set of sampling offsets for each of a cell's N anchors.

It is linear, so sampling and weighting commute, and the three forms here give the same numbers. They all take:

    features: (B, C, H, W).
    offsets: (B, N * 18, H, W), by anchor, then tap row by row, then (dy, dx); in cells, from the regular taps.
    weight: (N * O, C, 3, 3), where an anchor's outputs read only its own samples,
        or (N * O, N * C, 3, 3), where they read those of all N anchors.

and return (B, N * O, H, W). Samples are bilinear, and zero outside the map.
"""

from __future__ import annotations

from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .sampling import bilinear_corners, sum_samples

TAPS = 9
BACKENDS = ("auto", "weight_first")

# Sampling all C channels at chosen cells beats weighting first only for many outputs at few cells.
SPARSE_MIN_OUTPUTS = 16
SPARSE_MAX_SHARE = 1 / 3


def deform_conv(
    features: Tensor, offsets: Tensor, weight: Tensor, wanted: Tensor | None = None, backend: str = "auto"
) -> Tensor:
    """Run the form that suits the device and the job.

    Args:
        wanted: (B, H, W), the cells whose outputs will be read. The others may come back as zeros.
        backend: "auto" uses Detectron2's kernel on CUDA, where it is installed.
    """
    if features.is_cuda and backend == "auto" and has_cuda_kernel():
        from detectron2.layers.deform_conv import modulated_deform_conv

        return modulated_deform_conv(*modulated_arguments(features, offsets, weight).values())
    outputs = weight.shape[0] // _num_anchors(offsets)
    # Counting cells would stall a GPU, and an exported graph cannot branch on the count.
    may_skip = outputs >= SPARSE_MIN_OUTPUTS and features.is_cpu and not torch.onnx.is_in_onnx_export()
    if wanted is not None and may_skip and wanted.sum() <= SPARSE_MAX_SHARE * wanted.numel():
        return sample_first(features, offsets, weight, wanted)
    return weight_first(features, offsets, weight)


def weight_first(features: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
    """Make each tap's share of each output with a 1x1 convolution, sample those, and sum the taps."""
    channels, groups = int(features.shape[1]), _num_groups(features, offsets, weight)
    by_tap = weight.reshape(groups, int(weight.shape[0]) // groups, -1, channels, TAPS).permute(0, 2, 4, 1, 3)
    shares = F.conv2d(features, by_tap.reshape(-1, channels, 1, 1))
    return sum_samples(shares, sample_positions(offsets), groups)


def sample_first(features: Tensor, offsets: Tensor, weight: Tensor, wanted: Tensor) -> Tensor:
    """Sample every channel at the M cells of the (B, H, W) mask `wanted`, and multiply once. Other cells are zero."""
    batch, channels, height, width = features.shape
    groups = _num_groups(features, offsets, weight)
    image, row, column = wanted.nonzero(as_tuple=True)
    # (M, groups, 9, anchors a group, 2): the order of a channels-last weight, which then needs no copy.
    positions = sample_positions(offsets)[image, :, :, row, column].unflatten(1, (groups, -1, TAPS)).transpose(2, 3)

    cells, nearness = bilinear_corners(positions, image, height, width)
    table = features.permute(0, 2, 3, 1).reshape(-1, channels)
    samples = F.embedding_bag(cells.reshape(-1, 4), table, per_sample_weights=nearness.reshape(-1, 4), mode="sum")

    kernels = weight.permute(0, 2, 3, 1).reshape(groups, -1, TAPS * weight.shape[1])
    values = torch.einsum("mgi,goi->mgo", samples.view(len(image), groups, kernels.shape[2]), kernels)
    result = features.new_zeros(batch, height, width, weight.shape[0])
    result[image, row, column] = values.flatten(1)
    return result.permute(0, 3, 1, 2)


def modulated_arguments(features: Tensor, offsets: Tensor, weight: Tensor) -> dict[str, Any]:
    """The arguments, in order, of the function behind Detectron2's `ModulatedDeformConv`, which needs them dense."""
    anchors = _num_anchors(offsets)
    return {
        "input": features.repeat(1, anchors, 1, 1).contiguous(),
        "offset": offsets.contiguous(),
        "mask": offsets.new_ones(offsets.shape[0], anchors * TAPS, *offsets.shape[2:]),
        "weight": weight.contiguous(),
        "bias": None,
        "stride": 1,
        "padding": 1,
        "dilation": 1,
        "groups": _num_groups(features, offsets, weight),
        "deformable_groups": anchors,
    }


@cache
def has_cuda_kernel() -> bool:
    if find_spec("detectron2") is None:
        return False
    from detectron2 import _C

    return bool(_C.has_cuda())


def sample_positions(offsets: Tensor) -> Tensor:
    """(B, N * 18, H, W) offsets to (B, N * 9, 2, H, W) positions y, x, where a cell's centre is at its index."""
    return _by_tap(offsets) + _regular_positions(offsets)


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
    return offsets.reshape(-1, _num_anchors(offsets) * TAPS, 2, int(offsets.shape[2]), int(offsets.shape[3]))


def _regular_positions(offsets: Tensor) -> Tensor:
    """(N * 9, 2, H, W): where an ordinary 3x3 convolution samples."""
    return _regular_grid(_num_anchors(offsets), int(offsets.shape[2]), int(offsets.shape[3]), offsets.device)


@cache
def _regular_grid(anchors: int, height: int, width: int, device: torch.device) -> Tensor:
    taps = np.indices((3, 3)).reshape(2, TAPS).T - 1
    grid = np.tile(taps, (anchors, 1))[:, :, None, None] + np.indices((height, width))
    # The cached tensor may be used in training after a first use in inference.
    with torch.inference_mode(False):
        return torch.tensor(grid, dtype=torch.float32, device=device)


def _num_anchors(offsets: Tensor) -> int:
    return int(offsets.shape[1]) // (2 * TAPS)


def _num_groups(features: Tensor, offsets: Tensor, weight: Tensor) -> int:
    return _num_anchors(offsets) * int(features.shape[1]) // int(weight.shape[1])
