"""Every layout is read without being told its format, and each label meets its own image."""

import re
import shutil

import pytest

from hsd.data import load_dataset, load_split


def coco_itself(data, splits):
    for split, labels in splits.items():
        data.images(f"{split}2017", labels)
        data.coco(f"annotations/instances_{split}2017.json", labels)
        data.coco(f"annotations/person_keypoints_{split}2017.json", labels)
        data.write(f"annotations/captions_{split}2017.json", '{"images": [], "annotations": [{"caption": "a"}]}')


def coco_roboflow(data, splits):
    for folder, labels in zip(("train", "valid", "test"), splits.values(), strict=True):
        data.images(folder, labels)
        data.coco(f"{folder}/_annotations.coco.json", labels)


def coco_cvat(data, splits):
    for name, labels in zip(("Train", "Validation", "Test"), splits.values(), strict=True):
        data.images(f"images/{name}", labels)
        data.coco(f"annotations/instances_{name}.json", labels)


def voc_devkit(data, splits, home="VOCdevkit/VOC2007", lists="ImageSets/Main"):
    for split, labels in splits.items():
        data.images(f"{home}/JPEGImages", labels)
        data.images(f"{home}/SegmentationClass", [name.replace(".jpg", ".png") for name in labels])
        data.voc(f"{home}/Annotations", labels)
        data.write(f"{home}/{lists}/{split}.txt", "".join(f"{name[:-4]}\n" for name in labels))
        data.write(f"{home}/{lists}/cat_{split}.txt", "train0 -1\n")


def voc_trainval_only(data, splits):
    voc_devkit(data, splits, ".")
    (data / "ImageSets/Main/train.txt").unlink()
    data.write("ImageSets/Main/trainval.txt", "\n".join(name[:-4] for name in splits["train"] | splits["val"]))


def hollywood_heads(data, splits):
    voc_devkit(data, splits, "HollywoodHeads", "Splits")


def voc_beside_images(data, splits):
    for split, labels in splits.items():
        data.images(split, labels)
        data.voc(split, labels)


def ultralytics(data, splits):
    for split, labels in splits.items():
        data.images(f"images/{split}", labels)
        data.yolo(f"labels/{split}", labels)
    places = "".join(f"{split}: images/{split}\n" for split in splits)
    data.write("data.yaml", f"path: /content/datasets/pets\n{places}names:\n  0: cat\n  1: dog\n")


def yolo_roboflow(data, splits):
    for folder, labels in zip(("train", "valid", "test"), splits.values(), strict=True):
        data.images(f"{folder}/images", labels)
        data.yolo(f"{folder}/labels", labels)
    data.images("../train/images", ["outsider.jpg"])
    data.write("data.yaml", "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: ['cat', 'dog']")


def yolo_without_paths(data, splits):
    ultralytics(data, splits)
    data.write("data.yaml", "names: [cat, dog]")


def darknet(data, splits):
    for split, labels in splits.items():
        data.images("obj", labels)
        data.yolo("obj", labels)
        data.write(f"{split}.txt", "".join(f"data\\obj\\{name}\r\n" for name in labels))
    data.write("obj.names", "cat\ndog\n")
    data.write("obj.data", "classes = 2\ntrain = data/train.txt\nvalid = data/val.txt\nnames = data/obj.names\n")


