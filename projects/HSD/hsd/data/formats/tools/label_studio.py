"""Label Studio's exports: JSON, JSON-MIN and CSV, or a file for each task. Coordinates are percentages."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

from ....errors import UserError
from ...labels import declared_side
from ...layout.documents import Glance, Json, parse_json
from ...layout.spellings import path_in
from ...layout.tables import header_with, read_records
from ...layout.text import is_set
from ...layout.tree import IMAGE, kind_of
from ...records import MODEL_LABELLED, Problem, Record
from ..shapes import Box, ellipse_bounds, from_corner, numbers, polygon_bounds, turned
from .marks import LabelFile, Picture, Tool

_CSV_COLUMNS = ("annotation_id", "annotator")
_GEOMETRY = ("x", "y", "width", "height", "radiusX", "radiusY", "rotation", "points")


def _recognises(glance: Glance) -> bool:
    if not glance.keys.isdisjoint(("annotations", "completions", "completed_by")):
        is_task = glance.has("result", "from_name") or glance.has("result", "completed_by")
        return is_task or (glance.is_list and (glance.has("result") or glance.has("data")))
    is_minimal = glance.has("annotation_id", "annotator") or glance.has("original_width", "x", "y")
    return glance.is_list and is_minimal and not glance.has("predictions")


def _read_json(file: LabelFile) -> None:
    document = parse_json(file.path)
    _read_tasks(file, document if isinstance(document, list) else [document])


def _read_csv(file: LabelFile) -> None:
    def value(cell: str) -> Any:
        return parse_json(file.path, cell) if cell.startswith("[{") else cell

    rows = read_records(file.path, _CSV_COLUMNS[0])
    _read_tasks(file, ({key: value(cell) for key, cell in row.items()} for row in rows))


def _read_tasks(file: LabelFile, tasks: Iterable[Json]) -> None:
    versions: dict[str, list[Json]] = {}
    for task in tasks:
        data, annotations = _parts(task)
        usable = (one for one in annotations if not is_set(one.get("was_cancelled") or one.get("skipped")))
        versions.setdefault(_picture_name(data, file.path), []).extend(usable)
    for name, annotations in versions.items():
        if not annotations:
            message = f"{name} was skipped or is not labelled yet, so it is left out"
            file.problems.append(Problem("image without labels", file.path, message))
            continue
        # Each annotation is one version of the whole picture, so together they would show every object twice.
        chosen = max(
            reversed(annotations), key=lambda one: (is_set(one.get("ground_truth")), one.get("updated_at") or "")
        )
        if len(annotations) > 1:
            which = "the ground truth" if is_set(chosen.get("ground_truth")) else "the latest"
            message = f"{name} has {len(annotations)} annotations, of which {which} is used"
            file.problems.append(Problem("labelled more than once", file.path, message))
        _add_regions(file, file.picture(path_in(name)), chosen["result"])


def _parts(task: Json) -> tuple[Json, list[Json]]:
    """A task's data and annotations, in each of the layouts."""
    if "result" in task and isinstance(task.get("task"), dict):  # one annotation, as written to cloud storage
        return task["task"]["data"], [task]
    if isinstance(task.get("data"), dict):
        return task["data"], task.get("annotations") or task.get("completions") or []
    regions = [item for value in task.values() if isinstance(value, list) for item in value if isinstance(item, dict)]
    results = [{**region, "value": region} for region in regions]
    is_labelled = results or task.get("annotation_id") not in (None, "")
    return task, [{"result": results, "updated_at": task.get("updated_at")}] if is_labelled else []


def _picture_name(data: Json, path: str) -> str:
    """The key of a task's picture is the user's choice."""
    if isinstance(data.get("image"), str):
        return data["image"]
    names = [value for value in data.values() if isinstance(value, str) and kind_of(path_in(value)) == IMAGE]
    if len({path_in(name).rpartition("/")[2] for name in names}) != 1:
        raise UserError(
            f"{path} has a Label Studio task with {len(names)} pictures among its data ({', '.join(data)}). "
            "Export a project that labels one picture a task, under the key `image`."
        )
    return names[0]


