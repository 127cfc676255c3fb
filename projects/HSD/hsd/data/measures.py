"""The counts and sizes of labelled boxes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .records import Record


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


def relative_box_sizes(records: Sequence[Record], tile: int = 0) -> np.ndarray:
    """(G, 2) the width and height of every box in the records' order, as fractions of its image's, or a tile's."""
    boxes = np.concatenate([np.zeros((0, 4)), *(record.boxes for record in records)])
    sides = view_sizes(records, tile)
    return (boxes[:, 2:] - boxes[:, :2]) / sides.repeat([len(record.boxes) for record in records], axis=0)
