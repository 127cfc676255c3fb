"""Work out which labels `--data` means."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ...errors import UserError
from ..checks.problems import UNLABELLED
from ..labels import Labels, Reader, Reading
from ..layout.documents import Glance, parse_json
from ..layout.split_lists import listed_ids
from ..layout.text import read_lines
from ..layout.tree import UNSPLIT, Tree, kind_of
from ..records import Problem
from . import coco, unreadable, voc
from .tools import finding as tools
from .tools.csv_boxes import holds_detections
from .written_splits import follow_written_splits
from .yolo import layouts as yolo_layouts
from .yolo.config import class_lists_in
from .yolo.files import holds_labels


def discover(data: str | os.PathLike[str]) -> Reading:
    """The one reading of a folder or file. No reading, or several, is the user's to settle."""
    path = os.path.abspath(os.path.expanduser(data))
    if not os.path.exists(path):
        raise UserError(f"{data} does not exist. Point --data at a folder of images and their labels.")
    is_folder = os.path.isdir(path)
    tree = Tree(path if is_folder else os.path.dirname(path))
    readings = _folder_readings(tree) if is_folder else _file_readings(tree, path)
    if not readings:
        raise _explain_folder(tree, data) if is_folder else _explain_file(tree, path)
    if len(readings) > 1:
        choices = "".join(
            f"\n  --data {os.path.normpath(os.path.join(data, os.path.relpath(place, path)))}    ({what})"
            for place, what in _choices(readings, path)
        )
        raise UserError(
            f"{data} can be read in {len(readings)} ways. Choose one, or give --data for each that is a part of the "
            f"data:{choices}"
        )
    return follow_written_splits(tree, readings[0], is_folder)


def _choices(readings: list[Reading], root: str) -> Iterator[tuple[str, str]]:
    """Paths that each select one reading, or one split of it where no folder holds that reading alone."""
    for reading in readings:
        others = (other.location for other in readings if other is not reading)
        is_shared = reading.location == root or any(Tree(reading.location).holds(other) for other in others)
        if is_shared and reading.files:
            yield from ((path, f"{reading.format}: {split}") for split, path in reading.files.items())
        else:
            yield reading.location, f"{reading.format}: {', '.join(reading.splits)}"


def _folder_readings(tree: Tree) -> list[Reading]:
    from_tools, taken = tools.find_readings(tree)
    readings = coco.find_readings(tree, taken) + voc.find_readings(tree) + yolo_layouts.find_readings(tree)
    if len(readings) != 1 or not from_tools:
        return readings + from_tools or yolo_layouts.readings_from_afar(tree)
    # A tool's files are often kept beside the labels that were converted from them, or to them.
    (main,) = readings
    other_splits = {split for reading in from_tools for split in reading.splits} - {UNSPLIT, *main.splits}
    if other_splits and UNSPLIT not in main.splits:
        return readings + from_tools
    problems = [
        Problem(
            "labels not read",
            next(iter(other.files.values())),
            f"holds {other.format} labels, but the {main.format} ones are used; point --data at it to use these",
        )
        for other in from_tools
    ]
    splits: dict[str, list[Reader]] = {
        split: [partial(_read_unless_partial, read, main.format, from_tools) for read in readers]
        for split, readers in main.splits.items()
    }
    return [replace(main, splits=splits, problems=main.problems + problems)]


def _read_unless_partial(read: Reader, format_name: str, others: list[Reading]) -> Labels:
    """Refuse labels that lack a picture which the others have: those are no copy of them."""
    labels = read()
    if lacking := {problem.file for problem in labels.problems if problem.kind in UNLABELLED}:
        for other in others:
            entries = (entry for readers in other.splits.values() for read in readers for entry in read().entries)
            if entry := next((entry for entry in entries if entry.path in lacking and len(entry.boxes)), None):
                raise UserError(
                    f"{entry.source} labels {entry.name} in {other.format}'s format, while other pictures have "
                    f"{format_name} labels. Point --data at a label file of the format that is meant, or give it "
                    "twice, with one of each."
                )
    return labels


def _file_readings(tree: Tree, path: str) -> list[Reading]:
    """A whole set's file or a list stands for itself. One image's label file stands for its folder, in its format."""
    folder, kind, split = tree.root, kind_of(path), tree.split(path)
    if readings := tools.readings_of(tree, path):
        return readings
    if kind == "json" and (Glance(path).keys & {"images", "file_name", "category_id"} or coco.holds_labels(path)):
        if not Glance(path).keys & {"file_name", "category_id"}:
            unreadable.refuse_if_known(path)
        return [Reading("COCO", path, {split: [partial(coco.read, tree, path, split)]})]
    if kind == "xml" and voc.holds_labels(path):
        return voc.readings_of(tree, [folder])
    if kind in ("yaml", "names") or path in class_lists_in(tree, folder):
        return yolo_layouts.readings_of(tree, path)
    if kind == "data" or (kind == "txt" and (holds_labels(path) or not read_lines(path))):
        return yolo_layouts.find_readings(tree)
    if kind != "txt":
        return []
    unreadable.refuse_if_known(path)
    if found := voc.folders_listed_by(tree, path, may_be_loose=not yolo_layouts.has_class_list(tree)):
        read = partial(voc.read_listed, *found, path, listed_ids(path))
        return [Reading("VOC", path, {split: [read]})]
    return [Reading("YOLO", path, {split: [partial(yolo_layouts.read_list, tree, path, split)]})]


def _explain_folder(tree: Tree, data: object) -> UserError:
    unreadable.refuse_known_files(tree)
    closest = [path for kind in ("xml", "json", "csv") for path in tree.all_files(kind)[:1]]
    return _explain_file(tree, closest[0]) if closest else unreadable.no_labels(tree, data)


def _explain_file(tree: Tree, path: str) -> UserError:
    """A damaged file's parser, which raises its own error, can say best what is wrong with it."""
    unreadable.refuse_if_known(path)
    glance = Glance(path)
    if glance.has("score") or (glance.kind == "csv" and holds_detections(glance)):
        return coco.detections_error(path)
    if glance.kind == "json":
        parse_json(path)
    elif glance.kind == "xml":
        voc.read_files(tree, [path], UNSPLIT, Labels())
    return unreadable.unknown_layout(path)
