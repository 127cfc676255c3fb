"""The boxes that NMS dropped for a detection have a say in its place and score, which cancels some of its errors.

Detections vote in G groups of D neighbours, and each group hears the V best boxes near it. So the cost grows with the
number of detections, and not with its square.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from .boxes import pairwise_iou, take

# Where a picture may have no more detections than this, they are one group, with twice as many voters.
SHORT_LIST = 1000
GROUP_SIZE, GROUP_VOTERS = 64, 512
# The weight of a detection's own place, so that a weak one with no voters stays where it is.
INERTIA = 2e-4
FAR_AWAY = 1e9


class Votes(NamedTuple):
    """What V voters say of each of a group's D detections."""

    boxes: Tensor  # (B, G, V, 4)
    weights: Tensor  # (B, G, D, V), counted from the floor
    floor: Tensor  # (B, G, 1, 1), the weakest voter's score, which is high in a crowd


def group_size(limit: int) -> int:
    """For a list of up to `limit` detections."""
    return limit if limit <= SHORT_LIST else GROUP_SIZE


def vote(
    detections: tuple[Tensor, Tensor, Tensor],
    boxes: Tensor,
    scores: Tensor,
    least_iou: float,
    score_voters: int,
    limit: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """Refine detections, and rank them anew.

    Args:
        detections: boxes (B, G * D, 4), scores (B, G * D) and classes (B, G * D), padded with score 0.
        boxes, scores: (B, A, 4) and (B, A, K), which they were selected from.
    """
    found, own, classes = detections
    size, best = group_size(limit), scores.amax(dim=-1).unsqueeze(1)
    if size == limit:
        count = 2 * limit
        found, own, classes = (values.unsqueeze(1) for values in detections)
    else:
        count = GROUP_VOTERS
        order, is_near = _bands(found, own > 0, boxes, size)
        found, own, classes = (take(values, order) for values in detections)
        best = best * is_near
    voters = best.topk(min(count, boxes.shape[1]))
    votes = _collect_votes(found, classes, boxes, scores, *voters, least_iou)
    own, order = _voted_scores(own, votes, score_voters).flatten(1).sort(dim=1, descending=True)
    return take(_voted_boxes(found, votes).flatten(1, 2), order), own, take(classes.flatten(1), order)


def _bands(found: Tensor, is_real: Tensor, boxes: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Cut the picture into G bands that hold `size` detections' centres each.

    Returns:
        The (B, G, D) indices of each band's detections, and the (B, G, A) mask of the boxes that reach into it.
        A box that overlaps a detection by over a half holds its centre, so no voter is missed.
    """
    centres, order = ((found[..., 1] + found[..., 3]) / 2).where(is_real, FAR_AWAY).sort(dim=1)
    cuts = centres.unflatten(1, (-1, size))[:, :, :1]
    edge = torch.full_like(centres[:, :1, None], FAR_AWAY)
    is_first = torch.arange(cuts.shape[1], device=cuts.device).view(-1, 1) == 0
    tops, bottoms = cuts.where(~is_first, -edge), torch.cat([cuts, edge], dim=1).narrow(1, 1, cuts.shape[1])
    return order.unflatten(1, (-1, size)), (boxes[:, None, :, 3] >= tops) & (boxes[:, None, :, 1] <= bottoms)


def _collect_votes(
    found: Tensor, classes: Tensor, boxes: Tensor, scores: Tensor, best: Tensor, voters: Tensor, least_iou: float
) -> Votes:
    """A vote is a box's score for the class, scaled from 0 at `least_iou` to 1 for the same box, so it has no jumps.

    `best` and `voters` are the (B, G, V) voters' best scores, in falling order, and their indices.
    """
    boxes, floor = take(boxes, voters), best[..., -1:, None]
    # The weakest voter sets the zero of the scale, so that no vote is lost abruptly where the list is cut.
    by_class = (take(scores, voters).transpose(2, 3) - floor).relu() / (1 - least_iou)
    rows = classes + scores.shape[2] * torch.arange(classes.shape[1], device=classes.device).view(-1, 1)
    weights = take(by_class.flatten(1, 2), rows) * (pairwise_iou(found, boxes) - least_iou).relu()
    return Votes(boxes, weights, floor)


def _voted_boxes(found: Tensor, votes: Votes) -> Tensor:
    """Move each of the (B, G, D, 4) detections to the weighted mean of its voters."""
    # Not a matrix product: OpenVINO would run that, and all that leads to it, in bfloat16.
    sums = torch.stack([(votes.weights * side.unsqueeze(2)).sum(dim=-1) for side in votes.boxes.unbind(-1)], dim=-1)
    return (sums + INERTIA * found) / (votes.weights.sum(dim=-1, keepdim=True) + INERTIA)


def _voted_scores(own: Tensor, votes: Votes, count: int) -> Tensor:
    """Replace each of the (B, G, D) scores by the mean of its `count` best votes, of which it is the first.

    Several anchors learn each object, so a box that only one of them proposes is more often wrong.
    """
    if count == 1:
        return own
    # Without the floor, the same object would score less in a crowd.
    runners_up = votes.floor + votes.weights.topk(min(count, votes.weights.shape[-1])).values[..., 1:]
    # No vote counts for more than the detection's own, so a duplicate never rises and padding stays 0.
    return (own + runners_up.minimum(own.unsqueeze(-1)).sum(dim=-1)) / count
