"""`hsd label` from end to end, with a teacher that finds squares of pure red and pure blue."""

import json
import os
import sys
import zipfile

import cv2
import numpy as np
import pytest

import hsd
from hsd.cli import main
from hsd.data import load_dataset, load_split
from tiny import write_video

CHANNELS = {"red": 2, "blue": 0}


class ColourRunner:
    batch_size = 1
    calls, stop_after = 0, None

    def __init__(self, teacher, names):
        self.names = names

    def __call__(self, images, _least_score):
        if ColourRunner.calls == ColourRunner.stop_after:
            raise KeyboardInterrupt
        ColourRunner.calls += 1
        rows = np.zeros((1, 8, 6), np.float32)
        for index, name in enumerate(self.names):
            x, y, width, height = cv2.boundingRect(np.uint8(images[0][..., CHANNELS.get(name, 1)] > 200))
            rows[0, index] = [x, y, x + width, y + height, 0.7, index] if width else [0, 0, 9, 9, 0.06, index]
        return rows[..., :4], rows[..., 4], rows[..., 5].astype(int)


@pytest.fixture
def teacher(monkeypatch):
    monkeypatch.setattr("hsd.inference.runtimes.teacher.TeacherRunner", ColourRunner)
    monkeypatch.setattr(ColourRunner, "calls", 0)
    return ColourRunner


@pytest.fixture
def photos(tmp_path):
    """Six pictures, with a red square at x = 10 times their number, and a blue one in the odd ones."""
    (folder := tmp_path / "photos").mkdir()
    for number in range(6):
        image = np.random.default_rng(number).integers(0, 100, (120, 170, 3), np.uint8)
        image[20:50, 10 * number : 10 * number + 30] = 0, 0, 255
        image[70:100, 100:140] = 255 * (number % 2), 0, 0
        cv2.imwrite(str(folder / f"photo {number}.png"), image)
    return folder


def label(source, output, *flags, names=("red", "blue")):
    who = [] if "--model" in flags else ["--names", *names]
    return main(["label", str(source), *who, "--output", str(output), *map(str, flags)])


def boxes_in(data):
    dataset = load_split(data, "all")
    return {
        record.name: sorted(
            (dataset.class_names[index], *box.round(1).tolist())
            for index, box in zip(record.classes, record.boxes, strict=True)
        )
        for record in dataset.splits["all"]
    }


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_names_give_a_data_set_that_trains(teacher, photos, tmp_path, capsys):
    assert label(photos, tmp_path / "out") == 0
    assert "warning" not in capsys.readouterr().err
    boxes = boxes_in(tmp_path / "out")
    assert boxes["photo 2.png"] == [("red", 20, 20, 50, 50)]
    assert boxes["photo 3.png"] == [("blue", 100, 70, 140, 100), ("red", 30, 20, 60, 50)]
    dataset = load_dataset(tmp_path / "out")
    assert [record.is_model_labelled for records in dataset.splits.values() for record in records] == [True] * 6
    assert {problem.kind for problem in dataset.problems} <= {"rare class"}
    assert cv2.imread(str(tmp_path / "out/contact_sheet.jpg")) is not None


def test_it_names_what_the_teacher_does_not_know(teacher, photos, tmp_path, capsys):
    assert label(photos, tmp_path / "out", names=["red", "platelet"]) == 0
    assert "does not know 'platelet', or" in capsys.readouterr().err
    assert load_split(tmp_path / "out", "all").class_names == ["red"]


