"""Mosaic: views of four pictures in one sample. It keeps a long run from learning its pictures by heart."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.random import Generator

from ..records import Sample

PARTS = 4
# A part that shows a mere piece of a large object teaches the wrong box, so such pictures are shrunk.
MAX_OBJECT_SHARE = 0.7


def mosaic(
    views: Sequence[Callable[[np.ndarray], Sample]], size: Sequence[int], rotate: bool, rng: Generator
) -> Sample:
    """Cut a frame of `size`, its height and width, at a random point, and fill the four parts.

    Args:
        views: each draws a part, given its width and height.
        rotate: whether each part is rotated by a random number of right angles.
    """
    height, width = size
    image = np.empty((height, width, 3), np.uint8)
    x, y = (rng.uniform(0.3, 0.7, 2) * (width, height)).astype(int)
    places = np.array([(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]).reshape(PARTS, 2, 2)
    parts = []
    for view, (low, high) in zip(views, places, strict=True):
        right_angles = rng.integers(4) if rotate else 0
        part = view(np.roll(high - low, right_angles))
        for _ in range(right_angles):
            part = _rotated_left(part)
        image[low[1] : high[1], low[0] : high[0]] = part.image
        parts.append(part._replace(boxes=part.boxes + np.tile(low, 2)))
    paths, _, boxes, classes = zip(*parts, strict=True)
    return Sample(paths[0], image, np.concatenate(boxes), np.concatenate(classes))


def aim_part(boxes: np.ndarray, frame: np.ndarray, part: np.ndarray, rng: Generator) -> tuple[float, np.ndarray]:
    """How to show one of a whole sample's (G, 4) boxes in a part. `frame` and `part` are widths and heights.

    Returns:
        The factor that shrinks the sample, and the part's top left corner in the shrunk sample.
    """
    factor, target = 1.0, rng.random(2) * frame
    if len(boxes):
        sides = np.median(boxes[:, 2:] - boxes[:, :2], axis=0).clip(min=1)
        factor = min(max((MAX_OBJECT_SHARE * part / sides).min(), (part / frame).max()), 1.0)
        target = rng.choice(boxes).reshape(2, 2).mean(axis=0)
    return factor, (factor * target - rng.uniform(0.2, 0.8, 2) * part).clip(0, (factor * frame - part).clip(min=0))


def _rotated_left(sample: Sample) -> Sample:
    width = sample.image.shape[1]
    x1, y1, x2, y2 = sample.boxes.T
    boxes = np.column_stack([y1, width - x2, y2, width - x1])
    return sample._replace(image=cv2.rotate(sample.image, cv2.ROTATE_90_COUNTERCLOCKWISE), boxes=boxes)
