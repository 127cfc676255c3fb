"""The rows and numbers of CSV files, as programs and spreadsheets in any country save them."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ...errors import UserError
from .documents import MAX_IMAGE_LABEL_BYTES, Glance
from .text import plain, read_text

Row = list[str]

_DELIMITERS = ",;\t|"
_SPACES = str.maketrans("\u2212", "-", " '")  # and a typeset minus
_has_letter_or_digit = re.compile(r"[^\W_]").search
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


class Start(NamedTuple):
    """Where a table starts, below any title: its first row, and the delimiter that gives that."""

    row: Row
    delimiter: str


def column_key(name: str) -> str:
    """One spelling for `X Min`, `x_min`, `xmin` and `xmin (px)`."""
    return re.sub(r"[(\[].*[)\]]|[\W_]", "", plain(name).lower())


def find_start(glance: Glance, is_first: Callable[[Row], object]) -> Start | None:
    """The first row that `is_first` accepts, among the first lines."""
    for line in glance.lines:
        for delimiter in _DELIMITERS:
            if delimiter in line and is_first(row := next(_rows([line], delimiter), [])):
                return Start(row, delimiter)
    return None


def read_rows(path: str, start: Start, has_header: bool = True) -> Iterator[tuple[int, Row]]:
    """Each row that holds anything, with its line number. Tables that were joined repeat their header."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_IMAGE_LABEL_BYTES))
    reader = csv.reader(io.StringIO(read_text(path), newline=""), delimiter=start.delimiter, skipinitialspace=True)
    has_started = False
    try:
        for row in map(_stripped, reader):
            is_start = row == start.row
            has_started |= is_start
            if not has_started or not any(map(_has_letter_or_digit, row)) or (is_start and has_header):
                continue
            if any("\n" in cell and cell.count(start.delimiter) >= len(start.row) - 1 for cell in row):
                raise csv.Error("a quote is not closed, and takes in the rows after it")
            if any(row[len(start.row) :]):
                raise UserError(
                    f"{path}, line {reader.line_num}, has {len(row)} cells, but the table has {len(start.row)} "
                    f"columns. Put quotes around a cell that holds {start.delimiter!r}."
                )
            yield reader.line_num, row + [""] * (len(start.row) - len(row))
    except csv.Error as error:
        raise UserError(f"{path} is not valid CSV, up to line {reader.line_num}: {error}. Correct it.") from error
    if not has_started:
        raise UserError(f"{path} has a quote that is not closed above its first row. Close or remove it.")


def header_with(glance: Glance, column: str) -> Start | None:
    return find_start(glance, lambda row: column_key(column) in map(column_key, row))


def read_records(path: str, column: str) -> Iterator[dict[str, str]]:
    """The rows of a table that has this column, by their columns' names."""
    start = header_with(Glance(path), column)
    if start is None:
        raise UserError(f"{path} has no column called {column} in its first lines. Export it again.")
    names = [re.sub(r"\W+", "_", name.lower()).strip("_") for name in start.row]
    return (dict(zip(names, row, strict=False)) for _, row in read_rows(path, start))


class Numbers:
    """Reads a table's numbers. Whether 1,234 is more than a thousand is told by how the others are written."""

    def __init__(self, cells: Iterable[str], delimiter: str) -> None:
        texts = (plain(cell).translate(_SPACES) for cell in cells if not cell.isdecimal())
        marks = {cell[max(cell.rfind("."), cell.rfind(","), 0) :][:1] for cell in texts if not _GROUPED.fullmatch(cell)}
        self.decimal_marks = marks & {".", ","}
        # Programs write points. Where a spreadsheet parts cells with semicolons, a point may part thousands.
        self.usual_mark = "." if delimiter != ";" else None

    def __call__(self, cell: str) -> float:
        if cell.isdecimal():
            return float(cell)
        text = plain(cell).translate(_SPACES)
        if grouped := _GROUPED.fullmatch(text):
            if len(self.decimal_marks) != 1 and grouped[1] != self.usual_mark:
                raise ValueError(f"has {cell!r}, which may be decimals or thousands. Write it as 1234 or 1.2340")
            if self.decimal_marks and grouped[1] not in self.decimal_marks:
                return float(text.replace(grouped[1], ""))
        elif "." in text and "," in text:
            text = text.replace(min(".,", key=text.rfind), "")
        try:
            return float(text.replace(",", ".")) if text else math.nan
        except ValueError as error:
            raise ValueError(f"has {cell[:40]!r} for a number. Write one such as 12 or 12.5") from error


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    return map(_stripped, csv.reader(lines, delimiter=delimiter, skipinitialspace=True))


def _stripped(row: Row) -> Row:
    return [cell.strip() for cell in row]
