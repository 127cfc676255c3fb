"""Progress bars, for terminals and notebooks alone."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tqdm import tqdm


def progress_bar(is_wanted: bool = True, **options: Any) -> tqdm:
    """`options` are tqdm's."""
    # A notebook's output is no terminal, but redraws a line as one does.
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return tqdm(disable=not (is_wanted and (is_notebook or sys.stderr.isatty())), leave=False, **options)


@contextmanager
def giving_way(bar: tqdm) -> Iterator[tqdm]:
    """The bar makes room for HSD's log on the screen, and stands in for the lines that are marked `is_progress`."""

    def make_room(record: logging.LogRecord) -> bool:
        if hasattr(record, "is_progress"):
            return False
        bar.clear()
        return True

    with bar, ExitStack() as stack:
        for handler in [] if bar.disable else logging.getLogger("hsd").handlers:
            if getattr(handler, "stream", None) is sys.stderr:
                handler.addFilter(make_room)
                stack.callback(handler.removeFilter, make_room)
        yield bar
