"""The Feature Enhanced (FE) module: local and non-local context for the stage that follows it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .architecture import EnhanceSettings
from .layers import Block, ConvUnit, block_of_width, for_level


class Branches(nn.Module):
    """Parallel blocks, concatenated and fused by a 3x3 convolution."""

    def __init__(self, in_channels: int, channels: int, settings: EnhanceSettings) -> None:
        super().__init__()
        branches = [Block(notation, in_channels) for notation in settings.branches]
        self.branches = nn.ModuleList(branches)
        self.dropout = nn.Dropout2d(settings.dropout)
        self.fuse = ConvUnit(sum(branch.out_channels for branch in branches), channels, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.fuse(self.dropout(torch.cat([branch(x) for branch in self.branches], dim=1)))


class FeatureEnhance(nn.Module):
    """Maps each level to a new one of the same shape."""

    def __init__(self, channels: Sequence[int], settings: EnhanceSettings) -> None:
        super().__init__()
        self.join_next_level = settings.join_next_level and bool(settings.branches)
        if not settings.branches:
            self.levels = nn.ModuleList(
                block_of_width(for_level(settings.block, n), own, "MODEL.HSD.FE.BLOCK")
                for n, own in enumerate(channels)
            )
            return
        self.levels = nn.ModuleList(
            Branches(own + above * settings.join_next_level, own, settings) for own, above in pairwise(channels)
        )
        top = channels[-1]
        self.levels.append(Branches(top, top, settings) if settings.on_top_level else ConvUnit(top, top, 3))

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        if self.join_next_level:
            levels = [
                torch.cat([F.interpolate(above, own.shape[2:], mode="bilinear"), own], dim=1)
                for own, above in pairwise(levels)
            ] + levels[-1:]
        return [module(level) for module, level in zip(self.levels, levels, strict=True)]
