"""The few pairs among N pictures that are worth comparing, found in N log N time."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .likeness import ORIENTATIONS, turn_outlines

LEAST_CORRELATION = 0.6
_LOOK_ALIKE = 0.7
# Pictures are dealt into buckets of similar ones, several times over, and only a bucket's own are held together.
_BUCKET, _DEALS = 400, 8


def spanning_pairs(outlines: np.ndarray) -> np.ndarray:
    """(P, 3) pairs, as `differences` takes them, that connect (N, F, F) outlines by their closest likenesses.

    Each picture's nearest few would not do: the frames of a burst have only each other as their nearest.
    """
    found = []
    for members, correlations in _buckets(outlines):
        alike = np.flatnonzero(correlations.max(axis=1) >= LEAST_CORRELATION)
        found.append(np.sort(members[alike[_spanning_tree(correlations[np.ix_(alike, alike)])]], axis=1))
    return _close_enough(outlines, found)


def pairs_across(outlines: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair pictures with the most alike on each earlier side, for (N,) numbers of sides.

    Returns:
        (P, 3) pairs, the later side's picture first.
        (N,) at least how many others look roughly like each picture.
    """
    found, look_alikes = [], np.zeros(len(outlines), int)
    for members, correlations in _buckets(outlines):
        look_alikes[members] = np.maximum(look_alikes[members], (correlations >= _LOOK_ALIKE).sum(axis=1))
        for side in np.unique(sides[members])[:-1]:
            own, later = np.flatnonzero(sides[members] == side), np.flatnonzero(sides[members] > side)
            found.append(members[np.column_stack([later, own[correlations[np.ix_(later, own)].argmax(axis=1)]])])
    return _close_enough(outlines, found), look_alikes


def _buckets(outlines: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(M,) pictures, and their (M, M) correlations in the best orientation, with none on the diagonal."""
    # Neither a mirror nor a quarter turn changes these, so every copy goes the same way.
    strengths = np.hypot(outlines, outlines.swapaxes(1, 2)).reshape(len(outlines), -1)
    random = np.random.RandomState(0)  # unlike a Generator, it gives the same numbers in every version
    pending = [np.arange(len(outlines))] * (_DEALS if len(outlines) > _BUCKET else 1)
    while pending:
        members = pending.pop()
        if len(members) > _BUCKET:
            first, second = strengths[members[random.randint(len(members), size=2)]]
            order = np.argsort(strengths[members] @ (first - second), kind="stable")
            pending += np.array_split(members[order], 2)
            continue
        own = outlines[members]
        flat = own.reshape(len(own), -1)
        correlations = np.zeros((len(own), len(own)), np.float32)
        for orientation in range(ORIENTATIONS):
            np.maximum(correlations, flat @ turn_outlines(own, orientation).reshape(flat.shape).T, out=correlations)
        np.fill_diagonal(correlations, 0)
        yield members, correlations


def _spanning_tree(correlations: np.ndarray) -> np.ndarray:
    """Prim's algorithm: the (M - 1, 2) pairs that connect M things with the highest correlations."""
    count = len(correlations)
    best, nearest, is_left = np.full(count, -1.0, np.float32), np.zeros(count, int), np.ones(count, bool)
    newest = 0
    for _ in range(count - 1):
        is_left[newest], best[newest] = False, -2
        is_nearer = is_left & (correlations[newest] > best)
        nearest[is_nearer], best[is_nearer] = newest, correlations[newest, is_nearer]
        newest = int(best.argmax())
    return np.column_stack([np.arange(count), nearest])[1:]


def _close_enough(outlines: np.ndarray, found: list[np.ndarray]) -> np.ndarray:
    """Lists of (P, 2) pairs as one, without repeats or unlike pairs, and with each pair's best orientation."""
    pairs = np.unique(np.concatenate([np.zeros((0, 2), int), *found]), axis=0)
    kept = []
    for part in np.array_split(pairs, 1 + len(pairs) // 10_000):
        first, second = outlines[part[:, 0]], outlines[part[:, 1]]
        turned = (turn_outlines(second, orientation) for orientation in range(ORIENTATIONS))
        correlations = np.stack([np.einsum("pij,pij->p", first, other) for other in turned])
        kept.append(np.column_stack([part, correlations.argmax(axis=0)])[correlations.max(axis=0) >= LEAST_CORRELATION])
    return np.concatenate(kept)
