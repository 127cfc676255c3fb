"""A detector's classes, matched by name to a data set's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from ..data.records import Dataset
from ..detections import Detections
from ..errors import UserError


def list_some(names: Iterable[object], limit: int = 8) -> str:
    """The first few names, quoted, for a message."""
    shown = [repr(name) for name in islice(names, limit + 1)]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")


def require_shared_classes(model_names: Sequence[str], dataset: Dataset) -> None:
    """Refuse an evaluation that could only score 0."""
    if not set(model_names) & set(dataset.class_names):
        raise UserError(
            f"The detector's classes ({list_some(model_names)}) share no name with the data's "
            f"({list_some(dataset.class_names)}). Classes are matched by name: evaluate on data with the detector's "
            "classes, or train on this data first."
        )


def detector_classes(detections: Sequence[Detections]) -> Sequence[str]:
    return detections[0].class_names if detections else []


def align(detections: Sequence[Detections], class_names: Sequence[str]) -> list[Detections]:
    """Renumber detections by `class_names`: float64, best first, less other classes and non-finite values."""
    position = {name: index for index, name in enumerate(class_names)}
    aligned = []
    for found in detections:
        classes = np.array([position.get(name, -1) for name in found.names], dtype=np.int64)
        boxes = np.asarray(found.boxes, dtype=np.float64).reshape(-1, 4)
        scores = np.asarray(found.scores, dtype=np.float64)
        usable = (classes >= 0) & np.isfinite(scores) & np.isfinite(boxes).all(axis=1)
        order = np.argsort(-scores, kind="stable")
        aligned.append(Detections(boxes, scores, classes, class_names)[order[usable[order]]])
    return aligned
