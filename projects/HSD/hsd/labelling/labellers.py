"""Who makes the labels: a teacher that is given names, or a trained model."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..data.layout.text import class_name
from ..detections import DEFAULT_THRESHOLD, Detections
from ..errors import UserError
from ..files import open_model
from ..inference import Detector, load
from . import DEFAULT_TEACHER
from .selection import FLOOR, KNOWN_PEAK, peaks, thresholds_for, without_groups_and_parts


class Labeller(Protocol):
    """A detector, and how its detections become labels.

    Attributes:
        identity: all that its labels depend on, as JSON's types.
        weakest: the least score worth recording.
        trained_on: marks of the pictures that it has learnt from.
    """

    class_names: list[str]
    identity: dict[str, Any]
    weakest: float
    trained_on: str | None

    @property
    def detector(self) -> Detector: ...

    def thresholds(self, found: Sequence[Detections]) -> np.ndarray:
        """(C,) the least score of each class, given the detections in all pictures."""

    def tidy(self, found: Detections) -> Detections:
        """One picture's labels, from its detections above the thresholds."""

    def warning(self, found: Sequence[Detections]) -> str | None:
        """Why its labels for these pictures are not to be trusted."""


class Teacher:
    """An open-vocabulary detector. It is loaded only once there is a picture for it."""

    weakest = FLOOR / 2
    trained_on: str | None = ""

    def __init__(self, names: Sequence[str], teacher: str = DEFAULT_TEACHER, tile: int = 0) -> None:
        self.class_names = list(dict.fromkeys(map(class_name, names)))
        if not self.class_names or not all(self.class_names):
            raise UserError('A name is empty. Give a word or a few for each class, as in --names cat "guinea pig".')
        self.teacher, self.tile = teacher, tile
        self.identity = {"teacher": teacher, "names": self.class_names, "tile": tile}

    @cached_property
    def detector(self) -> Detector:
        from ..inference.runtimes.teacher import TeacherRunner

        return Detector(TeacherRunner(self.teacher, self.class_names), self.class_names, tile=self.tile)

    def thresholds(self, found: Sequence[Detections]) -> np.ndarray:
        return thresholds_for(peaks(found, len(self.class_names)))

    def tidy(self, found: Detections) -> Detections:
        return without_groups_and_parts(found)

    def warning(self, found: Sequence[Detections]) -> str | None:
        is_unknown = peaks(found, len(self.class_names)) < KNOWN_PEAK
        if not is_unknown.any():
            return None
        names = ", ".join(repr(self.class_names[index]) for index in np.flatnonzero(is_unknown))
        return (
            f"The teacher does not know {names}, or these {len(found)} pictures show none: it is seldom confident. "
            "A model trained on these labels will miss most of them. Try everyday words, or --tile for small objects; "
            "or label 20 pictures yourself, train on them, and carry on with `hsd label --model`."
        )


class TrainedModel:
    """A model file or an exported one, with the thresholds that its validation chose."""

    def __init__(self, path: str | Path, tile: int = 0) -> None:
        self.detector = load(path)
        self.detector.tile = tile or self.detector.tile
        self.class_names, self.trained_on = self.detector.class_names, self.detector.trained_on
        self._thresholds = np.broadcast_to(self.detector.thresholds or DEFAULT_THRESHOLD, len(self.class_names))
        self.weakest = float(self._thresholds.min()) / 2
        with open_model(Path(path)) as stream:
            self.identity = {"model": hashlib.sha256(stream.read()).hexdigest(), "tile": tile}

    def thresholds(self, found: Sequence[Detections]) -> np.ndarray:
        return self._thresholds

    def tidy(self, found: Detections) -> Detections:
        return found

    def warning(self, found: Sequence[Detections]) -> str | None:
        return None
