"""The object that `hsd.load` returns."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Protocol, TypeVar, overload

import numpy as np
from tqdm import tqdm

from ..data import Record, read_image
from ..detections import DEFAULT_THRESHOLD, Detections
from ..errors import UserError
from .tiling import cut_tiles, merge_tiles

Picture = str | os.PathLike[str] | np.ndarray
Item = TypeVar("Item")
Result = TypeVar("Result")


class Runner(Protocol):
    """A network in some runtime."""

    batch_size: int

    def __call__(self, images: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(H, W, 3) BGR images of any sizes to boxes (B, D, 4), scores (B, D) and classes (B, D); 0 scores pad."""


class Detector:
    """Finds objects in pictures.

    Attributes:
        class_names: what `Detections.classes` index.
        thresholds: the default least score for each class, or None if the model has none of its own.
        tile: the side, in a picture's own pixels, of the tiles that it is cut into; 0 for none.
    """

    def __init__(
        self, runner: Runner, class_names: Sequence[str], thresholds: Sequence[float] | None = None, tile: int = 0
    ) -> None:
        self.tile = tile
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

    def stream_items(
        self, items: Iterator[Item], image_of: Callable[[Item], np.ndarray], threshold: float | None = None
    ) -> Iterator[tuple[Item, Detections]]:
        """Pair anything that holds a decoded image with its detections."""
        while batch := list(islice(items, self.runner.batch_size)):
            yield from zip(batch, self.detect_batch([image_of(item) for item in batch], threshold), strict=True)

    def detect_records(self, records: Sequence[Record]) -> list[Detections]:
        """Every detection, however weak, for evaluation. A record without an image gets none."""
        paths = [record.path for record in records if record.path is not None]
        found = iter(tqdm(self.stream(paths, 0), "detecting", len(paths), leave=False, disable=None, unit="image"))
        nothing = Detections(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, int), self.class_names)
        return [nothing if record.path is None else next(found) for record in records]

    def detect_batch(self, images: Sequence[np.ndarray], threshold: float | None) -> list[Detections]:
        """Detect in (H, W, 3) BGR arrays from 0 to 255, of any type, all at once."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise UserError(f"A threshold is a score from 0 to 1, not {threshold}.")
        chosen = (self.thresholds or DEFAULT_THRESHOLD) if threshold is None else threshold
        least = np.broadcast_to(chosen, len(self.class_names))
        results = map(self._detect_in_tiles, images) if self.tile else self._run(images)
        return [found[found.scores >= least[found.classes]] for found in results]

    def _detect_in_tiles(self, image: np.ndarray) -> Detections:
        tiles, size = cut_tiles(image, self.tile), self.runner.batch_size
        batches = ([tile.image for tile in tiles[start : start + size]] for start in range(0, len(tiles), size))
        return merge_tiles(tiles, [found for batch in batches for found in self._run(batch)])

    def _run(self, images: Sequence[np.ndarray]) -> list[Detections]:
        return [
            Detections(boxes, scores, classes, self.class_names)[scores > 0]
            for boxes, scores, classes in zip(*self.runner(images), strict=True)
        ]


def read_ahead(function: Callable[[Item], Result], items: Iterable[Item], depth: int) -> Iterator[Result]:
    """`map` on threads that stay at most `depth` items ahead of the caller."""
    with ThreadPoolExecutor(min(depth, os.cpu_count() or 1)) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _as_image(picture: Picture) -> np.ndarray:
    if isinstance(picture, str | os.PathLike):
        return read_image(os.fspath(picture))
    if not isinstance(picture, np.ndarray):
        raise UserError(f"A picture is a path or a NumPy array in BGR order, not {type(picture).__name__}.")
    if picture.ndim == 2:
        picture = np.dstack([picture] * 3)
    if picture.dtype != np.uint8 or picture.ndim != 3 or picture.shape[2] != 3 or not picture.size:
        raise UserError(f"A picture's array is uint8, height x width x 3, not {picture.dtype} {picture.shape}.")
    return picture
