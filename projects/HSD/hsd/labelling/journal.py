"""What a run has found and written so far, so that the same command carries on where it stopped."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..data.pictures.sources import Frame
from ..detections import Detections
from ..errors import UserError
from ..files import writing

FILE_NAME = ".labelling.jsonl"  # hidden, so that `--data` passes over it

type Key = tuple[str, int | None]


def key_of(frame: Frame) -> Key:
    return os.path.abspath(str(frame.source)), frame.number


def stamp_of(path: str | Path) -> list[int]:
    """Changes when a file is replaced."""
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns]


@dataclass
class Sighting:
    """What a model made of one picture.

    Attributes:
        found: its detections, weak ones included.
        look: the picture in a few numbers, from `picking.look_of`.
        marks: by which a model or a data set would know the picture.
        stamp: of its file at the time.
    """

    found: Detections
    look: list[int]
    marks: list[str]
    stamp: list[int]


class Journal:
    """A line for each event, in the output folder. Only a folder that is empty, or has this request's, is used.

    Attributes:
        written: the name in `images/` of each picture that has been written, whatever has become of it since.
        pending: those names that the labelling tools' files do not have yet.
    """

    def __init__(self, folder: Path, request: dict[str, Any], class_names: Sequence[str]) -> None:
        self.path, self.request, self.class_names = folder / FILE_NAME, request, class_names
        self.sightings: dict[Key, Sighting] = {}
        self.written: dict[Key, str] = {}
        self.pending: list[str] = []
        require_free(folder, request)
        if self.path.exists():
            whole = self.path.read_bytes().rpartition(b"\n")[0]  # a full disk leaves half a line
            try:
                for line in whole.splitlines()[1:]:
                    self._apply(json.loads(line))
            except (ValueError, LookupError, TypeError) as error:
                raise UserError(f"{self.path} is damaged. Give --output a new folder.") from error
            os.truncate(self.path, len(whole) + bool(whole))

    def add_sighting(self, key: Key, sighting: Sighting) -> None:
        found = sighting.found
        rows = np.column_stack([found.boxes, found.scores, found.classes]).astype(float).round(4).tolist()
        self._add(vars(sighting) | {"event": "seen", "key": key, "found": rows})

    def add_written(self, key: Key, name: str) -> None:
        self._add({"event": "written", "key": key, "name": name})

    def add_handover(self) -> None:
        self._add({"event": "handed over"})

    def _add(self, event: dict[str, Any]) -> None:
        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a", encoding="ascii") as stream:
                for line in [event] if stream.tell() else [self.request, event]:
                    print(json.dumps(line), file=stream)
        self._apply(event)

    def _apply(self, event: dict[str, Any]) -> None:
        if event["event"] == "seen":
            rows = np.array(event["found"]).reshape(-1, 6)
            found = Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(int), self.class_names)
            self.sightings[tuple(event["key"])] = Sighting(found, event["look"], event["marks"], event["stamp"])
        elif event["event"] == "written":
            self.written[tuple(event["key"])] = event["name"]
            self.pending.append(event["name"])
        else:
            self.pending.clear()


def require_free(folder: Path, request: dict[str, Any]) -> None:
    """Refuse a folder that holds anything but an earlier run of the same request."""
    path = folder / FILE_NAME
    if path.is_file():
        with path.open("rb") as stream:
            if not f"{json.dumps(request)}\n".encode().startswith(stream.readline()):
                raise UserError(
                    f"{folder} was labelled with another model, or other names or settings, and labels are never "
                    "overwritten. Give --output a new folder."
                )
    elif folder.exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
        raise UserError(f"{folder} is not an empty folder, and nothing is overwritten. Give --output a new folder.")
