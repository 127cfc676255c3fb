import json
import sys

import numpy as np
import pytest

from evaluation.builders import dataset, found, grid, record
from hsd.errors import UserError
from hsd.evaluation import evaluate, require_shared_classes

MAIN = ("AP", "AP50", "AP75", "voc07_mAP", "voc12_mAP")
NEAR, FAR = [10, 10, 50, 50], [200, 200, 260, 260]


@pytest.fixture(autouse=True)
def without_detectron2(monkeypatch):
    """Saves its import here; test_references.py holds both back ends to the same figures."""
    monkeypatch.setitem(sys.modules, "detectron2.evaluation.fast_eval_api", None)


def main_figures(evaluation):
    return [evaluation.metrics[key] for key in MAIN]


@pytest.mark.parametrize("count", [1, 100, 300])
def test_perfect_detections_score_100_and_the_cap_rises_only_if_it_must(count, capsys):
    evaluation = evaluate(dataset(record(grid(count), image_id=0)), "val", [found(grid(count))])
    assert main_figures(evaluation) == [100] * 5
    assert ["raised to 300" in note for note in evaluation.notes] == [True] * (count > 100)
    assert capsys.readouterr().out == ""


def test_the_cap_of_100_holds_for_many_detections_of_few_objects():
    boxes = grid(101)
    evaluation = evaluate(dataset(record(boxes[-1])), "val", [found(boxes, np.linspace(1, 0.1, 101))])
    assert evaluation.metrics["AP"] == 0


def test_no_detections_score_0_and_an_absent_class_has_no_score():
    evaluation = evaluate(dataset(record(NEAR), names=["cat", "dog"]), "val", [found()], [0.5])
    assert main_figures(evaluation) == [0] * 5
    assert json.loads(json.dumps(evaluation.to_json(), allow_nan=False))["per_class"] == {"cat": 0, "dog": None}


def test_detections_of_an_absent_class_do_not_lower_the_mean():
    names = ["cat", "dog"]
    evaluation = evaluate(dataset(record(NEAR), names=names), "val", [found([NEAR, FAR], None, [0, 1], names)])
    assert main_figures(evaluation) == [100] * 5
    assert "'dog'" in evaluation.notes[0]


def test_classes_match_by_name_and_the_unshared_ones_are_named():
    data = dataset(record([NEAR, FAR], [0, 1]), names=["cat", "dog"])
    evaluation = evaluate(data, "val", [found([NEAR, FAR], None, [0, 1], ["fox", "dog"])], [0.99, 0.5])
    assert evaluation.to_json()["per_class"] == {"cat": 0, "dog": 100}
    assert (evaluation.metrics["precision"], evaluation.metrics["recall"]) == (100, 50)
    assert evaluation.classes["dog"]["threshold"] == 0.5
    assert "'fox'" in evaluation.notes[0] and "'cat'" in evaluation.notes[1]


def test_no_shared_class_is_refused():
    require_shared_classes(["dog", "cat"], dataset())
    with pytest.raises(UserError, match=r"'dog'.*'cat'"):
        require_shared_classes(["dog"], dataset())


@pytest.mark.parametrize("inside_crowd", [0, 3])
def test_a_crowd_is_neither_hit_nor_missed(inside_crowd):
    data = dataset(record([[0, 0, 600, 400], FAR], crowd=[0]))
    detections = found([*grid(inside_crowd), FAR], [0.9] * inside_crowd + [0.5])
    evaluation = evaluate(data, "val", [detections], [0.1])
    assert [*main_figures(evaluation), evaluation.metrics["precision"], evaluation.metrics["recall"]] == [100] * 7


@pytest.mark.parametrize("on_difficult", [0, 2])
def test_a_difficult_object_is_neither_hit_nor_missed_in_voc(on_difficult):
    data = dataset(record([NEAR, FAR], difficult=[0]))
    evaluation = evaluate(data, "val", [found([NEAR] * on_difficult + [FAR], [0.9] * on_difficult + [0.5])])
    assert evaluation.metrics["voc07_mAP"] == evaluation.metrics["voc12_mAP"] == 100
    assert evaluation.metrics["AP"] < 100


def test_voc_counts_both_end_pixels():
    evaluation = evaluate(dataset(record([0, 0, 5, 5])), "val", [found([0, 0, 5, 2.25])])  # IoU 0.45, or 0.54 with them
    assert (evaluation.metrics["AP50"], evaluation.metrics["voc12_mAP"]) == (0, 100)


def test_an_unreadable_image_counts_as_missed_and_is_named():
    data = dataset(record(NEAR), record(NEAR, name="lost.jpg", path=None))
    evaluation = evaluate(data, "val", [found(NEAR), found()])
    assert evaluation.metrics["voc12_mAP"] == 50
    assert "lost.jpg" in evaluation.table() and "count as missed" in evaluation.table()
    assert evaluate(data, "val", [found(NEAR), found()], as_written=True).notes == []


def test_non_finite_detections_are_not_hits():
    evaluation = evaluate(dataset(record(NEAR)), "val", [found([[np.nan] * 4, NEAR], [0.9, np.nan])])
    assert main_figures(evaluation) == [0] * 5


def test_a_name_that_looks_like_a_number_stays_as_it_is_in_the_table():
    assert "007" in evaluate(dataset(record(NEAR), names=["007"]), "val", [found(NEAR, names=["007"])]).table()
