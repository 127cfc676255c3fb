"""A model's labels are marked until a person has been at them, and a score against them says so."""

import json
from contextlib import closing

import numpy as np
import pytest

from hsd.data import load_split, read_image
from hsd.data.formats.coco import CocoWriter
from hsd.data.formats.tools.cvat import cvat_document
from hsd.data.formats.tools.labelme import LabelMeWriter
from hsd.data.formats.voc import VocWriter
from hsd.data.formats.yolo.files import YoloWriter
from hsd.data.pictures.sources import Frame
from hsd.detections import Detections
from hsd.evaluation import evaluate

FOUND = Detections(np.array([[10.25, 20.35, 60, 70], [80, 5, 99, 50]], np.float32), np.ones(2), np.zeros(2, int), ["a"])


def written(writer_class, folder, pictures):
    with closing(writer_class(folder, FOUND.class_names)) as writer:
        for path in pictures[:2]:
            writer.write(Frame(path, read_image(path)), FOUND)
    return load_split(folder, "all")


def marks(data):
    return [record.is_model_labelled for record in load_split(data, "all").splits["all"]]


@pytest.mark.parametrize("writer_class", [LabelMeWriter, CocoWriter, VocWriter, YoloWriter])
def test_a_score_against_a_models_labels_says_so(writer_class, pictures, tmp_path):
    evaluation = evaluate(written(writer_class, tmp_path, pictures), "all", [FOUND] * 2)
    assert "2 of 2 images are model-labelled" in evaluation.table()


def test_other_labels_are_not_marked(scenes):
    assert not any(marks(scenes / "val"))


@pytest.mark.parametrize(
    ("edit", "is_marked"),
    [
        pytest.param(lambda file: file["shapes"].reverse(), True, id="reordered"),
        pytest.param(lambda file: file["shapes"][0]["points"].reverse(), True, id="other corner first"),
        pytest.param(lambda file: file["shapes"].pop(), False, id="deleted"),
        pytest.param(lambda file: file["shapes"][0].update(label="b"), False, id="renamed"),
        pytest.param(lambda file: file["shapes"][1].update(points=[[81, 5], [99, 50]]), False, id="moved"),
        pytest.param(lambda file: file["flags"].update({"model-labelled": False}), False, id="approved"),
    ],
)
def test_a_correction_in_labelme_lifts_the_mark(edit, is_marked, pictures, tmp_path):
    written(LabelMeWriter, tmp_path, pictures)
    path = tmp_path / "images" / f"{pictures[0].stem}.json"
    edit(file := json.loads(path.read_bytes()))
    path.write_text(json.dumps(file))
    assert marks(tmp_path) == [is_marked, True]


def test_a_correction_in_cvat_lifts_the_mark(pictures, tmp_path):
    dataset = written(LabelMeWriter, tmp_path, pictures)
    document = cvat_document(dataset.splits["all"], dataset.class_names)
    (tmp_path / "annotations.xml").write_bytes(document.replace(b'"auto"', b'"semi-auto"', 1))
    assert marks(tmp_path / "annotations.xml") == [False, True]
