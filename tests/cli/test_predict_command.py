"""`hsd predict` on real sources, and what it writes."""

import csv
import json
import resource
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

import hsd
from hsd.cli import main
from hsd.data import load_split
from hsd.inference.model_file import read_model_file
from tiny import write_video


def predict(model, *words):
    return main(["predict", "--model", str(model), "--threshold", "0.1", *map(str, words)])


@pytest.fixture
def namesakes(pictures, tmp_path):
    folder = tmp_path / "in"
    for name, picture in zip(["a/x.jpg", "b/x.jpg", "b/x.png"], pictures, strict=False):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / name), cv2.imread(str(picture)))
    return folder


def test_nothing_collides_and_nothing_is_overwritten(model, namesakes):
    before = {path: path.read_bytes() for path in namesakes.rglob("*.*")}
    assert predict(model, f"{namesakes}/**/x.*", "--output", namesakes / "a") == 0
    assert all(path.read_bytes() == contents for path, contents in before.items())
    names = {path.name for path in (namesakes / "a").iterdir()}
    assert names == {"x.jpg", "x-2.jpg", "x-3.jpg", "x-4.jpg", "detections.jsonl"}


def test_a_bad_file_is_named_and_the_rest_go_on(model, namesakes, capfd, monkeypatch):
    monkeypatch.chdir(namesakes)
    for name in ("a/broken.jpg", "a/broken.mp4"):
        (namesakes / name).write_text("not a picture")
    assert predict(model, ".", "absent.jpg", "--json") == 2
    printed = capfd.readouterr()
    assert [json.loads(line)["image"] for line in printed.out.splitlines()] == ["a/x.jpg", "b/x.jpg", "b/x.png"]
    assert all(name in printed.err for name in ("broken.jpg", "broken.mp4", "absent.jpg"))
    assert not (namesakes / "runs").exists()


def test_a_video_gives_a_drawn_video_and_a_line_a_frame(model, pictures, tmp_path):
    write_video(tmp_path / "clip.avi", pictures)
    assert predict(model, tmp_path / "clip.avi", "--output", tmp_path) == 0
    drawn = cv2.VideoCapture(str(tmp_path / "clip.mp4"))
    assert (drawn.get(cv2.CAP_PROP_FRAME_COUNT), drawn.get(cv2.CAP_PROP_FPS)) == (10, 10)
    lines = [json.loads(line) for line in (tmp_path / "detections.jsonl").read_text().splitlines()]
    assert [line["frame"] for line in lines] == list(range(10)) and any(line["detections"] for line in lines)
    assert [line["seconds"] for line in lines] == [number / 10 for number in range(10)]


def test_each_page_of_a_deep_tiff_is_answered_like_its_array(model, pictures, tmp_path):
    pages = [cv2.imread(str(picture)).astype(np.uint16) + 8000 for picture in pictures[:3]]
    cv2.imwritemulti(str(tmp_path / "scan.tif"), pages)
    assert predict(model, tmp_path / "scan.tif", "--output", tmp_path, "--format", "drawn,jsonl,voc") == 0
    lines = [json.loads(line) for line in (tmp_path / "detections.jsonl").read_text().splitlines()]
    detector = hsd.load(model)
    assert [line.pop("frame") for line in lines] == [0, 1, 2] and lines[0].keys() == {"image", "detections"}
    for line, found in zip(lines, detector(pages, 0.1), strict=True):
        np.testing.assert_allclose([item["box"] for item in line["detections"]], found.boxes, atol=0.02)
    for folder in (tmp_path, tmp_path / "voc/images"):
        assert sorted(path.name for path in folder.glob("*.jpg")) == [f"scan-00000{n}.jpg" for n in range(3)]


def test_a_number_is_a_camera(model, pictures, tmp_path, monkeypatch, capsys):
    write_video(tmp_path / "view.avi", pictures[:2])
    capture = cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: capture({3: str(tmp_path / "view.avi")}[index]))
    assert predict(model, 3, "--json") == 0
    assert [json.loads(line)["frame"] for line in capsys.readouterr().out.splitlines()] == [0, 1]


@pytest.mark.parametrize("kind", ["coco", "voc", "yolo"])
def test_labels_are_read_back(kind, model, namesakes, tmp_path):
    assert predict(model, namesakes, "--output", tmp_path / "out", "--format", kind, "--threshold", 0.04) == 0
    shutil.rmtree(namesakes)
    dataset, detector = load_split(tmp_path / "out", "all"), hsd.load(model)
    assert len(dataset.splits["all"]) == 3
    for record in dataset.splits["all"]:
        found = detector(record.path, threshold=0.04)
        assert len(found) and [dataset.class_names[index] for index in record.classes] == found.names
        np.testing.assert_allclose(record.boxes, found.boxes, atol=0.02)


def test_names_stay_text_in_csv(model, pictures, tmp_path, monkeypatch):
    stored = read_model_file(model)
    stored.architecture = replace(stored.architecture, class_names=["=1+1", "<script>", "+a,b", '@"c"', "-猫"])
    stored.save(tmp_path / "model.pth")
    monkeypatch.chdir(tmp_path)
    shutil.copy(pictures[0], "=cmd.jpg")
    assert predict("model.pth", "=cmd.jpg", *pictures, "--format", "csv,drawn", "--threshold", "0") == 0
    with open("runs/predictions/detections.csv", encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert rows[0]["image"] == "'=cmd.jpg"
    assert {row["name"] for row in rows} == {"'=1+1", "<script>", "'+a,b", '\'@"c"', "'-猫"}


@pytest.mark.parametrize(
    "words",
    [
        ["train", "--config-file", "a", "--config-file", "b"],
        ["eval", "--data", "d", "--detections", "a", "--detections", "b"],
        ["eval", "--data", "d", "--model", "m", "--split", "a", "--split", "b"],
        ["export", "--output", "o.onnx", "--model", "a", "--model", "b"],
        ["predict", "p", "--model", "a", "--model", "b"],
    ],
    ids=" ".join,
)
def test_two_inputs_for_one_flag_are_refused(words, capsys):
    with pytest.raises(SystemExit) as refusal:
        main(words)
    assert refusal.value.code == 2 and "both a and b" in capsys.readouterr().err


def test_a_flag_that_takes_a_list_takes_both(model, pictures, tmp_path):
    assert predict(model, pictures[0], "--output", tmp_path, "--format", "csv", "--format", "jsonl,csv") == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["detections.csv", "detections.jsonl"]


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("drawn", ".jpg"),
        ("video", "clip.mp4"),
        ("jsonl", "detections.jsonl"),
        ("csv", "detections.csv"),
        ("voc", ".jpg"),
    ],
)
def test_a_full_disk_names_the_file_and_leaves_no_half_of_one(kind, name, model, pictures, tmp_path, capsys):
    write_video(tmp_path / "clip.avi", pictures)
    words = [tmp_path / "clip.avi", "--format", "drawn"] if kind == "video" else [*pictures, "--format", kind]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1500, limits[1]))
    try:
        status = predict(model, *words, "--threshold", 0.02, "--output", tmp_path / "out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 2 and f"{name} could not be written" in capsys.readouterr().err
    left = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert all(path.name == name and path.read_bytes()[-1:] in (b"", b"\n") for path in left)