LAYOUTS = [
    *(coco_itself, coco_roboflow, coco_cvat),
    *(voc_devkit, voc_trainval_only, hollywood_heads, voc_beside_images),
    *(ultralytics, yolo_roboflow, yolo_without_paths, darknet),
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_gives_its_splits_and_is_left_untouched(data, layout):
    splits = {split: data.labels(split, 3) for split in ("train", "val", "test")}
    layout(data, splits)
    before = sorted(data.root.rglob("*"))
    dataset = data.load()
    assert {split: data.contents(dataset, split) for split in dataset.splits} == splits
    assert dataset.class_names == ["cat", "dog"]
    assert dataset.problems == []
    assert all(record.path.endswith(".jpg") for record in dataset.splits["test"])
    for split, labels in splits.items():
        assert data.contents(load_split(data.root, split), split) == labels
    assert sorted(data.root.rglob("*")) == before


@pytest.mark.parametrize(
    "layout", [coco_itself, coco_roboflow, coco_cvat, voc_beside_images, ultralytics, yolo_without_paths]
)
def test_a_missing_image_is_not_replaced_by_its_namesake_in_another_split(data, layout):
    layout(data, dict.fromkeys(("train", "val", "test"), data.labels()))
    for path in data.root.rglob("[0-3].jpg"):
        if "val" in str(path.relative_to(data.root)).lower():
            path.unlink()
    dataset = data.load()
    assert sorted(record.path is None for record in dataset.splits["val"]) == [False] + [True] * 4
    assert data.kinds(dataset) == ["missing image"] * 4


def test_a_split_with_no_images_does_not_borrow_them(data):
    coco_roboflow(data, dict.fromkeys(("train", "val", "test"), data.labels()))
    for path in data.root.glob("valid/*.jpg"):
        path.unlink()
    assert "no usable image for val" in data.refusal()


def test_written_folders_keep_namesakes_apart(data):
    labels = data.labels("day/") | data.labels("night/")
    data.images("images", labels)
    data.coco("labels.json", labels)
    assert all(record.path.endswith(record.name) for record in load_split(data.root, "all").splits["all"])
    shutil.rmtree(data / "images/day")
    assert data.kinds(data.load()) == ["missing image"] * 5


def test_two_folders_that_fit_equally_are_refused(data):
    data.images("left", data.labels())
    data.images("right", data.labels(), quality=30)
    data.coco("labels.json", data.labels())
    assert re.search("both .*left and .*right", data.refusal())


@pytest.mark.parametrize("path", [".", "my marks"])
def test_xml_in_a_sibling_folder_of_any_name(data, path):
    data.images("holiday", data.labels())
    data.voc("my marks", data.labels())
    assert data.contents(data.load(path)) == data.labels()


@pytest.mark.parametrize("path", [".", "labels"])
def test_the_labels_folder_or_the_one_above_may_be_given(data, format_name, path):
    data.simple(format_name, data.labels())
    assert data.contents(data.load(path)) == data.labels()


@pytest.mark.parametrize(
    ("layout", "path"),
    [(voc_devkit, "VOCdevkit/VOC2007/ImageSets/Main/test.txt"), (darknet, "test.txt"), (ultralytics, "labels/test")],
)
def test_one_split_may_be_given(data, layout, path):
    layout(data, {split: data.labels(split) for split in ("train", "val", "test")})
    assert data.contents(load_split(data / path)) == data.labels("test")


def test_a_folder_for_each_class_is_one_data_set(data):
    for folder in ("cats", "dogs"):
        data.images(folder, data.labels())
        data.voc(folder, data.labels())
    assert len({record.path for record in load_split(data.root, "all").splits["all"]}) == 10


@pytest.mark.parametrize("folder", [".", "labels"])
def test_every_listed_reading_can_be_chosen(data, folder):
    labels = data.labels()
    data.images(".", labels)
    data.voc(folder, labels)
    data.yolo(folder, labels)
    data.write(f"{folder}/classes.txt", "cat\ndog")
    data.coco("first.json", labels)
    data.coco("second.json", labels)
    choices = re.findall(r"--data (.+?)    \(", data.refusal())
    assert len(choices) == 4
    assert all(data.contents(load_dataset(choice)) == labels for choice in choices)


def test_detections_are_not_labels(data):
    data.simple("coco", data.labels())
    data.write("results.json", '[{"image_id": 1, "category_id": 1, "bbox": [0, 0, 5, 5], "score": 0.5}]')
    data.write("val.json", '{"image": "a", "detections": [{"score": 1}]}\n{"image": "b", "detections": []}\n')
    data.coco("found.json", data.labels(), change=lambda file: [a.update(score=0.5) for a in file["annotations"]])
    assert data.contents(data.load()) == data.labels()
    assert "holds detections" in data.refusal("found.json")
    assert "holds detections" in data.refusal("results.json")


def test_links_are_followed_but_not_in_circles(data, format_name):
    data.simple(format_name, data.labels())
    (data / "images").rename(data / "../../store")
    (data / "images").symlink_to(data / "../../store")
    (data / "labels/up").symlink_to(data.root)
    assert data.contents(data.load()) == data.labels()


def test_a_split_that_the_yaml_names_but_lacks_is_reported(data):
    yolo_roboflow(data, {split: data.labels(split) for split in ("train", "val", "test")})
    shutil.rmtree(data / "test")
    dataset = data.load()
    assert (list(dataset.splits), data.kinds(dataset)) == (["train", "val"], ["missing split"])
