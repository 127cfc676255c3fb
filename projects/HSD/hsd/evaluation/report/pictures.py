"""The report's pictures: small embedded JPEGs, with boxes and names drawn over them in SVG."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from ...data.pictures.images import read_image
from ...data.records import Record
from ...errors import UserError
from ..matching import Matches, Outcome
from ..mistakes import errors_by_image
from .markup import Markup, gallery, section, tag

WORST_IMAGES = 6
UNLABELLED_DETECTIONS = 10
MAX_BOXES = 200
MAX_CAPTIONS = 12  # more would hide the picture; each box still has a tooltip
RIGHT, WRONG, NEUTRAL = "#38e0ff", "#ff8a1f", "#d0d0d0"


class Mark(NamedTuple):
    box: np.ndarray
    caption: str
    colour: str


def worst_images(records: Sequence[Record], kept: Matches, names: Sequence[str]) -> Markup:
    unfound, false = errors_by_image(kept, len(records))
    figures = []
    for index in np.argsort(-(unfound + false), kind="stable")[:WORST_IMAGES].tolist():
        if not unfound[index] + false[index]:
            break
        record = records[index]
        found = [_detection_mark(kept, row, names) for row in np.flatnonzero(kept.images == index)[:MAX_BOXES]]
        sides = [_label_marks(record, index, kept, names), found]
        image = _read(record)
        frame = _frame(record, image, [mark.box for marks in sides for mark in marks])
        # The picture is embedded once, on the left, and used again on the right.
        backdrops = [_backdrop(image, frame, 480, id=f"image{index}"), tag("use", href=f"#image{index}")]
        pair = (_picture(backdrop, frame, marks) for backdrop, marks in zip(backdrops, sides, strict=True))
        caption = f"{record.name}: {unfound[index]} not found, {false[index]} false"
        figures.append(tag("figure", tag("div", *pair, class_="pair"), tag("figcaption", caption)))
    explanation = (
        "Labels on the left, detections on the right. Blue is matched, orange is an error, and grey is a crowd or a "
        "difficult object. Point at a box for its name."
    )
    return section("Worst images", explanation if figures else "No image has an error.", gallery(figures, "wide"))


def unlabelled_detections(records: Sequence[Record], kept: Matches, names: Sequence[str]) -> Markup:
    figures = []
    for row in np.flatnonzero(kept.outcomes == Outcome.BACKGROUND)[:UNLABELLED_DETECTIONS]:
        index = kept.images[row]
        record, suspect = records[index], _detection_mark(kept, row, names)
        centre, reach = (suspect.box[:2] + suspect.box[2:]) / 2, max(*(suspect.box[2:] - suspect.box[:2]), 24)
        frame = np.concatenate([centre - reach, centre + reach])
        labels = [mark._replace(colour=NEUTRAL) for mark in _label_marks(record, index, kept, names)]
        near = [mark for mark in labels if (mark.box[:2] < frame[2:]).all() and (mark.box[2:] > frame[:2]).all()]
        picture = _picture(_backdrop(_read(record), frame, 240), frame, [*near, suspect])
        figures.append(tag("figure", picture, tag("figcaption", tag("b", suspect.caption), f" in {record.name}")))
    explanation = (
        "The best-scoring detections that match no label; labels are grey. Often it is the label that is missing."
    )
    return section(
        "Confident detections with no label", explanation if figures else "There are none.", gallery(figures, "small")
    )


def _label_marks(record: Record, index: int, kept: Matches, names: Sequence[str]) -> list[Mark]:
    found = np.isin(np.flatnonzero(kept.object_images == index), kept.targets[kept.hits & (kept.images == index)])
    colours = np.full(len(record.boxes), NEUTRAL)
    colours[~(record.crowd | record.difficult)] = np.where(found, RIGHT, WRONG)
    return list(map(Mark, record.boxes, (names[number] for number in record.classes), colours))


def _detection_mark(kept: Matches, row: int, names: Sequence[str]) -> Mark:
    colour = RIGHT if kept.outcomes[row] == Outcome.HIT else WRONG
    return Mark(kept.boxes[row], f"{names[kept.classes[row]]} {kept.scores[row]:.2f}", colour)


def _read(record: Record) -> np.ndarray | None:
    """The image, or None: boxes alone still show what went wrong."""
    with suppress(UserError):
        return read_image(record.path) if record.path else None
    return None


def _frame(record: Record, image: np.ndarray | None, boxes: list[np.ndarray]) -> np.ndarray:
    """x1, y1, x2, y2 of the whole image, or of its boxes where nothing tells its size."""
    size = (record.width, record.height) if image is None else image.shape[1::-1]
    if not all(size):
        size = tuple(np.nanmax([(1, 1), *(box[2:] for box in boxes)], axis=0).tolist())
    return np.array([0, 0, *size], dtype=float)


def _backdrop(image: np.ndarray | None, frame: np.ndarray, pixels: int, **attributes: str) -> Markup:
    """The part of `image` within `frame`, as a JPEG with at most `pixels` on a side, placed in image coordinates."""
    if image is None:
        return Markup()
    x1, y1, x2, y2 = frame.clip(0, image.shape[1::-1] * 2).astype(int).tolist()
    width, height = x2 - x1, y2 - y1
    if min(width, height) <= 0:
        return Markup()
    scale = min(1, pixels / max(width, height))
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    small = cv2.resize(image[y1:y2, x1:x2], size, interpolation=cv2.INTER_AREA)
    jpeg = base64.b64encode(cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()).decode()
    place = {"x": x1, "y": y1, "width": width, "height": height, "preserveAspectRatio": "none"}
    return tag("image", href=f"data:image/jpeg;base64,{jpeg}", **place, **attributes)


def _picture(backdrop: Markup, frame: np.ndarray, marks: list[Mark]) -> Markup:
    left, top, right, bottom = frame.tolist()
    font_size = max(right - left, bottom - top) / 24
    parts = [backdrop]
    # Errors are drawn last, on top, and are the first to be given a caption.
    shown = sorted(marks, key=lambda mark: mark.colour == WRONG)[-MAX_BOXES:]
    for remaining, (box, caption, colour) in zip(range(len(shown), 0, -1), shown, strict=True):
        x1, y1, x2, y2 = np.sort(np.nan_to_num(box).reshape(2, 2), axis=0).ravel().tolist()
        place = {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1}
        parts.append(tag("rect", tag("title", caption), **place, stroke=colour, pointer_events="all"))
        if remaining <= MAX_CAPTIONS and (colour == WRONG or len(shown) <= MAX_CAPTIONS):
            parts.append(tag("text", caption, x=max(x1, left), y=max(y1 - font_size / 4, top + font_size), fill=colour))
    view = f"{left:.1f} {top:.1f} {right - left:.1f} {bottom - top:.1f}"
    return tag("svg", *parts, viewBox=view, font_size=font_size, class_="picture")
