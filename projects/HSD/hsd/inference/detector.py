"""The object that `hsd.load` returns."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, islice
from typing import Protocol, overload

import numpy as np
from tqdm import tqdm

from ..cores import read_ahead
from ..data import Record, read_image
from ..data.pictures.tones import as_bgr
from ..detections import DEFAULT_THRESHOLD, Detections
from ..errors import UserError
from ..resizing import Resizing
from .tiling import cut_tiles, merge_tiles

logger = logging.getLogger(__name__)

type Picture = str | os.PathLike[str] | np.ndarray

# A picture that shrinks to fewer pixels across than this has lost its objects.
THINNEST_USEFUL = 16
# Scoring reads a picture's best detections: this many, or twice the objects of the most crowded picture.
SCORED_DETECTIONS = 200


class Runner(Protocol):
    """A network in some runtime, which several threads may call at once."""

    batch_size: int

    def __call__(self, images: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(H, W, 3) BGR images of any sizes to boxes (B, D, 4), scores (B, D) and classes (B, D); 0 scores pad.

        D is the most detections that the model gives.
        """


class Detector:
    """Finds objects in pictures. Threads may share one.

    Attributes:
        class_names: what `Detections.classes` index.
        thresholds: the default least score for each class, or None if the model has none of its own.
        tile: the side, in a picture's own pixels, of the tiles that it is cut into; 0 for none.
        resizing: how a picture or a tile reaches the network, where that is known.
        trained_on: marks of the model's training pictures, for `leave_out_learnt`.
    """

    def __init__(
        self,
        runner: Runner,
        class_names: Sequence[str],
        thresholds: Sequence[float] | None = None,
        tile: int = 0,
        resizing: Resizing | None = None,
        trained_on: str | None = "",
    ) -> None:
        self.tile, self.resizing, self.trained_on = tile, resizing, trained_on
        self._warned: set[str] = set()
        self.runner = runner
        self.class_names = list(class_names)
        self.thresholds = None if thresholds is None else list(thresholds)

    @overload
    def __call__(self, pictures: Picture, threshold: float | None = None) -> Detections: ...
    @overload
    def __call__(self, pictures: list | tuple, threshold: float | None = None) -> list[Detections]: ...

    def __call__(
        self, pictures: Picture | list | tuple, threshold: float | None = None
    ) -> Detections | list[Detections]:
        """Detect in a path or an (H, W, 3) uint8 BGR array, or in each of a list of them.

        Args:
            threshold: the least score to report. By default, the model's own for each class.
        """
        if isinstance(pictures, list | tuple):
            return list(self.stream(pictures, threshold))
        return self.detect_batch([_as_image(pictures)], threshold)[0]

    def stream(self, pictures: Iterable[Picture], threshold: float | None = None) -> Iterator[Detections]:
        """Detect in any number of pictures, in constant memory. Decoding overlaps with the network."""
        images = read_ahead(_as_image, pictures, self.runner.batch_size)
        return (found for _, found in self.stream_items(images, lambda image: image, threshold))

    def stream_items[Item](
        self, items: Iterator[Item], image_of: Callable[[Item], np.ndarray], threshold: float | None = None
    ) -> Iterator[tuple[Item, Detections]]:
        """Pair anything that holds a decoded image with its detections."""
        while batch := list(islice(items, self.runner.batch_size)):
            yield from zip(batch, self.detect_batch([image_of(item) for item in batch], threshold), strict=True)

    def detect_records(self, records: Sequence[Record], most: int | None = None) -> list[Detections]:
        """Each record's `most` best detections, however weak, for evaluation; by default, `scored_detections`.

        A record without an image gets none. One whose image can no longer be read loses its path, and gets none.
        """
        most = most or scored_detections(records)
        found = [Detections.none(self.class_names)] * len(records)
        images = enumerate(read_ahead(_read_record, records, self.runner.batch_size))
        shown = tqdm(images, "detecting", len(records), leave=False, disable=None, unit="image")
        for batch in batched(((index, image) for index, image in shown if image is not None), self.runner.batch_size):
            indices, pictures = zip(*batch, strict=True)
            for index, own in zip(indices, self._detect(pictures, None), strict=True):
                found[index] = own[np.arange(min(most, len(own)))]  # a slice would keep the rest in memory
        return found

    def detect_batch(self, images: Sequence[np.ndarray], threshold: float | None) -> list[Detections]:
        """Detect in (H, W, 3) BGR arrays from 0 to 255, of any type, all at once."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise UserError(f"A threshold is a score from 0 to 1, not {threshold}.")
        chosen = (self.thresholds or DEFAULT_THRESHOLD) if threshold is None else threshold
        least = np.broadcast_to(chosen, len(self.class_names))
        return [found[found.scores >= least[found.classes]] for found in self._detect(images, least)]

    def _detect(self, images: Sequence[np.ndarray], least: np.ndarray | None) -> list[Detections]:
        """Every detection. `least`, each class's threshold, only tells whether the limit has cost the caller any."""
        if not self.tile:
            return self._run(images, least)
        results = []
        for image in images:
            tiles = cut_tiles(image, self.tile)
            batches = batched((tile.image for tile in tiles), self.runner.batch_size)
            results.append(merge_tiles(tiles, [found for batch in batches for found in self._run(batch, least)]))
        return results

    def _run(self, images: Sequence[np.ndarray], least: np.ndarray | None) -> list[Detections]:
        results = []
        for image, boxes, scores, classes in zip(images, *self.runner(images), strict=True):
            results.append(Detections(boxes, scores, classes, self.class_names)[np.flatnonzero(scores)])
            # A list that is full of weak detections has lost only weaker ones.
            if least is not None and scores.all() and np.mean(scores >= least[classes]) > 0.5:
                self._warn_once(
                    "A picture has reached this model's limit of %d detections, and may hold more objects. "
                    "TEST.DETECTIONS_PER_IMAGE sets the limit in training, and INPUT.TILE applies it to each tile.",
                    len(scores),
                )
            height, width = image.shape[:2]
            if self.resizing and min(self.resizing.fitted(height, width)) < min(THINNEST_USEFUL, height / 2, width / 2):
                self._warn_once(
                    "A picture of %d x %d is too long and thin to be seen whole. Cut it into tiles: train with "
                    "INPUT.TILE, or set the detector's `tile`.",
                    width,
                    height,
                )
        return results

    def _warn_once(self, message: str, *values: object) -> None:
        if message not in self._warned:
            self._warned.add(message)
            logger.warning(message, *values)


def scored_detections(records: Sequence[Record]) -> int:
    return max([SCORED_DETECTIONS, *(2 * len(record.boxes) for record in records)])


def _read_record(record: Record) -> np.ndarray | None:
    try:
        return read_image(record.path) if record.path else None
    except UserError as error:
        logger.warning("Its objects count as missed: %s", error)
        record.path = None
        return None


def _as_image(picture: Picture) -> np.ndarray:
    if isinstance(picture, str | os.PathLike):
        return read_image(os.fspath(picture))
    if not isinstance(picture, np.ndarray):
        raise UserError(f"A picture is a path or a NumPy array in BGR order, not {type(picture).__name__}.")
    return as_bgr(picture)
