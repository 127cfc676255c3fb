"""The boxes that NMS dropped for a detection have a say in its place and score, which cancels some of its errors.

A detection hears V voters: the anchors around its centre on every level, so the cost grows with the number of
detections and no faster. In a short list, all detections hear the picture's best boxes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .boxes import box_iou, take

# Where a picture may have no more detections than this, twice as many boxes vote.
SHORT_LIST = 1000
# A longer list is padded to a multiple of this, since a runtime plans its work once for each length.
LENGTH_STEP = 32
WINDOW = 5  # cells a side
# The weight of a detection's own place, so that a weak one with no voters stays where it is.
INERTIA = 2e-4


class Grids(NamedTuple):
    input_size: Sequence[int]
    levels: Sequence[tuple[int, int, int]]  # rows, columns, and anchors a cell
    places: Tensor | None = None  # (B, A): where each anchor's box is, if only some were scored


def length_step(limit: int) -> int:
    """For a list of up to `limit` detections."""
    return limit if limit <= SHORT_LIST else LENGTH_STEP


def vote(
    detections: tuple[Tensor, Tensor, Tensor],
    boxes: Tensor,
    scores: Tensor,
    grids: Grids,
    least_iou: float,
    score_voters: int,
    limit: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """Refine detections, and rank them anew.

    A vote is a box's score for the class, scaled from 0 at `least_iou` to 1 for the same box.

    Args:
        detections: boxes (B, D, 4), scores (B, D) and classes (B, D), padded with score 0.
        boxes, scores: (B, A, 4) and (B, A, K), which they were selected from.
    """
    found, own, classes = detections
    floor: Tensor | float = 0.0
    if limit <= SHORT_LIST:
        best, voters = scores.amax(dim=-1).unsqueeze(1).topk(min(2 * limit, boxes.shape[1]))
        # The weakest voter sets the zero of the scale, so that no vote is lost abruptly where the list is cut.
        floor = best[..., -1:]
    else:
        voters = _anchors_around(found, grids)
        voters = voters if grids.places is None else take(grids.places, voters)
    proposed = take(boxes, voters)
    backing = (take(scores.flatten(1), voters * scores.shape[2] + classes.unsqueeze(-1)) - floor).relu()
    votes = backing / (1 - least_iou) * (box_iou(found.unsqueeze(2), proposed) - least_iou).relu()
    own, order = _voted_scores(own, votes, floor, score_voters).sort(dim=1, descending=True)
    return take(_voted_boxes(found, proposed, votes), order), own, take(classes, order)


def _anchors_around(found: Tensor, grids: Grids) -> Tensor:
    """The (B, D, V) anchors of a window on each level, which lies around each of the (B, D, 4) boxes' centres."""
    centres, windows, first = (found[..., :2] + found[..., 2:]) / 2, [], 0
    for rows, columns, per_cell in grids.levels:
        height, width = min(WINDOW, rows), min(WINDOW, columns)
        top = (centres[..., 1:] * (rows / grids.input_size[0]) - height // 2).clamp(0, rows - height).long()
        left = (centres[..., :1] * (columns / grids.input_size[1]) - width // 2).clamp(0, columns - width).long()
        down, along = (torch.arange(count, device=found.device) for count in (height, width * per_cell))
        at_origin = first + (down.unsqueeze(1) * (columns * per_cell) + along).flatten()
        windows.append((top * columns + left) * per_cell + at_origin)
        first += rows * columns * per_cell
    return torch.cat(windows, dim=-1)


def _voted_boxes(found: Tensor, proposed: Tensor, votes: Tensor) -> Tensor:
    """Move each of the (B, D, 4) detections to the mean of its (B, D or 1, V, 4) voters, by their (B, D, V) votes."""
    # Not a matrix product: OpenVINO would run that, and all that leads to it, in bfloat16.
    sums = torch.stack([(votes * side).sum(dim=-1) for side in proposed.unbind(-1)], dim=-1)
    return (sums + INERTIA * found) / (votes.sum(dim=-1, keepdim=True) + INERTIA)


def _voted_scores(own: Tensor, votes: Tensor, floor: Tensor | float, count: int) -> Tensor:
    """Replace each of the (B, D) scores by the mean of its `count` best votes, of which it is the first.

    Several anchors learn each object, so a box that only one of them proposes is more often wrong.
    """
    if count == 1:
        return own
    # Without the floor, the same object would score less in a crowd.
    runners_up = floor + votes.topk(min(count, votes.shape[-1])).values[..., 1:]
    # No vote counts for more than the detection's own, so a duplicate never rises and padding stays 0.
    return (own + runners_up.minimum(own.unsqueeze(-1)).sum(dim=-1)) / count
