"""LabelMe's JSON, which AnyLabeling writes too: one file a picture, often with a copy of the picture inside."""

from __future__ import annotations

import base64
import hashlib
import json
import math
import mmap
import os
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from ....detections import Detections
from ....files import write_result
from ...layout.documents import Glance, Json, parse_json, require_size_within_limit
from ...layout.text import is_set, opened
from ...records import MODEL_LABELLED
from ..shapes import ellipse_bounds, numbers, polygon_bounds
from ..writer import LabelWriter
from .marks import LabelFile, Tool, keyword

_OUTLINES = ("polygon", "mask")
_BOXES = ("rectangle", "oriented_rectangle", "rotation", "quadrilateral", "cuboid")
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_NOT_CLASSES = ("__ignore__", "_background_")
_DIGEST_KEY = "modelShapesDigest"
_COPY_STARTS = re.compile(rb'"imageData"\s*:\s*"')


def _recognises(glance: Glance) -> bool:
    has_shapes = glance.has("shapes", "imagePath") or glance.has("shapes", "points", "label")
    return not glance.is_list and (has_shapes or glance.has("imageData"))


def _read(file: LabelFile) -> None:
    text, copy = _without_copy(file.path)
    document = parse_json(file.path, text)
    name = document.get("imagePath") or Path(file.path).stem
    picture = file.picture(name, document.get("imageWidth"), document.get("imageHeight"))
    if copy.stop > copy.start:
        picture.restore = partial(_restore, file.path, copy)
    for shape in document["shapes"]:
        label, kind = shape.get("label"), keyword(shape.get("shape_type") or "polygon")
        points = numbers(value for x, y in shape["points"] for value in (x, y))
        difficult = is_set(shape.get("difficult") or (shape.get("flags") or {}).get("difficult"))
        if label in _NOT_CLASSES or kind in _WITHOUT_AREA:
            file.leave_out(picture, label, kind)
        elif kind == "circle":  # its centre, and a point on it
            radius = math.dist(points[:2], points[2:])
            picture.add(label, ellipse_bounds(points[0], points[1], radius, radius), difficult=difficult)
        elif kind not in _OUTLINES + _BOXES:
            raise ValueError(f"it has no shape_type {kind!r}")
        else:  # a rectangle's corners are in the order in which they were drawn
            group = shape.get("group_id") if kind in _OUTLINES else None
            picture.add(label, polygon_bounds(points), difficult=difficult, group=group)
    # LabelMe keeps a flag through any edit, so the digest tells whether the shapes are still the model's.
    if isinstance(flags := document.get("flags"), dict) and is_set(flags.get(MODEL_LABELLED)):
        digest = _digest((mark.label, mark.box) for mark in picture.marks)
        picture.is_model_labelled = document.get(_DIGEST_KEY, digest) == digest


def _digest(shapes: Iterable[tuple[str, Sequence[float]]]) -> str:
    lines = sorted(" ".join([label, *(f"{value:.1f}" for value in box)]) for label, box in shapes)
    return hashlib.sha256(json.dumps(lines).encode()).hexdigest()[:16]


def _without_copy(path: str) -> tuple[bytes, slice]:
    """The file less the picture inside it, which is most of it and has no limit on size, and where that lies."""
    with opened(path) as stream:
        if not stream.peek():
            return b"", slice(0, 0)
        with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as text:
            start = found.end() if (found := _COPY_STARTS.search(text)) else len(text)
            end = max(start, text.find(b'"', start))
            require_size_within_limit(len(text) - (end - start), path)
            return text[:start] + text[end:], slice(start, end)


def _restore(path: str, copy: slice) -> str | None:
    """Unpack the picture into the user's cache, since nothing is written among the data."""
    with opened(path) as stream:
        stream.seek(copy.start)
        text = parse_json(path, b'"%b"' % stream.read(copy.stop - copy.start))
    try:
        contents = base64.b64decode(text)
    except ValueError:
        return None
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hsd", "labelme")
    suffix = ".png" if contents.startswith(b"\x89PNG") else ".jpg"
    image = cache / hashlib.sha256(contents).hexdigest()[:24] / f"{Path(path).stem}{suffix}"
    if not image.exists():
        write_result(image, contents)
    return str(image)


class LabelMeWriter(LabelWriter):
    """Each picture's file lies beside it, where LabelMe looks for it and saves it."""

    def write_labels(self, image: Path, width: int, height: int, found: Detections) -> None:
        shapes = list(zip(found.names, found.boxes.astype(float).round(1).tolist(), strict=True))
        document: Json = {
            "version": "5.0.0",
            "flags": {MODEL_LABELLED: True},
            "shapes": [
                {"label": name, "points": [box[:2], box[2:]], "group_id": None, "shape_type": "rectangle", "flags": {}}
                for name, box in shapes
            ],
            "imagePath": image.name,
            "imageData": None,
            "imageHeight": height,
            "imageWidth": width,
            _DIGEST_KEY: _digest(shapes),
        }
        write_result(image.with_suffix(".json"), json.dumps(document, indent=2).encode())


LABELME = Tool("LabelMe", "json", _recognises, _read, is_one_picture=lambda glance: True, is_named_after_picture=True)
