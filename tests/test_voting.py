"""Voting on a detection's box and score, against cases worked by hand and a plain loop."""

import pytest
import torch
from torchvision.ops import box_iou

from hsd.data import read_image
from hsd.ops.selection import select_detections
from hsd.ops.voting import collect_votes, voted_boxes, voted_scores
from tiny import predictor

BOX = torch.tensor([30.0, 20, 90, 70])


def shifted(*distances):
    return (BOX + torch.tensor(distances).view(-1, 1))[None]


def test_a_box_moves_to_the_mean_of_its_own_neighbours():
    # Two boxes that err in opposite ways, one of another class, one far away, and three with no score.
    boxes = shifted(1, -1, 2, 200, 0, 0, 0)
    scores = torch.tensor([[[0.5, 0], [0.5, 0], [0, 0.9], [0.9, 0], [0, 0], [0, 0], [0, 0]]])

    def voted(found):
        return voted_boxes(found, collect_votes(found, torch.tensor([[0, 1, 0]]), boxes, scores, 0.5))

    torch.testing.assert_close(voted(shifted(0, 2, 500)), shifted(0, 2, 500), atol=0.01, rtol=0)
    moved = voted(shifted(1, 3, 501))[0]
    assert (moved[0] - BOX).abs().max() < 0.5 and (moved[1] - BOX - 2).abs().max() < 0.01


def test_a_box_that_several_anchors_propose_overtakes_a_lone_one():
    boxes = shifted(0, 0, 0, 2, 200, 400)
    scores = torch.tensor([0.6, 0.5, 0.4, 0.3, 0.9, 0]).view(1, -1, 1)
    found, own, classes = select_detections(boxes, scores, 0.01, 0.6, 4)
    voted = voted_scores(own, collect_votes(found, classes, boxes, scores, 0.5), 3)
    assert own[0].tolist() == pytest.approx([0.9, 0.6, 0, 0])
    assert voted[0].tolist() == pytest.approx([0.3, 0.5, 0, 0])


def test_an_object_scores_the_same_in_a_crowd():
    def score(others):
        boxes = shifted(0, 0, 0, *range(200, 4200, 200))
        scores = torch.tensor([0.8, 0.7, 0.6, *[others] * 20]).view(1, -1, 1)
        found, own, classes = select_detections(boxes, scores, 0.01, 0.6, 4)
        return voted_scores(own, collect_votes(found, classes, boxes, scores, 0.5), 3)[0, 0].item()

    assert [score(0), score(0.5)] == pytest.approx([0.7, 0.7])


@pytest.mark.parametrize("count", [1, 2, 3, 100])
@pytest.mark.parametrize("seed", range(3))
def test_voted_scores_are_a_plain_loops(seed, count):
    torch.manual_seed(seed)
    boxes, scores = BOX + 7 * torch.randn(2, 40, 4), torch.rand(2, 40, 2)
    scores[:, 0] = 0  # so that the scale of the votes starts at 0
    found, own, classes = select_detections(boxes, scores, 0.01, 0.6, 30)
    voted = voted_scores(own, collect_votes(found, classes, boxes, scores, 0.5), count)
    assert (voted <= own + 1e-6).all() and (voted >= own / count - 1e-6).all()
    for image in range(2):
        for box, score, label, result in zip(found[image], own[image], classes[image], voted[image], strict=True):
            shares = ((box_iou(box[None], boxes[image])[0] - 0.5) / 0.5).relu()
            backing = sorted((scores[image, :, label] * shares).tolist(), reverse=True)
            expected = (score + sum(min(score, other) for other in backing[1:count])) / count
            assert float(result) == pytest.approx(float(expected), abs=1e-5)


def test_voted_detections_come_best_first_and_above_the_least_score(run, model, pictures):
    image = read_image(pictures[0])

    def scores(voters):
        options = ["MODEL.HSD.SCORE_VOTERS_TEST", voters, "MODEL.HSD.SCORE_THRESH_TEST", 0.03]
        return predictor(run, model, *options)(image)["instances"].scores.tolist()

    plain, voted = scores(1), scores(3)
    assert voted == sorted(voted, reverse=True) and voted[-1] > 0.03
    assert voted[0] < plain[0] and len(voted) < len(plain)
