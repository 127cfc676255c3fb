"""The upright box, x1, y1, x2, y2, around each shape that labelling tools draw. Angles are clockwise, in degrees."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

Box = Sequence[float]

NO_BOX = (math.nan,) * 4
LARGEST_FRACTION = 2.0  # a box may reach out of the picture, but not this far


def numbers(values: Iterable[Any]) -> list[float]:
    """Numbers from numbers or text. An empty one is NaN, so that the checks report its box."""
    return [math.nan if value is None or value == "" else float(value) for value in values]


def polygon_bounds(points: Sequence[float]) -> Box:
    """Around x, y, x, y, ..."""
    if len(points) % 2:
        raise ValueError(f"a shape has {len(points)} coordinates, which do not make pairs")
    if not points or math.isnan(sum(points)):
        return NO_BOX
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def from_corner(x: float, y: float, width: float, height: float) -> Box:
    return x, y, x + width, y + height


def from_centre(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def turned(box: Box, degrees: float, pivot: Sequence[float] | None = None) -> Box:
    """Around a box that is turned about a point: by default its centre."""
    x1, y1, x2, y2 = box
    if not degrees % 360 or x2 < x1 or y2 < y1:  # swapped corners are for the checks to find
        return box
    cos, sin = _direction(degrees)
    x, y = pivot or ((x1 + x2) / 2, (y1 + y2) / 2)
    corners = [(across - x, down - y) for across in (x1, x2) for down in (y1, y2)]
    return polygon_bounds([value for u, v in corners for value in (x + u * cos - v * sin, y + u * sin + v * cos)])


def ellipse_bounds(x: float, y: float, across: float, down: float, degrees: float = 0) -> Box:
    """`across` and `down` are the radii before it is turned."""
    cos, sin = _direction(degrees)
    return from_centre(x, y, 2 * math.hypot(across * cos, down * sin), 2 * math.hypot(across * sin, down * cos))


def cvat_rotation(value: object) -> float:
    """CVAT exports a box as if upright, with an attribute `rotation`. One that is no number is the user's own."""
    try:
        return float(str(value))
    except ValueError:
        return 0


def _direction(degrees: float) -> tuple[float, float]:
    radians = math.radians(degrees % 360)
    return round(math.cos(radians), 15), round(math.sin(radians), 15)  # so that right angles are exact
