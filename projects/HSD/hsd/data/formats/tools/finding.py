"""Find the tools' files, group them into data sets, and pair their pictures with image files: once, for every tool."""

from __future__ import annotations

import os
from collections import defaultdict
from functools import partial

import numpy as np

from ....errors import UserError
from ...labels import Entry, Labels, Reading, make_entry
from ...layout.documents import Glance, expecting, parse_json
from ...layout.folders import file_readings, folder_readings, unlabelled_images
from ...layout.locating import locate_images, locate_own_images
from ...layout.tree import Tree, without_split
from ...records import Problem
from .create_ml import CREATE_ML
from .csv_boxes import CSV
from .cvat import CVAT
from .label_studio import LABEL_STUDIO, LABEL_STUDIO_CSV
from .labelme import LABELME
from .marks import LabelFile, Picture, Tool
from .via import VIA, VIA_CSV

TOOLS = (LABELME, LABEL_STUDIO, VIA, CREATE_ML, CVAT, VIA_CSV, LABEL_STUDIO_CSV, CSV)
SOLE_CLASS = "object"  # for labels that name no class at all

_MOST_XML_FILES = 50  # a folder with more has one for each picture, as VOC does


def find_readings(tree: Tree) -> tuple[list[Reading], set[str]]:
    """The readings, and the files that they take."""
    return _readings(tree, tree.walk(tree.root))


def readings_of(tree: Tree, path: str) -> list[Reading]:
    """A file stands for itself, and one picture's file for its folder."""
    glance = Glance(path)
    tool = _tool_of(glance)
    if tool and tool.is_one_picture(glance):
        return [reading for reading in _readings(tree, [tree.root])[0] if reading.format == tool.name][:1]
    return [_marked(reading) for reading in _file_readings(tool, tree, [path])] if tool else []


def _tool_of(glance: Glance) -> Tool | None:
    return next((tool for tool in TOOLS if tool.kind == glance.kind and tool.recognises(glance)), None)


def _readings(tree: Tree, folders: list[str]) -> tuple[list[Reading], set[str]]:
    whole: dict[Tool, list[str]] = defaultdict(list)
    single: dict[Tool, dict[str, list[str]]] = defaultdict(dict)
    for folder in folders:
        found: dict[Tool | None, list[str]] = defaultdict(list)
        by_picture = set()
        kinds = ["json", "csv"] + ["xml"] * (len(tree.stems(folder, "xml")) <= _MOST_XML_FILES)
        for glance in (Glance(path) for kind in kinds for path in tree.files(folder, kind)):
            tool = _tool_of(glance)
            if tool or _is_stump(glance):
                found[tool].append(glance.path)
            if tool and tool not in by_picture and tool.is_one_picture(glance):
                by_picture.add(tool)
        for tool, paths in found.items():
            if tool in by_picture:
                single[tool][folder] = paths + found.get(None, [])  # so that a damaged file is refused, not overlooked
            elif tool:
                whole[tool] += paths

    readings = [reading for tool, paths in whole.items() for reading in _file_readings(tool, tree, paths)]
    for reading in readings:
        reading.problems += _other_splits(tree, whole.get(CSV, [])) if reading.format == CSV.name else []
    for tool, files in single.items():
        readings += _folder_readings(tool, tree, files)
    groups = [*whole.values(), *(paths for files in single.values() for paths in files.values())]
    return list(map(_marked, readings)), {path for paths in groups for path in paths}


def _is_stump(glance: Glance) -> bool:
    """Whether a JSON file broke off before it said what it is."""
    if glance.kind != "json" or len(glance.head) > 1000 or glance.has("score"):
        return False
    try:
        parse_json(glance.path)
    except UserError:
        return True
    return False


def _marked(reading: Reading) -> Reading:
    reading.may_name_splits = True
    return reading


def _other_splits(tree: Tree, paths: list[str]) -> list[Problem]:
    """Tables that are named as another split of these, but have no boxes that can be read."""
    alike = set(map(without_split, paths))
    others = (path for path in tree.all_files("csv") if path not in paths and without_split(path) in alike)
    return [Problem("missing split", path, "has no boxes that can be read; check its header") for path in others]


