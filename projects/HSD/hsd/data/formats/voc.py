"""VOC XML: one file an image, with splits given by lists of ids or by folder names."""

from __future__ import annotations

import math
import os
import re
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ...detections import Detections
from ...errors import UserError
from ...files import write_result
from ..labels import Entry, Labels, Reader, Reading, declared_side, make_entry
from ..layout import documents
from ..layout.folders import folder_readings, left_out_unlabelled, unlabelled_images
from ..layout.locating import locate_own_images
from ..layout.split_lists import Ids, divide, in_no_split, list_matcher, listed_ids, listed_without_labels, lists_around
from ..layout.text import class_name, is_set, read_bytes
from ..layout.tree import UNSPLIT, Tree
from ..records import MODEL_LABELLED
from .shapes import NO_BOX, Box, cvat_rotation, from_centre, polygon_bounds, turned
from .writer import LabelWriter


def find_readings(tree: Tree) -> list[Reading]:
    return readings_of(tree, [folder for folder in tree.walk(tree.root) if _is_label_folder(tree, folder)])


def readings_of(tree: Tree, folders: list[str]) -> list[Reading]:
    listed: dict[tuple[tuple[str, str], ...], list[str]] = {}
    name_any = list_matcher()
    for folder in folders:
        fitting = (lists for lists in lists_around(tree, folder) if name_any(lists, tree.stems(folder, "xml")))
        listed.setdefault(tuple(next(fitting, {}).items()), []).append(folder)
    loose = listed.pop((), [])
    readings = []
    for lists, group in listed.items():
        keys = [key for folder in group for key in tree.stems(folder, "xml")]
        are_rivals = len(set(keys)) < len(keys)
        for members in [[folder] for folder in group] if are_rivals else [group]:
            readings.append(_listed_reading(tree, members, dict(lists)))
    return readings + folder_readings(
        "VOC", tree, loose, "xml", lambda group, split: partial(_read, tree, group, split)
    )


def folders_listed_by(tree: Tree, list_file: str, may_be_loose: bool) -> tuple[Tree, list[str]] | None:
    """The folder of XML files that a list names, and the tree that holds it.

    The list is in `ImageSets` or `Splits`, or near a folder called `Annotations`; or anywhere if it `may_be_loose`.
    """
    ids, above = listed_ids(list_file), tree.upwards(tree.root)
    folders = [folder for top in above[1:] if (folder := tree.subfolder(top, "Annotations"))]
    homes = [os.path.dirname(top) for top in above[:2] if os.path.basename(top).lower() in ("imagesets", "splits")]
    places = [(os.path.dirname(folder), folder) for folder in folders]
    places += [(home, folder) for home in homes or [tree.root] * may_be_loose for folder in tree.walk(home)]
    for home, folder in places:
        if not ids.keys().isdisjoint(tree.stems(folder, "xml")):
            return Tree(home), [folder]
    return None


def read_listed(tree: Tree, folders: list[str], list_file: str, ids: Ids, labels: Labels | None = None) -> Labels:
    """Read the XML files in `folders` that a list names."""
    labels = labels or Labels(is_ordered=False)
    order, found = {key: index for index, key in enumerate(ids)}, set()
    for folder in folders:
        stems = tree.stems(folder, "xml")
        keys = sorted(filter(order.__contains__, stems), key=order.__getitem__)
        read_files(tree, [os.path.join(folder, stems[key][0]) for key in keys], UNSPLIT, labels)
        found.update(keys)
    labels.problems += [listed_without_labels(name, list_file) for key, name in ids.items() if key not in found]
    return labels


def read_files(tree: Tree, files: list[str], split: str, labels: Labels) -> Labels:
    """Add the XML files of one folder to `labels`."""
    class_index = {name: index for index, name in enumerate(labels.class_names)}
    entries = [entry for path in files if (entry := _read_file(path, class_index))]
    locate_own_images(tree, entries, split, labels.problems)
    labels.entries += entries
    labels.class_names, labels.has_reference_metric = list(class_index), True
    return labels


def holds_labels(path: str) -> bool:
    head = read_bytes(path, 4096).replace(b"\0", b"")  # so that UTF-16 matches too
    return re.search(rb"<annotation[\s>/]|<!DOCTYPE annotation\b", head, re.IGNORECASE) is not None


def _is_label_folder(tree: Tree, folder: str) -> bool:
    return any(map(holds_labels, tree.files(folder, "xml")))


