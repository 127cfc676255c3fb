"""Numbers for objects that stay the same from frame to frame, from trackforge's ByteTrack with its own defaults."""

from __future__ import annotations

import itertools
import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from importlib.util import find_spec

import cv2
import numpy as np

from ..detections import Detections
from ..errors import UserError

logger = logging.getLogger(__name__)

# ByteTrack follows an object through detections that are too weak to start a track, down to this score.
WEAKEST_TRACKED = 0.1
# A model's NMS works within each class. One object that it finds as two classes would become two tracks.
SAME_OBJECT_IOU = 0.6
SIGHTINGS = 2  # until then, a track may be one frame's mistake
FORGOTTEN_AFTER = 100  # frames, well after ByteTrack has given it up
PATIENCE = 30  # frames with detections, of which none has been tracked


@dataclass
class _Track:
    number: int = 0  # none yet
    sightings: int = 0
    last_frame: int = 0
    votes: Counter[str] = field(default_factory=Counter)


class Tracker:
    """Numbers run from 1, over all scenes. An object keeps its number if the detector wavers about its class."""

    def __init__(self) -> None:
        if not find_spec("trackforge"):
            raise UserError("Tracking needs one more package: pip install trackforge")
        self._tracks: defaultdict[int, _Track] = defaultdict(_Track)
        self._gone: Counter[str] = Counter()
        self._numbers = itertools.count(1)
        self._frame = self._fruitless_frames = 0
        self._start(None)

    def update(self, found: Detections, scene: object = None) -> Detections:
        """Those of the next frame's detections that belong to a track. No track goes on into another `scene`."""
        if scene != self._scene:
            self._start(scene)
        self._frame += 1
        boxes = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]])
        kept = np.array(cv2.dnn.NMSBoxes(boxes.tolist(), found.scores.tolist(), 0, SAME_OBJECT_IOU), int)
        found, boxes = found[kept], boxes[kept]
        given = list(zip(boxes.tolist(), found.scores.tolist(), found.classes.tolist(), strict=True))
        numbers, names = np.zeros(len(found), int), found.names
        for key, *_, row in self._bytetrack.update(given):
            assert row is not None  # ByteTrack gives only the tracks that it has just seen
            track = self._tracks[key]
            track.sightings, track.last_frame = track.sightings + 1, self._frame
            track.votes[names[row]] += 1
            if track.sightings == SIGHTINGS:
                track.number = next(self._numbers)
            numbers[row] = track.number
        self._forget(self._frame - FORGOTTEN_AFTER)

        if len(found) and not self._tracks and not self._gone:
            self._fruitless_frames += 1
            if self._fruitless_frames == PATIENCE:
                logger.warning(
                    "No detection has yet scored enough to start a track. A model from HSD 0.5 or earlier has raw "
                    "scores, which run low: train it again."
                )
        return replace(found, tracks=numbers)[numbers > 0]

    def counts(self) -> Counter[str]:
        """The objects so far, each under the class that it was given most often."""
        return self._gone + Counter(track.votes.most_common()[0][0] for track in self._tracks.values() if track.number)

    def _start(self, scene: object) -> None:
        from trackforge import BYTETRACK

        self._forget(self._frame)
        self._bytetrack, self._scene = BYTETRACK(), scene

    def _forget(self, last_frame: int) -> None:
        for key in [key for key, track in self._tracks.items() if track.last_frame <= last_frame]:
            if (track := self._tracks.pop(key)).number:
                self._gone[track.votes.most_common()[0][0]] += 1
