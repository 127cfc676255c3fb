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


class LabelWriter:
    """Fills a new folder with images/ and the labels of one format."""

    def __init__(self, folder: Path, class_names: Sequence[str]) -> None:
        self.folder, self.class_names = folder, class_names
        self.images = FreeNames(folder / "images")

    def write(self, frame: Frame, found: Detections) -> None:
        import cv2  # slow to import, and reading labels does without it

        source = Path(str(frame.source))
        is_copied = frame.number is None and source.suffix.lower() in IMAGE_SUFFIXES
        # Labels are paired with images by stem, so a.jpg and a.png must not both keep theirs.
        suffixes = [source.suffix.lower() if is_copied else ".jpg", *IMAGE_SUFFIXES]
        path = self.images.take(frame.numbered_stem, *suffixes)
        write_result(path, source.read_bytes() if is_copied else cv2.imencode(".jpg", frame.image)[1].tobytes())
        try:
            self.write_labels(path, frame.image.shape[1], frame.image.shape[0], found)
        except UserError:
            path.unlink()  # without its labels, it would be read as background
            raise

    def write_labels(self, image: Path, width: int, height: int, found: Detections) -> None:
        raise NotImplementedError

    def _label_file(self, folder: str, image: Path, suffix: str) -> Path:
        return self.folder / folder / f"{image.stem}{suffix}"

    def close(self) -> None:
        """Write what describes the whole set."""
