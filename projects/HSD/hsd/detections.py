"""What a detector finds in one image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# The least score to report where no validation split has shown a better one.
DEFAULT_THRESHOLD = 0.3


class Names(list[str]):
    """A list that gives a mask when it is compared with one name, as a NumPy array does."""

    def __eq__(self, other: object) -> Any:
        if isinstance(other, str):
            return np.array([name == other for name in self], bool)
        return super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return ~(self == other) if isinstance(other, str) else super().__ne__(other)


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects found in one image, best first.

    Attributes:
        boxes: (D, 4) x1, y1, x2, y2 in the image's own pixels.
        scores: (D,) from 0 to 1.
        classes: (D,) indices into `class_names`.
        class_names: every class that the detector knows.
    """

    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    class_names: Sequence[str]

    @classmethod
    def none(cls, class_names: Sequence[str]) -> Detections:
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, int), class_names)

    @property
    def names(self) -> Names:
        """The class name of each detection. `found[found.names == "cat"]` selects one class."""
        return Names(self.class_names[index] for index in self.classes)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, keep: np.ndarray | slice) -> Detections:
        """The detections that a mask, an array of indices or a slice selects."""
        if isinstance(keep, bool):  # NumPy would take it for all or nothing
            raise TypeError(f"Detections are selected by a mask with an entry for each, not by {keep}.")
        return Detections(self.boxes[keep], self.scores[keep], self.classes[keep], self.class_names)

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"box": [round(value, 3) for value in box], "score": round(score, 6), "name": name}
            for box, score, name in zip(self.boxes.tolist(), self.scores.tolist(), self.names, strict=True)
        ]
