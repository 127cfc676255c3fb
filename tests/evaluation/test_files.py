"""Detections read from files, and result files written for the servers."""

import json

import pytest

from evaluation.builders import dataset, found, record
from hsd.cli import main
from hsd.errors import UserError
from hsd.evaluation import read_detections, write_server_results

DATA = dataset(
    record(name="one.jpg", path="/data/val/one.jpg", image_id=7),
    record(name="café 2.jpg", path=None, image_id=0),
    names=["cat", "dog"],
    ids={"cat": 3, "dog": 0},
)
DOG = {"box": [1, 2, 11, 22], "score": 0.5, "name": "dog"}
LINES = "\n".join(
    map(json.dumps, [{"image": "one.jpg", "detections": []}, {"image": "café 2.jpg", "detections": [DOG]}])
)
RESULT = {"image_id": 0, "category_id": 0, "bbox": [1, 2, 10, 20], "score": 0.5}
SCORED_SET = {
    "images": [{"id": 7, "file_name": "café 2.jpg"}],
    "categories": [{"id": 3, "name": "dog"}],
    "annotations": [RESULT | {"image_id": 7, "category_id": 3}],
}


def read(tmp_path, content, data=DATA):
    path = tmp_path / "found.json"
    path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return [own.to_json() for own in read_detections(path, data, "val")]


def lines(*images):
    return [{"image": image, "detections": [DOG | {"score": (n + 1) / 10}]} for n, image in enumerate(images)]


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\ufeff" + LINES.replace("\n", "\r\n\r\n") + "\r\n",
        json.dumps({"image": "C:\\photos\\cafe\u0301 2.JPG", "detections": [DOG]}, indent=2),
        LINES.replace('"dog"', '" dog "').replace('.jpg"', '.jpg "'),
        [RESULT],
        [{"image_id": "0", "category_id": 0.0, "bbox": ["1", "2", "10.0", "20"], "score": "0.5"}],
        SCORED_SET,
    ],
)
def test_every_form_gives_the_same_detections(tmp_path, content):
    assert read(tmp_path, content) == [[], [DOG]]


def test_an_empty_list_is_no_detections(tmp_path):
    assert read(tmp_path, []) == [[], []]


def test_folders_tell_equal_file_names_apart(tmp_path, caplog):
    assert read(tmp_path, lines("train/one.jpg", "val/one.jpg"))[0] == [DOG | {"score": 0.2}]
    assert "train/one.jpg" in caplog.text
    twins = dataset(record(name="a/1.jpg", path=None), record(name="b/1.jpg", path=None), names=["dog"])
    assert [len(own) for own in read(tmp_path, lines("photos/b/1.jpg"), twins)] == [0, 1]
    with pytest.raises(UserError, match=r"could be 'a/1\.jpg' or 'b/1\.jpg'"):
        read(tmp_path, lines("1.jpg"), twins)


def test_unknown_category_ids_are_warned_of(tmp_path, caplog):
    read(tmp_path, [RESULT, RESULT | {"category_id": 1}])
    assert "no category with id '1'" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (LINES + "\n{", "not valid JSON.*line 3"),
        ("[" * 200_000, "not valid JSON"),
        ("\n", "is empty"),
        ([1, 2], "not laid out"),
        ([RESULT | {"bbox": [1, 2, 3]}], "finite numbers: four"),
        ([RESULT | {"score": float("nan")}], "score nan"),
        ([RESULT | {"image_id": 99}], "none of its images"),
        (SCORED_SET | {"annotations": [{"image_id": 7, "category_id": 3, "bbox": [1, 2, 3, 4]}]}, "no 'score'"),
        (SCORED_SET | {"categories": [{"id": 3, "name": "fox"}]}, "share no name"),
        (SCORED_SET | {"categories": []}, "category_id '3'"),
        (lines("one.jpg", "one.jpg"), "listed twice"),
        (lines("a/one.jpg", "b/one.jpg"), "could both be"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, content, cause):
    with pytest.raises(UserError, match=rf"found\.json.*{cause}"):
        read(tmp_path, content)


def test_coco_results_need_labels_with_ids(tmp_path):
    with pytest.raises(UserError, match="labels have no ids"):
        read(tmp_path, [RESULT], dataset(record()))


def test_voc_results_are_one_file_a_class_and_stay_in_their_folder(tmp_path):
    names = ["cat", "../dog"]
    data = dataset(record(name="2008_000001.jpg"), names=names)
    folder = write_server_results(data, "val", [found([1, 2, 30.5, 40], [0.25], names=names)], tmp_path)
    assert {path.name: path.read_text() for path in (folder / "VOC2012/Main").iterdir()} == {
        "comp4_det_val_cat.txt": "2008_000001 0.250000 1.00 2.00 30.50 40.00\n",
        "comp4_det_val_..%2Fdog.txt": "",
    }


def test_a_split_with_no_labels_gives_server_files_but_never_in_the_data_folder(tmp_path, monkeypatch, capsys):
    (tmp_path / "data").mkdir()
    images = [{"id": 7, "file_name": "café 2.jpg", "width": 64, "height": 48}]
    (tmp_path / "data/info.json").write_text(json.dumps({"images": images, "categories": [{"id": 18, "name": "dog"}]}))
    (tmp_path / "found.json").write_text(LINES)
    monkeypatch.chdir(tmp_path)
    command = ["eval", "--data", "data/info.json", "--detections", "found.json", "--json"]

    assert main(command) == 0
    written = tmp_path / json.loads(capsys.readouterr().out)["results"]
    assert json.loads(written.read_text()) == [RESULT | {"image_id": 7, "category_id": 18}]
    assert main([*command, "--output", "data"]) == 2
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["info.json"]
