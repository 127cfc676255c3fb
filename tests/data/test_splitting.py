import shutil

import pytest

from hsd.data import load_split
from hsd.errors import UserError


def test_the_made_split_depends_on_the_images_alone(data):
    labels = data.labels(count=30)
    for format_name in ("coco", "voc", "yolo"):
        data.simple(format_name, dict(reversed(labels.items())), format_name)
        shutil.copytree(data / "coco/images", data / f"{format_name}/same")
        shutil.rmtree(data / f"{format_name}/images")
        (data / f"{format_name}/same").rename(data / f"{format_name}/images")
    dataset = data.load("coco")
    val = data.contents(dataset, "val")
    assert (len(val), len(dataset.splits["train"])) == (6, 24)
    assert data.contents(data.load("voc"), "val") == data.contents(data.load("yolo"), "val") == val
    for split in ("train", "val"):
        assert data.contents(load_split(data / "voc", split)) == data.contents(dataset, split)


def test_identical_images_stay_on_one_side(data):
    data.simple("voc", data.labels(count=40))
    for n in range(20):
        shutil.copy(data / f"images/{n}.jpg", data / f"images/{n + 20}.jpg")
    dataset = data.load()
    val = {int(record.name[:-4]) for record in dataset.splits["val"]}
    assert len(val) == 8 and {(n + 20) % 40 for n in val} == val
    assert data.kinds(dataset) == ["duplicate image"] * 20


def test_files_that_only_end_alike_are_not_identical(data):
    data.simple("voc", data.labels())
    image = bytearray((data / "images/0.jpg").read_bytes())
    image[30] += 1  # in a quantisation table
    data.write("images/1.jpg", bytes(image))
    assert data.load().problems == []


def test_validation_gets_an_object_however_much_is_background(data):
    data.simple("voc", {f"empty{n}.jpg": [] for n in range(30)} | data.labels(count=2))
    assert [sum(len(record.boxes) for record in split) for split in data.load().splits.values()] == [2, 2]


def test_a_single_image_serves_twice_and_that_is_reported(data):
    data.simple("voc", data.labels(count=1))
    assert "same image in two splits" in data.kinds(data.load())


def test_validation_never_comes_from_test(data, format_name):
    data.simple(format_name, data.labels("a"), "train")
    data.simple(format_name, data.labels("t"), "test")
    dataset = data.load()
    assert data.contents(dataset, "train", "val") == data.labels("a")
    assert data.contents(dataset, "test") == data.labels("t")
    assert data.contents(load_split(data.root)) == data.contents(dataset, "val")
    assert len(load_split(data.root, "all").splits["all"]) == 10


@pytest.mark.parametrize(("folder", "count"), [("test", 5), ("valid", 5), ("train", 1), ("my_test_data", 1)])
def test_a_sole_split_is_evaluated_whole_unless_it_is_for_training(data, folder, count):
    data.simple("coco", data.labels(), folder)
    assert len(load_split(data / folder).splits["val"]) == count
    assert len(load_split(data / folder, as_written=True).splits["val"]) == 5
    assert len(data.load(folder).splits["train"]) == 4


def test_an_absent_split_lists_the_others(data):
    data.simple("coco", data.labels(), "train")
    data.simple("coco", data.labels(), "valid")
    with pytest.raises(UserError, match=r"'test'.*train, val, all"):
        load_split(data.root, "test")
