"""Thresholds, groups and parts, frames, and picking."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from hsd.data.pictures.sources import Frame
from hsd.detections import Detections
from hsd.labelling.frames import distinct_frames
from hsd.labelling.picking import pick
from hsd.labelling.selection import FLOOR, KNOWN_PEAK, peaks, thresholds_for, without_groups_and_parts

LEFT, RIGHT, BOTH = [0, 0, 40, 40], [50, 0, 90, 40], [0, 0, 90, 40]


def detections(scores, classes=None, boxes=None):
    boxes = np.array(boxes or [LEFT] * len(scores), float).reshape(-1, 4)
    return Detections(boxes, np.array(scores, float), np.array(classes or [0] * len(scores), int), "abc")


def test_each_class_has_its_own_threshold_and_a_rare_one_is_known():
    found = [detections([0.8, 0.02, 0.06], [0, 1, 2])] * 99 + [detections([0.5], [1])]
    assert (peaks(found, 3) >= KNOWN_PEAK).tolist() == [True, True, False]
    common, rare, unknown = thresholds_for(peaks(found, 3))
    assert 0.8 > common > rare > unknown == FLOOR


@pytest.mark.parametrize(
    ("boxes", "scores", "classes", "kept"),
    [
        pytest.param([BOTH, LEFT, RIGHT], [0.7, 0.5, 0.4], None, [LEFT, RIGHT], id="group"),
        pytest.param([BOTH, LEFT, RIGHT], [0.9, 0.3, 0.3], None, [BOTH], id="weak parts"),
        pytest.param([BOTH, LEFT, [5, 5, 20, 20]], [0.7, 0.6, 0.5], None, [BOTH], id="nested parts"),
        pytest.param([BOTH, LEFT, RIGHT], [0.7, 0.5, 0.4], [0, 1, 1], [BOTH, LEFT, RIGHT], id="other class"),
        pytest.param([], [], None, [], id="nothing"),
    ],
)
def test_groups_and_parts(boxes, scores, classes, kept):
    assert without_groups_and_parts(detections(scores, classes, boxes)).boxes.tolist() == kept


def kept_frames(images):
    frames = (Frame(Path("clip.mp4"), image, number, number / 5) for number, image in enumerate(images))
    return [frame.number for frame in distinct_frames(frames)]


def test_a_fixed_camera_gives_a_frame_a_second_while_something_moves(pictures):
    view, rng = cv2.imread(str(pictures[0])), np.random.default_rng(0)
    images = [(view + rng.normal(0, 4, view.shape)).clip(0, 255).astype(np.uint8) for _ in range(30)]
    for number in range(12, 20):
        images[number][50:60, 6 * number : 6 * number + 10] = 255
    assert kept_frames(images) == [0, 12, 17]


def test_a_cut_is_taken_at_once_but_not_a_return_or_more_darkness(pictures):
    first, second = (cv2.imread(str(path)) for path in pictures[:2])
    assert kept_frames([first, second, first, second]) == [0, 1]
    assert kept_frames([np.zeros_like(first)] * 12) == [0]


def picked(scores, looks, count, labelled=()):
    found = [detections([score]) for score in scores]
    is_labelled = np.isin(np.arange(len(scores)), labelled)
    return pick(found, np.array(looks, float), np.full(3, 0.3), is_labelled, count)


def test_of_equally_distinct_pictures_the_one_nearest_the_threshold_is_picked():
    assert picked([0.36, 0.3, 0.4, 0.38], np.eye(4), 1) == [1]


def test_picks_are_unlike_each_other_and_unlike_what_is_labelled():
    scores, looks = [0.3] * 4 + [0.6] * 2, [[0]] * 4 + [[100]] * 2
    assert [row < 4 for row in picked(scores, looks, 2)] == [True, False]
    assert picked(scores, looks, 1, labelled=[0])[0] >= 4


def test_identical_pictures_still_fill_the_count():
    assert len(set(picked([0.5] * 5, [[1]] * 5, 3))) == 3
    assert sorted(picked([0.5] * 3, [[1]] * 3, 9, labelled=[1])) == [0, 2]
