"""Score thresholds that balance precision and recall."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..data.records import Dataset
from ..detections import DEFAULT_THRESHOLD, Detections
from .alignment import align, detector_classes
from .matching import Matches, Ranking, match

MIN_OBJECTS = 10  # with fewer, a class's best F1 is mostly chance


def choose_thresholds(dataset: Dataset, split: str, detections: Sequence[Detections]) -> list[float]:
    """One threshold for each of the detector's classes: the one with the best F1 at IoU 0.5.

    A class with few objects or no hit, or one that the data lacks, gets the best threshold of all classes pooled.
    """
    matches = match(dataset.splits[split], align(detections, dataset.class_names))
    chosen = dict(zip(dataset.class_names, best_thresholds(matches, len(dataset.class_names)), strict=True))
    pooled = _best_cut(matches.ranking())
    return [chosen.get(name, pooled) for name in detector_classes(detections)]


def best_thresholds(matches: Matches, class_count: int) -> list[float]:
    """One threshold for each of the data's classes."""
    pooled = _best_cut(matches.ranking())
    rankings = map(matches.ranking, range(class_count))
    return [_best_cut(own) if own.objects >= MIN_OBJECTS and own.hits.any() else pooled for own in rankings]


def _best_cut(ranking: Ranking) -> float:
    """Midway between the last score kept and the next, so that rounding on another device changes nothing."""
    if not ranking.hits.any():
        return DEFAULT_THRESHOLD
    scores = ranking.scores
    following = np.append(scores[1:], 0.0)
    f1 = 2 * ranking.hits.cumsum() / (np.arange(1, len(scores) + 1) + ranking.objects)
    last = np.where(following < scores, f1, -1).argmax()  # no threshold can part equal scores
    return float(scores[last] + following[last]) / 2
