"""Numbers for objects that stay the same from frame to frame, from trackforge's TrackTrack with its own defaults."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import dataclass, field, replace
from importlib.util import find_spec

import cv2
import numpy as np

from ..detections import Detections
from ..errors import UserError

# TrackTrack starts a track above this score. Each class's threshold is mapped onto it, or most of the objects that a
# modest detector finds would never be counted.
STARTING_SCORE = 0.7
# It follows an object through detections that are too weak to start a track, down to this score.
WEAKEST_TRACKED = 0.1
FORGOTTEN_AFTER = 100  # frames, well after TrackTrack has given it up
COLOUR_LEVELS = 4  # a channel: few, so that a change of light moves few pixels to another


@dataclass
class _Track:
    number: int
    last_frame: int = 0
    votes: Counter[str] = field(default_factory=Counter)

    @property
    def name(self) -> str:
        return self.votes.most_common()[0][0]


class Tracker:
    """Numbers run from 1, over all scenes. An object keeps its number if the detector wavers about its class.

    Attributes:
        weakest: the least score that is worth giving it.
    """

    def __init__(self, thresholds: np.ndarray) -> None:
        """`thresholds`: (K,), the score from which a detection of each class starts a track."""
        if not find_spec("trackforge"):
            raise UserError("Tracking needs one more package: pip install trackforge")
        self.weakest = float(thresholds.min(initial=WEAKEST_TRACKED))
        self._thresholds = thresholds.clip(1e-6, 1 - 1e-6)
        self._tracks: dict[int, _Track] = {}
        self._gone: Counter[str] = Counter()
        self._numbers = itertools.count(1)
        self._frame = 0
        self._start(None)

    def update(self, found: Detections, image: np.ndarray, scene: object = None) -> Detections:
        """Those of the next frame's detections that belong to a track. No track goes on into another `scene`."""
        if scene != self._scene:
            self._start(scene)
        self._frame += 1
        boxes = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]])
        given = list(zip(boxes.tolist(), self._rescaled(found).tolist(), found.classes.tolist(), strict=True))
        numbers, names = np.zeros(len(found), int), found.names
        for key, *_, row in self._matcher.update(given, [_appearance(image, box) for box in found.boxes]):
            assert row is not None  # it gives only the tracks that it has just seen
            if key not in self._tracks:
                self._tracks[key] = _Track(next(self._numbers))
            track = self._tracks[key]
            track.last_frame = self._frame
            track.votes[names[row]] += 1
            numbers[row] = track.number
        self._forget(self._frame - FORGOTTEN_AFTER)
        return replace(found, tracks=numbers)[numbers > 0]

    def counts(self) -> Counter[str]:
        """The objects so far, each under the class that it was given most often."""
        return self._gone + Counter(track.name for track in self._tracks.values())

    def _rescaled(self, found: Detections) -> np.ndarray:
        """(D,) scores on two straight lines, through 0, 1 and `STARTING_SCORE` at the class's threshold."""
        margins = found.scores - (thresholds := self._thresholds[found.classes])
        slopes = np.where(margins < 0, STARTING_SCORE / thresholds, (1 - STARTING_SCORE) / (1 - thresholds))
        return STARTING_SCORE + margins * slopes

    def _start(self, scene: object) -> None:
        from trackforge import TRACKTRACK

        self._forget(self._frame)
        self._matcher, self._scene = TRACKTRACK(), scene

    def _forget(self, last_frame: int) -> None:
        for key in [key for key, track in self._tracks.items() if track.last_frame <= last_frame]:
            self._gone[self._tracks.pop(key).name] += 1


def _appearance(image: np.ndarray, box: np.ndarray) -> list[float]:
    """The colours in the middle of a box. With the root, a cosine of two is their Bhattacharyya coefficient."""
    margin = (box[2:] - box[:2]) / 4
    x1, y1, x2, y2 = np.concatenate([box[:2] + margin, box[2:] - margin + 1]).astype(int)
    return (
        np.sqrt(cv2.calcHist([image[y1:y2, x1:x2]], [0, 1, 2], None, [COLOUR_LEVELS] * 3, [0, 256] * 3))
        .ravel()
        .tolist()
    )
