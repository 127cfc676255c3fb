import numpy as np
import pytest

from hsd import Detections
from hsd.data import Dataset, Record
from hsd.evaluation import evaluate
from hsd.evaluation.bootstrap import difference_intervals, resampled_ap

NAMES = ["a", "b", "rare"]


def labelled(count):
    rng, records = np.random.default_rng(0), []
    for number in range(count):
        corners, classes = rng.uniform(0, 200, (5, 2)), np.append(rng.integers(2, size=4), 0 if number else 2)
        crowd = np.array([number % 4 == 1, False, False, False, False])
        boxes = np.hstack([corners, corners + 40])
        records.append(Record("a.jpg", "a.jpg", 240, 240, boxes, classes, crowd, crowd, np.full(5, 1600.0)))
    return Dataset(NAMES, {"val": records})


def detected(dataset, error, seed):
    rng = np.random.default_rng(seed)
    return [
        Detections(one.boxes.repeat(2, 0) + rng.normal(0, error, (10, 4)), rng.random(10), one.classes.repeat(2), NAMES)
        for one in dataset.splits["val"]
    ]


def test_a_draw_scores_what_the_reference_code_gives_for_those_pictures():
    dataset = labelled(12)
    found = detected(dataset, 3, 1)
    draws = np.vstack([np.ones(12, int), np.random.default_rng(0).multinomial(12, [1 / 12] * 12, 4), [0] + [1] * 11])
    for draw, figure in zip(draws, resampled_ap(dataset, "val", found, draws), strict=True):
        chosen = np.arange(12).repeat(draw)
        repeated = Dataset(NAMES, {"val": [dataset.splits["val"][index] for index in chosen]})
        assert figure == pytest.approx(evaluate(repeated, "val", [found[index] for index in chosen]).metrics["AP"])


def test_a_worse_detector_is_told_from_an_equal_one():
    dataset = labelled(30)
    first = detected(dataset, 2, 1)
    same, equal, worse = difference_intervals(
        dataset, "val", [first, first, detected(dataset, 2, 2), detected(dataset, 6, 3)]
    )
    assert same == (0, 0) and equal[0] < 0 < equal[1] and worse[1] < 0


def test_a_few_pictures_give_no_interval():
    dataset = labelled(3)
    assert difference_intervals(dataset, "val", [detected(dataset, 1, 1), detected(dataset, 9, 2)]) == [None]
