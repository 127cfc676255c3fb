"""What every criterion is given, and what it gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..head import StageOutput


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