def _file_readings(tool: Tool, tree: Tree, paths: list[str]) -> list[Reading]:
    return file_readings(tool.name, tree, paths, lambda path, split: partial(_read, tool, tree, [[path]], split))


def _folder_readings(tool: Tool, tree: Tree, files: dict[str, list[str]]) -> list[Reading]:
    readings = folder_readings(
        tool.name,
        tree,
        list(files),
        tool.kind,
        lambda folders, split: partial(_read, tool, tree, [files[folder] for folder in folders], split),
    )
    for reading in readings:
        reading.files = {split: files[os.path.dirname(path)][0] for split, path in reading.files.items()}
    return readings


def _read(tool: Tool, tree: Tree, groups: list[list[str]], split: str) -> Labels:
    """`groups` are the files of each folder."""
    labels = Labels(is_ordered=False)
    class_index: dict[str, int] = {}
    unnamed = None
    for paths in groups:
        entries, restorable, has_background = [], [], False
        for path in paths:
            file = LabelFile(path, tree)
            with expecting(tool.name, path):
                tool.read(file)
            if not (file.pictures or file.problems):
                raise UserError(f"{path} labels no picture. Label some, or export it again.")
            for name in file.class_names:
                class_index.setdefault(name, len(class_index))
            labels.is_ordered |= bool(file.class_names)
            labels.problems += file.problems
            has_background |= file.rest_is_background
            for picture in file.pictures.values():
                entries.append(_entry(picture, path, class_index))
                restorable += [(entries[-1], picture.restore)] if picture.restore else []
                unnamed = unnamed or (entries[-1] if "" in class_index else None)
        _locate(tool, tree, entries, paths, split, labels.problems)
        for entry, restore in restorable:
            entry.path = entry.path or restore()
        entries = _one_for_each_image(entries)
        for image in unlabelled_images(tree, entries) if has_background else []:
            entries.append(make_entry(os.path.basename(image), paths[0], [], []))
            entries[-1].path, entries[-1].split = image, entries[0].split
        labels.entries += entries
    if unnamed and len(class_index) > 1:
        raise UserError(f"{unnamed.source} has a shape with no class in {unnamed.name}. Give it one, or delete it.")
    labels.class_names = [name or SOLE_CLASS for name in class_index]
    return labels


def _entry(picture: Picture, source: str, class_index: dict[str, int]) -> Entry:
    marks = picture.marks
    classes = [class_index.setdefault(mark.label, len(class_index)) for mark in marks]
    entry = make_entry(picture.name, source, [mark.box for mark in marks], classes, picture.size)
    entry.crowd[:], entry.difficult[:] = [mark.is_crowd for mark in marks], [mark.is_difficult for mark in marks]
    entry.is_relative, entry.split = picture.is_relative, picture.split
    entry.is_model_labelled = picture.is_model_labelled
    return entry


def _one_for_each_image(entries: list[Entry]) -> list[Entry]:
    """Rows may spell one picture's name in several ways. Apart, each would lack the others' objects."""
    merged: dict[object, Entry] = {}
    for entry in entries:
        first = merged.setdefault((entry.path, entry.split, entry.is_relative) if entry.path else entry, entry)
        for column in ("boxes", "classes", "crowd", "difficult", "areas") if first is not entry else ():
            setattr(first, column, np.concatenate([getattr(first, column), getattr(entry, column)]))
    return list(merged.values())


def _locate(
    tool: Tool, tree: Tree, entries: list[Entry], paths: list[str], split: str, problems: list[Problem]
) -> None:
    if tool.is_named_after_picture:
        locate_own_images(tree, entries, split, problems)
        return
    by_split: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_split[entry.split or split].append(entry)
    source = paths[0] if len(paths) == 1 else os.path.dirname(paths[0])
    for own_split, members in by_split.items():
        images = locate_images(tree, [entry.name for entry in members], source, own_split, problems)
        for entry, image in zip(members, images, strict=True):
            entry.path = image
            # An id, an address or an upload's name means less to its owner than the file's own.
            entry.name = os.path.basename(image) if image else entry.name
