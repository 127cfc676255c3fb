"""Classes are renamed, merged and left out, and folders are joined, without editing any labels."""

import json
import shutil

import pytest

from hsd.cli import main
from hsd.data import load_dataset, load_split


def paths(dataset, split):
    return [record.path for record in dataset.splits[split]]


@pytest.mark.parametrize(
    ("classes", "names"),
    [
        ({"cat": "kitten"}, ["kitten", "dog"]),
        ({"cat": "dog", "dog": "cat"}, ["dog", "cat"]),
        ({"cat": "pet", "dog": "pet"}, ["pet", "pet"]),
        ({"cat": None}, [None, "dog"]),
    ],
)
def test_class_changes(data, format_name, classes, names):
    data.simple(format_name, data.labels())
    expected = {
        image: [(name, *box[1:]) for name, box in zip(names, boxes, strict=True) if name]
        for image, boxes in data.labels().items()
    }
    dataset = data.load(classes=classes)
    assert (data.contents(dataset), sorted(dataset.class_names)) == (expected, sorted(set(names) - {None}))
    assert data.contents(load_split(data.root, classes=classes)) == data.contents(dataset, "val")


def test_a_name_that_the_data_lacks_is_refused_but_one_split_may_lack_it(data):
    data.simple("voc", data.labels(), "train")
    data.simple("voc", {"v.jpg": [("dog", 1, 2, 3, 4)]}, "val")
    assert "no class called 'dgo' to leave out. Did you mean 'dog'?" in data.refusal(classes={"dgo": None})
    assert load_split(data.root, classes={"cat": None}).class_names == ["dog"]


def test_folders_are_joined_by_class_name_and_each_is_validated_on(data):
    data.simple("coco", data.labels("a"), "a/train")
    data.simple("coco", data.labels("v", 2), "a/val")
    data.simple("yolo", data.labels("b", 20), "b", ("bird", "dog", "cat"))
    data.simple("labelme", data.labels("c", 2), "c")
    folders = [data / name for name in "abca"]
    dataset = load_dataset(folders)
    assert dataset.class_names == ["cat", "dog", "bird"]
    assert data.contents(dataset) == data.labels("a") | data.labels("v", 2) | data.labels("b", 20) | data.labels("c", 2)
    assert {name[0] for name in data.contents(dataset, "val")} == set("vbc")
    assert len(paths(dataset, "train") + paths(dataset, "val")) == 29
    assert all(paths(load_split(folders, split), split) == paths(dataset, split) for split in ("train", "val"))
    assert len(load_split(folders, "all").splits["all"]) == 29


def test_copies_in_two_folders_stay_on_one_side(data):
    data.simple("voc", data.labels(count=20), "a")
    shutil.copytree(data / "a", data / "b")
    data.simple("voc", data.labels("new", 9), "b")
    dataset = load_dataset([data / "a", data / "b"])
    assert data.contents(dataset, "train").keys().isdisjoint(data.contents(dataset, "val"))


def test_labels_in_two_formats_may_share_a_folder_of_pictures(data):
    data.simple("yolo", data.labels("a"))
    data.simple("labelme", data.labels("b"))
    dataset = load_dataset([data / "labels/a0.txt", data / "labels/b0.json"])
    assert (data.contents(dataset), dataset.problems) == (data.labels("a") | data.labels("b"), [])
    assert len(paths(dataset, "train") + paths(dataset, "val")) == 10


def test_splits_that_are_given_one_by_one_keep_their_roles(data):
    for split in ("train", "valid", "test"):
        data.simple("voc", data.labels(split), split)
    folders = [data / split for split in ("test", "valid", "train")]
    dataset = load_dataset(folders)
    assert data.contents(dataset, "train") == data.labels("train")
    assert data.contents(dataset, "val") == data.contents(load_split(folders)) == data.labels("valid")
    assert data.contents(dataset, "test") == data.contents(load_split(folders, "test")) == data.labels("test")


def test_the_flags_of_check_and_eval(data, tmp_path, capsys):
    data.simple("voc", data.labels("a"), "a")
    data.simple("cvat", {"b.jpg": [("kitten", 1, 2, 30, 20)]}, "b")
    flags = [
        "--data",
        str(data / "a"),
        "--data",
        str(data / "b"),
        "--rename",
        "kitten=cat",
        "--leave-out",
        "dog",
        "--json",
    ]
    assert main(["check", *flags, "--output", str(tmp_path / "sheet")]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["classes"], sum(split["boxes"] for split in report["splits"].values())) == (["cat"], 6)

    found = [
        {"image": image, "detections": [{"name": "cat", "box": boxes[0][1:], "score": 1}]}
        for image, boxes in (data.labels("a") | {"b.jpg": [("cat", 1, 2, 30, 20)]}).items()
    ]
    (tmp_path / "found.json").write_text(json.dumps(found))
    assert main(["eval", *flags, "--detections", str(tmp_path / "found.json")]) == 0
    assert json.loads(capsys.readouterr().out)["AP"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--rename", "cat"], "Write OLD=NEW"),
        (["--rename", "cat=a", "--leave-out", "cat"], "both left out and renamed"),
    ],
)
def test_flags_that_are_unclear_are_refused(data, capsys, flags, cause):
    assert main(["check", "--data", str(data.root), *flags]) == 2
    assert cause in capsys.readouterr().err
