"""Box arithmetic over any leading batch dimensions."""

from __future__ import annotations

import math

import torch
from torch import Tensor

# Keeps exp() finite when a young network predicts a wild size; Detectron2 uses the same bound.
MAX_LOG_SCALE = math.log(1000 / 16)
# A regressed box can collapse, and coding against a side of zero gives an infinite loss.
MIN_SIDE = 0.1


def _centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    low, high = boxes[..., :2], boxes[..., 2:]
    return (low + high) / 2, (high - low).clamp(min=MIN_SIDE)


def encode_boxes(boxes: Tensor, references: Tensor, weights: Tensor) -> Tensor:
    """The (..., 4) deltas dx, dy, dw, dh that take `references` to `boxes`, scaled by the (4,) `weights`."""
    centres, sizes = _centres_and_sizes(boxes)
    reference_centres, reference_sizes = _centres_and_sizes(references)
    shifts = (centres - reference_centres) / reference_sizes
    return torch.cat([shifts, torch.log(sizes / reference_sizes)], dim=-1) * weights


def decode_boxes(deltas: Tensor, references: Tensor, weights: Tensor) -> Tensor:
    """The inverse of `encode_boxes`: (..., 4) deltas to (..., 4) boxes."""
    reference_centres, reference_sizes = _centres_and_sizes(references)
    deltas = deltas / weights
    centres = reference_centres + deltas[..., :2] * reference_sizes
    half_sizes = deltas[..., 2:].clamp(max=MAX_LOG_SCALE).exp() * reference_sizes / 2
    return torch.cat([centres - half_sizes, centres + half_sizes], dim=-1)


def take(values: Tensor, indices: Tensor) -> Tensor:
    """Each image's own rows: (B, A, ...) values and (B, I...) indices to (B, I..., ...)."""
    images = torch.arange(indices.shape[0], device=indices.device).view(-1, *[1] * (indices.ndim - 1))
    return (
        values.flatten(0, 1)
        .index_select(0, (images * values.shape[1] + indices).flatten())
        .view(*indices.shape, *values.shape[2:])
    )


def box_iou(first: Tensor, second: Tensor) -> Tensor:
    """The (...) overlaps of two sets of (..., 4) boxes that broadcast together. Has no gradient."""
    # One contiguous tensor a coordinate, and updates in place: this can be the largest tensor in the loss.
    ax1, ay1, ax2, ay2 = (side.contiguous() for side in first.detach().unbind(-1))
    bx1, by1, bx2, by2 = (side.contiguous() for side in second.detach().unbind(-1))
    overlap = torch.minimum(ax2, bx2).sub_(torch.maximum(ax1, bx1)).clamp_(min=0)
    overlap *= torch.minimum(ay2, by2).sub_(torch.maximum(ay1, by1)).clamp_(min=0)
    union = ((ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1)).sub_(overlap)
    return overlap.div_(union.clamp_(min=1e-9))


def pairwise_iou(first: Tensor, second: Tensor) -> Tensor:
    """(..., G, 4) and (..., A, 4) boxes to their (..., G, A) overlaps."""
    return box_iou(first.unsqueeze(-2), second.unsqueeze(-3))


def generalized_iou(first: Tensor, second: Tensor) -> Tensor:
    """The (...) GIoU of (..., 4) boxes, with a gradient. torchvision's loss would make a GPU wait for the host."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        width, height = (high - low).clamp(min=0).unbind(-1)
        return width * height

    (low, high), (other_low, other_high) = first.split(2, dim=-1), second.split(2, dim=-1)
    overlap = area(torch.maximum(low, other_low), torch.minimum(high, other_high))
    hull = area(torch.minimum(low, other_low), torch.maximum(high, other_high))
    union = area(low, high) + area(other_low, other_high) - overlap
    return overlap / (union + 1e-7) - (hull - union) / (hull + 1e-7)
