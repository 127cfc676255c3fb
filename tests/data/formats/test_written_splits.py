"""A split or a path that the user wrote down is followed, or named."""

import logging

import pytest

from hsd.data import load_split


def names(data, dataset):
    return {split: "".join(name[0] for name in data.contents(dataset, split)) for split in dataset.splits}


@pytest.mark.parametrize("lists", ["ImageSets/Main", "splits", "."])
@pytest.mark.parametrize("labels", ["annots", "images", "annotations/xmls", "."])
def test_lists_are_followed_whatever_the_labels_folder_is_called(data, labels, lists):
    data.images("images", data.labels())
    data.voc(labels, data.labels())
    for split, text in {"train": "0\n1\n2", "val": "images/3.jpg", "test": "4"}.items():
        data.write(f"{lists}/{split}.txt", text)
    assert names(data, data.load()) == {"train": "012", "val": "3", "test": "4"}
    assert names(data, load_split(data / lists / "test.txt")) == {"val": "4"}


def test_lists_divide_every_format_and_may_name_only_what_is_held_out(data, format_name):
    data.simple(format_name, data.labels())
    data.write("ImageSets/Main/val.txt", "1\n3")
    assert names(data, data.load()) == {"train": "024", "val": "13"}


def test_lists_divide_several_folders_of_labels(data):
    for folder in "ab":
        data.images(folder, data.labels(folder, 2))
        data.voc(folder, data.labels(folder, 2))
    data.write("ImageSets/Main/train.txt", "a0\nb0")
    data.write("ImageSets/Main/val.txt", "a1\nb1")
    assert names(data, data.load()) == {"train": "ab", "val": "ab"}


def test_lists_beside_folders_that_name_their_splits_are_reported(data):
    for split in ("train", "val"):
        data.simple("voc", data.labels(split), split)
    data.write("ImageSets/Main/test.txt", "train0")
    assert [problem.file for problem in data.load().problems] == [str(data / "ImageSets/Main/test.txt")]


def test_lists_that_name_nothing_here_are_reported(data, format_name):
    data.simple(format_name, data.labels())
    data.write("ImageSets/Main/val.txt", "other")
    assert [problem.file for problem in data.load().problems] == [str(data / "ImageSets/Main/val.txt")]


@pytest.mark.parametrize("given", [".", "data.yaml"])
@pytest.mark.parametrize("has_look_alike", [True, False])
@pytest.mark.parametrize(
    "paths", ["train: {above}/train/images", "train: ../train/images", "path: ..\ntrain: train/images"]
)
def test_a_path_that_exists_is_followed(data, paths, has_look_alike, given):
    for folder in ["../train"] + ["train"] * has_look_alike:
        data.simple("yolo", data.labels(), folder)
    data.write("data.yaml", f"names: [cat, dog]\n{paths.format(above=data.root.parent)}")
    assert data.load(given).splits["train"][0].path.startswith(str(data.root.parent / "train"))


def test_roboflows_paths_point_inside_even_beside_another_export(data):
    for folder in ("../train", "train"):
        data.simple("yolo", data.labels(), folder)
    data.write("data.yaml", "names: [cat, dog]\ntrain: ../train/images\nroboflow:\n  version: 2")
    assert data.load().splits["train"][0].path.startswith(str(data / "train"))


def test_a_path_from_another_machine_is_named_when_it_is_replaced(data, caplog):
    data.simple("yolo", data.labels(), "train")
    data.write("data.yaml", "names: [cat, dog]\ntrain: /content/pets/train/images")
    with caplog.at_level(logging.INFO, "hsd"):
        assert data.contents(data.load()) == data.labels()
    assert f"/content/pets/train/images, which does not exist, so {data / 'train/images'} is read" in caplog.text


def test_what_a_stale_darknet_list_lacks_is_named(data):
    data.images("obj", data.labels(count=7))
    data.yolo("obj", data.labels(count=7))
    data.write("obj.names", "cat\ndog")
    data.write("obj.data", "train = data/train.txt\nvalid = data/test.txt")
    data.write("train.txt", "".join(f"data/obj/{n}.jpg\n" for n in range(5)))
    dataset = data.load()
    assert data.contents(dataset) == data.labels()
    found = [(problem.kind, problem.file) for problem in dataset.problems]
    assert found == [
        ("missing split", str(data / "obj.data")),
        *(("in no split", str(data / f"obj/{n}.txt")) for n in (5, 6)),
    ]
