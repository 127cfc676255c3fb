"""Which pictures are near-copies: by their looks, their names, and where the objects are in them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..measures import box_areas
from ..records import Record
from .copy_names import Pair, Series, chain_pairs, named_copies, numbered_neighbours
from .likeness import differences, outlines, thumbnails
from .neighbours import pairs_across, spanning_pairs

# Limits on `differences`. Among 12,403 photos of COCO, the closest pair of different scenes has 0.147.
SAME_PICTURE, SAME_SCENE = 0.1, 0.14
# Pictures may look less alike if they have the same objects, or are numbered one after the other.
WITH_SAME_OBJECTS, WITH_NEXT_NUMBER = 0.2, 0.3
SAME_OBJECT_OVERLAP = 0.5
# A view with more look-alikes than this many, or than this share of a small set, is a fixed camera's.
_MANY, _MANY_SHARE, _FEW = 20, 0.2, 5


class Links(NamedTuple):
    """Pairs of pictures that belong together, from the surest kind to the least sure, and so within each."""

    copies: list[Pair]  # named after one photo
    twins: list[Pair]  # the same scene, with the same objects in the same places
    frames: list[Pair]  # one after the other in a clip, in order
    scenes: list[Pair]  # the same scene, with other objects


def find_links(records: Sequence[Record]) -> Links:
    """Enough links to connect all that belong together, but not every such pair."""
    paths, small = [str(record.path) for record in records], thumbnails(records)
    pairs = spanning_pairs(outlines(small))
    twins: list[Pair] = []
    scenes: list[Pair] = []
    for first, second, orientation, difference in _closest_first(small, pairs, WITH_SAME_OBJECTS):
        if _same_objects(records[first], records[second], orientation):
            twins.append((first, second))
        elif difference < SAME_SCENE:
            scenes.append((first, second))

    series = numbered_neighbours(paths)
    numbered = np.array([(*pair, 0) for pair in series[Series.OTHER]], int).reshape(-1, 3)
    alike = [(first, second) for first, second, _ in numbered[differences(small, numbered) < WITH_NEXT_NUMBER].tolist()]
    frames = series[Series.CLIP] + series[Series.FRAMES] + alike
    return Links(chain_pairs(named_copies(paths)), twins, frames, scenes)


def near_copies_across(records: Sequence[Record], sides: Sequence[int]) -> dict[int, tuple[int, str]]:
    """For each picture with a near-copy on an earlier side: that one, and what shows it.

    From a fixed camera, where all pictures look alike, only those with the same objects in the same places count.
    """
    paths, small = [str(record.path) for record in records], thumbnails(records)
    pairs, look_alikes = pairs_across(outlines(small), np.array(sides))
    is_rare = look_alikes <= np.clip(_MANY_SHARE * len(records), _FEW, _MANY)
    found: dict[int, tuple[int, str]] = {}
    for own, other, orientation, difference in _closest_first(small, pairs, SAME_SCENE):
        is_evident = difference < SAME_PICTURE and is_rare[own]
        if own not in found and (is_evident or _same_objects(records[own], records[other], orientation)):
            found[own] = other, "looks almost the same as"

    for members in named_copies(paths):
        earliest = min(members, key=sides.__getitem__)
        for own in members:
            if sides[own] > sides[earliest]:
                found.setdefault(own, (earliest, "is named after the same photo as"))
    for pair in numbered_neighbours(paths)[Series.CLIP]:
        other, own = sorted(pair, key=sides.__getitem__)
        if sides[own] > sides[other]:
            found.setdefault(own, (other, "is named as the frame next to"))
    return dict(sorted(found.items()))


def _closest_first(small: np.ndarray, pairs: np.ndarray, limit: float) -> Iterator[tuple[int, int, int, float]]:
    """Those of (P, 3) pairs that differ by less than `limit`, each with its difference."""
    unlike = differences(small, pairs)
    for row in np.argsort(unlike, kind="stable")[: (unlike < limit).sum()]:
        first, second, orientation = pairs[row].tolist()
        yield first, second, orientation, unlike[row]


def _same_objects(first: Record, second: Record, orientation: int) -> bool:
    """Whether each object of either has one of its class at the same place in the other, turned as `turn` does."""
    if not len(first.boxes) or not len(second.boxes):
        return len(first.boxes) == len(second.boxes)
    own, other = (record.boxes / ((record.width, record.height) * 2) for record in (first, second))
    for axis in (0, 1):
        if orientation >> axis & 1:
            other[:, [axis, axis + 2]] = 1 - other[:, [axis + 2, axis]]
    if orientation & 4:
        other = other[:, [1, 0, 3, 2]]
    sides = np.minimum(own[:, None, 2:], other[:, 2:]) - np.maximum(own[:, None, :2], other[:, :2])
    shared = sides.clip(0).prod(axis=2)
    is_same = shared >= SAME_OBJECT_OVERLAP * (box_areas(own)[:, None] + box_areas(other) - shared)
    is_same &= first.classes[:, None] == second.classes
    return bool(is_same.any(axis=0).all() and is_same.any(axis=1).all())
