"""Writing without harm: files that appear whole or not at all, and names that nothing has yet."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import UserError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def write_whole(path: Path) -> Iterator[BinaryIO]:
    """Yield a stream that replaces `path` only once all of it is on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise UserError(
            f"{path} could not be written: {error.strerror}. Free some space or choose another place. "
            "Files saved earlier are unharmed."
        ) from error
    finally:
        if partial.exists():
            partial.unlink()


class FreeNames:
    """Paths in a folder that nothing has yet: a.jpg, then a-2.jpg."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.clashes: Counter[str] = Counter()

    def take(self, stem: str, suffix: str = "", *rival_suffixes: str) -> Path:
        """A file with one of `rival_suffixes` also counts as having the name."""
        free = stem
        while any(os.path.lexists(f"{self.folder}/{free}{ending}") for ending in (suffix, *rival_suffixes)):
            self.clashes[stem] += 1
            free = f"{stem}-{self.clashes[stem] + 1}"
        return self.folder / f"{free}{suffix}"
