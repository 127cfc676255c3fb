"""What a tool's module gives: the pictures in a file, and what is drawn on each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from ....errors import UserError
from ...labels import declared_side
from ...layout.documents import Glance
from ...layout.text import class_name, plain
from ...layout.tree import Tree
from ...records import Problem
from ..shapes import Box, polygon_bounds


def keyword(text: object) -> str:
    """One spelling for a word such as a shape's type."""
    return plain(text).lower().rstrip(".")


class Mark(NamedTuple):
    label: str
    box: Box
    is_crowd: bool
    is_difficult: bool


@dataclass(slots=True)
class Picture:
    """One picture's marks.

    Attributes:
        split: the split that its labels put it in, if they do.
        is_relative: whether its boxes are fractions of its sides.
        restore: gives the path of a copy that the labels hold, for when its own file is missing.
        is_model_labelled: whether a model made its marks, and no person has checked them.
    """

    name: str
    size: tuple[int, int]
    split: str | None = None
    is_relative: bool = False
    restore: Callable[[], str | None] | None = None
    is_model_labelled: bool = False
    marks: list[Mark] = field(default_factory=list)
    groups: dict[tuple[str, str], int] | None = None

    def add(
        self, label: object, box: Box, *, crowd: bool = False, difficult: bool = False, group: object = None
    ) -> None:
        """Outlines with one label and one `group` are parts of one object, such as a car behind a tree."""
        mark = Mark("" if label is None else class_name(label), box, crowd, difficult)
        if group is not None:
            self.groups = self.groups or {}
            index = self.groups.setdefault((mark.label, str(group)), len(self.marks))
            if index < len(self.marks):
                self.marks[index] = mark._replace(box=polygon_bounds([*self.marks[index].box, *box]))
                return
        self.marks.append(mark)


@dataclass
class LabelFile:
    """One file's contents, which its tool's module fills in.

    Attributes:
        class_names: the classes that the file declares, in its order.
        rest_is_background: whether pictures that it does not mention are known to have no objects.
    """

    path: str
    tree: Tree
    pictures: dict[tuple[str, str | None], Picture] = field(default_factory=dict)
    class_names: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    rest_is_background: bool = False

    def picture(self, name: object, width: object = 0, height: object = 0, split: str | None = None) -> Picture:
        """The picture with this name, however often the file mentions it."""
        key = str(name or "").strip(), split
        if not key[0]:
            raise UserError(f"{self.path} has labels with no picture's name. Add it, or export the file again.")
        if key not in self.pictures:
            self.pictures[key] = Picture(key[0], (declared_side(width), declared_side(height)), split)
        return self.pictures[key]

    def leave_out(self, picture: Picture, label: object, shape: object) -> None:
        message = f"the {shape} {label or ''!r} in {picture.name} outlines no object, so it is left out"
        self.problems.append(Problem("shape with no box", self.path, message))


class Tool(NamedTuple):
    """A format.

    Attributes:
        kind: of its files: json, xml or csv.
        is_one_picture: whether a file is one of many that each label one picture.
        is_named_after_picture: whether the file's own name counts before the name written in it.
    """

    name: str
    kind: str
    recognises: Callable[[Glance], bool]
    read: Callable[[LabelFile], None]
    is_one_picture: Callable[[Glance], bool] = lambda glance: False
    is_named_after_picture: bool = False
