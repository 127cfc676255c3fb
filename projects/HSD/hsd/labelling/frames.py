"""The frames of a video that show something new."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby

import cv2
import numpy as np

from ..data.checks.likeness import SIDE, differences
from ..data.pictures.sources import Frame

# A frame is a near-copy unless this share of a small version of it has changed by more than noise does.
CHANGED_SHARE, NOISE_LEVELS, SMALL_SIDE = 0.002, 16, 4 * SIDE
# Within a shot, frames are at least this far apart. One that `differences` puts above `NEW_SHOT` need not wait.
LEAST_SECONDS, NEW_SHOT = 1.0, 0.5
REMEMBERED_FRAMES = 64


def distinct_frames(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Every picture and page, and the frames of each video less their near-copies."""
    for _, own in groupby(frames, lambda frame: frame.source):
        kept: deque[np.ndarray] = deque(maxlen=REMEMBERED_FRAMES)
        last_seconds = 0.0
        for frame in own:
            if frame.seconds is not None:
                small = cv2.resize(frame.image, (SMALL_SIDE, SMALL_SIDE), interpolation=cv2.INTER_AREA)
                is_due = not kept or frame.seconds - last_seconds >= LEAST_SECONDS or _is_new_shot(kept[-1], small)
                if not is_due or any(_is_near_copy(earlier, small) for earlier in reversed(kept)):
                    continue
                kept.append(small)
                last_seconds = frame.seconds
            yield frame


def _is_near_copy(first: np.ndarray, second: np.ndarray) -> bool:
    """By single pixels, since to a fixed camera one small object is all the news."""
    return bool(np.mean(cv2.absdiff(first, second).max(axis=2) > NOISE_LEVELS) < CHANGED_SHARE)


def _is_new_shot(first: np.ndarray, second: np.ndarray) -> bool:
    greys = (cv2.cvtColor(small, cv2.COLOR_BGR2GRAY) for small in (first, second))
    thumbnails = np.stack([cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for grey in greys])
    # `differences` calls a picture with no detail, such as a dark room, unlike any other.
    return bool(thumbnails[1].std() > 1 and differences(thumbnails, np.array([[0, 1, 0]]))[0] > NEW_SHOT)
