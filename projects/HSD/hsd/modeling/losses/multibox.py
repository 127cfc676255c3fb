"""The papers' criterion: positives by IoU thresholds, smooth L1 on boxes, and softmax with hard negatives."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F

from ...ops.boxes import encode_boxes, take
from ...ops.matching import Match, match_boxes, mine_hard_negatives
from ..architecture import LossSettings
from ..head import StageOutput
from .terms import Targets, Term


def multibox_terms(stages: Sequence[StageOutput], targets: Targets, settings: LossSettings) -> list[tuple[Term, Term]]:
    present = targets.labels > 0
    terms = []
    # A stage's regressed boxes are the next one's references, so one matching serves both.
    before = match_boxes(stages[0].references, targets.boxes, present)
    for stage, box_iou, class_iou in zip(stages, settings.box_iou, settings.class_iou, strict=False):
        is_needed = settings.classify_regressed or stage is not stages[-1]
        after = match_boxes(stage.boxes, targets.boxes, present) if is_needed else before
        classified = after if settings.classify_regressed else before
        class_term = _class_term(stage, classified, targets, class_iou, settings.negatives_per_positive)
        terms.append((_box_term(stage, before, targets, box_iou), class_term))
        before = after
    return terms


def _box_term(stage: StageOutput, match: Match, targets: Targets, min_iou: float) -> Term:
    positive = (_labels(match, targets.labels, min_iou) > 0) & stage.kept
    gt_deltas = encode_boxes(take(targets.boxes, match.gt_index), stage.references, stage.box_weights)
    losses = F.smooth_l1_loss(stage.deltas, gt_deltas, reduction="none").sum(dim=-1)
    return Term((losses * positive).sum(), positive.sum())


def _class_term(
    stage: StageOutput, match: Match, targets: Targets, min_iou: float, negatives_per_positive: int
) -> Term:
    labels = _labels(match, targets.labels_for(stage), min_iou)
    # A rejected box is no positive, but it keeps its label: if it is mined, it is not taught to be background.
    positive = (labels > 0) & stage.kept
    losses = F.cross_entropy(stage.logits.flatten(0, 1), labels.flatten(), reduction="none").view_as(labels)
    counted = positive | mine_hard_negatives(losses, positive, negatives_per_positive)
    return Term((losses * counted).sum(), positive.sum())


def _labels(match: Match, gt_labels: Tensor, min_iou: float) -> Tensor:
    return gt_labels.gather(1, match.gt_index) * (match.iou >= min_iou)