def _read(tree: Tree, folders: list[str], split: str) -> Labels:
    labels = Labels(is_ordered=False)
    for folder in folders:
        read_files(tree, tree.files(folder, "xml"), split, labels)
    # No XML may mean "nothing here" or "not labelled yet", and to train on the second as background does harm.
    strays = unlabelled_images(tree, labels.entries)
    labels.problems += [left_out_unlabelled(path) for path in strays if tree.split(path) == split]
    return labels


def _listed_reading(tree: Tree, folders: list[str], lists: dict[str, str]) -> Reading:
    files = {key: os.path.join(home, names[0]) for home in folders for key, names in tree.stems(home, "xml").items()}
    splits, rest = divide(lists, files)
    readers: dict[str, list[Reader]] = {
        split: [partial(read_listed, tree, folders, path, ids)] for split, (path, ids) in splits.items()
    }
    unlisted = [in_no_split(files[key], next(iter(lists.values()))) for key in rest]
    next(iter(readers.values())).append(lambda: Labels(problems=unlisted))
    return Reading("VOC", os.path.commonpath(folders), readers, lists)


def _read_file(path: str, class_index: dict[str, int]) -> Entry | None:
    """One image's entry, or None for XML of another kind. New class names are added to `class_index`."""
    root = documents.parse_xml(path)
    if root.tag != "annotation":
        if root.find("object") is not None:
            raise UserError(f"{path} has objects inside <{root.tag}>. VOC labels go inside <annotation>.")
        return None
    boxes, classes, difficult = [], [], []
    for item in root.findall("object") + root.findall("objects/object"):
        fields = _fields(item)
        name, corners = class_name(_text(fields, "name")), _box(fields, path)
        if is_set(_text(fields, "deleted")) or (not name and all(map(math.isnan, corners))):
            continue
        if not name:
            raise UserError(f"{path} has an <object> with a box but no <name>. Give it its class name.")
        boxes.append(corners)
        classes.append(class_index.setdefault(name, len(class_index)))
        difficult.append(is_set(_text(fields, "difficult")))
    stem = os.path.splitext(os.path.basename(path))[0]
    written = root.findtext("filename", "").strip().replace("\\", "/").rpartition("/")[2]
    size = declared_side(root.findtext("size/width")), declared_side(root.findtext("size/height"))
    entry = make_entry(written or stem, path, boxes, classes, size)
    entry.difficult[:], entry.image_id = difficult, stem
    entry.is_model_labelled = root.findtext("source/annotation") == MODEL_LABELLED
    return entry


def _fields(element: documents.Element) -> dict[str, documents.Element]:
    """The first child with each tag. One pass is much quicker than a search for each."""
    return {child.tag: child for child in reversed(element)}


def _text(fields: dict[str, documents.Element], tag: str) -> str:
    return (fields[tag].text or "").strip() if tag in fields else ""


def _box(fields: dict[str, documents.Element], path: str) -> Box:
    if "bndbox" in fields:
        box = _numbers(fields["bndbox"], path, "xmin", "ymin", "xmax", "ymax")
        for attribute in fields.get("attributes", ()):
            if attribute.findtext("name") == "rotation":
                return turned(box, cvat_rotation(attribute.findtext("value")))
        return box
    if "robndbox" in fields:  # roLabelImg's
        *box, radians = _numbers(fields["robndbox"], path, "cx", "cy", "w", "h", "angle")
        return turned(from_centre(*box), math.degrees(radians))
    if "polygon" in fields:  # the first LabelMe's, which CVAT exports too
        points = fields["polygon"].iterfind("pt")
        return polygon_bounds([value for point in points for value in _numbers(point, path, "x", "y")])
    return NO_BOX


def _numbers(element: documents.Element, path: str, *tags: str) -> list[float]:
    fields, values = _fields(element), []
    for tag in tags:
        text = _text(fields, tag)
        try:
            values.append(float(text or "nan"))
        except ValueError as error:
            raise UserError(f"{path} has <{tag}>{text[:40]}</{tag}>. Write a number, such as 12 or 12.5.") from error
    return values


class VocWriter(LabelWriter):
    def write_labels(self, image: Path, width: int, height: int, found: Detections) -> None:
        root = Element("annotation")
        _add_fields(root, filename=image.name)
        _add_fields(SubElement(root, "source"), annotation=MODEL_LABELLED)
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
