"""Where predictions go: drawn pictures and videos, JSON lines and CSV. No writer replaces an existing file."""

from __future__ import annotations

import csv
import io
import json
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from ..data.pictures.drawing import draw_boxes
from ..data.pictures.sources import Frame, Source
from ..detections import Detections
from ..errors import UserError
from ..files import FreeNames, TextFile, write_result

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Writer(Protocol):
    def write(self, frame: Frame, found: Detections) -> None: ...

    def close(self) -> None:
        """Finish the output."""


def draw_detections(image: np.ndarray, found: Detections) -> np.ndarray:
    labels = [f"{name} {score:.2f}" for name, score in zip(found.names, found.scores, strict=True)]
    return draw_boxes(image, found.boxes, labels, found.classes)


class DrawnWriter:
    """A JPEG for each picture and an MP4 for each video."""

    def __init__(self, folder: Path) -> None:
        self.names = FreeNames(folder)
        self.video: cv2.VideoWriter | None = None
        self.video_source: Source | None = None
        self.video_path, self.frames = Path(), 0

    def write(self, frame: Frame, found: Detections) -> None:
        drawn = draw_detections(frame.image, found)
        if frame.number is None:
            write_result(self.names.take(frame.stem, ".jpg"), cv2.imencode(".jpg", drawn)[1].tobytes())
            return
        if self.video is None or frame.source != self.video_source:
            self.close()
            path, self.video_source = self.names.take(frame.stem, ".mp4"), frame.source
            self.video_path, self.frames = path, 0
            codec = cv2.VideoWriter.fourcc(*"mp4v")
            self.video = cv2.VideoWriter(str(path.absolute()), codec, frame.rate, drawn.shape[1::-1])
            if not self.video.isOpened():
                self.video = None
                raise UserError(f"{path} could not be written. Choose another --output, or a --format without drawn.")
        self.video.write(drawn)
        self.frames += 1

    def close(self) -> None:
        video, self.video = self.video, None
        if video is None:
            return
        video.release()
        # OpenCV reports no failure to write.
        if cv2.VideoCapture(str(self.video_path.absolute())).get(cv2.CAP_PROP_FRAME_COUNT) < self.frames:
            self.video_path.unlink(missing_ok=True)
            raise UserError(f"{self.video_path} could not be written whole. Free some space or choose another place.")


class JsonLinesWriter:
    """Into a file, or else to standard output."""

    def __init__(self, path: Path | None = None) -> None:
        self.file = TextFile(path) if path else None

    def write(self, frame: Frame, found: Detections) -> None:
        in_video = {} if frame.number is None else {"frame": frame.number}
        line = json.dumps({"image": str(frame.source), **in_video, "detections": found.to_json()})
        if self.file:
            self.file.write(line + "\n")
        else:
            print(line, flush=True)

    def close(self) -> None:
        if self.file:
            self.file.close()


class CsvWriter:
    def __init__(self, path: Path) -> None:
        self.file = TextFile(path)
        # Excel needs the byte-order mark to read the file as UTF-8.
        self.file.write("\ufeffimage,frame,name,score,x1,y1,x2,y2\r\n")

    def write(self, frame: Frame, found: Detections) -> None:
        image, rows = _as_text(str(frame.source)), io.StringIO()
        csv.writer(rows).writerows(
            [image, frame.number, _as_text(item["name"]), item["score"], *item["box"]] for item in found.to_json()
        )
        self.file.write(rows.getvalue())

    def close(self) -> None:
        self.file.close()


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell
