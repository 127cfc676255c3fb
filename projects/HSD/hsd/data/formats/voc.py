"""VOC XML: one file an image, with splits given by lists of ids or by folder names."""

from __future__ import annotations

import math
import os
import re
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

from defusedxml import DefusedXmlException, ElementTree

from ...detections import Detections
from ...errors import UserError
from ...files import write_result
from ..labels import Entry, Labels, Reader, Reading, declared_side, make_entry
from ..layout.folders import folder_readings, left_out_unlabelled, unlabelled_images
from ..layout.locating import locate_images
from ..layout.text import class_name, read_bytes, read_lines
from ..layout.tree import UNSPLIT, Tree, fold, split_named, stem_key
from ..records import Problem
from .writer import LabelWriter

MAX_DEPTH = 32
MAX_BYTES = 16 << 20

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_LIST_NAMES = ("train", "training", "trainval", "val", "valid", "validation", "test", "testing")


def find_readings(tree: Tree) -> list[Reading]:
    folders = [folder for folder in tree.walk(tree.root) if any(map(_holds_labels, tree.files(folder, "xml")))]
    return readings_of(tree, folders)


def readings_of(tree: Tree, folders: list[str]) -> list[Reading]:
    readings, loose = [], []
    for folder in folders:
        if lists := _split_lists(tree, folder):
            readings.append(Reading("VOC", folder, _listed_splits(tree, folder, lists), lists))
        else:
            loose.append(folder)
    return readings + folder_readings(
        "VOC", tree, loose, "xml", lambda group, split: partial(_read, tree, group, split)
    )


def read_listed(
    tree: Tree, folder: str, list_file: str, without: str | None = None, labels: Labels | None = None
) -> Labels:
    """Read the XML files in `folder` that a list names, less those that the list `without` names."""
    stems = tree.stems(folder, "xml")
    excluded = _listed_ids(without) if without else {}
    ids = {key: name for key, name in _listed_ids(list_file).items() if key not in excluded}
    labels = labels or Labels(is_ordered=False)
    for name in (name for key, name in ids.items() if key not in stems):
        message = f"lists {name}, which has no XML file in {folder}; it is left out"
        labels.problems.append(Problem("image without labels", list_file, message))
    read_files(tree, [os.path.join(folder, stems[key][0]) for key in ids if key in stems], UNSPLIT, labels)
    return labels


def read_files(tree: Tree, files: list[str], split: str, labels: Labels) -> Labels:
    """Add the XML files of one folder to `labels`."""
    class_index = {name: index for index, name in enumerate(labels.class_names)}
    entries = [entry for path in files if (entry := _read_file(path, class_index))]
    if not entries:
        return labels
    # The XML file's own name comes first: the name written inside goes stale when files are renamed.
    folder = os.path.dirname(files[0])
    own_names = [f"{entry.image_id}{_extension(entry.name)}" for entry in entries]
    for entry, path in zip(entries, locate_images(tree, own_names, folder, split, labels.problems), strict=True):
        entry.path = path
    stems = tree.stems(folder, "xml")
    lost = [entry for entry in entries if entry.path is None and stem_key(entry.name) not in stems]
    paths = locate_images(tree, [entry.name for entry in lost], folder, split, labels.problems)
    for entry, path in zip(lost, paths, strict=True):
        entry.path = path
    for entry in entries:
        entry.name = os.path.basename(entry.path or entry.name)
    labels.entries += entries
    labels.class_names = list(class_index)
    return labels


def _extension(name: str) -> str:
    return name[name.rfind(".") :] if stem_key(name) != fold(name) else ".jpg"


def _read(tree: Tree, folders: list[str], split: str) -> Labels:
    labels = Labels(is_ordered=False)
    for folder in folders:
        read_files(tree, tree.files(folder, "xml"), split, labels)
    # No XML may mean "nothing here" or "not labelled yet", and to train on the second as background does harm.
    strays = unlabelled_images(tree, labels.entries)
    labels.problems += [left_out_unlabelled(path) for path in strays if tree.split(path) == split]
    return labels


def _holds_labels(path: str) -> bool:
    head = read_bytes(path, 4096).replace(b"\0", b"")  # so that UTF-16 matches too
    return re.search(rb"<annotation[\s>/]|<!DOCTYPE annotation\b", head, re.IGNORECASE) is not None


def _split_lists(tree: Tree, folder: str) -> dict[str, str]:
    """The split lists beside an annotations folder, by split, with `trainval` under its own name."""
    if not fold(os.path.basename(folder)).startswith("annotation"):
        return {}
    parent = os.path.dirname(folder)
    image_sets = tree.subfolder(parent, "ImageSets")
    place = (tree.subfolder(image_sets, "Main") or image_sets) if image_sets else tree.subfolder(parent, "Splits")
    stems = tree.stems(place, "txt") if place else {}
    return {
        name if name == "trainval" else str(split_named(name)): f"{place}{os.sep}{stems[name][0]}"
        for name in _LIST_NAMES
        if name in stems and _listed_ids(f"{place}{os.sep}{stems[name][0]}")
    }