def _add_regions(file: LabelFile, picture: Picture, results: list[Json]) -> None:
    # A region's shape, its label and its choices may be separate results, each of which repeats the shape.
    regions: dict[str, list[Json]] = {}
    picture.is_relative = True
    for result in results:
        value = result.get("value") or {}
        if "rle" in value or "sequence" in value:
            raise UserError(
                f"{file.path} has {'brush masks' if 'rle' in value else 'video tracks'} in {picture.name}, which HSD "
                "does not read. Label the pictures with rectangles, polygons or ellipses, or export them as COCO."
            )
        if "x" in value or "points" in value:
            picture.size = declared_side(result.get("original_width")), declared_side(result.get("original_height"))
            key = repr([result.get("id"), *map(value.get, _GEOMETRY)])
            regions.setdefault(key, []).append(value)
    for values in regions.values():
        labels, box = _labels(values), _box(values[0], picture, file.path)
        for label in labels or [""]:
            if box is None:
                file.leave_out(picture, label, "point")
            else:
                picture.add(label, box)


def _labels(values: list[Json]) -> list[str]:
    def under(*endings: str) -> Iterator[Any]:
        for found in (found for value in values for key, found in value.items() if key.endswith(endings)):
            yield from found if isinstance(found, list) else [found]

    others = (item[-1] if isinstance(item, list) else item for item in under("choices", "taxonomy"))
    return list(under("labels")) or list(others)


def _box(value: Json, picture: Picture, path: str) -> Box | None:
    """In fractions of the picture's sides."""
    if "points" in value:
        return [side / 100 for side in polygon_bounds(numbers(v for x, y in value["points"] for v in (x, y)))]
    sides = ("radiusX", "radiusY") if "radiusX" in value else ("width", "height")
    if sides[1] not in value:
        return None
    degrees = float(value.get("rotation") or 0)
    if degrees and 0 in picture.size:
        raise UserError(f"{path} has a rotated shape in {picture.name}, but no original_width. Export it again.")
    # Turning is done in pixels, which are square as percentages are not.
    scales = [side or 1 for side in picture.size] * 2
    percentages = numbers(value[key] for key in ("x", "y", *sides))
    x, y, across, down = (number * scale for number, scale in zip(percentages, scales, strict=True))
    if "radiusX" in value:
        box = ellipse_bounds(x, y, across, down, degrees)
    else:
        box = turned(from_corner(x, y, across, down), degrees, pivot=(x, y))
    return [side / scale / 100 for side, scale in zip(box, scales, strict=True)]


def label_studio_tasks(records: Sequence[Record], class_names: Sequence[str]) -> bytes:
    """Tasks with a model's boxes as predictions, whose pictures are local files in `images/`."""

    def region(record: Record, index: int) -> Json:
        x1, y1, x2, y2 = (100 * record.boxes[index] / ((record.width, record.height) * 2)).tolist()
        box = {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rotation": 0}
        return {
            "id": f"box{index}",
            "type": "rectanglelabels",
            "from_name": "label",
            "to_name": "image",
            "original_width": record.width,
            "original_height": record.height,
            "value": box | {"rectanglelabels": [class_names[record.classes[index]]]},
        }

    def task(record: Record) -> Json:
        regions = [region(record, index) for index in range(len(record.boxes))]
        return {
            "data": {"image": f"/data/local-files/?d=images/{quote(os.fsencode(record.name))}"},
            "predictions": [{"model_version": MODEL_LABELLED, "result": regions}],
        }

    return json.dumps([*map(task, records)]).encode()


def label_studio_interface(class_names: Sequence[str]) -> bytes:
    """The labelling interface that `label_studio_tasks` are made for."""
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image")
    labels = ElementTree.SubElement(view, "RectangleLabels", name="label", toName="image")
    for name in class_names:
        ElementTree.SubElement(labels, "Label", value=name)
    ElementTree.indent(view)
    return ElementTree.tostring(view, "utf-8")


LABEL_STUDIO = Tool("Label Studio", "json", _recognises, _read_json, lambda glance: not glance.is_list)
LABEL_STUDIO_CSV = Tool(
    "Label Studio", "csv", lambda glance: all(header_with(glance, name) for name in _CSV_COLUMNS), _read_csv
)
