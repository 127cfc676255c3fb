"""HTML and SVG built so that any string is text unless it came from `tag`."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape


class Markup(str):
    """A string that is already HTML."""


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """An element. `class_` and `font_size` give the attributes `class` and `font-size`."""
    pairs = "".join(f' {key.rstrip("_").replace("_", "-")}="{_text(value)}"' for key, value in attributes.items())
    return Markup(f"<{name}{pairs}>{''.join(map(_text, children))}</{name}>")


def _text(value: object) -> str:
    if isinstance(value, Markup):
        return value
    return f"{value:.1f}" if isinstance(value, float) else escape(str(value))


def table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> Markup:
    """A table whose first column names its rows."""
    head = tag("tr", *(tag("th", cell) for cell in header))
    body = (tag("tr", tag("th", name), *(tag("td", cell) for cell in cells)) for name, *cells in rows)
    return tag("div", tag("table", head, *body), class_="scroll")


def section(title: str, explanation: str, *content: Markup) -> Markup:
    return tag("section", tag("h2", title), tag("p", explanation), *content)


def gallery(figures: Iterable[Markup], size: str) -> Markup:
    """Figures in as many columns as fit; `size` is small, medium or wide."""
    return tag("div", *figures, class_=f"gallery {size}")
