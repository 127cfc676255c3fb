"""Large pictures with small objects: overlapping square tiles, and one result from all of them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..data.measures import box_areas
from ..detections import Detections

# The least share of a tile's side that its neighbour also sees. An object up to this size is whole in some tile.
OVERLAP = 0.2
# A box that ends within this share of the tile's side from an inner edge may be a piece of an object.
EDGE_MARGIN = 0.01
SAME_OBJECT = 0.5


class Tile(NamedTuple):
    image: np.ndarray  # (H, W, 3), a view of the picture
    box: np.ndarray  # (4,) its place in the picture


def cut_tiles(image: np.ndarray, tile: int) -> list[Tile]:
    """Evenly spaced tiles of `tile` pixels, or less where the picture has no more. 0 gives the whole picture."""
    rows, columns = (_spans(length, tile or length) for length in image.shape[:2])
    return [Tile(image[y1:y2, x1:x2], np.array([x1, y1, x2, y2])) for y1, y2 in rows for x1, x2 in columns]


def merge_tiles(tiles: Sequence[Tile], results: Sequence[Detections]) -> Detections:
    """One picture's detections, in which an object that several tiles saw, whole or in pieces, comes once."""
    places = np.concatenate([np.tile(tile.box, (len(found), 1)) for tile, found in zip(tiles, results, strict=True)])
    boxes = np.concatenate([found.boxes for found in results]) + places[:, [0, 1, 0, 1]].astype(np.float32)
    scores = np.concatenate([found.scores for found in results])
    classes = np.concatenate([found.classes for found in results])
    is_inner_edge = places != [0, 0, *tiles[-1].box[2:]]
    is_piece = (is_inner_edge & (np.abs(boxes - places) < EDGE_MARGIN * tiles[0].box.max())).any(axis=1)

    views = Detections(boxes, scores, classes, results[0].class_names)
    objects = _group_views(tiles, [len(found) for found in results], views)
    # Each object is given by its best view; a whole one goes before a piece that scores somewhat higher.
    order = np.argsort(-scores * np.where(is_piece, 0.5, 1), kind="stable")
    best = order[np.unique(objects[order], return_index=True)[1]]
    low, high, top_scores = boxes[:, :2].copy(), boxes[:, 2:].copy(), scores.copy()
    np.minimum.at(low, objects, boxes[:, :2])
    np.maximum.at(high, objects, boxes[:, 2:])
    np.maximum.at(top_scores, objects, scores)
    united = np.hstack([low, high])[objects[best]]
    merged_boxes = np.where(is_piece[best, None], united, boxes[best])
    merged = Detections(merged_boxes, top_scores[objects[best]], classes[best], views.class_names)
    return merged[np.argsort(-merged.scores, kind="stable")]


def _group_views(tiles: Sequence[Tile], counts: Sequence[int], found: Detections) -> np.ndarray:
    """For each of all tiles' detections, the index of one that stands for its object."""
    parents = np.arange(len(found))

    def root(index: int) -> int:
        while parents[index] != index:
            index = parents[index]
        return index

    by_tile = np.split(np.arange(len(found)), np.cumsum(counts)[:-1])
    places = np.array([tile.box for tile in tiles])
    for number, place in enumerate(places):
        grounds = _intersect(place, places[:number])
        for other in np.flatnonzero(box_areas(grounds)):
            for first, second in _same_objects(found, by_tile[number], by_tile[other], grounds[other]):
                parents[root(first)] = root(second)
    return np.array([root(index) for index in range(len(found))], int)


def _same_objects(found: Detections, ours: np.ndarray, theirs: np.ndarray, ground: np.ndarray) -> Iterator[tuple]:
    """Pair two tiles' detections one to one, comparing them only on the ground that both tiles see."""
    ours, theirs = (side[box_areas(_intersect(found.boxes[side], ground)) > 0] for side in (ours, theirs))
    first, second = _intersect(found.boxes[ours], ground), _intersect(found.boxes[theirs], ground)
    # Comparisons rule out most pairs far faster than their overlaps would.
    may_be_same = found.classes[ours, None] == found.classes[theirs]
    for axis in (0, 1):
        may_be_same &= (first[:, None, axis] < second[:, axis + 2]) & (first[:, None, axis + 2] > second[:, axis])
    rows, columns = np.nonzero(may_be_same)
    overlap = box_areas(_intersect(first[rows], second[columns]))
    agreement = overlap / (box_areas(first)[rows] + box_areas(second)[columns] - overlap)
    pairs = np.column_stack([ours[rows], theirs[columns]])[agreement > SAME_OBJECT]
    taken: set[int] = set()
    for pair in pairs[np.argsort(-found.scores[pairs].prod(axis=1), kind="stable")].tolist():
        if taken.isdisjoint(pair):
            taken.update(pair)
            yield tuple(pair)


def _spans(length: int, tile: int) -> list[tuple[int, int]]:
    if length <= tile:
        return [(0, length)]
    count = math.ceil((length - tile) / (tile * (1 - OVERLAP))) + 1
    return [(start, start + tile) for start in np.linspace(0, length - tile, count).round().astype(int)]


def _intersect(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    low = np.maximum(first, second)[..., :2]
    return np.concatenate([low, np.maximum(np.minimum(first, second)[..., 2:], low)], axis=-1)
