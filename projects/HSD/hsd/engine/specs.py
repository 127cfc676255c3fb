"""The one place where a config becomes the plain arguments of the network, its loss and its augmentation."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from functools import partial
from typing import Any

from detectron2.config import CfgNode

from .. import PRECISIONS
from ..data.augmentation.recipes import FLIP_AXES, RECIPES, Augmentation
from ..errors import UserError
from ..modeling import Architecture, Criterion, EnhanceSpec, SelectionSpec, StageSpec, TopDownSpec, TrunkSpec
from ..modeling.aligned_loss import aligned_terms
from ..modeling.backbones import pixel_statistics
from ..modeling.multibox_loss import MultiboxSpec, multibox_terms
from ..ops.deform_conv import BACKENDS
from ..resizing import PADDING, Resizing
from .anchors import HSDAnchorGenerator
from .settings import get_key, is_list_of_numbers

MIN_INPUT_SIDE, MAX_INPUT_SIDE = 64, 4096

CHOICES: dict[str, Collection[Any]] = {
    "MODEL.META_ARCHITECTURE": ["HSDDetector"],
    "MODEL.HSD.DEFORM_BACKEND": BACKENDS,
    "MODEL.HSD.LOSS": ["multibox", "aligned"],
    "MODEL.HSD.OFFSET_CONVS": [0, 1, 2],
    "INPUT.FORMAT": ["BGR"],
    "INPUT.AUGMENTATION": RECIPES,
    "INPUT.RANDOM_FLIP": FLIP_AXES,
    "SOLVER.OPTIMIZER": ["SGD", "AdamW"],
    "SOLVER.LR_SCHEDULER_NAME": ["WarmupMultiStepLR", "WarmupCosineLR", "WarmupLinearLR"],
    "SOLVER.WARMUP_METHOD": ["linear", "constant"],
    "SOLVER.CLIP_GRADIENTS.CLIP_TYPE": ["full_model", "norm", "value"],
    "TEST.PRECISION": PRECISIONS,
}
LEAST = {
    "MODEL.HSD.NUM_CLASSES": 1,
    "MODEL.HSD.NUM_STAGES": 1,
    "MODEL.HSD.LTD.CHANNELS": 1,
    "MODEL.HSD.NEGATIVES_PER_POSITIVE": 0,
    "MODEL.HSD.VOTE_THRESH_TEST": 0,
    "MODEL.HSD.SCORE_VOTERS_TEST": 1,
    "MODEL.HSD.OFFSET_SPAN": 0,
    "MODEL.HSD.BOX_NOISE": 0,
    "DATALOADER.CACHE_GB": 0,
    "SOLVER.IMS_PER_BATCH": 1,
    "SOLVER.BASE_LR": 0,
    "SOLVER.BASE_LR_BATCH": 1,
    "SOLVER.BACKBONE_LR_FACTOR": 0,
    "SOLVER.MAX_ITER": 0,
    "SOLVER.MINUTES": 0,
    "SOLVER.CHECKPOINTS_KEPT": 1,
    "TEST.DETECTIONS_PER_IMAGE": 1,
}


def check_config(cfg: CfgNode) -> None:
    """Refuse values and combinations that cannot be built."""
    for key, choices in CHOICES.items():
        if get_key(cfg, key) not in choices:
            raise UserError(f"{key} is {get_key(cfg, key)!r} in the config. Choose from {list(choices)}.")
    for key, least in LEAST.items():
        if not get_key(cfg, key) >= least:
            raise UserError(f"{key} is {get_key(cfg, key)} in the config. It must be at least {least}.")
    for key in ("MODEL.HSD.BACKBONE_DROPOUT", "MODEL.HSD.FE.DROPOUT"):
        if not 0 <= get_key(cfg, key) < 1:
            raise UserError(f"{key} is {get_key(cfg, key)} in the config. It must be at least 0 and below 1.")
    hsd, size = cfg.MODEL.HSD, cfg.INPUT.SIZE
    if len(size) != 2 or not all(isinstance(side, int) and MIN_INPUT_SIDE <= side <= MAX_INPUT_SIDE for side in size):
        raise UserError(f"INPUT.SIZE is {size}. Give [height, width], each {MIN_INPUT_SIDE} to {MAX_INPUT_SIDE}.")
    if cfg.INPUT.TILE and cfg.INPUT.TILE < MIN_INPUT_SIDE:
        raise UserError(
            f"INPUT.TILE is {cfg.INPUT.TILE}. Give a side of at least {MIN_INPUT_SIDE} pixels, or 0 for none."
        )
    for key in ("BOX_WEIGHTS", "BOX_IOU", "CLASS_IOU"):
        if len(hsd[key]) < hsd.NUM_STAGES:
            raise UserError(f"MODEL.HSD.{key} needs an entry for each of the {hsd.NUM_STAGES} stages.")
    for key, values, lengths in (
        ("MODEL.HSD.TRUNK.STRIDES", hsd.TRUNK.STRIDES, range(1, 7)),
        ("MODEL.PIXEL_MEAN", cfg.MODEL.PIXEL_MEAN, [0, 3]),
        ("MODEL.PIXEL_STD", cfg.MODEL.PIXEL_STD, [0, 3]),
        ("INPUT.ZOOM", cfg.INPUT.ZOOM, [2]),
        *(("Each entry of MODEL.HSD.BOX_WEIGHTS", weights, [4]) for weights in hsd.BOX_WEIGHTS),
    ):
        if not is_list_of_numbers(values) or len(values) not in lengths:
            raise UserError(f"{key} is {values}. It must be a list of {' or '.join(map(str, lengths))} numbers.")
    if not 0 <= hsd.FE.BEFORE_STAGE <= hsd.NUM_STAGES or (hsd.FE.BEFORE_STAGE and not hsd.FE.BRANCHES):
        raise UserError(
            f"MODEL.HSD.FE.BEFORE_STAGE is {hsd.FE.BEFORE_STAGE}, with MODEL.HSD.NUM_STAGES {hsd.NUM_STAGES} and "
            f"{len(hsd.FE.BRANCHES)} branches. Name a stage that exists and at least one branch, or set it to 0."
        )


def build_architecture(cfg: CfgNode) -> Architecture:
    check_config(cfg)
    hsd = cfg.MODEL.HSD
    mean, std = pixel_mean_and_std(cfg)
    return Architecture(
        input_size=list(cfg.INPUT.SIZE),
        keep_aspect=cfg.INPUT.KEEP_ASPECT,
        antialias=cfg.INPUT.ANTIALIAS,
        tile=cfg.INPUT.TILE,
        num_classes=hsd.NUM_CLASSES,
        pixel_mean=mean,
        pixel_std=std,
        anchors_per_cell=HSDAnchorGenerator(cfg).num_anchors,
        trunk=_spec(TrunkSpec, hsd.TRUNK),
        top_down=_spec(TopDownSpec, hsd.LTD),
        lateral=hsd.LATERAL,
        pyramid=hsd.PYRAMID,
        enhance=_spec(EnhanceSpec, hsd.FE),
        stages=[StageSpec(list(weights), hsd.OFFSET_CONVS) for weights in hsd.BOX_WEIGHTS[: hsd.NUM_STAGES]],
        release_sampling=hsd.RELEASE_SAMPLING,
        reject_threshold=hsd.REJECT_THRESHOLD,
        selection=SelectionSpec(
            hsd.SCORE_THRESH_TEST,
            hsd.NMS_THRESH_TEST,
            cfg.TEST.DETECTIONS_PER_IMAGE,
            hsd.VOTE_THRESH_TEST,
            hsd.SCORE_VOTERS_TEST,
        ),
    )


def build_resizing(cfg: CfgNode) -> Resizing:
    return Resizing(cfg.INPUT.SIZE, cfg.INPUT.KEEP_ASPECT, cfg.INPUT.ANTIALIAS)


def build_criterion(cfg: CfgNode) -> Criterion:
    hsd = cfg.MODEL.HSD
    if hsd.LOSS == "aligned":
        return partial(aligned_terms, negatives_per_positive=hsd.NEGATIVES_PER_POSITIVE)
    specs = [
        MultiboxSpec(hsd.BOX_IOU[stage], hsd.CLASS_IOU[stage], hsd.CLASSIFY_REGRESSED, hsd.NEGATIVES_PER_POSITIVE)
        for stage in range(hsd.NUM_STAGES)
    ]
    return partial(multibox_terms, specs=specs)


def build_augmentation(cfg: CfgNode) -> Augmentation:
    fill = (PADDING,) * 3 if cfg.INPUT.KEEP_ASPECT else tuple(pixel_mean_and_std(cfg)[0])
    return Augmentation(
        cfg.INPUT.AUGMENTATION,
        tuple(cfg.INPUT.SIZE),
        tuple(cfg.INPUT.ZOOM),
        cfg.INPUT.RANDOM_FLIP,
        fill,
        cfg.INPUT.TILE,
        cfg.INPUT.MOSAIC_AFTER,
        cfg.INPUT.MOSAIC_TURNS,
        end_unwarped=cfg.INPUT.END_UNWARPED,
        keep_aspect=cfg.INPUT.KEEP_ASPECT,
    )


def pixel_mean_and_std(cfg: CfgNode) -> tuple[list[float], list[float]]:
    """The config's BGR statistics, or the backbone's own where it leaves them empty."""
    mean, std = pixel_statistics(cfg.MODEL.HSD.TRUNK.NAME)
    return list(cfg.MODEL.PIXEL_MEAN or mean), list(cfg.MODEL.PIXEL_STD or std)


def _spec(kind: Any, node: CfgNode) -> Any:
    """A spec whose fields are the node's keys in lower case."""
    return kind(**{field.name: node[field.name.upper()] for field in dataclasses.fields(kind)})
