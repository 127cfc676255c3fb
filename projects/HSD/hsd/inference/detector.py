"""The object that `hsd.load` returns."""

from __future__ import annotations

import difflib
import logging
import os
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import batched, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Protocol, overload

import numpy as np

from ..cores import read_ahead
from ..data import ClassChanges, Record, load_dataset, read_image
from ..data.pictures.given import Picture, as_image
from ..data.pictures.sources import Frame, find_sources, read_frames
from ..detections import DEFAULT_THRESHOLD, Detections
from ..errors import UserError
from ..progress import progress_bar
from ..resizing import Resizing
from .tiling import cut_tiles, merge_tiles
from .tracking import Tracker

if TYPE_CHECKING:
    from ..data.loading import Data
    from .model_file import ModelFile

logger = logging.getLogger(__name__)

type Classes = str | Sequence[str] | None

# A picture that shrinks to fewer pixels across than this has lost its objects.
THINNEST_USEFUL = 16
# Scoring reads a picture's best detections: this many, or twice the objects of the most crowded picture.
SCORED_DETECTIONS = 200
# A detector holds on to this many of its latest pictures, so that their results can draw themselves.
HELD_PICTURES = 8


class Runner(Protocol):
    """A network in some runtime, which several threads may call at once."""

    batch_size: int

    def __call__(
        self, images: Sequence[np.ndarray], least_score: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(H, W, 3) BGR images of any sizes to boxes (B, D, 4), scores (B, D) and classes (B, D); 0 scores pad.

        D is the most detections that the model gives. Those below `least_score` may be left out.
        """


class Detector:
    """Finds objects in pictures. Threads may share one.

    Attributes:
        class_names: what `Detections.classes` index.
        thresholds: the default least score for each class, or None if the model has none of its own.
        tile: the side, in a picture's own pixels, of the tiles that it is cut into; 0 for none.
        resizing: how a picture or a tile reaches the network, where that is known.
        trained_on: marks of the model's training pictures, for `leave_out_learnt`.
        path: the file that it was loaded from.
    """

    def __init__(
        self,
        runner: Runner,
        class_names: Sequence[str],
        thresholds: Sequence[float] | None = None,
        tile: int = 0,
        resizing: Resizing | None = None,
        trained_on: str | None = "",
        *,
        path: Path | None = None,
        model_file: ModelFile | None = None,
    ) -> None:
        self.path, self._model_file = path, model_file
        self._held: deque[Picture] = deque(maxlen=HELD_PICTURES)
        self.tile, self.resizing, self.trained_on = tile, resizing, trained_on
        self._warned: set[str] = set()
        self.runner = runner
        self.class_names = list(class_names)
        self.thresholds = None if thresholds is None else list(thresholds)

    @overload
    def __call__(self, pictures: Picture, threshold: float | None = None, *, classes: Classes = None) -> Detections: ...
    @overload
    def __call__(
        self, pictures: list | tuple, threshold: float | None = None, *, classes: Classes = None
    ) -> list[Detections]: ...

    def __call__(
        self, pictures: Picture | list | tuple, threshold: float | None = None, *, classes: Classes = None
    ) -> Detections | list[Detections]:
        """Detect in a path, a PIL picture or an (H, W, 3) uint8 BGR array, or in each of a list of them.

        Args:
            threshold: the least score to report. By default, the model's own for each class.
            classes: the names of the only classes to report.
        """
        if isinstance(pictures, list | tuple):
            return list(self.stream(pictures, threshold, classes=classes))
        return self._showing(pictures, self.detect_batch([as_image(pictures)], threshold, classes)[0])

    def stream(
        self,
        pictures: str | os.PathLike[str] | int | Iterable[Picture],
        threshold: float | None = None,
        *,
        classes: Classes = None,
        every: int = 1,
        track: bool = False,
    ) -> Iterator[Detections]:
        """Detect in any number of pictures, in constant memory.

        Args:
            pictures: a video, a folder, a glob, a stream's address or a camera's index; or an iterable of pictures.
            every: take one in this many frames of a video.
            track: follow objects from each picture to the next, and report only those, with their `tracks`.
        """
        if every < 1:
            raise UserError(f"`every` is {every}. Give 1 or more.")
        tracker = Tracker(self.least_scores(threshold, classes)) if track else None
        if isinstance(pictures, str | os.PathLike | int):
            frames = read_frames(find_sources([str(pictures)], None, _refuse), _refuse, every)
            for frame, found in self.stream_frames(frames, threshold, classes, tracker):
                located = replace(found, source=str(frame.source), frame=frame.number, seconds=frame.seconds)
                is_file = frame.number is None and isinstance(frame.source, Path)
                yield self._showing(str(frame.source) if is_file else frame.image, located)
            return
        if every != 1:
            raise UserError("`every` skips frames of a video. Of pictures, pass only those that you want.")
        # Decoding overlaps with the network.
        pairs = read_ahead(lambda picture: (picture, as_image(picture)), pictures, self.runner.batch_size)
        threshold = tracker.weakest if tracker and threshold is None else threshold
        for (picture, image), found in self.stream_items(pairs, lambda pair: pair[1], threshold, classes):
            yield self._showing(picture, tracker.update(found, image) if tracker else found)

    def stream_frames(
        self, frames: Iterable[Frame], threshold: float | None, classes: Classes = None, tracker: Tracker | None = None
    ) -> Iterator[tuple[Frame, Detections]]:
        """Pair each frame with its detections. The pictures of a folder are tracked as the frames of one video."""
        threshold = tracker.weakest if tracker and threshold is None else threshold
        for is_live, alike in groupby(frames, lambda frame: frame.is_live):
            # A live frame does not wait for others to fill a batch.
            results = self.stream_items(alike, lambda frame: frame.image, threshold, classes, 1 if is_live else None)
            for frame, found in results:
                yield frame, tracker.update(found, frame.image, frame.scene) if tracker else found

    def stream_items[Item](
        self,
        items: Iterator[Item],
        image_of: Callable[[Item], np.ndarray],
        threshold: float | None = None,
        classes: Classes = None,
        batch_size: int | None = None,
    ) -> Iterator[tuple[Item, Detections]]:
        """Pair anything that holds a decoded image with its detections."""
        while batch := list(islice(items, batch_size or self.runner.batch_size)):
            images = [image_of(item) for item in batch]
            yield from zip(batch, self.detect_batch(images, threshold, classes), strict=True)

    def export(
        self,
        path: str | os.PathLike[str],
        data: Data | None = None,
        *,
        int8: bool = False,
        rename: ClassChanges | None = None,
    ) -> Path:
        """Write one ONNX file, as `hsd export` does, with this detector's `thresholds` and `tile`.

        Args:
            data: labelled pictures to compare the export's AP with the model's on. `int8` needs them.
            rename: a new name for classes of `data`, or None to leave one out.
        """
        if self._model_file is None:
            raise UserError(f"{self.path or 'This detector'} is not a model file. Export a run's model_final.pth.")
        require_exportable(path := Path(path), int8, bool(data))
        from .export import export

        architecture = replace(self._model_file.architecture, tile=self.tile)
        model = replace(self._model_file, architecture=architecture, thresholds=self.thresholds)
        export(model, path, load_dataset(data, classes=rename) if data else None, int8)
        return path

    def detect_records(self, records: Sequence[Record], most: int | None = None) -> list[Detections]:
        """Each record's `most` best detections, however weak, for evaluation; by default, `scored_detections`.

        A record without an image gets none. One whose image can no longer be read loses its path, and gets none.
        """
        most = most or scored_detections(records)
        found = [Detections.none(self.class_names)] * len(records)
        images = enumerate(read_ahead(_read_record, records, self.runner.batch_size))
        shown = progress_bar(iterable=images, desc="detecting", total=len(records), unit="image")
        for batch in batched(((index, image) for index, image in shown if image is not None), self.runner.batch_size):
            indices, pictures = zip(*batch, strict=True)
            for index, own in zip(indices, self._detect(pictures, None), strict=True):
                found[index] = own[np.arange(min(most, len(own)))]  # a slice would keep the rest in memory
        return found

    def detect_batch(
        self, images: Sequence[np.ndarray], threshold: float | None, classes: Classes = None
    ) -> list[Detections]:
        """Detect in (H, W, 3) BGR arrays from 0 to 255, of any type, all at once."""
        least = self.least_scores(threshold, classes)
        return [found[found.scores >= least[found.classes]] for found in self._detect(images, least)]

    def least_scores(self, threshold: float | None, classes: Classes = None) -> np.ndarray:
        """(K,) the score from which each class is reported. One that is not asked for has infinity."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise UserError(f"A threshold is a score from 0 to 1, not {threshold}.")
        chosen = (self.thresholds or DEFAULT_THRESHOLD) if threshold is None else threshold
        least = np.broadcast_to(chosen, len(self.class_names))
        if classes is None:
            return least
        wanted = [classes] if isinstance(classes, str) else classes
        for name in (name for name in wanted if name not in self.class_names):
            hints = difflib.get_close_matches(str(name), self.class_names) or self.class_names
            raise UserError(f"The model has no class {name!r}. Choose from its own, such as {', '.join(hints[:20])}.")
        return np.where([name in wanted for name in self.class_names], least, np.inf)

    def _showing(self, picture: Picture, found: Detections) -> Detections:
        """A result refers to its picture only weakly. Otherwise a list of a video's results would hold the video."""
        if isinstance(picture, str | os.PathLike):
            return replace(found, source=os.fspath(picture), picture=os.path.abspath(picture))
        self._held.append(picture)
        return replace(found, picture=weakref.ref(picture))

    def _detect(self, images: Sequence[np.ndarray], least: np.ndarray | None) -> list[Detections]:
        """Every detection that reaches `least`, its class's threshold, and some that do not."""
        if not self.tile:
            return self._run(images, least, 0.0 if least is None else min(least.min(), 1.0))
        # A weak piece of an object still counts when tiles are merged.
        results = []
        for image in images:
            tiles = cut_tiles(image, self.tile)
            batches = batched((tile.image for tile in tiles), self.runner.batch_size)
            results.append(merge_tiles(tiles, [found for batch in batches for found in self._run(batch, least)]))
        return results

    def _run(self, images: Sequence[np.ndarray], least: np.ndarray | None, lowest: float = 0.0) -> list[Detections]:
        results = []
        for image, boxes, scores, classes in zip(images, *self.runner(images, lowest), strict=True):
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


def require_exportable(path: Path, int8: bool, has_data: bool) -> None:
    if path.suffix.lower() != ".onnx":
        raise UserError(f"The export would be called {path}. Give a name that ends in .onnx.")
    if int8 and not has_data:
        raise UserError("An int8 export is calibrated on your pictures. Give their folder as --data, or as `data`.")
    if missing := [name for name in ("onnx", "onnxscript", "onnxruntime") if not find_spec(name)]:
        raise UserError(f"Exporting needs more packages: pip install {' '.join(missing)}")


def _refuse(complaint: str) -> NoReturn:
    raise UserError(complaint)
