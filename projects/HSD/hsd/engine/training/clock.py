"""How far a run has come, in steps and in training time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

_RUNNING: ContextVar[Clock] = ContextVar("clock")


@dataclass
class Clock:
    """All processes agree on it, so whatever decides by it stays in step. Validation and saving do not count."""

    max_steps: int = 0
    max_minutes: float = 0.0
    steps: int = 0
    samples: int = 0
    seconds: float = 0.0

    @property
    def progress(self) -> float:
        return self.progress_at(self.steps)

    def progress_at(self, steps: int) -> float:
        """From 0 to 1: by steps or by training time, whichever is further."""
        by_steps = steps / self.max_steps if self.max_steps else 0.0
        by_time = self.seconds / (60 * self.max_minutes) if self.max_minutes else 0.0
        return min(max(by_steps, by_time), 1.0)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Be the `current` clock. A loader and a scheduler are built from a config alone, and find their run so."""
        token = _RUNNING.set(self)
        try:
            yield
        finally:
            _RUNNING.reset(token)

    @classmethod
    def current(cls, max_steps: int) -> Clock:
        """Outside HSD's trainer, one that counts steps only."""
        return _RUNNING.get(None) or cls(max_steps)
