"""HSD's and SSD's anchors, on Detectron2's generator."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import build_anchor_generator
from detectron2.modeling.anchor_generator import ANCHOR_GENERATOR_REGISTRY, DefaultAnchorGenerator
from torch import Tensor

from ..errors import UserError
from ..modeling import Architecture
from ..modeling.layers import MapShape


def place_anchors(cfg: CfgNode, architecture: Architecture, shapes: Sequence[MapShape]) -> list[Tensor]:
    """Each level's (H * W * N, 4) anchors, from the generator that the config names."""
    check_anchors(architecture)
    generator = build_anchor_generator(cfg, [ShapeSpec(stride=stride) for stride in architecture.strides])
    return [boxes.tensor for boxes in generator([torch.empty(0, shape.height, shape.width) for shape in shapes])]


def check_anchors(architecture: Architecture) -> None:
    anchors, levels = architecture.anchors, len(architecture.strides)
    if anchors.generator not in ANCHOR_GENERATOR_REGISTRY:
        raise UserError(f"MODEL.ANCHOR_GENERATOR.NAME is {anchors.generator}, which is not in Detectron2's registry.")
    for name, entries, other_count in (
        ("SIZES", anchors.sizes, levels),
        ("ASPECT_RATIOS", anchors.ratios, 1),
        ("STEPS", anchors.steps, 0),
    ):
        if len(entries) not in (levels, other_count):
            raise UserError(f"MODEL.ANCHOR_GENERATOR.{name} needs an entry for each of the {levels} levels.")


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
    def from_config(cls, cfg: CfgNode, input_shape: Sequence[ShapeSpec]) -> dict[str, Any]:
        anchors = cfg.MODEL.ANCHOR_GENERATOR
        arguments = super().from_config(cfg, input_shape)
        return arguments | {"strides": anchors.STEPS or arguments["strides"], "largest": anchors.CAP and cfg.INPUT.SIZE}

    def generate_cell_anchors(self, sizes: Sequence[float], aspect_ratios: Sequence[float]) -> Tensor:
        """(N, 4), centred on the origin."""
        size, *next_sizes = sizes
        squares = super().generate_cell_anchors([math.sqrt(size * other) for other in next_sizes], [1]).view(-1, 4)
        anchors = torch.cat([super().generate_cell_anchors([size], aspect_ratios), squares])
        if not self.largest:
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
