"""From a score for every box and class to a short list of detections."""

from __future__ import annotations

import torch
from torch import Tensor
from torchvision.ops import batched_nms

# How many candidates a detection the first round of NMS looks at, and how that grows if they run out.
CANDIDATES_PER_DETECTION = 4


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
