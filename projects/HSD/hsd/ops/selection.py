"""From a score for every box and class to a short list of detections."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import batched_nms

# How many candidates a detection the first round of NMS looks at, and how that grows if they run out.
CANDIDATES_PER_DETECTION = 4


def select_detections(
    boxes: Tensor, scores: Tensor, score_threshold: Tensor | float, nms_threshold: float, limit: int, multiple: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Threshold, NMS per class, and the best `limit` of each image.

    Args:
        boxes: (B, A, 4).
        scores: (B, A, K).

    Returns:
        boxes (B, D, 4), scores (B, D) and classes (B, D), best first and padded with zeros. D is the least multiple
        of `multiple` that holds them.
    """
    found = []
    for image_boxes, image_scores in zip(boxes, scores, strict=True):
        anchors, classes = (image_scores > score_threshold).nonzero(as_tuple=True)
        candidates = image_scores[anchors, classes]
        kept = _best_survivors(image_boxes, anchors, classes, candidates, nms_threshold, limit)
        found.append((image_boxes[anchors[kept]], candidates[kept], classes[kept]))
    length = multiple * math.ceil(max(1, *(len(kept) for kept, _, _ in found)) / multiple)
    boxes, scores, classes = (
        pad_rows(pad_sequence(list(values), batch_first=True), length) for values in zip(*found, strict=True)
    )
    return boxes, scores, classes


def pad_rows(values: Tensor, length: int) -> Tensor:
    """(B, D, ...) to (B, length, ...), with zeros after the last row, or without the rows that are too many."""
    return torch.cat([values, values.new_zeros(values.shape[0], length, *values.shape[2:])], dim=1).narrow(1, 0, length)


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
