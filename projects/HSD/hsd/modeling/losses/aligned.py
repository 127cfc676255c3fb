"""A criterion for short runs, after TOOD's task alignment (Feng et al., 2021), on HSD's stages.

Each object picks the few anchors that already place and score it best. Their boxes learn by GIoU, and their scores
learn how well they are placed, so that NMS keeps the best box. No threshold leaves an object without anchors.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...ops.boxes import box_iou, decode_boxes, generalized_iou, take
from ...ops.matching import mine_hard_negatives, nearest_boxes
from ..architecture import LossSettings
from ..head import StageOutput
from .terms import Targets, Term

# An object chooses P positives among the anchors that overlap it most.
CANDIDATES, POSITIVES = 32, 8
# A candidate's merit is its score and its IoUs before and after the stage, to these powers. Without the IoU before,
# a large object can settle on anchors that see little of it.
SCORE_POWER, BEFORE_POWER, AFTER_POWER = 0.5, 2, 4
BOX_LOSS_WEIGHT = 5.0


class Positives(NamedTuple):
    """(B, G, P) each. An anchor serves one object; elsewhere, and for padding, its weight and quality are 0."""

    anchors: Tensor
    weights: Tensor  # merit, as a share of the object's best
    quality: Tensor  # the score to learn: the weight times the best IoU that the object has


def aligned_terms(stages: Sequence[StageOutput], targets: Targets, settings: LossSettings) -> list[tuple[Term, Term]]:
    candidates = nearest_boxes(stages[0].references, targets.boxes, CANDIDATES)
    terms = []
    for stage in stages:
        labels, log_scores = targets.labels_for(stage), stage.logits.log_softmax(dim=-1)
        positives = choose_positives(stage, log_scores, candidates, targets.boxes, labels)
        scores = class_term(log_scores, positives, labels, settings.negatives_per_positive)
        terms.append((box_term(stage, positives, targets.boxes), scores))
    return terms


@torch.no_grad()
def choose_positives(
    stage: StageOutput, log_scores: Tensor, candidates: Tensor, gt_boxes: Tensor, labels: Tensor
) -> Positives:
    """From (B, A, K + 1) log scores and each of the (B, G) objects' (B, G, C) candidate anchors."""
    before, after = (box_iou(take(own, candidates), gt_boxes.unsqueeze(2)) for own in (stage.references, stage.boxes))
    own_log_scores = take(log_scores.flatten(1), candidates * log_scores.shape[-1] + labels.unsqueeze(-1))
    # The floor lets an object whose candidates have all moved off it call them back.
    merit = (SCORE_POWER * own_log_scores).exp() * before**BEFORE_POWER * after.clamp(min=0.01) ** AFTER_POWER
    merit, best = merit.topk(min(POSITIVES, merit.shape[-1]))
    anchors, iou = candidates.gather(2, best), after.gather(2, best)

    # An anchor that several objects chose goes to the one that it overlaps most, and among equals to the last.
    is_own = merit > 0
    for claim in (iou, torch.arange(iou.shape[1], device=iou.device).view(-1, 1).to(iou.dtype)):
        claims = claim.where(is_own, -1)
        strongest = torch.full_like(log_scores[..., 0], -1)
        strongest.scatter_reduce_(1, anchors.flatten(1), claims.flatten(1), "amax")
        is_own &= claims == take(strongest, anchors)

    weights = (merit / merit[..., :1]).where(is_own, 0)
    return Positives(anchors, weights, weights * iou.amax(dim=-1, keepdim=True))


def box_term(stage: StageOutput, positives: Positives, gt_boxes: Tensor) -> Term:
    deltas, references = take(stage.deltas, positives.anchors), take(stage.references, positives.anchors)
    boxes = decode_boxes(deltas, references, stage.box_weights)
    losses = 1 - generalized_iou(boxes, gt_boxes.unsqueeze(2))
    return Term(BOX_LOSS_WEIGHT * (losses * positives.weights).sum(), positives.weights.sum())


def class_term(log_scores: Tensor, positives: Positives, gt_labels: Tensor, negatives_per_positive: int) -> Term:
    """Cross-entropy against `quality` for the class and the rest for background, scaled by how wrong it is."""

    def by_anchor(values: Tensor) -> Tensor:
        blank = values.new_zeros(log_scores.shape[:2])
        return blank.scatter_add_(1, positives.anchors.flatten(1), values.flatten(1))

    quality, labels = by_anchor(positives.quality), by_anchor(gt_labels.unsqueeze(-1) * (positives.quality > 0))
    positive = labels > 0
    log_own, log_background = log_scores.gather(2, labels.unsqueeze(-1)).squeeze(-1), log_scores[..., 0]
    own = log_own.exp() * positive
    other_classes = 1 - log_background.exp() - own
    wrongness = ((quality - own).abs() + other_classes.abs()).clamp(max=1)
    losses = -torch.lerp(log_background, log_own, quality) * wrongness
    # Mining, where focal losses sum over everything, keeps the gradient sparse and the backward pass short.
    counted = positive | mine_hard_negatives(losses, positive, negatives_per_positive)
    return Term((losses * counted).sum(), quality.sum())
