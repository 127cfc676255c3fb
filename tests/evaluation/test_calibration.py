import numpy as np
import pytest
import torch

from hsd import Detections
from hsd.data import Dataset, Record
from hsd.evaluation import fit_calibration
from hsd.evaluation.calibration import calibration_error
from hsd.modeling.calibration import Calibration

NAMES = ["shy", "bold", "unseen"]
BOXES = np.array([[20.0 * place, 0, 20 * place + 10, 10] for place in range(100)])


def sample(seed, pictures, chance_of):
    """Raw scores, classes and hits, each (pictures, 100), and the calibration that is fitted to them."""
    rng = np.random.default_rng(seed)
    scores, classes = rng.uniform(0.01, 0.6, (pictures, 100)), rng.integers(2, size=(pictures, 100))
    hits = rng.random(scores.shape) < chance_of(scores, classes)
    records = [
        Record("a.jpg", "a.jpg", 2000, 10, BOXES[hit], own[hit], *np.zeros((2, hit.sum()), bool), np.ones(hit.sum()))
        for own, hit in zip(classes, hits, strict=True)
    ]
    found = [Detections(BOXES, *pair, NAMES) for pair in zip(scores, classes, strict=True)]
    fitted = fit_calibration(Dataset(NAMES[:2], {"val": records}), "val", found)
    return scores, classes, hits, fitted and Calibration(**fitted, floor=0.01)


def applied(calibration, scores, classes):
    return calibration(torch.tensor(scores, dtype=torch.float32), torch.tensor(classes)).numpy()


def test_each_class_scores_its_chance_on_other_pictures():
    def chance_of(scores, classes):
        return np.where(classes == 0, np.tanh(5 * scores) ** 2, scores**2)

    calibration, (scores, classes, hits, _) = sample(0, 40, chance_of)[-1], sample(1, 40, chance_of)
    for own in (classes == 0, classes == 1):
        assert calibration_error(scores[own], hits[own]) > 0.15
        assert calibration_error(applied(calibration, scores[own], classes[own]), hits[own]) < 0.04


@pytest.mark.parametrize("chance_of", [lambda s, _: s > 0.1, lambda s, _: 0.7 - s], ids=["perfect", "upside down"])
def test_the_order_within_a_class_is_kept_even_in_six_decimals(chance_of):
    calibration, rising = sample(0, 20, chance_of)[-1], np.linspace(0, 1, 1001)
    for index in range(len(NAMES)):
        scores = applied(calibration, rising, np.full(len(rising), index)).round(6)
        assert scores[0] == 0 and (np.diff(scores) > 0).all() and scores[-1] <= 1


def test_a_few_hits_give_no_calibration():
    assert sample(0, 2, lambda *_: 0.02)[-1] is None


def test_the_error_leaves_out_the_weakest_and_lets_no_bins_cancel():
    scores, hits = np.array([0.01, 0.25, 0.25, 0.75, 1.0]), np.array([0, 1, 0, 0, 1], bool)
    assert calibration_error(scores, hits) == pytest.approx((0.5 + 0.75) / 4)
