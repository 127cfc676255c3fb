"""Which pictures are most worth a person's time: those that stand for many that the model is unsure of.

N is the number of pictures.
"""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from ..detections import Detections

# The likeness of every pair is held in memory, so a larger pool is cut to its most uncertain pictures.
MOST_CANDIDATES = 3000
# What the surest picture counts for, where the least sure one counts 1 more. A model is also sure when it is blind.
LEAST_WEIGHT = 0.25
_GRID = 4


def look_of(image: np.ndarray) -> list[int]:
    """The mean colours of a coarse grid over an (H, W, 3) BGR picture."""
    grid = cv2.resize(image, (_GRID, _GRID), interpolation=cv2.INTER_AREA)
    return list(cv2.cvtColor(grid, cv2.COLOR_BGR2Lab).tobytes())


def pick(
    found: Sequence[Detections], looks: np.ndarray, thresholds: np.ndarray, is_labelled: np.ndarray, count: int
) -> list[int]:
    """The indices of up to `count` pictures, best first, by a greedy cover of the pool weighted by uncertainty.

    Args:
        found: each picture's detections, weak ones included.
        looks: (N, F) from `look_of`.
        thresholds: (C,) the score at which the model is least sure of each class.
        is_labelled: (N,) pictures that are not picked, and that stand for their look-alikes already.
    """
    beliefs = [_beliefs(own, thresholds) for own in found]
    doubts = np.array([np.sum(belief * (1 - belief)) for belief in beliefs])
    order = np.argsort(-doubts, kind="stable")
    free = order[~is_labelled[order]][: max(count, MOST_CANDIDATES)]
    if count <= 0 or len(free) <= count:
        return free[: max(count, 0)].tolist()
    rows = np.concatenate([free, np.flatnonzero(is_labelled)[:MOST_CANDIDATES]])
    contents = np.array([np.bincount(found[row].classes, beliefs[row], len(thresholds)) for row in rows])
    features = np.hstack([_spread(looks[rows]), _spread(np.sqrt(contents))]).astype(np.float32)
    lengths = np.sum(features**2, axis=1)
    likeness = np.exp(2 * features @ features[: len(free)].T - lengths[:, None] - lengths[: len(free)])

    weights = LEAST_WEIGHT + np.linspace(1, 0, len(free), dtype=np.float32)
    covered = likeness[len(free) :].max(axis=0, initial=0)
    chosen: list[int] = []
    for _ in range(count):
        gains = (likeness[: len(free)] - covered).clip(0) @ weights
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[chosen[-1]])
    return free[chosen].tolist()


def _beliefs(found: Detections, thresholds: np.ndarray) -> np.ndarray:
    """(D,) scores with their odds scaled so that each class's threshold becomes a half."""
    least = thresholds.clip(0.01, 0.99)[found.classes]
    return found.scores * (1 - least) / (found.scores * (1 - least) + (1 - found.scores) * least)


def _spread(features: np.ndarray) -> np.ndarray:
    """(N, F) centred, with a total variance of 1, so that looks and contents count alike."""
    centred = features - features.mean(axis=0)
    return centred / (np.sqrt(centred.var(axis=0).sum()) or 1)
