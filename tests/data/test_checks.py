"""What is repaired, what is only reported, and what is refused."""

import math
import shutil

import numpy as np
import pytest

from hsd.data import Problem, load_split, small_box_problems, summarize_problems
from hsd.resizing import Resizing


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ((8, 8, 8, 16), "no area"),
        ((16, 8, 8, 16), "swapped corners"),
        ((8, math.nan, 16, 16), "not a number"),
        ((70, 8, 80, 16), "wholly outside"),
    ],
)
def test_an_unusable_box_is_left_out_and_named(data, format_name, box, cause):
    labels = data.labels()
    labels["2.jpg"].insert(1, ("dog", *box))
    data.simple(format_name, labels)
    dataset = data.load()
    (problem,) = dataset.problems
    assert data.contents(dataset) == data.labels()
    assert cause in problem.message and "2.jpg" in problem.message
    assert problem.file.endswith({"coco": "labels.json", "voc": "2.xml", "yolo": "2.txt"}[format_name])


def test_random_boxes_are_cut_to_their_part_of_the_image(data, format_name):
    random = np.random.default_rng(0)
    labels = {f"{n}.jpg": [("cat", *random.integers(-16, 60, 4).tolist()) for _ in range(n)] for n in range(20)}
    data.simple(format_name, labels)
    cut = {
        name: [("cat", max(x1, 0), max(y1, 0), min(x2, 64), min(y2, 32)) for _, x1, y1, x2, y2 in boxes]
        for name, boxes in labels.items()
    }
    dataset = data.load()
    assert data.contents(dataset) == {name: [b for b in cut[name] if b[3] > b[1] and b[4] > b[2]] for name in cut}
    assert len(dataset.problems) == sum(
        was != box or box[3] <= box[1] or box[4] <= box[2]
        for name in cut
        for was, box in zip(labels[name], cut[name], strict=True)
    )
    for record in dataset.splits["train"]:
        assert record.areas == pytest.approx(np.prod(record.boxes[:, 2:] - record.boxes[:, :2], axis=1))


def test_lost_images_leave_training_but_still_count_in_evaluation(data, format_name):
    for split in ("train", "val"):
        data.simple(format_name, data.labels(), split)
        (data / f"{split}/images/0.jpg").unlink()
        data.write(f"{split}/images/1.jpg", "<html>404</html>")
        data.write(f"{split}/images/2.jpg", (data / f"{split}/images/2.jpg").read_bytes()[:-600])
    dataset = data.load()
    assert list(data.contents(dataset, "train")) == ["3.jpg", "4.jpg"]
    assert [len(record.boxes) for record in dataset.splits["val"] if record.path is None] == [2, 2, 2]
    assert sorted(data.kinds(dataset)) == ["missing image"] * 2 + ["unreadable image"] * 4


def test_a_box_of_an_unlisted_image_is_reported(data):
    data.images("images", data.labels(count=6))
    data.coco("labels.json", data.labels(count=6), change=lambda file: file["images"].pop())
    dataset = data.load()
    assert (data.contents(dataset), data.kinds(dataset)) == (data.labels(), ["missing image"])


@pytest.mark.parametrize(
    ("format_name", "kind", "count"), [("voc", "image without labels", 5), ("yolo", "taken as background", 6)]
)
def test_an_image_with_no_label_file_follows_its_formats_custom(data, format_name, kind, count):
    data.simple(format_name, data.labels())
    data.images("images", ["extra.jpg"])
    dataset = data.load()
    assert (len(data.contents(dataset)), data.kinds(dataset)) == (count, [kind])


@pytest.mark.parametrize(("typo", "kind"), [("dgo", "rare class"), ("Dog", "similar class names")])
def test_a_likely_typo_is_reported_and_kept(data, format_name, typo, kind):
    labels = data.labels() | {"odd.jpg": [(typo, 1, 1, 9, 9)]}
    data.simple(format_name, labels, names=("cat", "dog", typo))
    dataset = data.load()
    assert (data.contents(dataset, "train")["odd.jpg"], data.kinds(dataset)) == (labels["odd.jpg"], [kind])
    assert "'dog'" in dataset.problems[0].message


def test_the_same_image_in_training_and_validation_is_reported(data, format_name):
    data.simple(format_name, data.labels(), "train")
    data.simple(format_name, data.labels("v"), "val")
    shutil.copy(data / "train/images/1.jpg", data / "val/images/v3.jpg")
    (problem,) = data.load().problems
    assert problem.kind == "same image in two splits"
    assert problem.file.endswith("v3.jpg") and "train/images/1.jpg" in problem.message


def test_small_boxes_depend_on_each_side_of_the_input(data):
    data.simple("voc", {"thin.jpg": [("cat", 10, 0, 11, 32)]})
    assert len(small_box_problems(data.load(), Resizing((512, 128)))) == 1
    assert small_box_problems(data.load(), Resizing((128, 512))) == []