def _listed_splits(tree: Tree, folder: str, lists: dict[str, str]) -> dict[str, list[Reader]]:
    read = partial(read_listed, tree, folder)
    splits: dict[str, list[Reader]] = {
        name: [partial(read, path)] for name, path in lists.items() if name != "trainval"
    }
    if "trainval" in lists and "train" not in lists:
        splits["train"] = [partial(read, lists["trainval"], lists.get("val"))]
    elif "trainval" in lists and "val" not in lists:
        splits["val"] = [partial(read, lists["trainval"], lists["train"])]
    next(iter(splits.values())).append(partial(_report_unlisted, tree, folder, list(lists.values())))
    return splits


def _report_unlisted(tree: Tree, folder: str, lists: list[str]) -> Labels:
    listed = {key for path in lists for key in _listed_ids(path)}
    unlisted = [names[0] for key, names in tree.stems(folder, "xml").items() if key not in listed]
    message = f"is in none of the lists in {os.path.dirname(lists[0])}, so it is left out"
    return Labels(problems=[Problem("in no split", os.path.join(folder, name), message) for name in unlisted])


def _listed_ids(path: str) -> dict[str, str]:
    names = (line.replace("\\", "/").rpartition("/")[2] for line in read_lines(path))
    return {stem_key(name): name for name in names}


def _parse(path: str) -> Element:
    text = read_bytes(path, MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES >> 20} MB, too large for one image's labels. Move it elsewhere.")
    try:
        root = ElementTree.fromstring(text.removeprefix(b"\xef\xbb\xbf").lstrip())
    except DefusedXmlException as error:
        raise UserError(f"{path} declares XML entities, which are not accepted. Remove its DOCTYPE.") from error
    except (ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path} is not valid XML: {error}. Correct it, and save it as UTF-8.") from error
    level = [root]
    for _ in range(MAX_DEPTH):
        for element in level:
            element.tag = element.tag.rpartition("}")[2].lower()
        if not (level := [child for element in level for child in element]):
            return root
    raise UserError(f"{path} is nested more than {MAX_DEPTH} levels deep, which no VOC file is. Export it again.")


def _read_file(path: str, class_index: dict[str, int]) -> Entry | None:
    """One image's entry, or None for XML of another kind. New class names are added to `class_index`."""
    root = _parse(path)
    if root.tag != "annotation":
        if root.find("object") is not None:
            raise UserError(f"{path} has objects inside <{root.tag}>. VOC labels go inside <annotation>.")
        return None
    boxes, classes, difficult = [], [], []
    for item in root.findall("object") + root.findall("objects/object"):
        name, box = class_name(item.findtext("name", "")), item.find("bndbox")
        corners = [math.nan] * 4 if box is None else [_number(box, tag, path) for tag in _CORNERS]
        if not name and all(map(math.isnan, corners)):
            continue
        if not name:
            raise UserError(f"{path} has an <object> with a box but no <name>. Give it its class name.")
        boxes.append(corners)
        classes.append(class_index.setdefault(name, len(class_index)))
        difficult.append(item.findtext("difficult", "").strip().lower() in ("1", "1.0", "true", "yes"))
    stem = os.path.splitext(os.path.basename(path))[0]
    written = root.findtext("filename", "").strip().replace("\\", "/").rpartition("/")[2]
    size = declared_side(root.findtext("size/width")), declared_side(root.findtext("size/height"))
    entry = make_entry(written or stem, path, boxes, classes, size)
    entry.difficult[:], entry.image_id = difficult, stem
    return entry


def _number(box: Element, tag: str, path: str) -> float:
    text = box.findtext(tag, "").strip()
    try:
        return float(text or "nan")
    except ValueError as error:
        raise UserError(f"{path} has <{tag}>{text[:40]}</{tag}>. Write a number, such as 12 or 12.5.") from error


class VocWriter(LabelWriter):
    def write_labels(self, image: Path, width: int, height: int, found: Detections) -> None:
        root = Element("annotation")
        _add_fields(root, filename=image.name)
        _add_fields(SubElement(root, "size"), width=width, height=height, depth=3)
        for name, (x1, y1, x2, y2) in zip(found.names, found.boxes.tolist(), strict=True):
            item = SubElement(root, "object")
            _add_fields(item, name=name, pose="Unspecified", truncated=0, difficult=0)
            corners = {"xmin": x1, "ymin": y1, "xmax": x2, "ymax": y2}
            _add_fields(SubElement(item, "bndbox"), **{tag: round(value, 2) for tag, value in corners.items()})
        indent(root)
        write_result(self._label_file("Annotations", image, ".xml"), tostring(root, "utf-8"))


def _add_fields(parent: Element, **fields: object) -> None:
    for tag, value in fields.items():
        SubElement(parent, tag).text = str(value)
