"""From a teacher's detections to labels, with nobody's labels to set a threshold by.

C is the number of classes, and D that of a picture's detections.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..data.measures import box_areas
from ..detections import Detections

# A class's threshold is this share of its peak, but no less than the floor.
PEAK_SHARE, FLOOR = 0.3, 0.1
# Under a lower peak, the floor cuts off most of a class: the teacher hardly knows the name, or no picture shows it.
KNOWN_PEAK = FLOOR / PEAK_SHARE
# A box holds another if it covers this share of it.
INSIDE = 0.8
# A box is around a group if it holds two of its class that have this share of its score.
MEMBER_SHARE = 0.5


def peaks(found: Sequence[Detections], class_count: int) -> np.ndarray:
    """(C,) what a clear example of each class scores. Only pictures that seem to have it count, as it may be rare."""
    best = np.zeros((len(found), class_count))
    for row, own in zip(best, found, strict=True):
        np.maximum.at(row, own.classes, own.scores)
    return np.array([np.quantile(own[own >= FLOOR], 0.9) if own.max() >= FLOOR else own.max() for own in best.T])


def thresholds_for(class_peaks: np.ndarray) -> np.ndarray:
    return np.maximum(PEAK_SHARE * class_peaks, FLOOR)


def without_groups_and_parts(found: Detections) -> Detections:
    """Drop a box around several objects of its class, and then one inside a better box of its class."""
    boxes, scores, areas = found.boxes, found.scores, box_areas(found.boxes)
    sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
    holds = sides.clip(0).prod(axis=2) >= INSIDE * areas  # (D, D): the row's box holds the column's
    holds &= (areas[:, None] > areas) & (found.classes[:, None] == found.classes)
    members = holds & (scores >= MEMBER_SHARE * scores[:, None])
    # An animal's head inside its upper half is not two animals.
    is_group = (members & ~(members @ holds)).sum(axis=1) >= 2
    is_part = (holds & ~is_group[:, None] & (scores < scores[:, None])).any(axis=0)
    return found[~is_group & ~is_part]
