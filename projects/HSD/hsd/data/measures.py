"""The counts and sizes of labelled boxes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..resizing import Resizing
from .records import Record

INPUT_MULTIPLE, MAX_INPUT_ASPECT = 32, 4


def box_areas(boxes: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def class_counts(records: Sequence[Record], class_count: int) -> np.ndarray:
    """(C,) the number of boxes in each class."""
    classes = np.concatenate([np.zeros(0, np.int64), *(record.classes for record in records)])
    return np.bincount(classes, minlength=class_count)


def view_sizes(records: Sequence[Record], tile: int = 0) -> np.ndarray:
    """(P, 2) the width and height of what a model sees of each picture at once: all of it, or a tile."""
    sides = np.array([(record.width, record.height) for record in records]).reshape(-1, 2)
    return sides.clip(max=tile) if tile else sides


def input_shape(views: np.ndarray, side: float) -> list[int]:
    """The height and width of an input that has about the area of a square of `side`, and the (P, 2) views' shape."""
    aspect = float(np.median(views[:, 0] / views[:, 1]).clip(1 / MAX_INPUT_ASPECT, MAX_INPUT_ASPECT))
    elongation = max(aspect, 1 / aspect)
    # The long side follows from the rounded short one, which leaves the least to pad.
    short = max(round(side / math.sqrt(elongation) / INPUT_MULTIPLE), 2)
    sides = [short * INPUT_MULTIPLE, round(short * elongation) * INPUT_MULTIPLE]
    return sides if aspect >= 1 else sides[::-1]


def resized_box_sizes(records: Sequence[Record], resizing: Resizing, tile: int = 0) -> np.ndarray:
    """(G, 2) the width and height of every box in the records' order, in the pixels of a network's input."""
    boxes = np.concatenate([np.zeros((0, 4)), *(record.boxes for record in records)])
    views = view_sizes(records, tile).repeat([len(record.boxes) for record in records], axis=0)
    rows, columns = resizing.fitted(views[:, 1], views[:, 0], np.minimum)
    return (boxes[:, 2:] - boxes[:, :2]) / views * np.stack([columns, rows], axis=-1)
