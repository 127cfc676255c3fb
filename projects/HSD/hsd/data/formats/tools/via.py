"""The VGG Image Annotator: projects and exports of versions 1 to 3 as JSON, and of 1 and 2 as CSV.

VIA has no classes, only attributes that its user names. One of them is taken as the class.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from ....errors import UserError
from ...layout.documents import Glance, Json, parse_json
from ...layout.tables import column_key, header_with, read_records
from ...layout.text import label_id
from ..shapes import Box, ellipse_bounds, from_corner, numbers, polygon_bounds
from .marks import LabelFile, Picture, Tool, keyword

# Names for the class attribute: those that leave no doubt, then those that may mean something else.
_CLASS_ATTRIBUTES = (
    {"class", "classes", "classname", "label", "labels", "category"},
    {"name", "names", "type", "object", "objects", "objectname", "objecttype", "species"},
)
_YES_OR_NO = {"true", "false", "yes", "no"}
# Version 3 numbers its shapes, and lists their values in this order.
_SHAPES = {
    2: ("rect", "x", "y", "width", "height"),
    3: ("circle", "cx", "cy", "r"),
    4: ("ellipse", "cx", "cy", "rx", "ry"),
}
_POLYGONS = (7, 8)


class _Region(NamedTuple):
    picture: Picture
    shape: Json
    attributes: dict[str, list[str]]


def _recognises(glance: Glance) -> bool:
    layouts = ("shape_attributes",), ("filename", "regions", "size"), ("_via_settings",), ("vid_list",), ("xy", "av")
    return any(glance.has(*keys) for keys in layouts)


def _read_json(file: LabelFile) -> None:
    document = parse_json(file.path)
    is_version_3 = "view" in document and "metadata" in document
    _add(file, list(_version_3_regions(file, document) if is_version_3 else _regions(file, document)))


def _read_csv(file: LabelFile) -> None:
    regions = []
    for row in read_records(file.path, "region_shape_attributes"):
        if not row["region_shape_attributes"]:  # VIA writes {} for a picture with no region
            raise ValueError(f"the row for {row['filename']!r} has no region_shape_attributes")
        picture = file.picture(row["filename"])
        shape, values = (
            parse_json(file.path, row[key] or "{}") for key in ("region_shape_attributes", "region_attributes")
        )
        if shape:
            regions.append(_Region(picture, shape, {name: _values(value, {}) for name, value in values.items()}))
    _add(file, regions)


def _regions(file: LabelFile, document: Any) -> Iterator[_Region]:
    is_project = "_via_img_metadata" in document
    declared = document.get("_via_attributes", {}).get("region", {}) if is_project else {}
    for item in _items(document["_via_img_metadata"] if is_project else document):
        picture = file.picture(item["filename"])
        for region in filter(None, _items(item["regions"])):
            written = (region.get("region_attributes") or {}).items()
            values = {name: _values(value, declared.get(name, {})) for name, value in written}
            yield _Region(picture, region["shape_attributes"], values)


def _version_3_regions(file: LabelFile, document: Json) -> Iterator[_Region]:
    pictures = {label_id(key): file.picture(item["fname"]) for key, item in document["file"].items()}
    declared = document.get("attribute", {})
    for region in document["metadata"].values():
        picture = pictures[label_id(document["view"][str(label_id(region["vid"]))]["fid_list"][0])]
        if region.get("z"):
            raise UserError(f"{file.path} labels the video {picture.name}. HSD needs pictures: label its frames.")
        if region["xy"]:
            number, *points = region["xy"]
            shape = {"name": "polygon", "all_points_x": points[::2], "all_points_y": points[1::2]}
            if int(number) not in _POLYGONS:
                name, *keys = _SHAPES.get(int(number), ["shape"])
                shape = dict(zip(keys, points, strict=False), name=name)
            values = {declared[key]["aname"]: _values(value, declared[key]) for key, value in region["av"].items()}
            yield _Region(picture, shape, values)


def _items(collection: Any) -> Any:
    """Version 1 keeps in an object what version 2 keeps in a list."""
    return collection.values() if isinstance(collection, dict) else collection


def _values(value: Any, declared: Json) -> list[str]:
    """An attribute's text, its choice or its ticked boxes. A choice that is only a number goes by its description."""
    chosen = [key for key, is_ticked in value.items() if is_ticked] if isinstance(value, dict) else [value]
    texts = [str(label_id(one)) for one in chosen if one is not None]
    options = declared.get("options") or {}
    if options and re.fullmatch(r"\d+(,\d+)+", "".join(texts)):
        texts = texts[0].split(",")
    return [(text.isdecimal() and options.get(text)) or text for text in texts if text]


def _add(file: LabelFile, regions: list[_Region]) -> None:
    boxes = [_box(region.shape) for region in regions]
    attribute = _class_attribute([region for region, box in zip(regions, boxes, strict=True) if box], file.path)
    for region, box in zip(regions, boxes, strict=True):
        for label in region.attributes.get(attribute) or [""]:
            if box:
                region.picture.add(label, box)
            else:
                file.leave_out(region.picture, label, region.shape["name"])


def _class_attribute(regions: list[_Region], path: str) -> str:
    filled = Counter(name for region in regions for name, values in region.attributes.items() if values)
    worded = {
        name
        for region in regions
        for name, values in region.attributes.items()
        if any(value.lower() not in _YES_OR_NO for value in values)
    }
    by_name = ([name for name in filled if column_key(name) in names] for names in _CLASS_ATTRIBUTES)
    always_filled = [name for name in worded if filled[name] == len(regions)]
    sure, likely = by_name
    for candidates in (sure, list(worded), always_filled, [name for name in likely if name in always_filled]):
        if len(candidates) == 1:
            return candidates[0]
    names = sorted({name for region in regions for name in region.attributes})
    if not worded and len(names) <= 1:
        return ""
    raise UserError(
        f"{path} gives its regions the attributes {', '.join(map(repr, names))}, and it is unclear which is the "
        "class. In VIA, rename that one to `class`."
    )


def _box(shape: Json) -> Box | None:
    def values(*names: str) -> list[float]:
        return numbers(shape[name] for name in names)

    match kind := keyword(shape["name"]):
        case "rect":
            return from_corner(*values("x", "y", "width", "height"))
        case "circle":
            return ellipse_bounds(*values("cx", "cy", "r", "r"))
        case "ellipse":
            x, y, across, down = values("cx", "cy", "rx", "ry")
            return ellipse_bounds(x, y, across, down, math.degrees(float(shape.get("theta") or 0)))
        case "polygon" | "polyline" if kind == "polygon" or _is_closed(shape):
            points = zip(shape["all_points_x"], shape["all_points_y"], strict=True)
            return polygon_bounds(numbers(value for point in points for value in point))
        case "point" | "polyline" | "shape":
            return None
    raise ValueError(f"it has no shape called {kind!r}")


def _is_closed(line: Json) -> bool:
    """People often outline an object with the polyline tool, and end about where they began."""
    xs, ys = numbers(line["all_points_x"]), numbers(line["all_points_y"])
    return (
        len(xs) > 3
        and math.hypot(xs[0] - xs[-1], ys[0] - ys[-1]) < math.hypot(max(xs) - min(xs), max(ys) - min(ys)) / 4
    )


VIA = Tool("VIA", "json", _recognises, _read_json)
VIA_CSV = Tool("VIA", "csv", lambda glance: bool(header_with(glance, "region_shape_attributes")), _read_csv)
