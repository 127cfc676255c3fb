"""Data sets by name: the standard layouts, and Detectron2's catalog."""

import pytest

from hsd.data import load_named
from hsd.errors import UserError

NO_CATALOG = {}.get


@pytest.fixture(autouse=True)
def datasets_folder(data, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(data.root))


def write_devkit(data, home, list_file, labels, has_labels=True):
    data.images(f"{home}/JPEGImages", labels)
    data.write(f"{home}/{list_file}", "\n".join(name.rpartition(".")[0] for name in labels))
    if has_labels:
        data.voc(f"{home}/Annotations", labels)


def test_voc_07_plus_12(data):
    write_devkit(data, "VOC2007", "ImageSets/Main/trainval.txt", data.labels("a"))
    write_devkit(data, "VOC2007", "ImageSets/Main/test.txt", data.labels("b"))
    write_devkit(data, "VOCdevkit/VOC2012", "ImageSets/Main/trainval.txt", data.labels("c"))
    dataset = load_named({"train": ["voc_2007_trainval", "voc_2012_trainval"], "val": ["voc_2007_test"]}, NO_CATALOG)
    assert data.contents(dataset, "train") == data.labels("a") | data.labels("c")
    assert data.contents(dataset, "val") == data.labels("b")
    assert (len(dataset.class_names), dataset.class_names.index("cat"), dataset.problems) == (20, 7, [])


def test_hollywood_heads_with_a_made_validation_split(data):
    labels = {f"mov_001_{n}.jpeg": [("head", 1, 1, 9, 9)] for n in range(5)}
    write_devkit(data, "HollywoodHeads", "Splits/train.txt", labels)
    dataset = load_named({"train": ["hollywoodheads_train"], "val": []}, NO_CATALOG)
    assert (data.contents(dataset), dataset.class_names, len(dataset.splits["val"])) == (labels, ["head"], 1)


def test_coco(data):
    for split in ("train", "val"):
        data.images(f"coco/{split}2017", data.labels())
        data.coco(f"coco/annotations/instances_{split}2017.json", data.labels())
    dataset = load_named({"train": ["coco_2017_train"], "val": ["coco_2017_val"]}, NO_CATALOG)
    assert all(f"{split}2017" in record.path for split, records in dataset.splits.items() for record in records)
    assert (data.contents(dataset, "val"), dataset.problems) == (data.labels(), [])


@pytest.mark.parametrize(("name", "first_id"), [("coco_2017_test-dev", 1), ("voc_2012_test", "0")])
def test_server_splits_have_ids_and_sizes_but_no_labels(data, name, first_id):
    data.images("coco/test2017", data.labels())
    data.coco("coco/annotations/image_info_test-dev2017.json", data.labels(), change=lambda f: f.pop("annotations"))
    write_devkit(data, "VOC2012", "ImageSets/Main/test.txt", data.labels(), has_labels=False)
    dataset = load_named({"val": [name]}, NO_CATALOG)
    assert data.contents(dataset) == {name: [] for name in data.labels()}
    assert (dataset.splits["val"][0].image_id, dataset.splits["val"][0].width) == (first_id, 64)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("coco_2014_minival", "val2014/"), ("voc_2007_test", "ImageSets/Main/test.txt"), ("mine", "DatasetCatalog")],
)
def test_a_missing_data_set_shows_what_is_expected(name, expected):
    with pytest.raises(UserError, match=f"(?s){expected}.*--data"):
        load_named({"val": [name]}, NO_CATALOG)


def test_registered_data_gets_the_same_checks(data):
    data.images(".", ["a.jpg"])
    objects = [{"bbox": [-4, 2, 9, 9], "category_id": 1}, {"bbox": [3, 3, 3, 3], "category_id": 0}]
    items = [{"file_name": str(data / name), "annotations": objects} for name in ("a.jpg", "gone.jpg")]
    dataset = load_named({"train": ["mine"]}, {"mine": (items, ["cat", "dog"])}.get)
    assert data.contents(dataset, "train") == {"a.jpg": [("dog", 0, 2, 9, 9)]}
    assert {"missing image", "clipped box", "unusable box"} <= set(data.kinds(dataset))
    with pytest.raises(UserError, match=r"category_id 1 .* no name"):
        load_named({"train": ["mine"]}, {"mine": (items, ["cat"])}.get)
