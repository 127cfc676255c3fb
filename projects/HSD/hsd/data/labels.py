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
        split: the split that the labels themselves put it in, if they do.
    """

    source: str = ""
    is_relative: bool = False
    split: str | None = None

    def keep_boxes(self, which: np.ndarray) -> None:
        self.boxes, self.classes, self.areas = self.boxes[which], self.classes[which], self.areas[which]
        self.crowd, self.difficult = self.crowd[which], self.difficult[which]


@dataclass
class Labels:
    """One split, or a part of one, as written. `class_names` may repeat a name."""

    entries: list[Entry] = field(default_factory=list)
    class_names: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    category_ids: dict[str, int | str] = field(default_factory=dict)
    is_ordered: bool = True  # False where the format gives its classes no order
    has_reference_metric: bool = False  # COCO's and VOC's own tools count a repeated box twice
    has_object_ids: bool = False  # each box has an id of its own, so none is a row written again


Reader = Callable[[], Labels]


@dataclass
class Reading:
    """One way to read a folder. Nothing is read until a reader runs.

    Attributes:
        location: the file or folder that holds all of it.
        files: a file for each split, to point `--data` at if `location` holds another reading too.
        problems: those of the whole reading, whichever split is used.
        may_name_splits: whether its labels may put each picture in a split.
    """

    format: str
    location: str
    splits: dict[str, list[Reader]]
    files: dict[str, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    may_name_splits: bool = False


def make_entry(
    name: str, source: str, boxes: Sequence[Sequence[float]], classes: Sequence[int], size: tuple[int, int] = (0, 0)
) -> Entry:
    """An entry with no image yet, and no crowd or difficult objects."""
    corners = np.array(boxes, np.float64).reshape(-1, 4)
    crowd, difficult = np.zeros((2, len(corners)), bool)
    indices = np.array(classes, np.int64)
    return Entry(name, None, *size, corners, indices, crowd, difficult, box_areas(corners), source=source)


def declared_side(value: object) -> int:
    """A declared width or height, or 0 if it says nothing: the image itself has the last word."""
    try:
        return max(0, round(float(str(value))))
    except (ValueError, OverflowError):
        return 0
