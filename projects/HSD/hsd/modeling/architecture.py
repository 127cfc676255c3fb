"""The settings that describe a model. A model file stores them, and their defaults are the paper's HSD-VGG16-320.

Blocks are written as in `layers`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..errors import UserError
from ..resizing import Resizing
from ..settings import SHARE, Check, are_numbers, at_least, group, numbers, one_of, setting

TIMM = "timm"
MIN_INPUT_SIDE, MAX_INPUT_SIDE = 64, 4096

_INPUT_SIZE = Check(
    lambda size: len(size) == 2 and all(type(n) is int and MIN_INPUT_SIDE <= n <= MAX_INPUT_SIDE for n in size),
    f"Give [height, width], each {MIN_INPUT_SIDE} to {MAX_INPUT_SIDE}",
)
_TILE = Check(lambda side: side == 0 or side >= MIN_INPUT_SIDE, f"Give at least {MIN_INPUT_SIDE} pixels, or 0 for none")
_FOUR_EACH = Check(lambda stages: all(map(numbers(4).holds, stages)), "Each entry must be a list of 4 numbers")
_POSITIVE_BY_LEVEL = Check(
    lambda levels: all(are_numbers(level) and min(level, default=0) > 0 for level in levels),
    "It needs a list of positive numbers for each level",
)


@dataclass(frozen=True)
class BackboneSettings:
    builder: str = setting("MODEL.BACKBONE.NAME", TIMM, "or the name of a backbone in Detectron2's registry")
    name: str = setting("MODEL.HSD.TRUNK.NAME", "vgg16.tv_in1k", "the timm backbone: any that gives feature maps")
    pretrained: bool = setting("MODEL.HSD.TRUNK.PRETRAINED", True, "without MODEL.WEIGHTS, start from ImageNet's")
    strides: list[int] = setting(
        "MODEL.HSD.TRUNK.STRIDES",
        [8, 16],
        "of the backbone's maps that become levels. If none is 32, timm dilates the later stages; a plain "
        "transformer's last maps are resized to them",
        numbers(*range(1, 7)),
    )
    extra_blocks: list[str] = setting(
        "MODEL.HSD.TRUNK.EXTRA_BLOCKS",
        ["3x3 256 stride=2, 3x3 256 dilation=2, 3x3 256", "3x3 64 stride=2, 3x3 64 dilation=2, 3x3 256"],
        "blocks that each make one further level",
    )
    extra_norm: bool = setting("MODEL.HSD.TRUNK.EXTRA_NORM", True, "batch norm in those blocks")
    fc6_dilation: int = setting("MODEL.HSD.TRUNK.FC6_DILATION", 3, "VGG16 only", at_least(1))
    fc7_norm: bool = setting("MODEL.HSD.TRUNK.FC7_NORM", False, "VGG16 only: batch norm on fc7")
    l2_norm: bool = setting("MODEL.HSD.TRUNK.L2_NORM", False, "VGG16 only: L2 normalisation of conv4_3")
    dropout: float = setting("MODEL.HSD.BACKBONE_DROPOUT", 0.0, "of the channels of the backbone's maps", SHARE)


@dataclass(frozen=True)
class TopDownSettings:
    reach: int = setting(
        "MODEL.HSD.LTD.REACH", 0, "how many higher levels each level hears from; 0 leaves LTD out", one_of(range(4))
    )
    channels: int = setting("MODEL.HSD.LTD.CHANNELS", 128, "added to a level for each of them", at_least(1))
    variant: str = setting(
        "MODEL.HSD.LTD.VARIANT",
        "a",
        "after the deconvolutions: `a` a convolution and then lateral sums, `b` convolutions, `c` sums",
        one_of("abc"),
    )
    norm: bool = setting("MODEL.HSD.LTD.NORM", True, "batch norm in LTD")


@dataclass(frozen=True)
class EnhanceSettings:
    before_stage: int = setting("MODEL.HSD.FE.BEFORE_STAGE", 2, "the stage that reads FE's output; 0 leaves FE out")
    branches: list[str] = setting(
        "MODEL.HSD.FE.BRANCHES",
        ["1x1 128, attention", "3x3 128", "1x1 128, 3x3 128 dilation=3"],
        "blocks that run side by side, and are then fused by a 3x3 convolution",
    )
    block: str = setting("MODEL.HSD.FE.BLOCK", "", "with no branches, this block is all of FE, on every level")
    join_next_level: bool = setting("MODEL.HSD.FE.JOIN_NEXT_LEVEL", False, "FE also reads the next level, upsampled")
    on_top_level: bool = setting("MODEL.HSD.FE.ON_TOP_LEVEL", True, "otherwise the top level gets one 3x3 convolution")
    dropout: float = setting("MODEL.HSD.FE.DROPOUT", 0.0, "of channels, before fusing", SHARE)


@dataclass(frozen=True)
class AnchorSettings:
    generator: str = setting("MODEL.ANCHOR_GENERATOR.NAME", "HSDAnchorGenerator", "or another in Detectron2's registry")
    sizes: list[list[float]] = setting(
        "MODEL.ANCHOR_GENERATOR.SIZES",
        [[20], [45], [112], [256]],
        "a level's `[s]` gives one anchor for each ratio; `[s, next]` adds SSD's square of side sqrt(s x next)",
        _POSITIVE_BY_LEVEL,
        fitted=True,
    )
    ratios: list[list[float]] = setting(
        "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS",
        [[1.0, 0.5, 2.0]],
        "height / width, for all levels or for each",
        _POSITIVE_BY_LEVEL,
        fitted=True,
    )
    offset: float = setting("MODEL.ANCHOR_GENERATOR.OFFSET", 0.5, "of an anchor's centre in its cell", SHARE)
    steps: list[float] = setting("MODEL.ANCHOR_GENERATOR.STEPS", [], "pixels between anchors; empty for the strides")
    cap: bool = setting("MODEL.ANCHOR_GENERATOR.CAP", True, "no anchor is wider or taller than the input")


@dataclass(frozen=True)
class HeadSettings:
    num_stages: int = setting("MODEL.HSD.NUM_STAGES", 2, "of the cascade", at_least(1))
    box_weights: list[list[float]] = setting(
        "MODEL.HSD.BOX_WEIGHTS",
        [[10.0, 10.0, 5.0, 5.0], [20.0, 20.0, 10.0, 10.0]],
        "each stage's scales of dx, dy, dw, dh",
        _FOUR_EACH,
    )
    offset_convs: int = setting(
        "MODEL.HSD.OFFSET_CONVS",
        2,
        "1x1 convolutions from deltas to sampling offsets; 0 for plain predictors",
        one_of(range(3)),
    )
    offset_span: float = setting(
        "MODEL.HSD.OFFSET_SPAN",
        0.0,
        "two offset convolutions start as a grid over this share of the box; 0 starts them at zero",
        at_least(0),
    )
    box_noise: float = setting(
        "MODEL.HSD.BOX_NOISE",
        0.0,
        "in training, boxes between stages get errors with a standard deviation of up to this share of their size",
        at_least(0),
    )
    class_embedding: int = setting(
        "MODEL.HSD.CLASS_EMBEDDING",
        0,
        "a score is an objectness times a class's share, and a class is one vector of this length for all levels; "
        "0 for the papers' classifiers",
        at_least(0),
    )
    reject_threshold: float = setting(
        "MODEL.HSD.REJECT_THRESHOLD", 0.01, "a box with at most this object probability goes to no further stage"
    )
    release_sampling: bool = setting(
        "MODEL.HSD.RELEASE_SAMPLING", False, "deformable convolutions as in the authors' release, not their paper"
    )


@dataclass(frozen=True)
class LossSettings:
    name: str = setting("MODEL.HSD.LOSS", "multibox", "the papers'; or `aligned`", one_of(["multibox", "aligned"]))
    box_iou: list[float] = setting(
        "MODEL.HSD.BOX_IOU", [0.5, 0.5], "`multibox`: each stage's least IoU at which a reference box learns to regress"
    )
    class_iou: list[float] = setting(
        "MODEL.HSD.CLASS_IOU", [0.6, 0.7], "`multibox`: each stage's least IoU of a positive for classification"
    )
    classify_regressed: bool = setting(
        "MODEL.HSD.CLASSIFY_REGRESSED", True, "`multibox`: that IoU is the regressed box's, not the reference box's"
    )
    negatives_per_positive: int = setting("MODEL.HSD.NEGATIVES_PER_POSITIVE", 3, "hard-negative mining", at_least(0))


@dataclass(frozen=True)
class SelectionSettings:
    score_threshold: float = setting("MODEL.HSD.SCORE_THRESH_TEST", 0.01, "the least score of a detection")
    nms_threshold: float = setting("MODEL.HSD.NMS_THRESH_TEST", 0.45, "the IoU of NMS within each class")
    max_detections: int = setting("TEST.DETECTIONS_PER_IMAGE", 200, "in a picture or a tile", at_least(1), fitted=True)
    vote_threshold: float = setting(
        "MODEL.HSD.VOTE_THRESH_TEST",
        1.0,
        "after NMS, a detection moves to the weighted mean of the boxes above this IoU with it; 1 for none",
        at_least(0),
    )
    score_voters: int = setting(
        "MODEL.HSD.SCORE_VOTERS_TEST", 1, "its score is then the mean of this many votes; 1 for its own", at_least(1)
    )


@dataclass(frozen=True)
class Architecture:
    """`backbone_config` holds the other config keys, for a backbone from Detectron2's registry to read."""

    recipe: str = setting("MODEL.HSD.RECIPE", "", "the shipped config that this one builds on; reading that sets it")
    fit_to_data: bool = setting(
        "MODEL.HSD.FIT_TO_DATA",
        False,
        "choose the input size, anchors, augmentation and the backbone's rate from the data",
    )
    coco_weights: bool = setting(
        "MODEL.HSD.COCO_WEIGHTS",
        False,
        "with HSD-N's backbone, start from the shipped model in place of ImageNet's weights",
    )
    num_classes: int = setting("MODEL.HSD.NUM_CLASSES", 80, "training sets it from the data", at_least(1), fitted=True)
    class_names: list[str] = setting("MODEL.HSD.CLASS_NAMES", [], "training sets them from the data", fitted=True)
    input_size: list[int] = setting(
        "INPUT.SIZE", [320, 320], "the height and width that pictures are resized to", _INPUT_SIZE, fitted=True
    )
    keep_aspect: bool = setting(
        "INPUT.KEEP_ASPECT", False, "a picture keeps its shape and is padded; the papers stretch it", fitted=True
    )
    antialias: bool = setting("INPUT.ANTIALIAS", False, "shrink a large picture in two steps, as training does")
    tile: int = setting("INPUT.TILE", 0, "cut pictures into tiles of this many pixels; 0 for none", _TILE, fitted=True)
    pixel_mean: list[float] = setting("MODEL.PIXEL_MEAN", [], "BGR; empty for the backbone's own", numbers(0, 3))
    pixel_std: list[float] = setting("MODEL.PIXEL_STD", [], "likewise", numbers(0, 3))
    backbone: BackboneSettings = group(BackboneSettings)
    top_down: TopDownSettings = group(TopDownSettings)
    lateral: str = setting("MODEL.HSD.LATERAL", "3x3 256", "the block that makes F1 from each level; empty for none")
    pyramid: bool = setting("MODEL.HSD.PYRAMID", False, "add to each level of F1 the one above it, as FPN does")
    pyramid_block: str = setting("MODEL.HSD.PYRAMID_BLOCK", "", "the block that follows each of those sums")
    enhance: EnhanceSettings = group(EnhanceSettings)
    anchors: AnchorSettings = group(AnchorSettings)
    head: HeadSettings = group(HeadSettings)
    loss: LossSettings = group(LossSettings)
    selection: SelectionSettings = group(SelectionSettings)
    backbone_config: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        stages, enhance = self.head.num_stages, self.enhance
        if min(len(self.head.box_weights), len(self.loss.box_iou), len(self.loss.class_iou)) < stages:
            raise UserError(
                f"MODEL.HSD.BOX_WEIGHTS, BOX_IOU and CLASS_IOU need an entry for each of the {stages} stages."
            )
        if not 0 <= enhance.before_stage <= stages or (
            enhance.before_stage and not (enhance.branches or enhance.block)
        ):
            raise UserError(
                f"MODEL.HSD.FE.BEFORE_STAGE is {enhance.before_stage}, with MODEL.HSD.NUM_STAGES {stages} and "
                f"{len(enhance.branches)} branches. Name a stage that exists and at least one branch, or set it to 0."
            )

    @property
    def resizing(self) -> Resizing:
        return Resizing(self.input_size, self.keep_aspect, self.antialias)

    @property
    def names(self) -> list[str]:
        """Of the classes; their numbers, if training was told no names."""
        is_named = len(self.class_names) == self.num_classes
        return self.class_names if is_named else [str(index) for index in range(self.num_classes)]

    @property
    def strides(self) -> list[int]:
        """Of every level."""
        strides = self.backbone.strides
        return [*strides, *(strides[-1] * 2 ** (n + 1) for n in range(len(self.backbone.extra_blocks)))]
