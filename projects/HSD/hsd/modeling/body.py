"""Everything between the pixels and the head. This is the part that may run in reduced precision."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from ..errors import UserError
from .architecture import Architecture
from .backbones import build_backbone
from .enhance import FeatureEnhance
from .layers import Block, MapShape, for_level
from .top_down import LocalTopDown, Pyramid


class Body(nn.Module):
    """Backbone, extra levels, LTD, the lateral blocks that make F1, and FE.

    Attributes:
        shapes: of each level as the head gets it.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        settings = architecture.backbone
        self.backbone = build_backbone(architecture)
        self.dropout = nn.Dropout2d(settings.dropout)
        self.extras = nn.ModuleList()
        # Running a blank image through is the one way to learn any backbone's sizes, with its own rounding.
        try:
            with torch.no_grad():
                levels = self.backbone.eval()(torch.zeros(1, 3, *architecture.input_size))
                for notation in settings.extra_blocks:
                    self.extras.append(Block(notation, levels[-1].shape[1], settings.extra_norm))
                    levels.append(self.extras[-1].eval()(levels[-1]))
        except (RuntimeError, AssertionError) as error:
            raise UserError(
                f"The backbone and its extra blocks cannot take an input of {architecture.input_size}: {error}"
            ) from error
        shapes = [MapShape(*level.shape[1:]) for level in levels]

        self.top_down = LocalTopDown(shapes, architecture.top_down)
        laterals = [Block(for_level(architecture.lateral, n), own) for n, own in enumerate(self.top_down.out_channels)]
        self.laterals = nn.ModuleList(laterals)
        channels = [lateral.out_channels for lateral in laterals]
        self.shapes = [shape._replace(channels=count) for shape, count in zip(shapes, channels, strict=True)]
        self.pyramid = Pyramid(channels, architecture.pyramid_block) if architecture.pyramid else nn.Identity()

        self.num_stages = architecture.head.num_stages
        self.enhanced_stage = architecture.enhance.before_stage
        self.enhance = FeatureEnhance(channels, architecture.enhance) if self.enhanced_stage else nn.Identity()
        self.train()

    def forward(self, images: Tensor) -> list[list[Tensor]]:
        """(B, 3, H, W) normalised images to each stage's list of (B, C, H, W) levels."""
        levels = [self.dropout(level) for level in self.backbone(images)]
        for extra in self.extras:
            levels.append(extra(levels[-1]))
        levels = [lateral(level) for lateral, level in zip(self.laterals, self.top_down(levels), strict=True)]
        levels = self.pyramid(levels)
        return [self.enhance(levels) if n == self.enhanced_stage else levels for n in range(1, self.num_stages + 1)]
