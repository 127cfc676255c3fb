"""The loss that every stage shares: smooth L1 on boxes, and softmax cross-entropy with hard-negative mining."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, distributed
from torch.nn import functional as F

from ..ops.boxes import encode_boxes
from ..ops.matching import Match, match_boxes, mine_hard_negatives
from .head import StageOutput


class Targets(NamedTuple):
    """A batch's objects, padded to one length."""

    boxes: Tensor  # (B, G, 4) in the network's input pixels
    labels: Tensor  # (B, G): the class plus one, and 0 for padding

    @classmethod
    def pad(cls, boxes: Sequence[Tensor], classes: Sequence[Tensor], device: torch.device) -> Targets:
        longest = max(1, *map(len, boxes))
        padded_boxes = torch.zeros(len(boxes), longest, 4)
        labels = torch.zeros(len(boxes), longest, dtype=torch.int64)
        for image, (image_boxes, image_classes) in enumerate(zip(boxes, classes, strict=True)):
            padded_boxes[image, : len(image_boxes)] = image_boxes
            labels[image, : len(image_boxes)] = image_classes + 1
        return cls(padded_boxes.to(device, non_blocking=True), labels.to(device, non_blocking=True))


class LossSpec(NamedTuple):
    """How one stage is trained."""

    box_iou: float  # a reference box with this IoU learns to regress
    class_iou: float  # a box with this IoU is a positive for classification
    classify_regressed: bool  # that box is the regressed one, not the reference
    negatives_per_positive: int


def detection_losses(stages: Sequence[StageOutput], targets: Targets, specs: Sequence[LossSpec]) -> dict[str, Tensor]:
    """Each stage's box and class loss, divided by its own count of positives in the batch of all processes."""
    present = targets.labels > 0
    terms: dict[str, tuple[Tensor, Tensor]] = {}
    # A stage's regressed boxes are the next one's references, so one matching serves both.
    before = match_boxes(stages[0].references, targets.boxes, present)
    for number, (stage, spec) in enumerate(zip(stages, specs, strict=True), start=1):
        is_needed = spec.classify_regressed or number < len(stages)
        after = match_boxes(stage.boxes, targets.boxes, present) if is_needed else before
        terms[f"loss_box{number}"] = _box_loss(stage, before, targets, spec)
        terms[f"loss_class{number}"] = _class_loss(stage, after if spec.classify_regressed else before, targets, spec)
        before = after

    counts = torch.stack([count for _, count in terms.values()]).float()
    processes = 1
    if distributed.is_available() and distributed.is_initialized():
        distributed.all_reduce(counts)
        processes = distributed.get_world_size()
    # Gradients are averaged over processes, so each one divides by its share of the count.
    shares = counts.clamp(min=1) / processes
    return {name: total / share for (name, (total, _)), share in zip(terms.items(), shares, strict=True)}


def _box_loss(stage: StageOutput, match: Match, targets: Targets, spec: LossSpec) -> tuple[Tensor, Tensor]:
    positive = (_labels(match, targets, spec.box_iou) > 0) & stage.kept
    gt_boxes = targets.boxes.gather(1, match.gt_index.unsqueeze(-1).expand(-1, -1, 4))
    gt_deltas = encode_boxes(gt_boxes, stage.references, stage.box_weights)
    losses = F.smooth_l1_loss(stage.deltas, gt_deltas, reduction="none").sum(dim=-1)
    return (losses * positive).sum(), positive.sum()


def _class_loss(stage: StageOutput, match: Match, targets: Targets, spec: LossSpec) -> tuple[Tensor, Tensor]:
    # A stage with two logits tells only whether there is an object.
    labels = _labels(match, targets, spec.class_iou).clamp(max=stage.logits.shape[-1] - 1)
    # A rejected box is no positive, but it keeps its label: if it is mined, it is not taught to be background.
    positive = (labels > 0) & stage.kept
    losses = F.cross_entropy(stage.logits.transpose(1, 2), labels, reduction="none")
    counted = positive | mine_hard_negatives(losses, positive, spec.negatives_per_positive)
    return (losses * counted).sum(), positive.sum()


def _labels(match: Match, targets: Targets, min_iou: float) -> Tensor:
    return targets.labels.gather(1, match.gt_index) * (match.iou >= min_iou)
