"""Where a detector goes wrong. Every function takes the matches that reach the score thresholds."""

from __future__ import annotations

import numpy as np

from .matching import Matches, Outcome

FALSE_DETECTIONS = (Outcome.WRONG_CLASS, Outcome.POORLY_PLACED, Outcome.DUPLICATE, Outcome.BACKGROUND)


def count_errors(kept: Matches) -> dict[str, int]:
    """Errors by kind. An object is missed only if no detection is on it or near it, so that nothing counts twice."""
    approached = np.unique(kept.targets[kept.targets >= 0])
    counts = {outcome.label: int((kept.outcomes == outcome).sum()) for outcome in FALSE_DETECTIONS}
    return {"missed": len(kept.object_classes) - len(approached)} | counts


def confusion_matrix(kept: Matches, class_count: int) -> np.ndarray:
    """(C + 1, C + 1) counts, labels down and detections across. The last row and column stand for nothing.

    Each object and each detection is counted once: an object takes its hit, or else its best wrong-class detection.
    """
    on_object = np.flatnonzero(kept.hits | ((kept.outcomes == Outcome.WRONG_CLASS) & (kept.targets >= 0)))
    hits_first = on_object[np.argsort(~kept.hits[on_object], kind="stable")]
    objects, first = np.unique(kept.targets[hits_first], return_index=True)
    paired = hits_first[first]

    called = np.full(len(kept.object_classes), class_count)
    called[objects] = kept.classes[paired]
    matrix = np.zeros((class_count + 1, class_count + 1), dtype=np.int64)
    np.add.at(matrix, (kept.object_classes, called), 1)
    np.add.at(matrix[-1], np.delete(kept.classes, paired), 1)
    return matrix


def errors_by_image(kept: Matches, image_count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each image, the number of objects with no hit, and of detections that are not hits."""
    unfound = np.delete(kept.object_images, kept.targets[kept.hits])
    return np.bincount(unfound, minlength=image_count), np.bincount(kept.images[~kept.hits], minlength=image_count)
