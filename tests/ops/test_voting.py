"""Voting on a detection's box and score, against cases worked by hand and a plain loop."""

import itertools

import pytest
import torch
from torchvision.ops import box_iou

from hsd.data import read_image
from hsd.ops.selection import select_detections
from hsd.ops.voting import INERTIA, Grids, length_step, vote
from tiny import predictor

BOX = torch.tensor([30.0, 20, 90, 70])


def shifted(*distances):
    return (BOX + torch.tensor(distances).view(-1, 1))[None]


def selected_and_voted(boxes, scores, limit, voters=3, grids=None):
    found = select_detections(boxes, scores, 0.01, 0.6, limit, length_step(limit))
    return found, vote(found, boxes, scores, grids, 0.5, voters, limit)


def test_a_box_moves_to_the_mean_of_its_own_neighbours():
    # Two boxes that err in opposite ways, one of another class, one far away, and three with no score.
    boxes = shifted(1, -1, 2, 200, 0, 0, 0)
    scores = torch.tensor([[[0.5, 0], [0.5, 0], [0, 0.9], [0.9, 0], [0, 0], [0, 0], [0, 0]]])

    def voted(found):
        detections = found, torch.tensor([[0.9, 0.8, 0.7]]), torch.tensor([[0, 1, 0]])
        return vote(detections, boxes, scores, None, 0.5, 1, 3)[0]

    torch.testing.assert_close(voted(shifted(0, 2, 500)), shifted(0, 2, 500), atol=0.01, rtol=0)
    moved = voted(shifted(1, 3, 501))[0]
    assert (moved[0] - BOX).abs().max() < 0.5 and (moved[1] - BOX - 2).abs().max() < 0.01


def test_a_box_that_several_anchors_propose_overtakes_a_lone_one():
    scores = torch.tensor([0.6, 0.5, 0.4, 0.3, 0.9, 0]).view(1, -1, 1)
    (_, own, _), (boxes, voted, _) = selected_and_voted(shifted(0, 0, 0, 2, 200, 400), scores, 4)
    assert own[0].tolist() == pytest.approx([0.9, 0.6, 0, 0])
    assert voted[0].tolist() == pytest.approx([0.5, 0.3, 0, 0]) and boxes[0, 1, 0] == pytest.approx(230)


def test_an_object_scores_the_same_in_a_crowd():
    def score(others):
        scores = torch.tensor([0.8, 0.7, 0.6, *[others] * 20]).view(1, -1, 1)
        return selected_and_voted(shifted(0, 0, 0, *range(200, 4200, 200)), scores, 4)[1][1][0, 0].item()

    assert [score(0), score(0.5)] == pytest.approx([0.7, 0.7])


@pytest.mark.parametrize("count", [1, 2, 3, 100])
@pytest.mark.parametrize("limit", [1000, 3000])
@pytest.mark.parametrize("seed", range(2))
def test_votes_are_a_plain_loops_in_a_short_list_and_in_a_long_one(seed, limit, count):
    torch.manual_seed(seed)
    grids = Grids([180, 400], [(9, 20, 2), (3, 10, 1)])
    cells = [
        ((column + 0.5) * 400 / columns, (row + 0.5) * 180 / rows)
        for rows, columns, anchors in grids.levels
        for row, column, _ in itertools.product(range(rows), range(columns), range(anchors))
    ]
    places = torch.tensor(cells).repeat(2, 1, 2) + torch.tensor([-25, -25, 25, 25])
    boxes, scores = places + 4 * torch.randn_like(places), torch.rand(2, len(cells), 2)
    scores[:, 0] = 0  # so that the scale of the votes starts at 0
    scores[1, 100:] = 0  # the second picture has a shorter list
    found, voted = selected_and_voted(boxes, scores, limit, count, grids)
    for image in range(2):
        expected = []
        for box, score, label in zip(*(values[image][found[1][image] > 0] for values in found), strict=True):
            weights = scores[image, :, label] * ((box_iou(box[None], boxes[image])[0] - 0.5) / 0.5).relu()
            backing = sorted(weights.tolist(), reverse=True)[1:count]
            moved = (weights @ boxes[image] + INERTIA * box) / (weights.sum() + INERTIA)
            expected.append(
                torch.tensor([(score + sum(min(score, other) for other in backing)) / count, label, *moved])
            )
        actual = torch.column_stack([voted[1][image], voted[2][image], voted[0][image]])[voted[1][image] > 0]
        differences = (torch.stack(expected)[:, None] - actual).abs() / torch.tensor([1e-4, 0.5, *[0.01] * 4])
        assert len(actual) == len(expected) and (differences.amax(dim=-1).amin(dim=1) < 1).all()


def test_voted_detections_come_best_first_and_above_the_least_score(run, model, pictures):
    image = read_image(pictures[0])

    def scores(voters):
        options = ["MODEL.HSD.SCORE_VOTERS_TEST", voters, "MODEL.HSD.SCORE_THRESH_TEST", 0.03]
        return predictor(run, model, *options)(image)["instances"].scores.tolist()

    plain, voted = scores(1), scores(3)
    assert voted == sorted(voted, reverse=True) and voted[-1] > 0.03
    assert voted[0] < plain[0] and len(voted) < len(plain)
