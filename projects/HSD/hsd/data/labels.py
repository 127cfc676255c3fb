"""What the readers hand to the checks, and the few things that all readers do alike."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..errors import UserError
from .records import Problem, Record
from .tree import IMAGE, UNSPLIT, Tree, without_split


@dataclass(slots=True, eq=False)
class Entry(Record):
    """A record with what only the checks need.

    Attributes:
        source: the file that holds its labels.
        is_relative: whether `boxes` are still fractions of the image's sides.
        fingerprint: equal for identical image files; see `Probe`.
    """

    source: str = ""
    is_relative: bool = False
    fingerprint: int = 0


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


def box_areas(boxes: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def polygon_bounds(points: Sequence[float]) -> list[float]:
    """x1, y1, x2, y2 around x, y, x, y, ..."""
    corners = np.array(points, np.float64).reshape(-1, 2)
    return [*corners.min(0), *corners.max(0)]


def class_name(text: object) -> str:
    """A name in one spelling, however its accents and spaces were typed."""
    return " ".join(unicodedata.normalize("NFC", str(text)).split())


def declared_side(value: object) -> int:
    """A declared width or height, or 0 if it says nothing: the image itself has the last word."""
    try:
        return max(0, round(float(str(value))))
    except (ValueError, OverflowError):
        return 0


def read_bytes(path: str, limit: int = -1) -> bytes:
    try:
        with open(path, "rb") as stream:
            return stream.read(limit)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. Restore it or remove it.") from error


def read_text(path: str) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def read_lines(path: str) -> list[str]:
    """The lines that hold anything, stripped."""
    return [line for line in map(str.strip, read_text(path).splitlines()) if line]


def group_by_split(tree: Tree, paths: Iterable[str]) -> dict[str, list[str]]:
    splits: dict[str, list[str]] = {}
    for path in paths:
        splits.setdefault(tree.split(path), []).append(path)
    return splits


def group_alike(tree: Tree, paths: list[str], clash: Callable[[list[str]], bool]) -> list[list[str]]:
    """Group label files or folders into data sets. `clash` says whether some cannot be parts of one split."""

    def is_one_set(group: list[str]) -> bool:
        splits = group_by_split(tree, group)
        return (UNSPLIT not in splits or len(splits) == 1) and not any(map(clash, splits.values()))

    if paths and is_one_set(paths):
        return [paths]
    alike: dict[str, list[str]] = {}
    for path in paths:
        alike.setdefault(without_split(path), []).append(path)
    return [part for group in alike.values() for part in ([group] if is_one_set(group) else [[path] for path in group])]


def folder_readings(
    format_name: str, tree: Tree, folders: list[str], kind: str, reader: Callable[[list[str], str], Reader]
) -> list[Reading]:
    """Readings of folders that hold one label file an image. `reader(folders, split)` reads one split."""

    def label_the_same_images(group: list[str]) -> bool:
        apart = {folder for folder in group if not _has_own_images(tree, folder)}
        stems = [stem for folder in apart for stem in tree.stems(folder, kind) if stem != "classes"]
        beside = {stem for folder in group if folder not in apart for stem in tree.stems(folder, kind)}
        return len(set(stems)) < len(stems) or not beside.isdisjoint(stems)

    readings = []
    for group in group_alike(tree, folders, label_the_same_images):
        splits = group_by_split(tree, group)
        readers = {split: [reader(members, split)] for split, members in splits.items()}
        files = {split: tree.files(members[0], kind)[0] for split, members in splits.items()}
        readings.append(Reading(format_name, os.path.commonpath(group), readers, files))
    return readings


def _has_own_images(tree: Tree, folder: str) -> bool:
    mirrors = (mirror(folder, name, "images") for name in ("labels", "annotations"))
    return any(tree.stems(path, IMAGE) for path in (folder, *mirrors))


def mirror(folder: str, old: str, new: str) -> str:
    """The folder with its last component called `old` renamed: `images/train` for `labels/train`."""
    parts = folder.split(os.sep)
    for index in reversed(range(len(parts))):
        if parts[index].lower() == old:
            spellings = (os.sep.join([*parts[:index], name, *parts[index + 1 :]]) for name in (new, new.title()))
            return next(filter(os.path.isdir, spellings), folder)
    return folder


def unlabelled_images(tree: Tree, entries: list[Entry]) -> list[str]:
    """The images that share a folder with these entries' images, but have no entry."""
    used = {entry.path for entry in entries if entry.path}
    folders = sorted({os.path.dirname(path) for path in used})
    return [path for folder in folders for path in tree.files(folder, IMAGE) if path not in used]


def left_out_unlabelled(path: str) -> Problem:
    return Problem("image without labels", path, "has no label file, so it is left out")
