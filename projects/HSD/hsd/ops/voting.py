"""The boxes that NMS dropped for a detection have a say in its place and score, which cancels some of its errors."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from .boxes import pairwise_iou, take

# Only this many of the best-scoring boxes vote, for each detection that an image may have.
VOTERS_PER_DETECTION = 2
# The weight of a detection's own place, so that a weak one with no voters stays where it is.
INERTIA = 2e-4


class Votes(NamedTuple):
    """What V voters say of each of D detections."""

    boxes: Tensor  # (B, V, 4)
    weights: Tensor  # (B, D, V), counted from the floor
    floor: Tensor  # (B, 1, 1), the weakest voter's score, which is high in a crowded picture


def collect_votes(found: Tensor, classes: Tensor, boxes: Tensor, scores: Tensor, least_iou: float) -> Votes:
    """A vote is a box's score for the class, scaled from 0 at `least_iou` to 1 for the same box, so it has no jumps.

    Args:
        found, classes: the (B, D, 4) detections and their (B, D) classes.
        boxes, scores: (B, A, 4) and (B, A, K), which they were selected from.
    """
    count = min(VOTERS_PER_DETECTION * int(found.shape[1]), int(boxes.shape[1]))
    best, voters = scores.amax(dim=-1).topk(count)
    boxes, floor = take(boxes, voters), best[:, -1:, None]
    # The weakest voter sets the zero of the scale, so that no vote is lost abruptly where the list is cut.
    scores = (take(scores, voters) - floor).relu() / (1 - least_iou)
    weights = take(scores.transpose(1, 2), classes) * (pairwise_iou(found, boxes) - least_iou).relu()
    return Votes(boxes, weights, floor)


def voted_boxes(found: Tensor, votes: Votes) -> Tensor:
    """Move each of the (B, D, 4) detections to the weighted mean of its voters."""
    # Not a matrix product: OpenVINO would run that, and all that leads to it, in bfloat16.
    sums = torch.stack([(votes.weights * side.unsqueeze(1)).sum(dim=-1) for side in votes.boxes.unbind(-1)], dim=-1)
    return (sums + INERTIA * found) / (votes.weights.sum(dim=-1, keepdim=True) + INERTIA)


def voted_scores(own: Tensor, votes: Votes, count: int) -> Tensor:
    """Replace each of the (B, D) scores by the mean of its `count` best votes, of which it is the first.

    Several anchors learn each object, so a box that only one of them proposes is more often wrong.
    """
    # Without the floor, the same object would score less in a crowd.
    runners_up = votes.floor + votes.weights.topk(min(count, int(votes.weights.shape[-1]))).values[..., 1:]
    # No vote counts for more than the detection's own, so a duplicate never rises and padding stays 0.
    return (own + runners_up.minimum(own.unsqueeze(-1)).sum(dim=-1)) / count
