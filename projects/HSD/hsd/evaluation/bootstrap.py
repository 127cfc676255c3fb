"""How much of a difference in AP is owed to the choice of test pictures: a paired bootstrap over them."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Sequence
from contextlib import redirect_stdout
from itertools import batched
from typing import Any

import numpy as np
from pycocotools.cocoeval import COCOeval

from ..data.records import Dataset
from ..detections import Detections
from .alignment import align
from .coco import detection_cap, normalised_copy

RESAMPLES = 1000
CHANCE = 0.05
FEWEST_PICTURES = 10  # fewer say nothing of how pictures vary


def difference_intervals(
    dataset: Dataset, split: str, detections: Sequence[Sequence[Detections]]
) -> list[tuple[float, float] | None]:
    """For each detector after the first, the interval of its AP less the first's, in percent.

    All the intervals hold together with a chance of 95%, so each is wider the more there are.
    """
    count, others = len(dataset.splits[split]), len(detections) - 1
    if count < FEWEST_PICTURES:
        return [None] * others
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    first, *rest = (resampled_ap(dataset, split, found, draws) for found in detections)
    tail = CHANCE / others / 2
    bounds = (np.nanquantile(own - first, [tail, 1 - tail]) for own in rest)
    return [(float(low), float(high)) for low, high in bounds]


def resampled_ap(dataset: Dataset, split: str, detections: Sequence[Detections], draws: np.ndarray) -> np.ndarray:
    """COCO's AP in percent, for each row of the (R, pictures) times that each picture is drawn, in the order of ids.

    The reference code matches each picture once, and only its accumulation is repeated here.
    """
    records, names = dataset.splits[split], dataset.class_names
    with redirect_stdout(io.StringIO()):  # pycocotools prints its progress
        evaluator = COCOeval(*normalised_copy(records, align(detections, names), len(names)), "bbox")
        evaluator.params.maxDets, evaluator.params.areaRng = [detection_cap(records)], evaluator.params.areaRng[:1]
        evaluator.evaluate()
    by_class = defaultdict(list)
    for result in filter(None, evaluator.evalImgs):
        by_class[result["category_id"]].append(result)
    precisions = np.array([_class_ap(results, draws, evaluator.params.recThrs) for results in by_class.values()])
    with np.errstate(invalid="ignore"):  # a draw with no object has no AP
        return 100 * np.nansum(precisions, axis=0) / np.isfinite(precisions).sum(axis=0)


def _class_ap(results: list[dict[str, Any]], draws: np.ndarray, recalls: np.ndarray) -> np.ndarray:
    """(R,), from the reference code's result for each picture; NaN where no object of the class is drawn."""
    pictures = np.array([result["image_id"] for result in results])
    objects = draws[:, pictures] @ np.array([(result["gtIgnore"] == 0).sum() for result in results])
    order = np.argsort(-np.concatenate([result["dtScores"] for result in results]), kind="stable")
    owners = pictures.repeat([len(result["dtScores"]) for result in results])[order]
    # (IoU, D)
    matched, ignored = (
        np.hstack([result[key] for result in results])[:, order] > 0 for key in ("dtMatches", "dtIgnore")
    )
    total = np.zeros(len(draws))
    for rows in map(list, batched(range(len(draws)), 50)):  # a class may have millions of detections
        weights = draws[rows][:, owners]
        so_far = weights.cumsum(axis=1)
        for is_matched, is_ignored in zip(matched, ignored, strict=True):
            # Precision matters only at hits.
            columns = np.flatnonzero(is_matched | is_ignored)
            hits, passed = ((weights[:, columns] * own[columns]).cumsum(axis=1) for own in (~is_ignored, is_ignored))
            precision = hits / np.maximum(so_far[:, columns] - passed, 1)
            envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
            reached = np.searchsorted(recalls, hits / np.maximum(objects[rows, None], 1), side="right")
            total[rows] += (envelope * np.diff(reached, prepend=0)).sum(axis=1)
    return np.where(objects > 0, total / len(matched) / len(recalls), np.nan)
