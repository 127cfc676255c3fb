"""YOLO text: one file an image and one line a box, in fractions of the image's sides."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from ....detections import Detections
from ....errors import UserError
from ....files import write_result
from ...labels import Entry, make_entry
from ...layout.text import read_bytes, read_text
from ...records import MODEL_LABELLED
from ..shapes import LARGEST_FRACTION, Box, from_centre, polygon_bounds
from ..unreadable import refuse_if_known
from ..writer import LabelWriter
from .keypoints import all_have_keypoints, may_be_plain_keypoints, surely_has_keypoints

_FILES_SAMPLED = 200
_LABEL_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*\d[\d.]*([ \t,;]+[-+\d.][-+\d.eE]*){4}")


@dataclass(frozen=True)
class Classes:
    """The class names by number, the file that gives them, and whether keypoints follow each box, if it says."""

    names: dict[int, str]
    source: str
    has_keypoints: bool | None = None
    is_model_labelled: bool = False


def holds_labels(path: str) -> bool:
    return _LABEL_LINE.match(read_bytes(path, 1024)) is not None


def settle_keypoints(classes: Classes, paths: Iterable[str]) -> Classes:
    """Tell from the rows of a set's first files whether they hold keypoints, where nothing says so."""
    if classes.has_keypoints is not None:
        return classes
    sampled = ((path, *row) for path in islice(paths, _FILES_SAMPLED) for row in _rows(path))
    long = [(path, _numbers(fields, path, line)[1:]) for path, line, fields in sampled if len(fields) > 5]
    rows = [values for _, values in long]
    if all_have_keypoints(rows):
        return replace(classes, has_keypoints=True)
    if may_be_plain_keypoints(rows):
        raise UserError(
            f"{long[0][0]} and the files beside it have rows that may be boxes with keypoints, or polygons. Say which "
            f"in a data.yaml with the class names: `kpt_shape: [{len(rows[0]) // 2 - 2}, 2]`, or `task: segment`."
        )
    return classes


def read_file(path: str | None, image: str | None, classes: Classes) -> Entry:
    """The entry for a label file, an image, or both. Its classes are the numbers as written."""
    boxes, numbers = [], []
    for line, fields in _rows(path) if path else ():
        number, box = _parse_line(fields, classes, str(path), line)
        numbers.append(number)
        boxes.append(box)
    name = os.path.basename(image) if image else os.path.splitext(os.path.basename(str(path)))[0]
    entry = make_entry(name, str(path or image), boxes, numbers)
    entry.path, entry.is_relative = image, True
    return entry


def _rows(path: str) -> Iterator[tuple[int, list[str]]]:
    for count, line in enumerate(read_text(path).splitlines(), 1):
        if fields := line.partition("#")[0].split():
            yield count, fields


def _numbers(fields: list[str], path: str, line: int) -> list[float]:
    try:
        return list(map(float, fields))
    except ValueError as error:
        refuse_if_known(path)
        raise UserError(
            f"{path}, line {line}, reads {' '.join(fields)[:80]!r}. "
            "Write numbers with spaces between: class x y width height."
        ) from error


def _parse_line(fields: list[str], classes: Classes, path: str, line: int) -> tuple[int, Box]:
    place = f"{path}, line {line},"
    number, *values = _numbers(fields, path, line)
    if classes.has_keypoints or surely_has_keypoints(values):
        values = values[:4]
    if len(values) < 4 or len(values) % 2:
        raise UserError(
            f"{place} has {len(fields)} numbers. Write `class x y width height`, or a class and a polygon's points, "
            "with no confidence."
        )
    if number not in classes.names:
        raise UserError(
            f"{place} uses class {fields[0]}, which has no name: {classes.source} gives {len(classes.names)}, "
            "counted from 0. Add the name there, or correct the number."
        )
    if any(LARGEST_FRACTION < value < math.inf for value in values):
        raise UserError(
            f"{place} is in pixels ({' '.join(fields[1:5])}). YOLO boxes are fractions from 0 to 1: "
            "divide by the image's width and height."
        )
    return int(number), polygon_bounds(values) if len(values) > 4 else from_centre(*values)


class YoloWriter(LabelWriter):
    def write_labels(self, image: Path, width: int, height: int, found: Detections) -> None:
        boxes = found.boxes / [width, height, width, height]
        lines = [
            f"{index} {(x1 + x2) / 2:.6f} {(y1 + y2) / 2:.6f} {x2 - x1:.6f} {y2 - y1:.6f}\n"
            for index, (x1, y1, x2, y2) in zip(found.classes, boxes, strict=True)
        ]
        write_result(self._label_file("labels", image, ".txt"), "".join(lines).encode())

    def close(self) -> None:
        import yaml

        description = {"description": MODEL_LABELLED, "train": "images", "names": dict(enumerate(self.class_names))}
        write_result(self.folder / "data.yaml", yaml.safe_dump(description, allow_unicode=True).encode())
