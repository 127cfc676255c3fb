"""The one head: a list of stages, each of which refines the boxes of the one before."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..ops.boxes import decode_boxes
from .architecture import Architecture
from .classes import ClassVectors
from .layers import MapShape
from .stage import ROC, Predictor

# A box's size takes the errors of two edges, and its centre only their mean.
NOISE_BY_DELTA = (1.0, 1.0, 1.5, 1.5)
ALIGNED_OBJECT_PRIOR = 0.01
# With fewer classes, it is faster to score them at every anchor than to draw up a shortlist.
SHORTLIST_CLASSES = 24


class StageOutput(NamedTuple):
    """Anchors run level by level, row by row, then by shape."""

    references: Tensor  # (B, A, 4): the anchors, or the boxes of the stage before
    deltas: Tensor  # (B, A, 4)
    box_weights: Tensor  # (4,)
    boxes: Tensor  # (B, A, 4): the references moved by the deltas; no gradient
    logits: Tensor  # (B, A, K + 1) in the last stage and (B, A, 2) before it; background first
    kept: Tensor  # (B, A): false where an earlier stage rejected the box
    offsets: list[Tensor | None]  # by level, (B, N * 18, H, W): where the classifier sampled
    features: Sequence[Tensor] = ()  # by level, (B, C, H, W): what it sampled


class Head(nn.Module):
    """The stages, each with a ROC for every level.

    In training, `box_noise` disturbs the boxes between stages: an earlier stage soon fits the training set so well
    that the next would have nothing to learn from.
    """

    box_weights: Tensor
    noise_by_delta: Tensor

    def __init__(
        self, shapes: Sequence[MapShape], anchors: Sequence[Tensor], architecture: Architecture, backend: str
    ) -> None:
        """`anchors` are each level's (H * W * N, 4), and `backend` is as in `deform_conv`."""
        super().__init__()
        settings = architecture.head
        self.reject_threshold, self.box_noise = settings.reject_threshold, settings.box_noise
        self.level_anchors = [len(own) for own in anchors]
        self.level_shapes = [
            (shape.height, shape.width, count // (shape.height * shape.width))
            for shape, count in zip(shapes, self.level_anchors, strict=True)
        ]
        box_weights = torch.tensor(settings.box_weights[: settings.num_stages], dtype=torch.float32)
        self.register_buffer("box_weights", box_weights)
        self.register_buffer("noise_by_delta", torch.tensor(NOISE_BY_DELTA), persistent=False)
        length = settings.class_embedding
        self.classes = ClassVectors(architecture.num_classes, length) if length else None
        self._needs_readout = bool(length)
        self.shortlists = bool(length and settings.offset_convs) and architecture.num_classes >= SHORTLIST_CLASSES
        self.stages = nn.ModuleList(
            nn.ModuleList(
                ROC(shape.channels, per_cell, scores, settings, index == 0, backend)
                for shape, (_, _, per_cell) in zip(shapes, self.level_shapes, strict=True)
            )
            for index, scores in enumerate([2] * (settings.num_stages - 1) + [1 + (length or architecture.num_classes)])
        )
        if architecture.loss.name == "aligned":
            self._expect_objects(ALIGNED_OBJECT_PRIOR)
        if settings.offset_span and settings.offset_convs == 2:
            self._start_on_boxes(anchors, architecture.input_size, settings.offset_span)

    @torch.no_grad()
    def _expect_objects(self, probability: float) -> None:
        """Make every classifier give objects this probability, so that background does not swamp a run."""
        for stage in range(len(self.stages)):
            is_objectness = self.classes is not None and stage == len(self.stages) - 1
            for roc, (_, _, anchors) in zip(self._rocs(stage), self.level_shapes, strict=True):
                if roc.classify.bias is not None:
                    by_anchor = roc.classify.bias.view(anchors, -1)
                    rivals = 1 if is_objectness else by_anchor.shape[1] - 1
                    by_anchor[:, 0] = math.log(rivals * (1 - probability) / probability)

    def _start_on_boxes(self, anchors: Sequence[Tensor], input_size: Sequence[int], span: float) -> None:
        """Sample a grid over `span` of each box."""
        for level, (own, (rows, columns, per_cell)) in enumerate(zip(anchors, self.level_shapes, strict=True)):
            cell = torch.tensor([input_size[1] / columns, input_size[0] / rows])
            sizes = (own[:per_cell, 2:] - own[:per_cell, :2]) / cell
            for index, box_weights in enumerate(self.box_weights):
                self._rocs(index)[level].start_on_boxes(sizes, box_weights, span, is_first=index == 0)

    def forward(self, features: list[list[Tensor]], anchors: Tensor, only_detections: bool) -> list[StageOutput]:
        """Run every stage, in float32.

        Args:
            features: each stage's levels.
            anchors: (A, 4).
            only_detections: saves the time of what `find_candidates` does not read. Outputs are then meaningless
                wherever `kept` is false, and so are the logits of a stage that rejects nothing. A head that
                `shortlists` gives two logits in its last stage too.
        """
        references = anchors.expand(features[0][0].shape[0], -1, -1)
        kept = torch.ones_like(references[..., 0], dtype=torch.bool)
        offsets: list[Tensor | None] = [None] * len(self.level_shapes)
        outputs: list[StageOutput] = []
        for index, (levels, box_weights) in enumerate(zip(features, self.box_weights.unbind(), strict=True)):
            if outputs and self.reject_threshold > 0:  # some runtimes round a small sigmoid to 0
                background, foreground = outputs[-1].logits.detach().unbind(-1)
                kept = kept & (torch.sigmoid(foreground - background) > self.reject_threshold)
            wanted = self._cells_with(kept) if only_detections and outputs else [None] * len(levels)
            rocs, is_last = self._rocs(index), index == len(self.stages) - 1
            readout = self._readout(only_detections) if is_last else None
            scored = is_last or self.reject_threshold > 0 or not only_detections
            per_level = [
                roc(level.float(), level_offsets, cells, readout, scored)
                for roc, level, level_offsets, cells in zip(rocs, levels, offsets, wanted, strict=True)
            ]
            level_deltas, moved, level_logits = map(list, zip(*per_level, strict=True))
            deltas, logits = self._by_anchor(level_deltas), self._by_anchor(level_logits)
            if is_last and self.classes is not None:
                logits = F.pad(logits, (0, 1)) if only_detections and self.shortlists else self.classes(logits)
            boxes = decode_boxes(deltas.detach(), references, box_weights)
            outputs.append(StageOutput(references, deltas, box_weights, boxes, logits, kept, moved, levels))
            if self.training and self.box_noise and len(outputs) < len(self.stages):
                disturbed = [self._disturbed(own.detach(), box_weights) for own in level_deltas]
                boxes = decode_boxes(self._by_anchor(disturbed), references, box_weights)
                moved = [roc.follow(own, before) for roc, own, before in zip(rocs, disturbed, offsets, strict=True)]
            references, offsets = boxes, moved
        return outputs

    @torch.no_grad()
    def fold_classes(self) -> None:
        """Multiply the class vectors into the classifiers once, for prediction only."""
        if self.classes is not None and self._needs_readout and not self.shortlists:
            for classify in self.last_classifiers():
                weight, bias = classify.followed_by(self.classes.readout())
                classify.weight, classify.bias = nn.Parameter(weight), None if bias is None else nn.Parameter(bias)
            self._needs_readout = False

    def last_classifiers(self) -> list[Predictor]:
        return [roc.classify for roc in self._rocs(-1)]

    def _readout(self, only_detections: bool) -> Tensor | None:
        if self.classes is None or not self._needs_readout:
            return None
        return self.classes.objectness_readout() if only_detections and self.shortlists else self.classes.readout()

    def _rocs(self, stage: int) -> Sequence[ROC]:
        return cast(Sequence[ROC], self.stages[stage])

    def _disturbed(self, deltas: Tensor, box_weights: Tensor) -> Tensor:
        """(B, N * 4, H, W) deltas with noise. Each box draws its own amount, so that some stay nearly exact."""
        by_box = deltas.unflatten(1, (-1, 4))
        deviations = self.box_noise * box_weights * self.noise_by_delta
        noise = torch.randn_like(by_box) * torch.rand_like(by_box[:, :, :1]) * deviations.view(4, 1, 1)
        return (by_box + noise).flatten(1, 2)

    def _by_anchor(self, levels: Sequence[Tensor]) -> Tensor:
        """(B, N * O, H, W) for each level to (B, A, O)."""
        outputs = levels[0].shape[1] // self.level_shapes[0][2]
        rows = zip(levels, self.level_anchors, strict=True)
        return torch.cat([level.permute(0, 2, 3, 1).reshape(-1, count, outputs) for level, count in rows], dim=1)

    def _cells_with(self, kept: Tensor) -> Sequence[Tensor | None]:
        """A (B, A) mask of anchors to each level's (B, H, W) mask of the cells that hold any of them."""
        levels = zip(kept.split(self.level_anchors, dim=1), self.level_shapes, strict=True)
        return [mask.reshape(-1, *shape).any(dim=-1) for mask, shape in levels]
