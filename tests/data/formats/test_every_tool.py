"""What holds for the files of every labelling tool."""

import random

import pytest

from hsd.data import load_split
from tool_files import TOOL_FILES

NAMES = ("cat", "traffic light", "piéton, #1")


def random_labels(seed):
    draw = random.Random(seed)

    def box():
        (x1, x2), (y1, y2) = (sorted(draw.sample(range(-8, side * 4 + 8), 2)) for side in (64, 32))
        return draw.choice(NAMES), x1 / 4, y1 / 4, x2 / 4, y2 / 4

    images = ("a b.jpg", "v1.2.png", "été + co.JPG", "猫.jpg", "100%.jpg", "007.jpg")
    return {image: [box() for _ in range(draw.randrange(5))] for image in images}


@pytest.mark.parametrize("seed", range(3))
def test_the_same_labels_give_the_same_boxes_in_every_format(data, seed):
    labels, found = random_labels(seed), {}
    for name in ("coco", "voc", "yolo", *TOOL_FILES):
        data.simple(name, labels, name, NAMES)
        dataset = load_split(data / name, "all")
        found[name] = data.contents(dataset), sorted(data.kinds(dataset))
    assert found["coco"][0].keys() == labels.keys() and any(found["coco"][0].values())
    assert found == dict.fromkeys(found, found["coco"])


def test_the_folder_or_a_file_in_it_may_be_given(data, tool_name):
    data.simple(tool_name, data.labels())
    for path in (".", "labels", max(data.root.glob("labels/*"))):
        dataset = data.load(path)
        assert (data.contents(dataset), dataset.problems) == (data.labels(), [])


def test_split_folders_are_followed_and_namesakes_kept_apart(data, tool_name):
    for split in ("train", "valid"):
        data.simple(tool_name, data.labels(), split)
    (data / "valid/images/0.jpg").unlink()
    dataset = data.load()
    assert [sum(bool(record.path) for record in split) for split in dataset.splits.values()] == [5, 4]
    assert data.kinds(dataset) == ["missing image"]


def test_resaved_text_and_litter(data, tool_name):
    data.simple(tool_name, data.labels())
    for path in list(data.root.glob("labels/*")):
        path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n\r\n")
        data.write(f"labels/._{path.name}", b"\0\5")
    data.write("labels/notes.json", '{"author": "me"}')
    data.write("results.csv", "epoch,loss\n1,0.5\n")
    dataset = data.load()
    assert (data.contents(dataset), dataset.problems) == (data.labels(), [])


def test_a_repeated_box_counts_once(data, tool_name):
    data.simple(tool_name, {image: boxes * 2 for image, boxes in data.labels().items()})
    assert data.contents(data.load()) == data.labels()


def test_a_picture_that_the_labels_do_not_mention_is_named(data, tool_name):
    data.simple(tool_name, data.labels())
    data.images("images", ["new.jpg"])
    (problem,) = data.load().problems
    assert problem.kind == "image without labels" and problem.file.endswith("new.jpg")


@pytest.mark.parametrize("tool", [name for name in TOOL_FILES if "csv" not in name and name != "open_images"])
@pytest.mark.parametrize("damage", ["cut", "nested"])
def test_a_damaged_file_is_refused_by_name(data, tool, damage):
    data.simple(tool, data.labels())
    path = max(data.root.glob("labels/*"))
    text = path.read_text()
    if damage == "cut":
        path.write_text(text[: len(text) // 2])
    elif tool == "cvat":
        path.write_text(text.replace("</image>", "<a>" * 40 + "</a>" * 40 + "</image>"))
    else:
        path.write_text(text.rpartition('":')[0] + '": ' + "[" * 200_000)
    assert f"{path} is {'not valid' if damage == 'cut' else 'nested'}" in data.refusal()


def test_split_lists_divide_a_tools_labels_too(data):
    data.simple("labelme", data.labels())
    data.write("ImageSets/Main/train.txt", "0\n1\n2")
    data.write("ImageSets/Main/val.txt", "3")
    dataset = data.load()
    assert [list(data.contents(dataset, split)) for split in dataset.splits] == [["0.jpg", "1.jpg", "2.jpg"], ["3.jpg"]]
    assert [problem.file for problem in dataset.problems if problem.kind == "in no split"] == [
        str(data / "images/4.jpg")
    ]


def test_a_converted_copy_beside_the_labels_is_named_and_passed_over(data):
    data.simple("voc", data.labels())
    data.simple("tensorflow_csv", data.labels())
    dataset = data.load()
    assert (data.contents(dataset), data.kinds(dataset)) == (data.labels(), ["labels not read"])


def test_pictures_labelled_in_two_formats_are_not_lost(data):
    data.simple("voc", data.labels("a"))
    data.simple("labelme", data.labels("b"))
    assert "b0.json labels b0.jpg in LabelMe's format" in data.refusal()
