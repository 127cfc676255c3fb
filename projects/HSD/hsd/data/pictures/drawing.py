"""Boxes and their labels drawn on pictures."""

from __future__ import annotations

import colorsys
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...detections import Detections

type Colour = tuple[int, int, int]

_GOLDEN_RATIO = 0.618034
SMALLEST_TEXT = 11
MOST_HIDDEN = 0.25  # the share of another box that a label may cover
# With more boxes than this, labels cover at most a share of the picture, and are shown only if most of them fit.
CROWD, MOST_COVERED, LEAST_LABELLED = 20, 0.12, 0.7


class Tag(NamedTuple):
    pixels: np.ndarray  # (h, w, 3) BGR
    left: int
    top: int


def class_colour(index: int) -> Colour:
    """A BGR colour far from those of nearby classes, and light enough for black text."""
    red, green, blue = colorsys.hsv_to_rgb((0.3 + index * _GOLDEN_RATIO) % 1, 0.65, 255)
    return round(blue), round(green), round(red)


def draw_detections(image: np.ndarray, found: Detections) -> np.ndarray:
    """A copy of a (H, W, 3) BGR image with the detections. Where their names do not fit, a legend gives them."""
    numbers = [""] * len(found) if found.tracks is None else [f"#{track}" for track in found.tracks]
    labels = [f"{n} {name} {score:.2f}" for n, name, score in zip(numbers, found.names, found.scores, strict=True)]
    canvas, corners, colours = _outlined(image, found.boxes, found.classes)
    tags = _place_tags(canvas.shape, corners, labels, colours)
    if len(tags) < len(found):
        # A few labels scattered over a crowd would only hide it.
        if len(found) > CROWD and len(tags) < LEAST_LABELLED * len(found):
            tags = _place_tags(canvas.shape, corners, numbers, colours)
        tags += _legend(canvas.shape, corners, found)
    return _pasted(canvas, tags)


def draw_boxes(
    image: np.ndarray, boxes: np.ndarray, labels: Sequence[str], classes: Sequence[int] | np.ndarray
) -> np.ndarray:
    """A copy of a (H, W, 3) BGR image with (N, 4) boxes, coloured by class, and those labels that find room."""
    canvas, corners, colours = _outlined(image, boxes, classes)
    return _pasted(canvas, _place_tags(canvas.shape, corners, labels, colours))


def _outlined(
    image: np.ndarray, boxes: np.ndarray, classes: Sequence[int] | np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[Colour]]:
    """The copy with its boxes, their (N, 4) corners in whole pixels, and their colours."""
    canvas = image.copy()
    height, width = canvas.shape[:2]
    corners = np.asarray(boxes).reshape(-1, 4).clip(0, (width - 1, height - 1) * 2).round().astype(int)
    colours = [class_colour(int(index)) for index in classes]
    for (x1, y1, x2, y2), colour in zip(corners.tolist(), colours, strict=True):
        thickness = max(1, round(min(max(height, width) / 400, (x2 - x1) / 16, (y2 - y1) / 16)))
        cv2.rectangle(canvas, (x1, y1), (x2, y2), colour, thickness)
    return canvas, corners, colours


def _place_tags(shape: Sequence[int], corners: np.ndarray, labels: Sequence[str], colours: list[Colour]) -> list[Tag]:
    """Each label at a corner of its box, where it covers no earlier label and little of any other box."""
    height, width = shape[:2]
    tags: list[Tag] = []
    taken, room = np.zeros((0, 4)), MOST_COVERED * height * width
    most_hidden = MOST_HIDDEN * (corners[:, 2:] - corners[:, :2]).prod(axis=1)
    for index, ((x1, y1, x2, y2), label) in enumerate(zip(corners.tolist(), labels, strict=True)):
        if not label or (room < 0 and len(corners) > CROWD):
            continue
        size = round(np.clip(min(x2 - x1, y2 - y1) / 2, _text_size(shape, 110), _text_size(shape, 55)))
        pixels = text_tag(label, size, colours[index])[:height, :width]
        rows, columns = pixels.shape[:2]
        starts = np.array([(x, y) for y in (y1 - rows, y1, y2, y2 - rows) for x in (x1, x2 - columns)])
        starts = starts.clip(0, (width - columns, height - rows))
        places = np.hstack([starts, starts + np.array([columns, rows])])
        hides = _overlaps(places, corners) > most_hidden
        hides[:, index] = False
        if len(free := places[~hides.any(axis=1) & ~_overlaps(places, taken).any(axis=1)]):
            tags.append(Tag(pixels, *free[0, :2]))
            taken, room = np.vstack([taken, free[0]]), room - rows * columns
    return tags


def _legend(shape: Sequence[int], corners: np.ndarray, found: Detections) -> list[Tag]:
    """The commonest classes' colours and counts, in the corner where they hide the least."""
    height, width = shape[:2]
    lines = [
        text_tag(f"{found.class_names[index]}: {count}", _text_size(shape, 55), class_colour(index))[:height, :width]
        for index, count in Counter(found.classes.tolist()).most_common()
    ]
    pitch = len(lines[0])
    lines = lines[: max(1, height // 2 // pitch)]
    rows, columns = pitch * len(lines), max(line.shape[1] for line in lines)
    places = np.array([(x, y, x + columns, y + rows) for y in (0, height - rows) for x in (0, width - columns)])
    left, top = places[_overlaps(places, corners).sum(axis=1).argmin(), :2]
    return [Tag(line, left and width - line.shape[1], top + pitch * row) for row, line in enumerate(lines)]


def _text_size(shape: Sequence[int], lines_a_side: int) -> int:
    return max(SMALLEST_TEXT, round(max(shape[:2]) / lines_a_side))


def _overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The (M, N) areas that (M, 4) and (N, 4) boxes share."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    return sides.clip(min=0).prod(axis=-1)


def _pasted(canvas: np.ndarray, tags: Sequence[Tag]) -> np.ndarray:
    for pixels, left, top in tags:
        canvas[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
    return canvas


@lru_cache(maxsize=1024)
def text_tag(text: str, size: int, background: Colour) -> np.ndarray:
    """One line of black text on a coloured strip: (h, w, 3) BGR."""
    text = " ".join(text.encode(errors="replace").decode().split())
    font = _font(_font_file(frozenset(letter for letter in text if not letter.isascii())), size)
    tag = Image.new("RGB", (round(font.getlength(text)) + 4, round(size * 1.3)), background)
    ImageDraw.Draw(tag).text((2, size), text, fill=(0, 0, 0), font=font, anchor="ls")
    return np.asarray(tag)


@cache
def _font(file: str | None, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.truetype(file, size) if file else ImageFont.load_default(size)


@cache
def _font_file(letters: frozenset[str]) -> str | None:
    """The installed font that has most of these letters. Plain ASCII takes Pillow's own, and needs no search."""
    if not letters:
        return None
    from matplotlib import font_manager

    def coverage(file: str) -> int:
        font = font_manager.get_font(file)
        return sum(font.get_char_index(ord(letter)) != 0 for letter in letters)

    fonts = [font for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name]
    fonts.sort(key=lambda font: (font.style != "normal", font.weight != 400, font.name != "DejaVu Sans", font.fname))
    files = [font.fname for font in fonts]
    return next((file for file in files if coverage(file) == len(letters)), None) or max(files, key=coverage)
