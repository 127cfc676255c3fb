"""Reading the text of label files, with errors that name the file."""

from __future__ import annotations

import unicodedata

from ...errors import UserError


def class_name(text: object) -> str:
    """A name in one spelling, however its accents and spaces were typed."""
    return " ".join(unicodedata.normalize("NFC", str(text)).split())


def read_bytes(path: str, limit: int = -1) -> bytes:
    try:
        with open(path, "rb") as stream:
            return stream.read(limit)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. Restore it or remove it.") from error


def read_text(path: str) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def read_lines(path: str) -> list[str]:
    """The lines that hold anything, stripped."""
    return [line for line in map(str.strip, read_text(path).splitlines()) if line]
