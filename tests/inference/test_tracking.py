import csv
import json

import numpy as np
import pytest

import hsd
from blobs import blob_detector, write_crossing
from hsd.cli import main
from hsd.inference.tracking import Tracker


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_crossing(tmp_path_factory.mktemp("video") / "crossing.mp4")


@pytest.fixture
def predict(monkeypatch):
    monkeypatch.setattr("hsd.inference.load", lambda *_: blob_detector())
    return lambda *words: main(["predict", *map(str, words)])


GREY = np.full((20, 400, 3), 128, np.uint8)


def one(left, score=0.9, class_index=0):
    return hsd.Detections(np.array([[left, 0.0, left + 20, 20]]), np.array([score]), np.array([class_index]), "ab")


def test_objects_are_counted_and_numbered_over_all_videos(predict, video, tmp_path, capsys):
    (tmp_path / "copy.mp4").write_bytes(video.read_bytes())
    assert predict(video, tmp_path / "copy.mp4", "--track", "--json") == 0
    printed = capsys.readouterr()
    tracks = [item["track"] for line in printed.out.splitlines() for item in json.loads(line)["detections"]]
    assert set(tracks) == set(range(1, 13)) and "12 objects in 220 images: 8 small, 4 large." in printed.err


def test_every_and_classes_and_a_row_for_each_frame(predict, video, tmp_path, capsys):
    words = ["--track", "--every", 2, "--classes", "large", "--format", "csv,drawn", "--output", tmp_path]
    assert predict(video, *words) == 0 and "2 objects in 55 images: 2 large." in capsys.readouterr().err
    rows = list(csv.DictReader((tmp_path / "detections.csv").read_text("utf-8-sig").splitlines()))
    assert {(int(row["frame"]), float(row["seconds"])) for row in rows} == {(n, n / 25) for n in range(0, 110, 2)}
    assert {(row["name"], row["track"]) for row in rows} == {("", ""), ("large", "1"), ("large", "2")}


@pytest.mark.parametrize(
    ("words", "message"), [(["--classes", "lage"], "such as large"), (["--every", 0], "1 or more")]
)
def test_mistakes_are_named_before_anything_is_written(words, message, predict, video, tmp_path, capsys):
    assert predict(video, *words, "--output", tmp_path / "out") == 2 and message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_list_of_a_videos_results_does_not_hold_the_video(video):
    detector = blob_detector()
    results = list(detector.stream(video, every=2, track=True))
    assert [(found.frame, found.source) for found in results] == [(n, str(video)) for n in range(0, 110, 2)]
    assert {track for found in results for track in found.tracks} == set(range(1, 7))
    assert results[-1].draw().size == (160, 96)
    with pytest.raises(hsd.UserError, match="do not hold their picture"):
        results[0].draw()


def test_a_track_lasts_through_weak_scores_and_a_wavering_class():
    tracker = Tracker(np.full(2, 0.5))
    steps = [(0.9, 1), (0.9, 0), (0.9, 0), (0.2, 0), (0.2, 1), (0.9, 0)]
    tracks = [tracker.update(one(n, *step), GREY).tracks.tolist() for n, step in enumerate(steps)]
    assert tracks == [[], [], [1], [1], [1], [1]] and tracker.counts() == {"a": 1}


def test_an_object_found_as_two_classes_is_one():
    tracker, boxes = Tracker(np.full(2, 0.5)), np.array([[0.0, 0, 20, 20], [1, 0, 21, 20]])
    for _ in range(5):
        tracker.update(hsd.Detections(boxes, np.array([0.9, 0.8]), np.array([1, 0]), "ab"), GREY)
    assert tracker.counts() == {"b": 1}


@pytest.mark.parametrize(("second", "numbers"), [((0, 0, 255), [1]), ((255, 0, 0), [2])], ids=["alike", "unlike"])
def test_an_object_of_another_colour_does_not_take_over_a_number(second, numbers):
    tracker = Tracker(np.full(2, 0.5))
    for left, colour in [(0, (0, 0, 255))] * 5 + [(10, second)] * 3:
        found = tracker.update(one(left), np.full_like(GREY, colour))
    assert found.tracks.tolist() == numbers


def test_objects_that_have_gone_are_counted_and_not_kept():
    tracker = Tracker(np.full(2, 0.5))
    for frame in range(1500):
        tracker.update(one(25 * (frame // 3 % 15)), GREY)
    assert tracker.counts() == {"a": 500} and len(tracker._tracks) < 60


@pytest.mark.parametrize(
    ("score", "thresholds", "threshold", "objects"),
    [
        (0.06, [0.05, 0.05], None, 6),
        (0.4, [0.3, 0.5], None, 4),
        (0.9, [0.95, 0.95], None, 0),
        (0.4, [0.5, 0.5], 0.0, 6),
        (0.4, [0.3, 0.3], 0.5, 0),
    ],
)
def test_what_would_be_reported_is_what_is_tracked(score, thresholds, threshold, objects, video):
    detector = blob_detector(score)
    detector.thresholds = thresholds
    assert len({track for found in detector.stream(video, threshold, track=True) for track in found.tracks}) == objects


def test_boxes_of_no_size_and_pictures_that_are_views_are_tracked():
    tracker, boxes = Tracker(np.full(2, 0.5)), np.array([[0.0, 0, 20, 20], [400, 20, 400, 20], [50, 5, 50, 5]])
    for _ in range(5):
        found = tracker.update(hsd.Detections(boxes, np.full(3, 0.9), np.zeros(3, int), "ab"), GREY[::-1, :, ::-1])
    assert found.tracks.tolist() == [1]
