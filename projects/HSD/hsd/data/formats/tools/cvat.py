"""CVAT's own XML, "for images" and "for video": one file for a job, a task or a project."""

from __future__ import annotations

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from ....errors import UserError
from ...layout.documents import Element, Glance, stream_xml
from ...layout.text import class_name, is_set
from ...layout.tree import split_named
from ...records import Record
from ..shapes import Box, ellipse_bounds, from_corner, numbers, polygon_bounds, turned
from .marks import LabelFile, Picture, Tool

_WITHOUT_AREA = ("points", "polyline", "skeleton", "tag")
_CUBOID = [f"{axis}{corner}{face}" for face in "12" for corner in ("tl", "bl", "tr", "br") for axis in "xy"]


def _recognises(glance: Glance) -> bool:
    return re.search(rb"(?s)<annotations[\s>].*?<(meta|image|track)[\s>/]", glance.head) is not None


def _read(file: LabelFile) -> None:
    frame_size: tuple[object, object] = 0, 0
    tasks = set()
    for element in stream_xml(file.path, "meta", "image", "track"):
        if element.tag == "meta":
            file.class_names = _declared_classes(element)
            frame_size = element.findtext(".//original_size/width"), element.findtext(".//original_size/height")
        elif element.tag == "image":
            picture = _picture(file, element, element.attrib["name"], element.get("width"), element.get("height"))
            for shape in element:
                _add(file, picture, shape, shape.get("label"), shape.get("group_id"))
            # CVAT changes a shape's source once a person has touched it.
            picture.is_model_labelled = {shape.get("source") for shape in element} == {"auto"}
        else:
            tasks.add(element.get("task_id"))
            file.rest_is_background = True  # a frame that no track crosses
            for shape in element.iterfind("*[@frame]"):
                if not is_set(shape.get("outside")):
                    picture = _picture(file, element, f"frame_{int(shape.get('frame')):06}", *frame_size)
                    _add(file, picture, shape, element.get("label"), None)
    if len(tasks) > 1:
        raise UserError(
            f"{file.path} holds the tracks of several videos, and does not name their frames. "
            'Export the project as "CVAT for images".'
        )


def _declared_classes(meta: Element) -> list[str]:
    labels = (label for label in meta.iterfind(".//labels/label") if label.findtext("type") not in _WITHOUT_AREA)
    return list(filter(None, (class_name(label.findtext("name", "")) for label in labels)))


def _picture(file: LabelFile, element: Element, name: str, width: object, height: object) -> Picture:
    subset = element.get("subset")  # a project keeps each subset's pictures in a folder of that name
    return file.picture(f"{subset}/{name}" if subset else name, width, height, subset and split_named(subset))


def _add(file: LabelFile, picture: Picture, shape: Element, label: str | None, group: str | None) -> None:
    if (box := _box(shape)) is not None:
        flags = {item.get("name") for item in shape if is_set(item.text)}
        group = group if shape.tag in ("polygon", "mask") and is_set(group) else None
        crowd = not flags.isdisjoint(("iscrowd", "is_crowd"))
        picture.add(label, box, crowd=crowd, difficult="difficult" in flags, group=group)
    elif shape.tag != "tag":  # which describes the whole picture
        file.leave_out(picture, label, shape.tag)


def _box(shape: Element) -> Box | None:
    def values(*names: str) -> list[float]:
        return numbers(map(shape.get, names))

    degrees = float(shape.get("rotation") or 0)
    match shape.tag:
        case "box":
            return turned(values("xtl", "ytl", "xbr", "ybr"), degrees)
        case "ellipse":
            x, y, across, down = values("cx", "cy", "rx", "ry")
            return ellipse_bounds(x, y, across, down, degrees)
        case "polygon":
            return polygon_bounds(numbers(re.findall(r"[^,;\s]+", shape.attrib["points"])))
        case "mask":
            return from_corner(*values("left", "top", "width", "height"))
        case "cuboid":
            return polygon_bounds(values(*_CUBOID))
    return None


def cvat_document(records: Sequence[Record], class_names: Sequence[str]) -> bytes:
    """A model's boxes in "CVAT for images 1.1"."""
    root, add = ElementTree.Element("annotations"), ElementTree.SubElement
    add(root, "version").text = "1.1"
    labels = add(add(add(root, "meta"), "task"), "labels")
    for name in class_names:
        add(add(labels, "label"), "name").text = name
    for number, record in enumerate(sorted(records, key=lambda record: record.name)):  # as a task orders its frames
        image = add(root, "image", id=str(number), name=record.name, width=str(record.width), height=str(record.height))
        for index, box in zip(record.classes, record.boxes, strict=True):
            corners = {key: f"{value:.1f}" for key, value in zip(("xtl", "ytl", "xbr", "ybr"), box, strict=True)}
            add(image, "box", corners, label=class_names[index], source="auto", occluded="0", z_order="0")
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)


CVAT = Tool("CVAT", "xml", _recognises, _read)
