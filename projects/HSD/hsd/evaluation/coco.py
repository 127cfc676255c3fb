"""COCO's metrics, computed by the reference code on a copy of the labels that avoids its traps."""

from __future__ import annotations

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ..data.records import Record
from ..detections import Detections

STANDARD_CAP = 100
IOU_50, IOU_75 = 0, 5  # positions among COCO's ten IoU thresholds
SIZES = {"s": 1, "m": 2, "l": 3}  # positions among its area ranges, after "all"


@dataclass(frozen=True)
class CocoScores:
    """Figures in percent; None where there is no object to find."""

    overall: dict[str, float | None]
    per_class: list[dict[str, float | None]]
    cap: int


def to_xywh(boxes: np.ndarray) -> np.ndarray:
    """(N, 4) corners to x, y, width, height. Rounding gives back exactly the sizes that a COCO file held."""
    return np.hstack([boxes[:, :2], (boxes[:, 2:] - boxes[:, :2]).round(9)])


def percent(values: Any) -> float | None:
    """The mean of the fractions that are defined, in percent. COCO marks the others with -1, and we with NaN."""
    fractions = np.atleast_1d(values)
    defined = fractions[fractions >= 0]
    return round(100 * float(defined.mean()), 9) if defined.size else None


def detection_cap(records: Sequence[Record]) -> int:
    return max([STANDARD_CAP, *(len(record.boxes) for record in records)])


def coco_scores(records: Sequence[Record], detections: Sequence[Detections], class_count: int) -> CocoScores:
    """Score aligned detections, one `Detections` a record."""
    cap = detection_cap(records)
    with redirect_stdout(io.StringIO()):  # pycocotools prints its progress
        evaluator = _evaluator_class()(*normalised_copy(records, detections, class_count), "bbox")
        evaluator.params.maxDets = [1, 10, cap]
        evaluator.evaluate()
        evaluator.accumulate()
    precision = evaluator.eval["precision"][..., -1]  # (IoU, recall, class, size)
    recall = evaluator.eval["recall"]  # (IoU, class, size, cap)
    overall = {
        **_average_precisions(precision[..., 0]),
        **{f"AP{size}": percent(precision[..., index]) for size, index in SIZES.items()},
        **{name: percent(recall[:, :, 0, index]) for index, name in enumerate(["AR1", "AR10", "AR"])},
        **{f"AR{size}": percent(recall[:, :, index, -1]) for size, index in SIZES.items()},
    }
    return CocoScores(overall, [_average_precisions(precision[:, :, index, 0]) for index in range(class_count)], cap)


def _average_precisions(precision: np.ndarray) -> dict[str, float | None]:
    return {"AP": percent(precision), "AP50": percent(precision[IOU_50]), "AP75": percent(precision[IOU_75])}


def _evaluator_class() -> type[COCOeval]:
    try:
        from detectron2.evaluation.fast_eval_api import COCOeval_opt
    except ImportError:
        return COCOeval
    return COCOeval_opt


def normalised_copy(records: Sequence[Record], detections: Sequence[Detections], class_count: int) -> tuple[COCO, COCO]:
    """Labels and detections as COCO objects, with every field present and ids of our own."""
    # Equal scores are ranked by image id in the reference tool, so our numbering keeps that order.
    pairs = sorted(zip(records, detections, strict=True), key=lambda pair: _id_order(pair[0].image_id))
    objects: list[dict[str, Any]] = []
    results: list[dict[str, Any]] = []
    for image, (record, found) in enumerate(pairs):
        boxes = to_xywh(found.boxes)
        _append(
            objects,
            image,
            bbox=to_xywh(record.boxes),
            category_id=record.classes,
            area=record.areas,
            iscrowd=record.crowd,
        )
        _append(
            results, image, bbox=boxes, category_id=found.classes, area=boxes[:, 2:].prod(axis=1), score=found.scores
        )
    return _index(objects, len(records), class_count), _index(results, len(records), class_count)


def _id_order(image_id: int | str | None) -> tuple[int, str]:
    return (0, image_id) if isinstance(image_id, str) else (image_id or 0, "")


def _append(annotations: list[dict[str, Any]], image: int, **columns: np.ndarray) -> None:
    for row in zip(*(column.tolist() for column in columns.values()), strict=True):
        # Ids start at 1: the reference code takes a match with id 0 for no match.
        annotations.append(dict(zip(columns, row, strict=True), id=len(annotations) + 1, image_id=image))


def _index(annotations: list[dict[str, Any]], image_count: int, class_count: int) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": index} for index in range(image_count)],
        "categories": [{"id": index} for index in range(class_count)],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco
