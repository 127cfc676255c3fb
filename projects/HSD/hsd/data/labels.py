"""What the readers hand to the checks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from .measures import box_areas
from .records import Problem, Record


@dataclass(slots=True, eq=False)
class Entry(Record):
    """A record with what only the checks need.

    Attributes:
        source: the file that holds its labels.
        is_relative: whether `boxes` are still fractions of the image's sides.
    """

    source: str = ""
    is_relative: bool = False


@dataclass
class Labels:
    """One split, or a part of one, as written. `class_names` may repeat a name."""

    entries: list[Entry] = field(default_factory=list)
    class_names: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    category_ids: dict[str, int | str] = field(default_factory=dict)
    is_ordered: bool = True  # False where the format gives its classes no order


Reader = Callable[[], Labels]


@dataclass
class Reading:
    """One way to read a folder. Nothing is read until a reader runs.

    Attributes:
        location: the file or folder that holds all of it.
        files: a file for each split, to point `--data` at if `location` holds another reading too.
    """

    format: str
    location: str
    splits: dict[str, list[Reader]]
    files: dict[str, str] = field(default_factory=dict)


def make_entry(
    name: str, source: str, boxes: Sequence[Sequence[float]], classes: Sequence[int], size: tuple[int, int] = (0, 0)
) -> Entry:
    """An entry with no image yet, and no crowd or difficult objects."""
    corners = np.array(boxes, np.float64).reshape(-1, 4)
    crowd, difficult = np.zeros((2, len(corners)), bool)
    indices = np.array(classes, np.int64)
    return Entry(name, None, *size, corners, indices, crowd, difficult, box_areas(corners), source=source)


def polygon_bounds(points: Sequence[float]) -> list[float]:
    """x1, y1, x2, y2 around x, y, x, y, ..."""
    corners = np.array(points, np.float64).reshape(-1, 2)
    return [*corners.min(0), *corners.max(0)]


def declared_side(value: object) -> int:
    """A declared width or height, or 0 if it says nothing: the image itself has the last word."""
    try:
        return max(0, round(float(str(value))))
    except (ValueError, OverflowError):
        return 0
