"""CSV with a row for each box, as TensorFlow's tools, Open Images, VoTT, makesense.ai and spreadsheets write it."""

from __future__ import annotations

import math
import os
import re

from ....errors import UserError
from ...layout.documents import Glance
from ...layout.tables import Numbers, Row, Start, find_start, read_rows
from ...layout.text import is_set
from ...layout.tree import split_named
from ..shapes import LARGEST_FRACTION, from_centre, from_corner
from .csv_columns import (
    BOXES,
    CENTRE_AND_SIZE,
    CORNERS,
    POINT_AND_SIZE,
    Columns,
    header_columns,
    plain_columns,
    text_columns,
)
from .marks import LabelFile, Tool

_OPEN_IMAGES_CODE = re.compile(r"/[mg]/\w+")


def _layout(glance: Glance) -> tuple[Start, Columns, bool] | None:
    """Where the table starts, its columns, and whether it has a header."""
    if start := find_start(glance, header_columns):
        return start, header_columns(start.row) or {}, True
    start = find_start(glance, plain_columns)
    if start and find_start(glance, lambda row: sum(map(bool, row)) > 4 or row == start.row) != start:
        return None  # a header whose columns are not known may give them any meaning
    return start and (start, plain_columns(start.row) or {}, False)


def holds_detections(glance: Glance) -> bool:
    layout = _layout(glance)
    if not layout or "score" not in layout[1]:
        return False
    width, column = len(layout[0].row), layout[1]["score"]
    return bool(find_start(glance, lambda row: len(row) == width and re.fullmatch(r"0?[.,]\d*[1-9]\d*", row[column])))


def _recognises(glance: Glance) -> bool:
    return _layout(glance) is not None and not holds_detections(glance)


def _read(file: LabelFile) -> None:
    layout = _layout(Glance(file.path))
    assert layout, "only a file that was recognised is read"
    start, columns, has_header = layout
    roles = next(roles for roles in BOXES if all(role in columns for role in roles))
    places = [columns[role] for role in roles]
    rows = list(read_rows(file.path, start, has_header))
    if rows and not any(re.search(r"\d", rows[0][1][place]) for place in places) and not rows[0][1][columns["file"]]:
        del rows[0]  # the columns' units
    if "class" not in columns and (worded := text_columns([row for _, row in rows], columns)):
        if len(worded) > 1:
            titles = " or ".join(repr(start.row[index]) for index in worded)
            raise UserError(f"{file.path} may have its classes in the column {titles}. Call the right one `class`.")
        columns["class"] = worded[0]
    number = Numbers((row[place] for _, row in rows for place in places), start.delimiter)

    def cell(row: Row, role: str) -> str:
        return row[columns[role]] if role in columns else ""

    def side(row: Row, role: str) -> str:
        return re.sub(r"[\s.,'](?=\d{3}$)", "", cell(row, role)).replace(",", ".")  # a size is a whole number

    names = _open_images_names(file, {cell(row, "class") for _, row in rows})
    largest = 0.0
    for line, row in rows:
        try:
            if not cell(row, "file"):
                raise ValueError("names no picture. Write the picture's name in every row")
            values = [number(row[place]) for place in places]
            degrees = number(cell(row, "rotation") or "0")
        except ValueError as error:
            raise UserError(f"{file.path}, line {line}, {error}.") from error
        size = side(row, "image width"), side(row, "image height")
        split = split_named(cell(row, "split").lower().replace("validate", "val"))
        picture, label = file.picture(cell(row, "file"), *size, split), cell(row, "class")
        if label or any(value and not math.isnan(value) for value in values):  # or else it is background
            largest = max([largest, *filter(math.isfinite, values)])
            box = values if roles == CORNERS else (from_centre if roles == CENTRE_AND_SIZE else from_corner)(*values)
            if degrees:
                raise UserError(
                    f"{file.path}, line {line}, turns its box by {degrees:g}, in an unknown unit and about an unknown "
                    "point. Write the upright box around the object, and remove that column."
                )
            crowd, difficult = is_set(cell(row, "crowd")), is_set(cell(row, "difficult"))
            picture.add(names.get(label, label), box, crowd=crowd, difficult=difficult)

    if 0 < largest <= LARGEST_FRACTION:
        if roles == POINT_AND_SIZE:
            raise UserError(
                f"{file.path} gives x and y as fractions, which may be a box's corner or its centre. "
                "Call the columns xmin and ymin, or x_center and y_center."
            )
        for picture in file.pictures.values():
            picture.is_relative = True


def _open_images_names(file: LabelFile, labels: set[str]) -> dict[str, str]:
    """Open Images writes codes such as /m/01yrx, and keeps their names in a table of their own."""
    codes = set(filter(_OPEN_IMAGES_CODE.fullmatch, labels))
    names: dict[str, str] = {}
    tree = file.tree
    for top in tree.upwards(os.path.dirname(file.path)) if codes else []:
        folders = tree.walk(top) if tree.holds(top) else filter(None, [top, tree.subfolder(top, "metadata")])
        for path in (path for folder in folders for path in tree.files(folder, "csv")):
            if start := find_start(Glance(path), lambda row: len(row) == 2 and _OPEN_IMAGES_CODE.fullmatch(row[0])):
                names = {row[0]: row[1] for _, row in read_rows(path, start, has_header=False)} | names
        if codes <= names.keys():
            break
    if unnamed := codes - names.keys():
        raise UserError(
            f"{file.path} uses the Open Images class {min(unnamed)}, which has no name. Put the table of class "
            "descriptions beside it, with a code and a name in each row."
        )
    return names


CSV = Tool("CSV", "csv", _recognises, _read)
