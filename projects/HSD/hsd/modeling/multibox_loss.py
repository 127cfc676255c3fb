"""The papers' criterion: positives by IoU thresholds, smooth L1 on boxes, and softmax with hard negatives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from ..ops.boxes import encode_boxes, take
from ..ops.matching import Match, match_boxes, mine_hard_negatives
from .head import StageOutput
from .losses import Targets, Term


class MultiboxSpec(NamedTuple):
    """How one stage is trained."""

    box_iou: float  # a reference box with this IoU learns to regress
    class_iou: float  # a box with this IoU is a positive for classification
    classify_regressed: bool  # that box is the regressed one, not the reference
    negatives_per_positive: int


def multibox_terms(
    stages: Sequence[StageOutput], targets: Targets, specs: Sequence[MultiboxSpec]
) -> list[tuple[Term, Term]]:
    present = targets.labels > 0
    terms = []
    # A stage's regressed boxes are the next one's references, so one matching serves both.
    before = match_boxes(stages[0].references, targets.boxes, present)
    for stage, spec in zip(stages, specs, strict=True):
        is_needed = spec.classify_regressed or stage is not stages[-1]
        after = match_boxes(stage.boxes, targets.boxes, present) if is_needed else before
        classified = after if spec.classify_regressed else before
        terms.append((_box_term(stage, before, targets, spec), _class_term(stage, classified, targets, spec)))
        before = after
    return terms


def _box_term(stage: StageOutput, match: Match, targets: Targets, spec: MultiboxSpec) -> Term:
    positive = (_labels(match, targets.labels, spec.box_iou) > 0) & stage.kept
    gt_deltas = encode_boxes(take(targets.boxes, match.gt_index), stage.references, stage.box_weights)
    losses = F.smooth_l1_loss(stage.deltas, gt_deltas, reduction="none").sum(dim=-1)
    return Term((losses * positive).sum(), positive.sum())


def _class_term(stage: StageOutput, match: Match, targets: Targets, spec: MultiboxSpec) -> Term:
    labels = _labels(match, targets.labels_for(stage), spec.class_iou)
    # A rejected box is no positive, but it keeps its label: if it is mined, it is not taught to be background.
    positive = (labels > 0) & stage.kept
    losses = F.cross_entropy(stage.logits.transpose(1, 2), labels, reduction="none")
    counted = positive | mine_hard_negatives(losses, positive, spec.negatives_per_positive)
    return Term((losses * counted).sum(), positive.sum())


def _labels(match: Match, gt_labels: Tensor, min_iou: float) -> Tensor:
    return gt_labels.gather(1, match.gt_index) * (match.iou >= min_iou)
