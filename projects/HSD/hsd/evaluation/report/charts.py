"""Line charts as inline SVG, each of a bounded size."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np

from .markup import Markup, tag
from .style import PALETTE

MAX_POINTS = 120
LEFT, RIGHT, TOP, BOTTOM = 46, 22, 8, 36  # margins around the plot


def line_chart(
    caption: str,
    lines: Mapping[str, np.ndarray],
    x_label: str,
    *,
    limit: float | None = None,
    dots: Sequence[tuple[float, float]] = (),
    size: tuple[int, int] = (360, 220),
) -> Markup:
    """Draw (N, 2) points for each name in `lines`. Both axes run from 0 to `limit`, or else to fit the points."""
    width, height = size
    largest = np.vstack([np.zeros(2), *lines.values()]).max(axis=0)
    x_ticks, y_ticks = (_ticks(limit or value) for value in largest)
    scale = np.array([(width - LEFT - RIGHT) / x_ticks[-1], (TOP + BOTTOM - height) / y_ticks[-1]])
    origin = np.array([LEFT, height - BOTTOM])

    parts = [tag("text", x_label, x=(LEFT + width - RIGHT) / 2, y=height - 6, text_anchor="middle")]
    for value, x in zip(x_ticks, origin[0] + x_ticks * scale[0], strict=True):
        parts.append(tag("line", x1=x, x2=x, y1=TOP, y2=origin[1]))
        parts.append(tag("text", f"{value:g}", x=x, y=origin[1] + 14, text_anchor="middle"))
    for value, y in zip(y_ticks, origin[1] + y_ticks * scale[1], strict=True):
        parts.append(tag("line", x1=LEFT, x2=width - RIGHT, y1=y, y2=y))
        parts.append(tag("text", f"{value:g}", x=LEFT - 5, y=y + 4, text_anchor="end"))

    legend = []
    for (name, points), colour in zip(lines.items(), cycle(PALETTE)):
        placed = origin + _thinned(points) * scale
        parts.append(tag("polyline", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in placed), stroke=colour))
        # The last point is marked so that a line of one point shows.
        parts += [tag("circle", cx=x, cy=y, r=2, fill=colour) for x, y in placed[-1:]]
        legend.append(tag("span", name, style=f"color:{colour}"))
    for x, y in origin + np.reshape(dots, (-1, 2)) * scale:
        parts.append(tag("circle", cx=x, cy=y, r=4, fill=PALETTE[1]))

    drawing = tag("svg", *parts, viewBox=f"0 0 {width} {height}", class_="chart", role="img", aria_label=caption)
    return tag("figure", tag("figcaption", tag("span", tag("b", caption)), *legend), drawing)


def _ticks(largest: float) -> np.ndarray:
    """Up to six round values from 0 that reach `largest`."""
    largest = largest or 1.0
    unit = 10.0 ** math.floor(math.log10(largest / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor * 5 >= largest)
    return step * np.arange(math.ceil(round(largest / step, 6)) + 1)


def _thinned(points: np.ndarray) -> np.ndarray:
    return points[np.linspace(0, len(points) - 1, min(len(points), MAX_POINTS)).round().astype(int)]
