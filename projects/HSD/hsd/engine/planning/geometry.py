"""Rules for the input size, the anchors and the limit on detections, from the pictures and their boxes."""

from __future__ import annotations

import logging
import math
from typing import Any

import numpy as np
import torch
from detectron2.utils import comm

from ...cores import usable_cores
from ...data import Dataset
from ...data.measures import input_shape, resized_box_sizes, view_sizes
from ...hardware import reduced_dtype
from ...resizing import Resizing
from ..anchors import check_anchors
from ..config import Config, read_architecture
from ..weights import coco_model
from .start import ANCHOR_KEYS

logger = logging.getLogger(__name__)

# The input grows until most objects' sides reach this many pixels. It does not shrink for large objects: their boxes
# come from the coarsest level, and need its cells.
SMALL_OBJECT = 28
MIN_SCALE, MAX_SCALE = 0.7, 1.8
# Enlarging pictures adds no detail, but up to a point it gives small objects the cells that they need.
MAX_ENLARGEMENT = 1.5
# A run by the clock gives up detail for samples until it can see this many objects of a mean class, or these epochs.
ENOUGH_OBJECTS, ENOUGH_EPOCHS, MIN_HURRIED_SCALE = 3000, 10, 0.75
# HSD-N's training speed on a core, of which a batch keeps only a few busy. Timing it would give each run another input.
PIXELS_PER_MINUTE, BUSY_CORES = {torch.float32: 55e6, torch.bfloat16: 140e6}, 4
MIN_BOXES_PER_LEVEL = 20
# The papers' 200 detections suit their benchmarks. A user's pictures may hold far more objects than were labelled.
OWN_DATA_DETECTIONS = 3000


def choose_input_size(cfg: Config, dataset: Dataset) -> dict[str, Any]:
    if not cfg.MODEL.HSD.FIT_TO_DATA or cfg.is_given("INPUT.SIZE"):
        return {}
    records, tile = dataset.splits["train"], cfg.INPUT.TILE
    views, side = view_sizes(records, tile), math.sqrt(math.prod(cfg.INPUT.SIZE))
    sides = resized_box_sizes(records, Resizing([1, 1]), tile) * side
    small = float(np.quantile(np.sqrt(sides.prod(axis=1)), 0.25))
    scale = float(np.clip(SMALL_OBJECT / small, 1, MAX_SCALE))
    native = float(np.median(np.sqrt(views.prod(axis=1))))
    side = min(side * scale, max(native * (MAX_ENLARGEMENT if scale > 1 else 1), side * MIN_SCALE))
    size = input_shape(views, side)
    if (scale := _hurried_scale(cfg, dataset, pixels := math.prod(size))) < 1:
        size = input_shape(views, scale * math.sqrt(pixels))
    logger.info("Input %d high and %d wide, from the pictures' shape, the objects' sizes and the time.", *size)
    return {"INPUT.SIZE": size}


def _hurried_scale(cfg: Config, dataset: Dataset, pixels: int) -> float:
    # A tile is as large as the user has found that its objects need.
    if not cfg.SOLVER.MINUTES or cfg.MODEL.DEVICE != "cpu" or cfg.INPUT.TILE:
        return 1.0
    records = dataset.splits["train"]
    objects_per_class = sum(len(record.boxes) for record in records) / len(dataset.class_names)
    wanted = len(records) * min(ENOUGH_OBJECTS / objects_per_class, ENOUGH_EPOCHS)
    rate = PIXELS_PER_MINUTE[reduced_dtype(torch.device("cpu"))] * min(usable_cores(), BUSY_CORES)
    # The main process decides, since machines may differ.
    affordable = comm.all_gather(cfg.SOLVER.MINUTES * rate / pixels)[0]
    return float(np.clip(math.sqrt(affordable / wanted), MIN_HURRIED_SCALE, 1))


def choose_anchors(cfg: Config, dataset: Dataset) -> dict[str, Any]:
    """Move each level's anchors to the objects that are nearest to it in size, if there are enough."""
    if not cfg.MODEL.HSD.FIT_TO_DATA or any(map(cfg.is_given, ANCHOR_KEYS)):
        return {}
    model = read_architecture(cfg)
    check_anchors(model)
    if coco_model(model) is not None:  # its regressors have learnt their anchors
        return {}
    sides, levels = resized_box_sizes(dataset.splits["train"], model.resizing, model.tile)[:, ::-1], len(model.strides)
    sizes = [list(level) for level in model.anchors.sizes]
    ratios = [list(level) for level in (model.anchors.ratios * levels)[:levels]]
    log_sizes, log_ratios = np.log(sides).mean(axis=1), np.log(sides[:, 0] / sides[:, 1])
    nearest = np.abs(log_sizes[:, None] - np.log([level[0] for level in sizes])).argmin(axis=1)
    for level in range(levels):
        if (own := nearest == level).sum() >= MIN_BOXES_PER_LEVEL:
            sizes[level][0] = round(math.exp(np.median(log_sizes[own])), 1)
            # Alike as the objects may be, anchors that differ cover more of what augmentation makes of them.
            spread = max(1.2 * float(log_ratios[own].std()), 0.4) * np.linspace(-1, 1, len(ratios[level]))
            ratios[level] = np.exp(np.median(log_ratios[own]) + spread - spread.mean()).round(2).tolist()
    logger.info("Anchors from the boxes: sizes %s, height / width %s.", sizes, ratios)
    return dict(zip(ANCHOR_KEYS, (sizes, ratios), strict=True))


def choose_detection_limit(cfg: Config, dataset: Dataset) -> dict[str, Any]:
    # With tiles, the limit applies to each of them.
    densest = 0 if cfg.INPUT.TILE else max(len(record.boxes) for record in dataset.splits["train"])
    limit = max(2 * densest, OWN_DATA_DETECTIONS if cfg.DATASETS.FOLDER else 0)
    if limit <= cfg.TEST.DETECTIONS_PER_IMAGE or cfg.is_given("TEST.DETECTIONS_PER_IMAGE"):
        return {}
    logger.info("Up to %d detections an image.", limit)
    return {"TEST.DETECTIONS_PER_IMAGE": limit}
