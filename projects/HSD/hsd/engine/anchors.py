"""HSD's and SSD's anchors, on Detectron2's generator."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling.anchor_generator import ANCHOR_GENERATOR_REGISTRY, DefaultAnchorGenerator
from torch import Tensor

from ..errors import UserError
from .settings import is_list_of_numbers


@ANCHOR_GENERATOR_REGISTRY.register()
class HSDAnchorGenerator(DefaultAnchorGenerator):
    """A level's sizes are [s], for one anchor of each ratio (height / width) with the area of an s x s square.

    SSD's are [s, next], which adds a square of side sqrt(s * next).
    """

    @configurable
    def __init__(self, *, largest: Sequence[float] | None = None, **arguments: Any) -> None:
        """`largest` caps every anchor's height and width."""
        self.largest = largest
        super().__init__(**arguments)

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: object = None) -> dict[str, Any]:
        anchors, trunk = cfg.MODEL.ANCHOR_GENERATOR, cfg.MODEL.HSD.TRUNK
        extra_strides = [trunk.STRIDES[-1] * 2 ** (n + 1) for n in range(len(trunk.EXTRA_BLOCKS))]
        strides = anchors.STEPS or [*trunk.STRIDES, *extra_strides]
        for key, lengths in (("SIZES", [len(strides)]), ("ASPECT_RATIOS", [1, len(strides)])):
            are_positive = all(is_list_of_numbers(entry) and min(entry, default=0) > 0 for entry in anchors[key])
            if len(anchors[key]) not in lengths or not are_positive:
                raise UserError(
                    f"MODEL.ANCHOR_GENERATOR.{key} needs positive numbers for each of the {len(strides)} levels."
                )
        return {
            "sizes": anchors.SIZES,
            "aspect_ratios": anchors.ASPECT_RATIOS,
            "strides": strides,
            "offset": anchors.OFFSET,
            "largest": cfg.INPUT.SIZE if anchors.CAP else None,
        }

    def generate_cell_anchors(self, sizes: Sequence[float], aspect_ratios: Sequence[float]) -> Tensor:
        """(N, 4), centred on the origin."""
        size, *next_sizes = sizes
        squares = super().generate_cell_anchors([math.sqrt(size * other) for other in next_sizes], [1]).view(-1, 4)
        anchors = torch.cat([super().generate_cell_anchors([size], aspect_ratios), squares])
        if self.largest is None:
            return anchors
        half = torch.tensor(self.largest).flip(0).repeat(2) / 2
        return anchors.clamp(-half, half)

    def _grid_anchors(self, grid_sizes: Sequence[Sequence[int]]) -> list[Tensor]:
        """(H * W * N, 4) for each level. Counting cells, not pixels, keeps fractional steps from adding a row."""
        anchors = []
        for (height, width), step, cell in zip(grid_sizes, self.strides, self.cell_anchors, strict=True):
            rows_and_columns = torch.cartesian_prod(torch.arange(height), torch.arange(width))
            centres = (rows_and_columns[:, [1, 0, 1, 0]] + self.offset) * step
            anchors.append((centres.unsqueeze(1) + cell).view(-1, 4))
        return anchors
