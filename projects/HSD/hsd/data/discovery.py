"""Work out which labels `--data` means."""

from __future__ import annotations

import os
from functools import partial

from ..errors import UserError
from .formats import coco, voc, yolo_layouts
from .formats.yolo_config import configs_in
from .labels import Labels, Reader, Reading
from .tree import Tree, kind_of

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
        choices = "".join(f"\n  --data {_choice(reading, data, path)}" for reading in readings)
        raise UserError(f"{data} can be read in {len(readings)} ways. Choose one:{choices}")
    return readings[0]


def _choice(reading: Reading, data: str | os.PathLike[str], path: str) -> str:
    location = os.path.normpath(os.path.join(data, os.path.relpath(reading.location, path)))
    return f"{location}    ({reading.format}: {', '.join(reading.splits)})"


def _folder_readings(tree: Tree) -> list[Reading]:
    readings = coco.find_readings(tree) + voc.find_readings(tree) + yolo_layouts.find_readings(tree)
    if not readings:
        # Whatever comes closest to labels is read, since its reader can say what is wrong with it.
        for path in configs_in(tree, tree.root)[:1] + tree.all_files("xml")[:1] + tree.all_files("json")[:1]:
            for reading in _file_readings(path):
                for readers in reading.splits.values():
                    readers[0]()
    return readings


def _file_readings(path: str) -> list[Reading]:
    folder = os.path.dirname(path)
    tree, kind = Tree(folder), kind_of(path)
    split = tree.split(path)

    def only(format_name: str, reader: Reader) -> list[Reading]:
        return [Reading(format_name, path, {split: [reader]})]

    if kind == "json":
        return only("COCO", partial(coco.read, tree, path, split))
    if kind == "xml":
        return only("VOC", lambda: voc.read_files(tree, [path], tree.split(folder), Labels(is_ordered=False)))
    if kind in ("yaml", "names") or path in configs_in(tree, folder):
        return yolo_layouts.readings_of(tree, path)
    if kind == "data":
        return yolo_layouts.find_readings(tree)
    if kind != "txt":
        return []
    for above in tree.upwards(folder)[1:]:
        if (annotations := tree.subfolder(above, "Annotations")) and tree.stems(annotations, "xml"):
            return only("VOC", partial(voc.read_listed, Tree(above), annotations, path))
    return only("YOLO", partial(yolo_layouts.read_list, tree, path, split))