def test_the_summary_is_grouped_ranked_and_short():
    problems = [Problem("clipped box", f"{n}.xml", "is clipped") for n in range(1000)]
    lines = summarize_problems([*problems, Problem("missing image", "a.xml", "is gone")]).splitlines()
    assert lines[:3] == ["missing image (1)", "  a.xml: is gone", "clipped box (1,000)"]
    assert len(lines) == 6


def test_as_written_opens_no_image_and_repairs_no_box(data):
    labels = {"a.jpg": [("cat", -5, 0, 99, 9), ("dog", 3, 3, 3, 3)], "b.jpg": []}
    data.coco("labels.json", labels)
    data.write("a.jpg", "not an image")
    dataset = load_split(data.root, as_written=True)
    assert (data.contents(dataset, "val"), dataset.problems) == (labels, [])


ENTITIES = '<!DOCTYPE annotation [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><annotation>&b;</annotation>'
REFUSALS = [
    ("coco", "labels/labels.json", '{"images": [{"id": 1,', "not valid JSON"),
    ("coco", "labels/labels.json", "", "not valid JSON"),
    ("coco", "labels/labels.json", '{"images": ' + "[" * 200_000, "nested too deeply"),
    ("coco", "labels/labels.json", ('"category_id": 2', '"category_id": 9'), "category_id 9, which has no name"),
    ("coco", "labels/labels.json", ('"file_name"', '"path"'), "'file_name' is missing"),
    ("coco", "labels/labels.json", ('"bbox": [', '"bbox": [1,'), "four numbers"),
    ("coco", "labels/labels.json", ('"id": 2,\n   "file_name"', '"id": 1,\n   "file_name"'), "id 1 to both"),
    ("coco", "labels/labels.json", ('64,\n   "height": 32', '32,\n   "height": 64'), "swapped"),
    ("voc", "labels/1.xml", "<annotation><object>", "not valid XML"),
    ("voc", "labels/1.xml", ENTITIES, "entities"),
    ("voc", "labels/1.xml", "<annotation>" + "<a>" * 5000 + "</a>" * 5000 + "</annotation>", "nested"),
    ("voc", "labels/1.xml", ("<xmax>20", "<xmax>20,5"), "<xmax>20,5"),
    ("voc", "labels/1.xml", ("<name>cat</name>", ""), "no <name>"),
    ("voc", "labels/1.xml", ("64</width><height>32", "32</width><height>64"), "swapped"),
    ("yolo", "labels/1.txt", "0 0.5 0.5 0.1 0.1\n2 0.5 0.5 0.1 0.1", "line 2, uses class 2, which has no name"),
    ("yolo", "labels/1.txt", "0 30 15 10 10", "in pixels"),
    ("yolo", "labels/1.txt", "0 0,5 0,5 0,1 0,1", "Write numbers"),
    ("yolo", "labels/1.txt", "0 0.5 0.5 0.1 0.1 0.93", "has 6 numbers"),
    ("yolo", "classes.txt", "caf\xe9\ndog".encode("cp1252"), "not UTF-8"),
    ("yolo", "data.yaml", "names: [cat, dog", "not valid YAML"),
    ("yolo", "data.yaml", "names: pets", "does not name its classes"),
    ("yolo", "data.yaml", "names: [cat, dog]\ntrain: gone/train", "does not exist"),
]


@pytest.mark.parametrize(("format_name", "file", "content", "cause"), REFUSALS, ids=[row[3] for row in REFUSALS])
def test_a_refusal_names_the_file_and_the_cause(data, format_name, file, content, cause):
    data.simple(format_name, data.labels())
    if isinstance(content, tuple):
        data.edit(file, *content)
    else:
        data.write(file, content)
    message = data.refusal()
    assert str(data / file) in message and cause in message


def test_a_damaged_validation_file_is_not_overlooked(data):
    data.simple("coco", data.labels(), "train")
    data.write("valid/_annotations.coco.json", "")
    assert "valid/_annotations.coco.json is not valid JSON" in data.refusal()


def test_no_usable_box_is_refused_with_the_reasons(data, format_name):
    data.simple(format_name, {"a.jpg": [("cat", 5, 5, 5, 5)], "b.jpg": []})
    assert "no usable box" in data.refusal() and "no area" in data.refusal()


def test_yolo_without_names_is_refused(data):
    data.simple("yolo", data.labels())
    (data / "classes.txt").unlink()
    assert "have no names" in data.refusal()


def test_a_folder_that_is_absent_or_unlabelled_is_refused(data):
    data.images("images", data.labels())
    assert "does not exist" in data.refusal("absent")
    assert "holds no labels" in data.refusal()