def test_a_long_run_warns_early(teacher, photos, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("hsd.labelling.run.EARLY_WARNING", 2)
    monkeypatch.setattr(teacher, "stop_after", 3)
    assert label(photos, tmp_path / "out", names=["platelet"]) == 130
    assert "does not know 'platelet'" in capsys.readouterr().err


def test_it_resumes_without_looking_twice(teacher, photos, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(teacher, "stop_after", 4)
        assert label(photos, tmp_path / "out") == 130
    with (tmp_path / "out/.labelling.jsonl").open("a") as journal:
        journal.write('{"found": [[1, ')
    assert label(photos, tmp_path / "out") == 0 and teacher.calls == 6
    assert label(photos, tmp_path / "whole") == 0
    assert boxes_in(tmp_path / "out") == boxes_in(tmp_path / "whole")


def test_a_picture_that_is_replaced_before_it_is_written_is_looked_at_again(teacher, photos, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(teacher, "stop_after", 4)
        label(photos, tmp_path / "out")
    (photos / "photo 4.png").replace(photos / "photo 0.png")
    os.utime(photos / "photo 0.png", (0, 0))
    assert label(photos, tmp_path / "out") == 0
    assert boxes_in(tmp_path / "out")["photo 0.png"] == [("red", 40, 20, 70, 50)]


def test_a_second_run_only_adds(teacher, photos, tmp_path):
    output, late = photos / "labels", (photos / "photo 5.png").rename(tmp_path / "late.png")
    label(photos, output)
    corrected = output / "images/photo 1.json"
    corrected.write_text(corrected.read_text().replace('"blue"', '"navy"'))
    for path in output.glob("images/photo 2.*"):
        path.unlink()
    before = contents(output)
    assert label(photos, output) == 0 and contents(output) == before

    late.rename(photos / "late.png")
    assert label(photos, output) == 0
    after = contents(output)
    assert [path.name for path in before if before[path] != after[path]] == [".labelling.jsonl"]
    assert {path.name for path in after.keys() - before.keys() if path.parent.name} == {"late.png", "late.json"}
    assert len(json.loads((output / "for-label-studio-2.json").read_bytes())) == 1


@pytest.mark.parametrize("flags", [None, ["--threshold", 0.5], ["--names", "green"]])
def test_it_refuses_a_folder_with_other_labels(flags, teacher, photos, tmp_path, capsys):
    if flags:
        label(photos, tmp_path / "out")
    output = tmp_path / "out" if flags else photos
    before = contents(output)
    assert label(photos, output, *flags or []) == 2
    assert "Give --output a new folder" in capsys.readouterr().err and contents(output) == before


def test_a_bad_file_is_named_and_the_rest_are_labelled(teacher, photos, tmp_path, capsys):
    (photos / "broken.jpg").write_bytes(b"no picture")
    assert label(photos, tmp_path / "out") == 2
    assert capsys.readouterr().err.count("error: ") == 1 and len(boxes_in(tmp_path / "out")) == 6


@pytest.mark.parametrize("flags", [["--pick", 0], ["--tile", 2], ["--threshold", 30], ["--names", " "]])
def test_mistaken_flags_write_nothing(flags, teacher, photos, tmp_path):
    assert label(photos, tmp_path / "out", *flags) == 2 and not (tmp_path / "out").exists()


def test_without_the_extra_it_says_what_to_install(photos, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert label(photos, tmp_path / "out") == 2
    assert "pip install" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_tiles_are_merged(teacher, photos, tmp_path):
    assert label(photos / "photo 4.png", tmp_path / "out", "--tile", 120, names=["red"]) == 0
    assert teacher.calls == 2 and boxes_in(tmp_path / "out") == {"photo 4.png": [("red", 40, 20, 70, 50)]}


def test_a_video_gives_each_view_once_and_skip_knows_its_frames(teacher, pictures, tmp_path):
    write_video(tmp_path / "clip.avi", [path for path in pictures[:3] for _ in range(4)])
    assert label(tmp_path / "clip.avi", tmp_path / "first", "--pick", 2) == 0
    assert label(tmp_path / "clip.avi", tmp_path / "rest", "--skip", tmp_path / "first") == 0
    names = [*boxes_in(tmp_path / "first"), *boxes_in(tmp_path / "rest")]
    assert sorted(names) == ["clip-000000.jpg", "clip-000004.jpg", "clip-000008.jpg"]


def test_the_files_for_cvat_and_label_studio_read_back(teacher, photos, tmp_path):
    output = tmp_path / "out"
    label(photos, output, names=["red", '<b> & "c"', "blue"])
    expected = boxes_in(output)
    zipfile.ZipFile(output / "for-cvat.zip").extractall(output)
    assert boxes_in(output / "annotations.xml") == expected

    tasks = json.loads((output / "for-label-studio.json").read_bytes())
    accepted = [{"data": task["data"], "annotations": task["predictions"]} for task in tasks]
    (output / "export.json").write_text(json.dumps(accepted))
    assert boxes_in(output / "export.json") == expected
    assert 'value="&lt;b&gt; &amp; &quot;c&quot;"' in (output / "for-label-studio.xml").read_text()


def test_a_model_labels_as_it_predicts(model, pictures, tmp_path):
    assert label(pictures[0].parent, tmp_path / "out", "--model", model) == 0
    boxes = boxes_in(tmp_path / "out")
    found = hsd.load(model)(pictures)
    assert sum(map(len, found)) > 5
    for picture, own in zip(pictures, found, strict=True):
        assert [box[0] for box in boxes[picture.name]] == sorted(own.names)
        written = np.array([box[1:] for box in boxes[picture.name]]).reshape(-1, 4)
        np.testing.assert_allclose(np.sort(written, axis=0), np.sort(own.boxes, axis=0), atol=0.5)


def test_picking_passes_over_training_pictures_and_can_be_topped_up(model, scenes, tmp_path):
    source = scenes / "*/*-0000[0-5].jpg"
    assert label(source, tmp_path / "out", "--model", model, "--pick", 3) == 0
    first = set(boxes_in(tmp_path / "out"))
    assert label(source, tmp_path / "out", "--model", model, "--pick", 5) == 0
    more = set(boxes_in(tmp_path / "out"))
    assert (len(first), len(more)) == (3, 5) and all(name.startswith("val") for name in more)
