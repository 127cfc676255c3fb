"""The input size and the anchors, from the pictures and their boxes."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence

import numpy as np

from ...data import Record
from ...data.measures import input_shape, resized_box_sizes, view_sizes
from ...resizing import Resizing
from ..anchors import HSDAnchorGenerator
from ..settings import Settings

logger = logging.getLogger(__name__)

# The input grows until most objects' sides reach this many pixels. It does not shrink for large objects: their boxes
# come from the coarsest level, and need its cells.
SMALL_OBJECT = 28
MIN_SCALE, MAX_SCALE = 0.7, 1.8
# Enlarging pictures adds no detail, but up to a point it gives small objects the cells that they need.
MAX_ENLARGEMENT = 1.5
MIN_BOXES_PER_LEVEL = 20


def fit_input_size(settings: Settings, records: Sequence[Record]) -> None:
    tile = settings["INPUT.TILE"]
    views, side = view_sizes(records, tile), math.sqrt(math.prod(settings["INPUT.SIZE"]))
    sides = resized_box_sizes(records, Resizing([1, 1]), tile) * side
    small = float(np.quantile(np.sqrt(sides.prod(axis=1)), 0.25))
    scale = float(np.clip(SMALL_OBJECT / small, 1, MAX_SCALE))
    native = float(np.median(np.sqrt(views.prod(axis=1))))
    side = min(side * scale, max(native * (MAX_ENLARGEMENT if scale > 1 else 1), side * MIN_SCALE))
    size = input_shape(views, side)
    if settings.choose("INPUT.SIZE", size):
        logger.info("Input %d high and %d wide, from the pictures' shape and the objects' sizes.", *size)


def fit_anchors(settings: Settings, sides: np.ndarray) -> None:
    """Move each level's anchors to the (G, 2) objects that are nearest to it in size, if there are enough."""
    keys = ["MODEL.ANCHOR_GENERATOR.SIZES", "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS"]
    if settings.explicit.intersection(keys):
        return
    levels = len(HSDAnchorGenerator(settings.cfg).strides)
    sizes = [list(level) for level in settings[keys[0]]]
    ratios = [list(level) for level in (settings[keys[1]] * levels)[:levels]]
    log_sizes, log_ratios = np.log(sides).mean(axis=1), np.log(sides[:, 0] / sides[:, 1])
    nearest = np.abs(log_sizes[:, None] - np.log([level[0] for level in sizes])).argmin(axis=1)
    for level in range(levels):
        if (own := nearest == level).sum() >= MIN_BOXES_PER_LEVEL:
            sizes[level][0] = round(math.exp(np.median(log_sizes[own])), 1)
            # Alike as the objects may be, anchors that differ cover more of what augmentation makes of them.
            spread = max(1.2 * float(log_ratios[own].std()), 0.4) * np.linspace(-1, 1, len(ratios[level]))
            ratios[level] = np.exp(np.median(log_ratios[own]) + spread - spread.mean()).round(2).tolist()
    settings.choose(keys[0], sizes)
    settings.choose(keys[1], ratios)
    logger.info("Anchors from the boxes: sizes %s, height / width %s.", sizes, ratios)
