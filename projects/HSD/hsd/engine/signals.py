"""Ctrl-C and SIGTERM end a run after its current step, whichever of its processes they reach."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def on_stop_signals(act: Callable[[int], object]) -> Iterator[None]:
    """Give the signal's number to `act`, and go on."""
    previous = {number: signal.signal(number, lambda number, _: act(number)) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
