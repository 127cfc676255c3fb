"""Reading the text of label files, with errors that name the file."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader

from ...errors import UserError


def class_name(text: object) -> str:
    """A name in one spelling, however its accents and spaces were typed."""
    return " ".join(unicodedata.normalize("NFC", str(text)).split())


def plain(text: object) -> str:
    """Text without the wide letters, odd spaces and invisible marks that keyboards and spreadsheets put in."""
    text = str(text)
    return (
        text if text.isascii() else re.sub("[\u200b-\u200f\ufeff]", "", unicodedata.normalize("NFKC", text))
    ).strip()


def label_id(value: object) -> int | str:
    """7, 7.0 and "7" are the same id."""
    if type(value) is int:
        return value
    text = str(value).strip()
    whole = re.fullmatch(r"(0|-?[1-9]\d*)(\.0*)?", text)
    return int(whole[1]) if whole else text


def is_set(flag: object) -> bool:
    """Open Images writes -1 for a flag that nobody looked at."""
    return bool(flag) and re.fullmatch(r"\+?0*[1-9]\d*([.,]0*)?|true|yes|y", str(flag).strip().lower()) is not None


@contextmanager
def opened(path: str) -> Iterator[BufferedReader]:
    try:
        with open(path, "rb") as stream:
            yield stream
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. Restore it or remove it.") from error


def read_bytes(path: str, limit: int = -1) -> bytes:
    with opened(path) as stream:
        return stream.read(limit)


def read_text(path: str) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def read_lines(path: str) -> list[str]:
    """The lines that hold anything, stripped."""
    return [line for line in map(str.strip, read_text(path).splitlines()) if line]
