"""What each detection is at IoU 0.5, by the VOC devkit's rules: a hit, or which kind of error.

A detection's outcome depends only on those that score higher, so one matching serves every score threshold.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from pycocotools import mask

from ..data.records import Record
from ..detections import Detections
from .coco import to_xywh

HIT_IOU = 0.5
NEAR_IOU = 0.1
INCLUSIVE = np.array([0, 0, 1, 1])  # the devkit counts both end pixels of a side


class Outcome(IntEnum):
    HIT = 0
    IGNORED = 1  # on a crowd or a difficult object
    DUPLICATE = 2
    WRONG_CLASS = 3
    POORLY_PLACED = 4
    BACKGROUND = 5

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Matches:
    """The D detections that count, best first, and the G objects that count, over a whole split.

    Attributes:
        images, scores, classes, outcomes: (D,); `images` index the split's records.
        boxes: (D, 4).
        targets: (D,) the object that a detection is on or near, or -1.
        object_images, object_classes: (G,).
    """

    images: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    outcomes: np.ndarray
    targets: np.ndarray
    object_images: np.ndarray
    object_classes: np.ndarray

    @property
    def hits(self) -> np.ndarray:
        return self.outcomes == Outcome.HIT

    def above(self, thresholds: Sequence[float | None]) -> Matches:
        """The detections that reach their class's threshold; none of a class that has no threshold."""
        keep = self.scores >= np.array(thresholds, dtype=float)[self.classes]
        columns = ("images", "boxes", "scores", "classes", "outcomes", "targets")
        return replace(self, **{name: getattr(self, name)[keep] for name in columns})

    def ranking(self, class_index: int | None = None) -> Ranking:
        """The detections of one class, or of all classes pooled."""
        if class_index is None:
            return Ranking(self.scores, self.hits, len(self.object_classes))
        own = self.classes == class_index
        return Ranking(
            self.scores[own], self.outcomes[own] == Outcome.HIT, int((self.object_classes == class_index).sum())
        )


@dataclass(frozen=True)
class Ranking:
    """Detections' (D,) scores, descending, and whether each is a hit; and how many objects there were to find."""

    scores: np.ndarray
    hits: np.ndarray
    objects: int

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """(D,) precision and recall, taking each detection in turn as the last one kept."""
        found = self.hits.cumsum()
        return found / np.arange(1, len(found) + 1), found / max(self.objects, 1)


def match(records: Sequence[Record], detections: Sequence[Detections]) -> Matches:
    """Match aligned detections, one `Detections` a record."""
    outcomes, targets, object_classes = [], [], []
    objects_so_far = 0
    for record, found in zip(records, detections, strict=True):
        counts = ~(record.crowd | record.difficult)
        outcome, target = _match_image(record, found, counts)
        # The last entry is what a target of -1 looks up.
        numbers = np.append(np.where(counts, objects_so_far + counts.cumsum() - 1, -1), -1)
        outcomes.append(outcome)
        targets.append(numbers[target])
        object_classes.append(record.classes[counts])
        objects_so_far += len(object_classes[-1])

    images = np.arange(len(records))
    scores, all_outcomes = np.concatenate([found.scores for found in detections]), np.concatenate(outcomes)
    order = np.argsort(-scores, kind="stable")
    order = order[all_outcomes[order] != Outcome.IGNORED]
    return Matches(
        images=images.repeat([len(found) for found in detections])[order],
        boxes=np.concatenate([found.boxes for found in detections])[order],
        scores=scores[order],
        classes=np.concatenate([found.classes for found in detections])[order],
        outcomes=all_outcomes[order],
        targets=np.concatenate(targets)[order],
        object_images=images.repeat([len(classes) for classes in object_classes]),
        object_classes=np.concatenate(object_classes),
    )


def _match_image(record: Record, found: Detections, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each detection's outcome, and the index of its object in the record or -1: both (D,)."""
    if not len(found) or not len(record.boxes):
        return np.full(len(found), Outcome.BACKGROUND), np.full(len(found), -1)
    # (D, G) IoU; for a crowd, the share of the detection that lies inside it.
    overlap = np.nan_to_num(
        mask.iou(to_xywh(found.boxes) + INCLUSIVE, to_xywh(record.boxes) + INCLUSIVE, record.crowd.tolist())
    )
    same_class = found.classes[:, None] == record.classes
    own = overlap * (same_class & ~record.crowd)
    other = overlap * (~same_class & ~record.crowd)
    nearest, best = own.argmax(axis=1), own.max(axis=1)
    on_object = best > HIT_IOU

    claims = np.flatnonzero(on_object & counts[nearest])
    hit = np.zeros(len(found), dtype=bool)
    hit[claims[np.unique(nearest[claims], return_index=True)[1]]] = True  # each object's best-scoring claim
    in_crowd = (overlap * (same_class & record.crowd)).max(axis=1) > HIT_IOU
    first_that_holds = {
        Outcome.HIT: hit,
        Outcome.IGNORED: in_crowd | (on_object & ~counts[nearest]),
        Outcome.DUPLICATE: on_object,
        Outcome.WRONG_CLASS: other.max(axis=1) > HIT_IOU,
        Outcome.POORLY_PLACED: best > NEAR_IOU,
    }
    outcomes = np.select(list(first_that_holds.values()), list(first_that_holds), Outcome.BACKGROUND)
    targets = np.where(outcomes == Outcome.WRONG_CLASS, other.argmax(axis=1), nearest)
    return outcomes, np.where(outcomes == Outcome.BACKGROUND, -1, targets)
