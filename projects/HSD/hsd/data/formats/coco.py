"""COCO JSON: one file a split."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ...detections import Detections
from ...errors import UserError
from ...files import write_whole, writing
from ..labels import Entry, Labels, Reading, declared_side
from ..layout.documents import Json, expecting, parse_json
from ..layout.folders import file_readings
from ..layout.locating import locate_images
from ..layout.text import class_name, is_set, label_id, read_bytes
from ..layout.tree import Tree, split_named
from ..measures import box_areas
from ..records import MODEL_LABELLED, Problem
from .shapes import NO_BOX, Box, cvat_rotation, from_corner, numbers, polygon_bounds, turned
from .writer import LabelWriter

_SECTIONS = ("images", "annotations", "categories")
_OTHER_TASKS = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_")
_LABEL_FILE_NAME = re.compile("annot|instances|coco", re.IGNORECASE)
_GLANCE_BYTES = 1 << 20


def find_readings(tree: Tree, taken: Collection[str] = ()) -> list[Reading]:
    """`taken` are files that are known to be in another format."""
    files = [path for path in tree.all_files("json") if path not in taken and holds_labels(path)]
    return file_readings("COCO", tree, files, lambda path, split: partial(read, tree, path, split))


def detections_error(path: str) -> UserError:
    return UserError(
        f"{path} holds detections (a list, or boxes with scores), not labels. "
        "Give it to `hsd eval --detections`, and point --data at the labels."
    )


def read(tree: Tree, path: str, split: str, images: str | None = None) -> Labels:
    """Read one file. Its images are looked for from the folder `images` if given, or else from the file's own."""
    document = _parse(path)
    if isinstance(document, list) or _is_scored(document):
        raise detections_error(path)
    with expecting("COCO", path):
        labels = _convert(document, path)
    names = [entry.name for entry in labels.entries]
    paths = locate_images(tree, names, images or path, split, labels.problems)
    is_marked = isinstance(info := document.get("info"), dict) and info.get("description") == MODEL_LABELLED
    for entry, image in zip(labels.entries, paths, strict=True):
        entry.path, entry.is_model_labelled = image, is_marked
    return labels


def holds_labels(path: str) -> bool:
    """Whether a JSON file is meant as COCO labels. A damaged one counts, so that it is refused and not overlooked."""
    name = os.path.basename(path)
    if name.startswith(_OTHER_TASKS):
        return False
    head = read_bytes(path, _GLANCE_BYTES)
    is_whole = len(head) < _GLANCE_BYTES
    if not is_whole:
        with open(path, "rb") as stream:
            stream.seek(-_GLANCE_BYTES, os.SEEK_END)
            head += stream.read()
    has_sections = re.search(rb'"(images|annotations|categories)"\s*:\s*\[', head) is not None
    if not is_whole and has_sections and not re.search(rb'"(score|caption)"', head):
        return True  # too large to parse twice
    try:
        document = _parse(path)
    except UserError:
        is_named_as_labels = bool(_LABEL_FILE_NAME.search(name) or split_named(name))
        return b'"score"' not in head and (has_sections or is_named_as_labels)
    if not isinstance(document, dict) or sum(isinstance(document.get(key), list) for key in _SECTIONS) < 2:
        return False
    first = _first_annotation(document)
    return not _is_scored(document) and ("bbox" in first or "caption" not in first)


def _first_annotation(document: Any) -> Json:
    match document:
        case {"annotations": [dict(first), *_]}:
            return first
    return {}


def _is_scored(document: Any) -> bool:
    return _first_annotation(document).get("score") is not None


def _parse(path: str) -> Any:
    return parse_json(path, object_hook=_drop_segmentation)


def _drop_segmentation(item: Json) -> Json:
    """Polygons are most of a COCO file. Dropping each as it is parsed keeps them from ever being in memory together."""
    polygons = item.pop("segmentation", None)
    if isinstance(polygons, list) and not item.get("bbox") and any(polygons):
        x1, y1, x2, y2 = polygon_bounds(np.hstack(polygons).tolist())
        item["bbox"] = [x1, y1, x2 - x1, y2 - y1]
        item.pop("attributes", None)
    elif isinstance(polygons, dict):  # a mask's box is upright already, even if it was drawn as a turned ellipse
        item.pop("attributes", None)
    return item


def _by_id(items: list[Json], what: str, path: str) -> dict[int | str, Json]:
    found: dict[int | str, Json] = {}
    for item in items:
        earlier = found.setdefault(label_id(item["id"]), item)
        if earlier[what] != item[what]:
            raise UserError(
                f"{path} gives the id {item['id']} to both {earlier[what]!r} and {item[what]!r}. Give each its own."
            )
    return found


