"""Create ML's JSON: a list of pictures, in one file or, from LabelImg, in one each. x and y are the centre."""

from __future__ import annotations

import json
import os
from typing import Any

from ....errors import UserError
from ...layout.documents import Glance, Json, parse_json
from ..shapes import from_centre, numbers
from .marks import LabelFile, Tool

_NAMES = ("image", "imagefilename", "imageFilename", "image_name", "path")
_OBJECTS = ("annotations", "annotation")


def _recognises(glance: Glance) -> bool:
    has_boxes = glance.has("coordinates", "label") or glance.keys <= {*_NAMES, *_OBJECTS, "verified"}
    is_listing = glance.is_list and not glance.keys.isdisjoint(_NAMES) and not glance.keys.isdisjoint(_OBJECTS)
    return is_listing and has_boxes


def _is_one_picture(glance: Glance) -> bool:
    stem = os.path.splitext(os.path.basename(glance.path))[0]
    spellings = json.dumps(f"{stem}.")[:-1].encode(), b'"%b.' % os.fsencode(stem)
    return any(spelling in glance.head for spelling in spellings) and glance.head.count(b'"annotation') == 1


def _read(file: LabelFile) -> None:
    for item in parse_json(file.path):
        picture = file.picture(_field(item, _NAMES))
        for found in _field(item, _OBJECTS) or []:
            box = numbers(found["coordinates"][key] for key in ("x", "y", "width", "height"))
            if 0 < max(box) <= 1:
                raise UserError(
                    f"{file.path} gives a box in {picture.name} as fractions, and does not say from which corner. "
                    "Write its centre, width and height in pixels."
                )
            picture.add(found.get("label"), from_centre(*box))


def _field(item: Json, spellings: tuple[str, ...]) -> Any:
    return item[next((key for key in spellings if key in item), spellings[0])]


CREATE_ML = Tool("CreateML", "json", _recognises, _read, _is_one_picture)
