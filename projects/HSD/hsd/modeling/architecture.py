"""A network's description in plain types, as a model file stores it. Blocks are written as in `layers`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..resizing import Resizing


@dataclass(frozen=True)
class TrunkSpec:
    name: str  # a timm model
    strides: list[int]  # of the maps that become levels
    extra_blocks: list[str]  # each makes one further level from the last
    extra_norm: bool  # batch norm in those blocks
    fc6_dilation: int  # VGG16 only, like the next two
    fc7_norm: bool
    l2_norm: bool


@dataclass(frozen=True)
class TopDownSpec:
    reach: int  # how many higher levels each level hears from; 0 leaves the module out
    channels: int
    variant: str
    norm: bool


@dataclass(frozen=True)
class EnhanceSpec:
    before_stage: int  # counted from 1; 0 leaves the module out
    branches: list[str]
    join_next_level: bool
    on_top_level: bool
    dropout: float


@dataclass(frozen=True)
class StageSpec:
    box_weights: list[float]
    offset_convs: int  # 1x1 convolutions from deltas to sampling offsets; 0 samples on the regular grid


@dataclass(frozen=True)
class SelectionSpec:
    score_threshold: float
    nms_threshold: float
    max_detections: int
    vote_threshold: float  # boxes above this IoU with a detection refine it; 1 for none
    score_voters: int  # a detection's score is the mean of this many of those boxes' scores; 1 for its own


@dataclass(frozen=True)
class Architecture:
    input_size: list[int]  # height, width
    keep_aspect: bool  # a picture is padded to that size, not stretched
    antialias: bool  # a large picture is resized in two steps
    tile: int  # the side of the tiles that pictures are cut into before they get here; 0 for none
    num_classes: int
    pixel_mean: list[float]  # BGR
    pixel_std: list[float]
    anchors_per_cell: list[int]  # by level
    trunk: TrunkSpec
    top_down: TopDownSpec
    lateral: str  # the block that makes F1 from each level; empty for none
    pyramid: bool  # each level of F1 has the one above added to it
    enhance: EnhanceSpec
    stages: list[StageSpec]
    release_sampling: bool  # deformable convolutions as the authors released them, not as their paper has them
    reject_threshold: float  # a box goes no further if an earlier stage's object probability is at most this
    selection: SelectionSpec

    @property
    def resizing(self) -> Resizing:
        return Resizing(self.input_size, self.keep_aspect, self.antialias)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Architecture:
        """The inverse of `dataclasses.asdict`."""
        parts: dict[str, Any] = {
            "trunk": TrunkSpec(**fields["trunk"]),
            "top_down": TopDownSpec(**fields["top_down"]),
            "enhance": EnhanceSpec(**fields["enhance"]),
            "stages": [StageSpec(**stage) for stage in fields["stages"]],
            "selection": SelectionSpec(**fields["selection"]),
        }
        return cls(**fields | parts)
