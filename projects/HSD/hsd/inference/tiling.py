"""Large pictures with small objects: overlapping square tiles, and one result from all of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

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

    owners = np.repeat(np.arange(len(tiles)), [len(found) for found in results])
    tile_boxes = np.array([tile.box for tile in tiles])
    kept: list[list[int]] = [[] for _ in tiles]  # by every tile that each box reaches into
    is_kept = np.zeros(len(boxes), bool)
    # Best first, but a whole view goes before a piece that scores somewhat higher.
    for index in np.argsort(-scores * np.where(is_piece, 0.5, 1), kind="stable"):
        rivals = np.array(kept[owners[index]], int)
        rivals = rivals[(classes[rivals] == classes[index]) & (owners[rivals] != owners[index])]
        # Two views are compared on the ground that both tiles see.
        shared = _intersect(places[rivals], places[index])
        ours, theirs = _intersect(boxes[index], shared), _intersect(boxes[rivals], shared)
        overlap = _area(_intersect(ours, theirs))
        agreement = overlap / np.maximum(_area(ours) + _area(theirs) - overlap, 1e-6)
        if len(rivals) and agreement.max() > SAME_OBJECT:
            winner = rivals[agreement.argmax()]
            scores[winner] = max(scores[winner], scores[index])
            if not is_piece[winner]:
                continue
            boxes[winner], places[winner] = _unite(boxes[[winner, index]]), _unite(places[[winner, index]])
        else:
            winner, is_kept[index] = index, True
        for reached in np.flatnonzero(_area(_intersect(tile_boxes, boxes[winner]))):
            kept[reached].append(winner)
    merged = Detections(boxes, scores, classes, results[0].class_names)[is_kept]
    return merged[np.argsort(-merged.scores, kind="stable")]


def _spans(length: int, tile: int) -> list[tuple[int, int]]:
    if length <= tile:
        return [(0, length)]
    count = math.ceil((length - tile) / (tile * (1 - OVERLAP))) + 1
    return [(start, start + tile) for start in np.linspace(0, length - tile, count).round().astype(int)]


def _intersect(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate([np.maximum(first, second)[..., :2], np.minimum(first, second)[..., 2:]], axis=-1)


def _unite(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def _area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).clip(min=0).prod(axis=-1)
