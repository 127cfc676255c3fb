"""Bilinear sampling, with zeros outside the map. A position is y, x, and a cell's centre is at its index."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


def bilinear_corners(positions: Tensor, image: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """The four cells around each of (M, ..., 2) positions in the (M,) images of a batch.

    Returns:
        Their (M, ..., 4) indices among the B * H * W cells, and their weights, which are 0 outside the map.
    """
    rows, columns = map(_neighbours, positions.unbind(-1), (height, width))
    first_row = image.view(-1, *[1] * (positions.ndim - 2)) * height
    starts = [((first_row + row) * width, nearness) for row, nearness in rows]
    corners = [(start + column, down * across) for start, down in starts for column, across in columns]
    cells, weights = (torch.stack(own).movedim(0, -1) for own in zip(*corners, strict=True))
    return cells, weights


def _neighbours(positions: Tensor, length: int) -> list[tuple[Tensor, Tensor]]:
    """Along one axis, the index and the weight of the cell before each position, and of the one after."""
    before = positions.detach().floor()
    index, beyond = before.long(), positions - before
    sides = (index, 1 - beyond), (index + 1, beyond)
    return [(inside := cell.clamp(0, length - 1), weight * (inside == cell)) for cell, weight in sides]


def sample_channels(features: Tensor, positions: Tensor, image: Tensor | None = None) -> Tensor:
    """All channels of (B, C, H, W) features at (B, M, T, 2) positions, as (B, M, T, C).

    With `image`, there may be any number of rows of positions, and it names the image of each.
    """
    batch, channels, height, width = features.shape
    if torch.compiler.is_exporting():  # ONNX has no operator for a weighted sum of rows
        grid = _as_grid(positions, -1, height, width)
        return F.grid_sample(features, grid, align_corners=False).permute(0, 2, 3, 1)
    image = torch.arange(batch, device=features.device) if image is None else image
    cells, nearness = bilinear_corners(positions, image, height, width)
    table = features.permute(0, 2, 3, 1).reshape(-1, channels)
    samples = F.embedding_bag(cells.reshape(-1, 4), table, per_sample_weights=nearness.reshape(-1, 4), mode="sum")
    return samples.view(*positions.shape[:-1], channels)


def _as_grid(positions: Tensor, dim: int, height: int, width: int) -> Tensor:
    """From y, x along `dim` to `grid_sample`'s x, y, which run from -1 to 1."""
    y, x = positions.split(1, dim=dim)
    return torch.cat([x * (2 / width) + (1 / width - 1), y * (2 / height) + (1 / height - 1)], dim=dim)


def sum_samples(maps: Tensor, positions: Tensor, groups: int) -> Tensor:
    """Sample each of T maps at its own positions, and sum each of `groups` runs of consecutive maps.

    Args:
        maps: (B, T * O, H, W).
        positions: (B, T, 2, H, W).

    Returns:
        (B, groups * O, H, W).
    """
    if maps.is_cpu and not torch.compiler.is_exporting():
        return _SumSamplesOnCpu.apply(maps, positions, groups)
    return _sum_samples(maps, positions, groups)


def _sum_samples(maps: Tensor, positions: Tensor, groups: int) -> Tensor:
    taps, _, height, width = positions.shape[1:]
    outputs = maps.shape[1] // taps
    grid = _as_grid(positions, 2, height, width).permute(0, 1, 3, 4, 2)
    by_tap = maps.reshape(-1, outputs, height, width)
    samples = F.grid_sample(by_tap, grid.reshape(-1, height, width, 2), align_corners=False)
    summed = samples.reshape(-1, taps // groups, outputs * height * width).sum(dim=1)
    return summed.reshape(-1, groups * outputs, height, width)


class _SumSamplesOnCpu(torch.autograd.Function):
    """`_sum_samples`, with a backward pass that visits only the outputs that the loss read, which are few."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, positions: Tensor, groups: int) -> Tensor:
        ctx.save_for_backward(maps, positions)
        ctx.groups = groups
        # One channels-last image splits into its T maps without a copy; a batch of them does not.
        return torch.cat(
            [_sum_samples(*image, groups) for image in zip(maps.split(1), positions.split(1), strict=True)]
        )

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        maps, positions = ctx.saved_tensors
        batch, taps, _, height, width = positions.shape
        by_group = gradient.permute(0, 2, 3, 1).unflatten(-1, (ctx.groups, -1))
        image, row, column, group = by_group.abs().sum(dim=-1).nonzero(as_tuple=True)
        read = by_group[image, row, column, group][:, None, None, :]  # (M, 1, 1, O)

        tap = torch.arange(taps).view(ctx.groups, -1)[group]  # (M, T / groups)
        place = (image[:, None], tap, slice(None), row[:, None], column[:, None])
        with torch.enable_grad():
            chosen = positions.detach()[place].requires_grad_()
            cells, weights = bilinear_corners(chosen, image, height, width)
        table = maps.permute(0, 2, 3, 1).reshape(-1, read.shape[-1])
        entries = (cells * taps + tap.unsqueeze(-1)).flatten()

        spread = (weights.detach().unsqueeze(-1) * read).flatten(0, 2)
        table_gradient = torch.zeros_like(table).index_add_(0, entries, spread)
        weight_gradient = (table.index_select(0, entries).view(*weights.shape, table.shape[1]) * read).sum(dim=-1)
        position_gradient = torch.zeros_like(positions)
        position_gradient[place] = torch.autograd.grad(weights, chosen, weight_gradient)[0]
        return table_gradient.view(batch, height, width, -1).permute(0, 3, 1, 2), position_gradient, None