def _classes(document: Json, used: set[int | str], path: str) -> dict[int | str, str]:
    """Each category's name by ascending id, less the unused parent that Roboflow adds."""
    categories = _by_id(document.get("categories") or [], "name", path)
    names = {key: class_name(item["name"]) for key, item in categories.items() if item["name"] not in (None, "")}
    if unnamed := used - names.keys():
        raise UserError(f"{path} uses category_id {min(unnamed, key=str)}, which has no name. Add it to `categories`.")

    def is_unused_parent(key: int | str) -> bool:
        children = (other for other in categories.values() if other is not categories[key])
        is_root = key not in used and categories[key].get("supercategory") in (None, "", "none")
        return is_root and any(child.get("supercategory") == categories[key]["name"] for child in children)

    ordered = sorted(names, key=lambda key: (isinstance(key, str), key))
    return {key: names[key] for key in ordered if not is_unused_parent(key)}


def _box(annotation: Json, path: str) -> Box:
    box = annotation.get("bbox") or NO_BOX
    try:
        corners = from_corner(*numbers(box))
    except (TypeError, ValueError) as error:
        raise UserError(
            f"{path}: annotation {annotation.get('id')} has the bbox {str(box)[:80]}. Write four numbers: x, y, w, h."
        ) from error
    attributes = annotation.get("attributes")
    return turned(corners, cvat_rotation(attributes.get("rotation", 0))) if isinstance(attributes, dict) else corners


def _convert(document: Json, path: str) -> Labels:
    images = _by_id(document["images"], "file_name", path)
    position = {key: index for index, key in enumerate(images)}
    annotations = document.get("annotations") or []
    categories = [label_id(item["category_id"]) for item in annotations]
    names = _classes(document, set(categories), path)
    class_index = {key: index for index, key in enumerate(names)}
    labels = Labels(class_names=list(names.values()), category_ids={name: key for key, name in names.items()})
    labels.has_reference_metric = True
    labels.has_object_ids = len({str(item.get("id")) for item in annotations}) == len(annotations)

    owners = np.array([position.get(label_id(item["image_id"]), -1) for item in annotations], np.int64)
    for index in np.flatnonzero(owners < 0):
        message = f"a box belongs to image_id {annotations[index]['image_id']}, which is not listed; it is left out"
        labels.problems.append(Problem("missing image", path, message))

    boxes = np.fromiter((_box(item, path) for item in annotations), np.dtype((np.float64, 4)), len(annotations))
    classes = np.array([class_index[key] for key in categories], np.int64)
    crowd = np.array([is_set(item.get("iscrowd")) for item in annotations], bool)
    difficult = np.array([is_set(item.get("difficult")) for item in annotations], bool)
    areas = np.array([item.get("area") or 0 for item in annotations], np.float64)
    areas = np.where(areas > 0, areas, box_areas(boxes))

    order = np.argsort(owners, kind="stable")
    columns: list[np.ndarray] = [column[order] for column in (boxes, classes, crowd, difficult, areas)]
    starts = np.searchsorted(owners[order], np.arange(len(images) + 1)).tolist()
    for (key, image), (start, end) in zip(images.items(), pairwise(starts), strict=True):
        width, height = declared_side(image.get("width")), declared_side(image.get("height"))
        boxes, classes, crowd, difficult, areas = (column[start:end] for column in columns)
        name = str(image["file_name"]).strip()
        labels.entries.append(Entry(name, None, width, height, boxes, classes, crowd, difficult, areas, key, path))
    return labels


class CocoWriter(LabelWriter):
    """The two lists grow on disk, not in memory."""

    def __init__(self, folder: Path, class_names: Sequence[str]) -> None:
        super().__init__(folder, class_names)
        self.path = folder / "annotations.json"
        self.sections = {name: tempfile.TemporaryFile(dir=folder) for name in ("images", "annotations")}  # noqa: SIM115
        self.counts = dict.fromkeys(self.sections, 0)

    def write_labels(self, image: Path, width: int, height: int, found: Detections) -> None:
        image_id = self._append("images", file_name=image.name, width=width, height=height)
        for index, (x1, y1, x2, y2) in zip(found.classes.tolist(), found.boxes.tolist(), strict=True):
            box = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
            area = round(box[2] * box[3], 2)
            self._append("annotations", image_id=image_id, category_id=index + 1, bbox=box, area=area, iscrowd=0)

    def _append(self, section: str, **fields: object) -> int:
        separator = ",\n" if self.counts[section] else ""
        self.counts[section] += 1
        with writing(self.path):
            self.sections[section].write((separator + json.dumps({"id": self.counts[section], **fields})).encode())
        return self.counts[section]

    def close(self) -> None:
        categories = [{"id": index, "name": name} for index, name in enumerate(self.class_names, start=1)]
        with write_whole(self.path) as stream:
            stream.write(
                f'{{"info": {{"description": "{MODEL_LABELLED}"}}, "categories": {json.dumps(categories)}'.encode()
            )
            for name, section in self.sections.items():
                stream.write(f',\n"{name}": [\n'.encode())
                with section:
                    section.seek(0)
                    shutil.copyfileobj(section, stream)
                stream.write(b"]")
            stream.write(b"}\n")
