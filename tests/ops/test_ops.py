"""Box arithmetic, matching and selection, against Detectron2, torchvision and plain loops."""

import pytest
import torch
from detectron2.modeling.box_regression import Box2BoxTransform
from torchvision.ops import box_iou, nms

from hsd.ops import matching
from hsd.ops.boxes import decode_boxes, encode_boxes, pairwise_iou
from hsd.ops.matching import CLAIMED, match_boxes, mine_hard_negatives
from hsd.ops.selection import select_detections

WEIGHTS = torch.tensor([10.0, 10, 5, 5])


@pytest.fixture(params=range(5), autouse=True)
def seed(request):
    torch.manual_seed(request.param)


def random_boxes(*shape):
    corners = torch.rand(*shape, 2) * 100
    return torch.cat([corners, corners + 2 + torch.rand(*shape, 2) * 60], dim=-1)


def test_coding_is_detectron2s_and_inverts():
    boxes, references = random_boxes(2, 50)
    deltas = encode_boxes(boxes, references, WEIGHTS)
    expected = Box2BoxTransform(WEIGHTS.tolist()).get_deltas(references, boxes)
    torch.testing.assert_close(deltas, expected, atol=1e-3, rtol=1e-4)
    torch.testing.assert_close(decode_boxes(deltas, references, WEIGHTS), boxes, atol=1e-3, rtol=0)


def test_collapsed_boxes_and_wild_deltas_stay_finite():
    boxes = random_boxes(10)
    points = boxes[:, [0, 1, 0, 1]]
    assert encode_boxes(boxes, points, WEIGHTS).isfinite().all()
    assert encode_boxes(points, boxes, WEIGHTS).isfinite().all()
    assert decode_boxes(torch.randn(10, 4) * 1e4, boxes, WEIGHTS).isfinite().all()
    assert not pairwise_iou(points, points).any()


def test_iou_is_torchvisions():
    first, second = random_boxes(3, 7), random_boxes(3, 40)
    torch.testing.assert_close(pairwise_iou(first, second), torch.stack(list(map(box_iou, first, second))))


@pytest.mark.parametrize("max_overlaps", [1, 10**6])
def test_matching_is_ssds(max_overlaps, monkeypatch):
    monkeypatch.setitem(matching.MAX_OVERLAPS, "cpu", max_overlaps)
    boxes, counts = random_boxes(3, 12), [8, 1, 0]
    present = torch.arange(8) < torch.tensor(counts)[:, None]
    objects = random_boxes(3, 8) * present[..., None]
    match = match_boxes(boxes, objects, present)
    for image, count in enumerate(counts[:2]):
        overlaps = box_iou(objects[image, :count], boxes[image])
        iou, gt_index = overlaps.max(dim=0)
        for claimant in range(count):
            claimed = overlaps[claimant].argmax()
            iou[claimed], gt_index[claimed] = CLAIMED, claimant
        torch.testing.assert_close((match.iou[image], match.gt_index[image]), (iou, gt_index))
    assert not match.iou[2].any()


def test_mining_takes_each_images_worst_and_serves_empty_images():
    losses, positive = torch.rand(3, 30), torch.arange(30) < torch.tensor([[2], [0], [20]])
    mined = mine_hard_negatives(losses, positive, ratio=3)
    assert mined.sum(dim=1).tolist() == [6, 3, 10]
    assert not (mined & positive).any()
    for image in (0, 1):
        assert losses[image][mined[image]].min() > losses[image][~mined[image] & ~positive[image]].max()


@pytest.mark.parametrize(
    ("least", "overlap", "limit"), [(0.01, 0.45, 20), (0.01, 0.01, 20), (0.99, 0.45, 50), (1, 0.5, 5)]
)
def test_selection_is_nms_on_every_candidate_of_every_class(least, overlap, limit):
    boxes, scores = random_boxes(2, 300), torch.rand(2, 300, 3)
    for image, (best_boxes, best_scores, best_classes) in enumerate(
        zip(*select_detections(boxes, scores, least, overlap, limit, limit), strict=True)
    ):
        survivors = [
            (score, label, boxes[image, anchor].tolist())
            for label in range(3)
            for anchor in nms(boxes[image], scores[image, :, label], overlap)
            if (score := scores[image, anchor, label].item()) > least
        ]
        expected = (sorted(survivors, reverse=True) + [(0, 0, [0] * 4)] * limit)[:limit]
        assert list(zip(best_scores.tolist(), best_classes.tolist(), best_boxes.tolist(), strict=True)) == expected
