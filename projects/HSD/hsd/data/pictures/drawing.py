"""Boxes and their labels drawn on pictures."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence
from functools import cache, lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

_GOLDEN_RATIO = 0.618034


def class_colour(index: int) -> tuple[int, int, int]:
    """A BGR colour far from those of nearby classes, and light enough for black text."""
    red, green, blue = colorsys.hsv_to_rgb((0.3 + index * _GOLDEN_RATIO) % 1, 0.65, 255)
    return round(blue), round(green), round(red)


def draw_boxes(
    image: np.ndarray, boxes: np.ndarray, labels: Sequence[str], classes: Sequence[int] | np.ndarray
) -> np.ndarray:
    """A copy of a (H, W, 3) BGR image with (N, 4) boxes, coloured by class. Earlier labels cover later ones."""
    canvas = image.copy()
    height, width = canvas.shape[:2]
    thickness, text_size = max(1, round(max(height, width) / 400)), max(11, round(max(height, width) / 55))
    corners = np.asarray(boxes).reshape(-1, 4).clip(0, (width - 1, height - 1) * 2).round().astype(int).tolist()
    colours = [class_colour(int(index)) for index in classes]
    for (x1, y1, x2, y2), colour in zip(corners, colours, strict=True):
        cv2.rectangle(canvas, (x1, y1), (x2, y2), colour, thickness)
    for (x1, y1, _, _), label, colour in reversed(list(zip(corners, labels, colours, strict=True))):
        if label:
            tag = text_tag(label, text_size, colour)[:height, :width]
            top, left = max(0, y1 - tag.shape[0]), min(x1, width - tag.shape[1])
            canvas[top : top + tag.shape[0], left : left + tag.shape[1]] = tag
    return canvas


@lru_cache(maxsize=1024)
def text_tag(text: str, size: int, background: tuple[int, int, int]) -> np.ndarray:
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
