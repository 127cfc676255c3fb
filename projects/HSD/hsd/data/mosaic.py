"""Mosaic: four samples in one, each at its own scale. It keeps a long run from learning its pictures by heart."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from .measures import box_areas
from .records import Sample

PARTS = 4
MIN_SHOWN_SHARE = 0.25


def mosaic(samples: Sequence[Sample], rng: Generator) -> Sample:
    """Cut the frame at a random point, and fill each part with a view of an object in one of four samples."""
    image = np.empty_like(samples[0].image)
    height, width = image.shape[:2]
    extent = np.array([width, height])
    x, y = (rng.uniform(0.3, 0.7, 2) * extent).astype(int)
    parts = np.array([(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]).reshape(PARTS, 2, 2)
    boxes, classes = [], []
    for sample, (low, high) in zip(samples, parts, strict=True):
        target = rng.choice(sample.boxes).reshape(2, 2).mean(axis=0) if len(sample.boxes) else extent / 2
        start = (target - rng.uniform(0.2, 0.8, 2) * (high - low)).clip(0, extent - (high - low)).astype(int)
        end = start + high - low
        image[low[1] : high[1], low[0] : high[0]] = sample.image[start[1] : end[1], start[0] : end[0]]
        moved = (sample.boxes.reshape(-1, 2, 2) + low - start).clip(low, high).reshape(-1, 4)
        is_shown = box_areas(moved) > MIN_SHOWN_SHARE * box_areas(sample.boxes)
        boxes.append(moved[is_shown])
        classes.append(sample.classes[is_shown])
    return Sample(samples[0].path, image, np.concatenate(boxes), np.concatenate(classes))
