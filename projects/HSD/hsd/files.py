"""Files that are written whole or not at all."""

from __future__ import annotations

import os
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
