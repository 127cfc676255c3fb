"""YOLO text: one file an image and one line a box, in fractions of the image's sides."""

from __future__ import annotations

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path

from ....detections import Detections
from ....errors import UserError
from ....files import write_result
from ...labels import Entry, make_entry, polygon_bounds
from ...layout.text import read_bytes, read_text
from ..writer import LabelWriter

# A box may reach out of the picture, but not this far.
_LARGEST_FRACTION = 2.0
_LABEL_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*\d[\d.]*([ \t,;]+[-+\d.][-+\d.eE]*){4}")


@dataclass(frozen=True)
class Classes:
    """The class names by number, the file that gives them, and whether keypoints follow each box."""

    names: dict[int, str]
    source: str
    has_keypoints: bool = False


def holds_labels(path: str) -> bool:
    return _LABEL_LINE.match(read_bytes(path, 1024)) is not None


def read_file(path: str | None, image: str | None, classes: Classes) -> Entry:
    """The entry for a label file, an image, or both. Its classes are the numbers as written."""
    boxes, numbers = [], []
    for count, line in enumerate(read_text(path).splitlines() if path else [], 1):
        if fields := line.partition("#")[0].split():
            number, box = _parse_line(fields, classes, f"{path}, line {count},")
            numbers.append(number)
            boxes.append(box)
    name = os.path.basename(image) if image else os.path.splitext(os.path.basename(str(path)))[0]
    entry = make_entry(name, str(path or image), boxes, numbers)
    entry.path, entry.is_relative = image, True
    return entry


def _parse_line(fields: list[str], classes: Classes, place: str) -> tuple[int, list[float]]:
    try:
        number, *values = map(float, fields[:5] if classes.has_keypoints else fields)
    except ValueError as error:
        raise UserError(
            f"{place} reads {' '.join(fields)[:80]!r}. Write numbers with spaces between: class x y width height."
        ) from error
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
    if any(_LARGEST_FRACTION < value < math.inf for value in values):
        raise UserError(
            f"{place} is in pixels ({' '.join(fields[1:5])}). YOLO boxes are fractions from 0 to 1: "
            "divide by the image's width and height."
        )
    if len(values) > 4:
        return int(number), polygon_bounds(values)
    x, y, width, height = values
    return int(number), [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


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

        description = {"train": "images", "names": dict(enumerate(self.class_names))}
        write_result(self.folder / "data.yaml", yaml.safe_dump(description, allow_unicode=True).encode())
