"""Matching boxes to objects, and hard-negative mining, for a whole batch at once."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from .boxes import pairwise_iou

# Above any IoU, so that a claimed box is positive at every threshold.
CLAIMED = 2.0
# Crowded batches are matched a few images at a time, to keep the table of overlaps below this many entries.
MAX_OVERLAPS = {"cpu": 2**19, "cuda": 2**27}


class Match(NamedTuple):
    """For each of (B, A) boxes, the index of its object and their IoU, which is `CLAIMED` for a claimed box."""

    gt_index: Tensor
    iou: Tensor


def match_boxes(boxes: Tensor, gt_boxes: Tensor, gt_present: Tensor) -> Match:
    """Give each box its best object; then each object claims its best box, whatever their overlap.

    Args:
        boxes: (B, A, 4).
        gt_boxes: (B, G, 4), padded with empty boxes after the real ones; G is at least 1.
        gt_present: (B, G), false for padding.
    """
    images = _images_at_once(boxes, gt_boxes)
    parts = map(_match, boxes.split(images), gt_boxes.split(images), gt_present.split(images))
    return Match(*map(torch.cat, zip(*parts, strict=True)))


def nearest_boxes(boxes: Tensor, gt_boxes: Tensor, count: int) -> Tensor:
    """For each of the (B, G, 4) objects, the (B, G, count) indices of the (B, A, 4) boxes that overlap it most."""
    images = _images_at_once(boxes, gt_boxes)
    overlaps = map(pairwise_iou, gt_boxes.split(images), boxes.split(images))
    return torch.cat([part.topk(min(count, boxes.shape[1]), sorted=False).indices for part in overlaps])


def _images_at_once(boxes: Tensor, gt_boxes: Tensor) -> int:
    return max(MAX_OVERLAPS["cuda" if boxes.is_cuda else "cpu"] // (boxes.shape[1] * gt_boxes.shape[1]), 1)


def _match(boxes: Tensor, gt_boxes: Tensor, gt_present: Tensor) -> Match:
    overlaps = pairwise_iou(gt_boxes, boxes)
    iou, gt_index = overlaps.max(dim=1)
    claimants = torch.arange(gt_boxes.shape[1], device=boxes.device).where(gt_present, -1)
    # When two objects claim one box, the later one has it.
    claimed_by = torch.full_like(gt_index, -1).scatter_reduce_(1, overlaps.max(dim=2).indices, claimants, "amax")
    is_claimed = claimed_by >= 0
    return Match(claimed_by.where(is_claimed, gt_index), iou.masked_fill(is_claimed, CLAIMED))


def mine_hard_negatives(losses: Tensor, positive: Tensor, ratio: int) -> Tensor:
    """The (B, A) mask of each image's `ratio` x positives worst other boxes, given their (B, A) losses.

    An image with no positives counts as having one, so that background images teach something.
    """
    quota = ratio * positive.sum(dim=1, keepdim=True).clamp(min=1)
    # Reading the quota would stall a GPU, which ranks everything quickly anyway.
    ranked = min(int(quota.max()), losses.shape[1]) if losses.is_cpu else losses.shape[1]
    worst = losses.detach().masked_fill(positive, -1).topk(ranked, dim=1).indices
    within_quota = torch.arange(ranked, device=losses.device) < quota
    return torch.zeros_like(positive).scatter_(1, worst, within_quota) & ~positive
