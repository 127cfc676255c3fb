"""Fitting scores to the share of detections that are right, at IoU 0.5, and measuring how far they are from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.records import Dataset
from ..detections import Detections
from .alignment import align, detector_classes
from .matching import Ranking, match

MIN_HITS = 10  # with fewer, a curve is mostly chance
# The curve bends at these logits of the raw score. A straight one leaves over twice the error on BCCD.
EDGES = np.array([-20.0, -3, -2, -1, 0, 1, 20])
# The deviations of Gaussian priors: of all classes' curve from no change, and of a class's from that.
POOLED_DEVIATION, CLASS_DEVIATION = 2.0, 1.0
LEAST_SLOPE = 0.1  # a falling curve would turn a class's ranking round
# Nearly all detections are weaker than this, and wrong. Counting them would make any detector seem calibrated.
LEAST_MEASURED, BINS = 0.1, 10


def fit_calibration(dataset: Dataset, split: str, detections: Sequence[Detections]) -> dict[str, Any] | None:
    """The `edges` and `curves` of a `Calibration` for the detector's classes, or None if there are too few hits.

    The fewer detections a class has, the closer it stays to the curve of all classes pooled.
    """
    matches = match(dataset.splits[split], align(detections, dataset.class_names))
    if matches.hits.sum() < MIN_HITS:
        return None
    pooled = _fit(matches.ranking(), np.append(np.ones(len(EDGES) - 1), 0), POOLED_DEVIATION)
    own = {name: _fit(matches.ranking(n), pooled, CLASS_DEVIATION) for n, name in enumerate(dataset.class_names)}
    curves = [own.get(name, pooled).tolist() for name in detector_classes(detections)]
    return {"edges": EDGES.tolist(), "curves": curves}


def calibration_error(scores: np.ndarray, hits: np.ndarray) -> float | None:
    """The expected calibration error: the mean gap between score and precision, in equal bins of the (D,) scores."""
    measured = scores >= LEAST_MEASURED
    if not measured.any():
        return None
    bins = np.minimum(scores[measured] * BINS, BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, scores[measured] - hits[measured])).sum() / measured.sum())


def _fit(ranking: Ranking, prior: np.ndarray, deviation: float) -> np.ndarray:
    """Logistic regression by Newton's method, within the bounds, with steps halved until they help."""
    scores, lows, highs = ranking.scores.clip(1e-6, 1 - 1e-6)[:, None], EDGES[:-1], EDGES[1:]
    spans = np.log(scores / (1 - scores)).clip(lows, highs) - np.clip(0, lows, highs)
    features = np.hstack([spans, np.ones_like(scores)])
    bounds = np.append(np.full(len(lows), LEAST_SLOPE), -np.inf)

    def loss(curve: np.ndarray) -> float:
        logits = features @ curve
        return (np.logaddexp(0, logits) - logits * ranking.hits).sum() + (((curve - prior) / deviation) ** 2).sum() / 2

    curve = prior
    for _ in range(50):
        chances = (1 + np.tanh(features @ curve / 2)) / 2
        gradient = features.T @ (chances - ranking.hits) + (curve - prior) / deviation**2
        hessian = (features.T * chances * (1 - chances)) @ features + np.eye(len(curve)) / deviation**2
        free, step, before = (curve > bounds) | (gradient < 0), np.zeros_like(curve), loss(curve)
        step[free] = np.linalg.solve(hessian[free][:, free], gradient[free])
        while loss(moved := np.maximum(curve - step, bounds)) > before:
            step /= 2
        if np.allclose(moved, curve, atol=1e-4):
            break
        curve = moved
    return curve
