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
    tracker = Tracker()
    steps = [(0.9, 1), (0.9, 0), (0.2, 0), (0.2, 1), (0.9, 0)]
    assert [tracker.update(one(n, *step)).tracks.tolist() for n, step in enumerate(steps)] == [[], [1], [1], [1], [1]]
    assert tracker.counts() == {"a": 1}


def test_an_object_found_as_two_classes_is_one():
    tracker, boxes = Tracker(), np.array([[0.0, 0, 20, 20], [1, 0, 21, 20]])
    for _ in range(3):
        tracker.update(hsd.Detections(boxes, np.array([0.9, 0.8]), np.array([1, 0]), "ab"))
    assert tracker.counts() == {"b": 1}


def test_objects_that_have_gone_are_counted_and_not_kept():
    tracker = Tracker()
    for frame in range(1000):
        tracker.update(one(50 * (frame // 2)))
    assert tracker.counts() == {"a": 500} and len(tracker._tracks) < 60


def test_scores_too_low_to_track_are_named(video, caplog):
    assert not any(blob_detector(0.4).stream(video, track=True))
    assert caplog.text.count("start a track") == 1
