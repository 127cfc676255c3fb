"""From a score for every box and class to a short list of detections."""

from __future__ import annotations

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from .boxes import pairwise_iou, take

# How many candidates a detection the first round of NMS looks at, and how that grows if they run out.
CANDIDATES_PER_DETECTION = 4
# Only this many of the best-scoring boxes vote, for each detection that an image may have.
VOTERS_PER_DETECTION = 2


def select_detections(
    boxes: Tensor, scores: Tensor, score_threshold: float, nms_threshold: float, limit: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Threshold, NMS per class, and the best `limit` of each image.

    Args:
        boxes: (B, A, 4).
        scores: (B, A, K).

    Returns:
        boxes (B, D, 4), scores (B, D) and classes (B, D), best first and padded with zeros; D is `limit`.
    """
    best_boxes = boxes.new_zeros(len(boxes), limit, 4)
    best_scores = scores.new_zeros(len(boxes), limit)
    best_classes = torch.zeros_like(best_scores, dtype=torch.int64)
    for image, (image_boxes, image_scores) in enumerate(zip(boxes, scores, strict=True)):
        anchors, classes = (image_scores > score_threshold).nonzero(as_tuple=True)
        candidates = image_scores[anchors, classes]
        kept = _best_survivors(image_boxes, anchors, classes, candidates, nms_threshold, limit)
        best_boxes[image, : len(kept)] = image_boxes[anchors[kept]]
        best_scores[image, : len(kept)] = candidates[kept]
        best_classes[image, : len(kept)] = classes[kept]
    return best_boxes, best_scores, best_classes


def vote_on_boxes(found: Tensor, classes: Tensor, boxes: Tensor, scores: Tensor, least_iou: float) -> Tensor:
    """Move each detection to the mean of the boxes that NMS dropped for it, which cancels some of their errors.

    A box's vote is its score for the class times its IoU above `least_iou`, so the result has no jumps.

    Args:
        found, classes: the (B, D, 4) detections and their (B, D) classes.
        boxes, scores: (B, A, 4) and (B, A, K), which they were selected from.
    """
    count = min(VOTERS_PER_DETECTION * int(found.shape[1]), int(boxes.shape[1]))
    best, voters = scores.amax(dim=-1).topk(count)
    boxes, scores = take(boxes, voters), take(scores, voters)
    # The weakest voter sets the zero of the scale, so that no vote is lost abruptly where the list is cut.
    votes = (
        take((scores - best[:, -1:, None]).relu().transpose(1, 2), classes)
        * (pairwise_iou(found, boxes) - least_iou).relu()
    )
    # Not a matrix product: OpenVINO would run that, and all that leads to it, in bfloat16.
    sums = torch.stack([(votes * side.unsqueeze(1)).sum(dim=-1) for side in boxes.unbind(-1)], dim=-1)
    # A weak detection with no voters stays where it is.
    return (sums + 1e-4 * found) / (votes.sum(dim=-1, keepdim=True) + 1e-4)


def _best_survivors(
    boxes: Tensor, anchors: Tensor, classes: Tensor, scores: Tensor, nms_threshold: float, limit: int
) -> Tensor:
    """Only a better box can suppress another, so NMS on the best candidates gives an exact prefix of the result."""
    count = limit
    while True:
        count = min(count * CANDIDATES_PER_DETECTION, len(scores))
        best = scores.topk(count).indices
        kept = best[batched_nms(boxes[anchors[best]], scores[best], classes[best], nms_threshold)]
        if len(kept) >= limit or count == len(scores):
            return kept[:limit]
