"""Files that appear whole or not at all, failures that name their file, and names that nothing has yet."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import DamagedFileError, UserError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def write_whole(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a stream that replaces `path` only once all of it is written; if `durable`, through to the disk."""
    partial = path.with_name(f".{path.name[:50]}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as stream:
                yield stream
                stream.flush()
                if durable:
                    os.fsync(stream.fileno())
            partial.replace(path)
    finally:
        if os.path.lexists(partial):
            partial.unlink()


def write_result(path: Path, contents: bytes) -> None:
    """For files that are many, and can be made again."""
    with write_whole(path, durable=False) as stream:
        stream.write(contents)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the file in a failure to write it, which the system's own error does not."""
    try:
        yield
    except OSError as error:
        raise UserError(
            f"{path} could not be written: {error.strerror}. Free some space or choose another place. "
            "Files saved earlier are unharmed."
        ) from error


class TextFile:
    """A file that grows by whole lines: if the disk fills up, it ends with the last one that fitted."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with writing(path):
            self.stream = path.open("wb", buffering=0)

    def write(self, lines: str) -> None:
        end, rest = self.stream.tell(), lines.encode(errors="replace")
        with writing(self.path):
            try:
                while rest:
                    rest = rest[self.stream.write(rest) :]
            except OSError:
                self.stream.truncate(end)
                raise

    def close(self) -> None:
        self.stream.close()


@contextmanager
def open_model(path: Path) -> Iterator[BinaryIO]:
    """Open a model file or an exported one, and name what is often found in its place."""
    if not path.is_file():
        raise UserError(f"{path} is not a file. Give the path of a model, such as a run's model_final.pth.")
    try:
        stream = path.open("rb")
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    with stream:
        start = stream.peek()
        if not start:
            raise DamagedFileError(f"{path} is empty. Copy it again.")
        if start.startswith(b"version https://git-lfs"):
            raise UserError(f"{path} is a Git LFS pointer, not the model. Fetch that with `git lfs pull`.")
        if start.lstrip().startswith(b"<"):
            raise UserError(f"{path} is a web page, not a model. Download the file itself.")
        yield stream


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
