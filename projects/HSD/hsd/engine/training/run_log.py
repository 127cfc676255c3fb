"""A run's log. Planning speaks before the run has a folder, so its lines wait in memory."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from logging.handlers import MemoryHandler
from pathlib import Path

from detectron2.utils import comm


class RunLog:
    def __init__(self) -> None:
        self._waiting = MemoryHandler(capacity=1, flushOnClose=False)  # without a target, it keeps everything

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Also show the lines, if the program has set up no logging of its own."""
        logger = logging.getLogger("hsd")
        with ExitStack() as stack:
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logger.level or (logging.INFO if comm.is_main_process() else logging.ERROR))
            for handler in [self._waiting] + [logging.StreamHandler()] * (not logger.hasHandlers()):
                logger.addHandler(handler)
                stack.callback(logger.removeHandler, handler)
            yield

    @contextmanager
    def writing_to(self, path: Path) -> Iterator[None]:
        file = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
        file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        # A full disk is reported once, by the next checkpoint, and not by every line of the log.
        file.handleError = lambda record: None  # type: ignore[method-assign]
        self._waiting.setTarget(file)
        try:
            yield
        finally:
            self._waiting.setTarget(None)
            with suppress(OSError):
                file.close()
