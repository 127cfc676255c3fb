import numpy as np
import pytest

from evaluation.builders import dataset, found, grid, noisy_scenes, record
from hsd.evaluation import choose_thresholds
from hsd.evaluation.matching import match


def test_each_class_is_cut_midway_between_its_hits_and_its_false_detections():
    boxes, names = grid(40), ["unknown", "rare", "dog", "cat"]
    data = dataset(record(boxes[:21], [0] * 10 + [1] * 10 + [2]), names=["cat", "dog", "rare"])
    scores = [0.9] * 10 + [0.4] * 10 + [0.05] + [0.3] * 4 + [0.2] * 15
    classes = [3] * 10 + [2] * 10 + [1] + [3] * 4 + [2] * 15
    pooled = 0.35  # keeps 20 hits and no false detection
    assert choose_thresholds(data, "val", [found(boxes, scores, classes, names)]) == pytest.approx(
        [pooled, pooled, 0.3, 0.6]
    )


def test_with_no_hit_the_threshold_is_still_usable():
    assert choose_thresholds(dataset(record(grid(12))), "val", [found()]) == [0.3]


@pytest.mark.parametrize("seed", range(5))
def test_no_other_threshold_has_a_better_f1_even_with_tied_scores(seed):
    data, detections = noisy_scenes(seed, names=["cat"], decimals=1)
    records = data.splits["val"]

    def f1(threshold):
        kept = match(records, [own[np.argsort(-own.scores)[: (own.scores >= threshold).sum()]] for own in detections])
        return 2 * kept.hits.sum() / (len(kept.hits) + len(kept.object_classes))

    (chosen,) = choose_thresholds(data, "val", detections)
    assert f1(chosen) == max(map(f1, np.arange(0.05, 1, 0.1)))
    assert min(abs(own.scores - chosen).min(initial=1) for own in detections) > 0.04
