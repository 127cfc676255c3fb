"""Where predictions go: drawn pictures and videos, JSON lines and CSV. No writer replaces an existing file."""

from __future__ import annotations

import csv
import json
from pathlib import Path
from typing import TextIO

import cv2
import numpy as np

from ..data.drawing import draw_boxes
from ..detections import Detections
from ..errors import UserError
from ..files import FreeNames
from .sources import Frame, Source

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Writer:
    def write(self, frame: Frame, found: Detections) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Finish the output."""


def draw_detections(image: np.ndarray, found: Detections) -> np.ndarray:
    labels = [f"{name} {score:.2f}" for name, score in zip(found.names, found.scores, strict=True)]
    return draw_boxes(image, found.boxes, labels, found.classes)


class DrawnWriter(Writer):
    """A JPEG for each picture and an MP4 for each video."""

    def __init__(self, folder: Path) -> None:
        self.names = FreeNames(folder)
        self.video: cv2.VideoWriter | None = None
        self.video_source: Source | None = None

    def write(self, frame: Frame, found: Detections) -> None:
        drawn = draw_detections(frame.image, found)
        if frame.number is None:
            self.names.take(frame.stem, ".jpg").write_bytes(cv2.imencode(".jpg", drawn)[1].tobytes())
            return
        if self.video is None or frame.source != self.video_source:
            self.close()
            path, self.video_source = self.names.take(frame.stem, ".mp4"), frame.source
            codec = cv2.VideoWriter.fourcc(*"mp4v")
            self.video = cv2.VideoWriter(str(path.absolute()), codec, frame.rate, drawn.shape[1::-1])
            if not self.video.isOpened():
                raise UserError(f"{path} could not be written. Choose another --output, or a --format without drawn.")
        self.video.write(drawn)

    def close(self) -> None:
        if self.video is not None:
            self.video.release()


class JsonLinesWriter(Writer):
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, frame: Frame, found: Detections) -> None:
        in_video = {} if frame.number is None else {"frame": frame.number}
        line = {"image": str(frame.source), **in_video, "detections": found.to_json()}
        print(json.dumps(line), file=self.stream, flush=True)


class CsvWriter(Writer):
    def __init__(self, stream: TextIO) -> None:
        self.rows = csv.writer(stream)
        self.rows.writerow(["image", "frame", "name", "score", "x1", "y1", "x2", "y2"])

    def write(self, frame: Frame, found: Detections) -> None:
        image = _as_text(str(frame.source))
        self.rows.writerows(
            [image, frame.number, _as_text(item["name"]), item["score"], *item["box"]] for item in found.to_json()
        )


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell
