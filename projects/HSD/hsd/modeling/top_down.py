"""Top-down paths. In Local Top-Down (LTD), a level hears from the next few above it; in a pyramid, from all."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import UserError
from .architecture import TopDownSettings
from .layers import ConvUnit, MapShape, block_of_width, for_level

# What follows the first deconvolution on the way down, and what follows the later ones.
VARIANTS = {"a": ("conv", "sum"), "b": ("conv", "conv"), "c": ("sum", "sum")}


class DownStep(nn.Module):
    """Takes a map one level down: a deconvolution, then either a 3x3 convolution or a sum with that level."""

    def __init__(self, source: MapShape, target: MapShape, hop: int, settings: TopDownSettings) -> None:
        super().__init__()
        channels = settings.channels
        is_sum = VARIANTS[settings.variant][hop > 1] == "sum"
        # The paper's third hop starts with a convolution, so that two sums do not follow each other.
        self.before = ConvUnit(channels, channels, 3, norm=settings.norm) if hop == 3 and is_sum else nn.Identity()
        kernel, padding = zip(*map(_deconvolution_shape, source[1:], target[1:]), strict=True)
        self.up = nn.ConvTranspose2d(source.channels if hop == 1 else channels, channels, kernel, 2, padding)  # type: ignore[arg-type]
        self.lateral = ConvUnit(target.channels, channels, 1, norm=settings.norm, relu=False) if is_sum else None
        self.after = nn.Identity() if is_sum else ConvUnit(channels, channels, 3, norm=settings.norm)

    def forward(self, above: Tensor, level: Tensor) -> Tensor:
        x = self.up(self.before(above))
        return self.after(x) if self.lateral is None else F.relu(x + self.lateral(level))


class LocalTopDown(nn.Module):
    """Appends to level n what came down from levels n + reach, ..., n + 1. Each hop is computed once."""

    def __init__(self, shapes: Sequence[MapShape], settings: TopDownSettings) -> None:
        super().__init__()
        self.hops = nn.ModuleList(
            nn.ModuleList(DownStep(shapes[n + 1], shapes[n], hop, settings) for n in range(len(shapes) - hop))
            for hop in range(1, settings.reach + 1)
        )
        self.out_channels = [
            shape.channels + settings.channels * min(settings.reach, len(shapes) - 1 - n)
            for n, shape in enumerate(shapes)
        ]

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        parts = [[level] for level in levels]
        travelling = levels
        for steps in self.hops:
            travelling = [step(travelling[n + 1], levels[n]) for n, step in enumerate(steps.children())]
            for level_parts, arrived in zip(parts, travelling, strict=False):
                level_parts.insert(1, arrived)
        return [torch.cat(level_parts, dim=1) if len(level_parts) > 1 else level_parts[0] for level_parts in parts]


class Pyramid(nn.Module):
    """FPN's path: each level gets the upsampled result of the one above added to it, and then runs a block."""

    def __init__(self, channels: Sequence[int], notation: str) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(
            nn.Identity() if above == own else nn.Conv2d(above, own, 1) for own, above in pairwise(channels)
        )
        self.blocks = nn.ModuleList(
            block_of_width(for_level(notation, n), own, "MODEL.HSD.PYRAMID_BLOCK")
            for n, own in enumerate(channels[:-1])
        )

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        results = levels[-1:]
        for n in reversed(range(len(levels) - 1)):
            above = F.interpolate(self.narrow[n](results[0]), levels[n].shape[2:])
            results.insert(0, self.blocks[n](levels[n] + above))
        return results


def _deconvolution_shape(source: int, target: int) -> tuple[int, int]:
    """The kernel and padding with which a stride of 2 turns `source` cells into `target`."""
    shapes = {2 * source: (2, 0), 2 * source - 1: (3, 1), 2 * source + 1: (3, 0)}
    if target not in shapes:
        raise UserError(f"LTD cannot upsample a map of {source} cells to {target}. Choose another input size.")
    return shapes[target]
