"""What every training criterion is given, and how its sums become losses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, distributed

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

    def labels_for(self, stage: StageOutput) -> Tensor:
        """(B, G). A stage with two logits tells only whether there is an object."""
        return self.labels.clamp(max=stage.logits.shape[-1] - 1)


class Term(NamedTuple):
    total: Tensor
    positives: Tensor  # their number or weight, which the total is divided by


# Gives each stage's box term and class term.
Criterion = Callable[[Sequence[StageOutput], Targets], list[tuple[Term, Term]]]


def detection_losses(stages: Sequence[StageOutput], targets: Targets, criterion: Criterion) -> dict[str, Tensor]:
    """Each stage's box and class loss, divided by its own count of positives in the batch of all processes."""
    terms = {
        f"loss_{kind}{number}": term
        for number, pair in enumerate(criterion(stages, targets), start=1)
        for kind, term in zip(("box", "class"), pair, strict=True)
    }
    counts = torch.stack([term.positives for term in terms.values()]).float()
    processes = 1
    if distributed.is_available() and distributed.is_initialized():
        distributed.all_reduce(counts)
        processes = distributed.get_world_size()
    # Gradients are averaged over processes, so each one divides by its share of the count.
    shares = counts.clamp(min=1) / processes
    return {name: term.total / share for (name, term), share in zip(terms.items(), shares, strict=True)}
