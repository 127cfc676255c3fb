"""Predictions as a data set that `--data` and labelling tools read: the pictures, and labels to correct."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...detections import Detections
from ...errors import UserError
from ...files import FreeNames, write_result
from ..pictures.images import IMAGE_SUFFIXES

if TYPE_CHECKING:
    from ..pictures.sources import Frame


def picture_file(frame: Frame) -> tuple[str, bytes]:
    """The suffix and contents that a picture has in a data set: its own file's, or a JPEG's for a frame or a page."""
    import cv2  # slow to import, and reading labels does without it

    source = Path(str(frame.source))
    if frame.number is None and source.suffix.lower() in IMAGE_SUFFIXES:
        return source.suffix.lower(), source.read_bytes()
    return ".jpg", cv2.imencode(".jpg", frame.image)[1].tobytes()


class LabelWriter:
    """Fills a new folder with images/ and the labels of one format."""

    def __init__(self, folder: Path, class_names: Sequence[str]) -> None:
        self.folder, self.class_names = folder, class_names
        self.images = FreeNames(folder / "images")

    def write(self, frame: Frame, found: Detections) -> None:
        self.add(frame, found)

    def add(self, frame: Frame, found: Detections) -> Path:
        """Write a picture and its labels, and give the picture's path."""
        suffix, contents = picture_file(frame)
        # Labels are paired with images by stem, so a.jpg and a.png must not both keep theirs, nor take over a.json.
        path = self.images.take(frame.numbered_stem, suffix, *IMAGE_SUFFIXES, ".json")
        write_result(path, contents)
        try:
            self.write_labels(path, frame.image.shape[1], frame.image.shape[0], found)
        except UserError:
            path.unlink()  # without its labels, it would be read as background
            raise
        return path

    def write_labels(self, image: Path, width: int, height: int, found: Detections) -> None:
        raise NotImplementedError

    def _label_file(self, folder: str, image: Path, suffix: str) -> Path:
        return self.folder / folder / f"{image.stem}{suffix}"

    def close(self) -> None:
        """Write what describes the whole set."""
