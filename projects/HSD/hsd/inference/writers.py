"""Where predictions go: drawn pictures and videos, JSON lines and CSV. No writer replaces an existing file."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import cv2

from ..data.pictures.drawing import draw_detections
from ..data.pictures.sources import Frame, Source
from ..detections import Detections
from ..files import FreeNames, TextFile, write_result

if TYPE_CHECKING:
    from ..data.pictures.video import TimedImage

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Writer(Protocol):
    def write(self, frame: Frame, found: Detections) -> None: ...

    def close(self) -> None:
        """Finish the output."""


class DrawnWriter:
    """A JPEG for each picture or page, and an MP4 for each video."""

    def __init__(self, folder: Path) -> None:
        self.names = FreeNames(folder)
        self.video = ExitStack()
        self.video_source: Source | None = None
        self.add_to_video: Callable[[TimedImage], None]

    def write(self, frame: Frame, found: Detections) -> None:
        drawn = draw_detections(frame.image, found)
        if frame.seconds is None:
            write_result(self.names.take(frame.numbered_stem, ".jpg"), cv2.imencode(".jpg", drawn)[1].tobytes())
            return
        from ..data.pictures.video import TimedImage, write_video  # pictures do without FFmpeg

        if frame.number == 0 or frame.source != self.video_source:
            self.close()
            self.video_source = frame.source
            height, width = drawn.shape[:2]
            self.add_to_video = self.video.enter_context(
                write_video(self.names.take(frame.stem, ".mp4"), width, height)
            )
        try:
            self.add_to_video(TimedImage(drawn, frame.seconds, frame.duration))
        except Exception:
            with self.video:  # which names the file in the error, and removes what there is of it
                raise

    def close(self) -> None:
        self.video.close()


class JsonLinesWriter:
    """Into a file, or else to standard output."""

    def __init__(self, path: Path | None = None) -> None:
        self.file = TextFile(path) if path else None

    def write(self, frame: Frame, found: Detections) -> None:
        place = {"frame": frame.number, "seconds": _rounded_seconds(frame)}
        known = {key: value for key, value in place.items() if value is not None}
        line = json.dumps({"image": str(frame.source), **known, "detections": found.to_json()})
        if self.file:
            self.file.write(line + "\n")
        else:
            print(line, flush=True)

    def close(self) -> None:
        if self.file:
            self.file.close()


class CsvWriter:
    """A row for each detection, and one for a frame that has none."""

    def __init__(self, path: Path, tracks: bool = False) -> None:
        self.file, self.tracks = TextFile(path), tracks
        # Excel needs the byte-order mark to read the file as UTF-8.
        self.file.write(f"\ufeffimage,frame,name,score,x1,y1,x2,y2,seconds{',track' * tracks}\r\n")

    def write(self, frame: Frame, found: Detections) -> None:
        image, rows = _as_text(str(frame.source)), io.StringIO()
        nothing: list[dict[str, Any]] = [] if frame.number is None else [{"name": "", "score": None, "box": [None] * 4}]
        for item in found.to_json() or nothing:
            row = [image, frame.number, _as_text(item["name"]), item["score"], *item["box"], _rounded_seconds(frame)]
            csv.writer(rows).writerow(row + [item.get("track")] * self.tracks)
        self.file.write(rows.getvalue())

    def close(self) -> None:
        self.file.close()


def _rounded_seconds(frame: Frame) -> float | None:
    return None if frame.seconds is None else round(frame.seconds, 6)


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell
