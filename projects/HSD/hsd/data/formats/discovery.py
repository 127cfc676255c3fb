"""Work out which labels `--data` means."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial

from ...errors import UserError
from ..labels import Labels, Reading
from ..layout.text import read_lines
from ..layout.tree import UNSPLIT, Tree, kind_of
from . import coco, voc
from .yolo import layouts as yolo_layouts
from .yolo.config import configs_in
from .yolo.files import holds_labels

_FORMATS = "COCO JSON, VOC XML or YOLO text"


def discover(data: str | os.PathLike[str]) -> Reading:
    """The one reading of a folder or file. No reading, or several, is the user's to settle."""
    path = os.path.abspath(os.path.expanduser(data))
    if not os.path.exists(path):
        raise UserError(f"{data} does not exist. Point --data at a folder of images with {_FORMATS} labels.")
    readings = _folder_readings(Tree(path)) if os.path.isdir(path) else _file_readings(path)
    if not readings:
        raise UserError(
            f"{data} holds no labels in {_FORMATS}. Point --data at the folder that holds both the images and their "
            "labels, and unpack it first if it is an archive."
        )
    if len(readings) > 1:
        choices = "".join(
            f"\n  --data {os.path.normpath(os.path.join(data, os.path.relpath(place, path)))}    ({what})"
            for place, what in _choices(readings, path)
        )
        raise UserError(f"{data} can be read in {len(readings)} ways. Choose one:{choices}")
    return readings[0]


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
    readings = coco.find_readings(tree) + voc.find_readings(tree) + yolo_layouts.find_readings(tree)
    if not readings:
        # Whatever comes closest to labels is read, since its reader can say what is wrong with it.
        for path in tree.all_files("xml")[:1]:
            voc.read_files(tree, [path], UNSPLIT, Labels())
        for path in tree.all_files("json")[:1]:
            coco.read(tree, path, UNSPLIT)
    return readings


def _file_readings(path: str) -> list[Reading]:
    """A JSON file or a list stands for itself. One image's label file stands for its folder, in its format."""
    folder = os.path.dirname(path)
    tree, kind = Tree(folder), kind_of(path)
    split = tree.split(path)
    if kind == "json":
        return [Reading("COCO", path, {split: [partial(coco.read, tree, path, split)]})]
    if kind == "xml":
        return voc.readings_of(tree, [folder])
    if kind in ("yaml", "names") or path in configs_in(tree, folder):
        return yolo_layouts.readings_of(tree, path)
    if kind == "data" or (kind == "txt" and (holds_labels(path) or not read_lines(path))):
        return yolo_layouts.find_readings(tree)
    if kind != "txt":
        return []
    for above in tree.upwards(folder)[1:]:
        if (annotations := tree.subfolder(above, "Annotations")) and tree.stems(annotations, "xml"):
            return [Reading("VOC", path, {split: [partial(voc.read_listed, Tree(above), annotations, path)]})]
    return [Reading("YOLO", path, {split: [partial(yolo_layouts.read_list, tree, path, split)]})]
