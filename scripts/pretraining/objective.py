"""The losses of pre-training: the detector's own without classes, the classes at positives, and the teacher's."""

from __future__ import annotations

import dataclasses

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hsd.inference.model_file import ModelFile
from hsd.modeling import Network, Targets
from hsd.modeling.head import StageOutput
from hsd.modeling.losses.aligned import CANDIDATES, Positives, box_term, choose_positives, class_term
from hsd.ops.deform_conv import sample_positions
from hsd.ops.matching import nearest_boxes
from hsd.ops.sampling import bilinear_corners

from .corpus import TEACHER_CHANNELS

# Fixed shapes keep a GPU from waiting: each level classifies its best positives, this many for each view of the batch.
CLASSIFIED = 32


class Student(nn.Module):
    """A network of one class, which spares it the scores of all classes at all anchors, and what it learns beside."""

    def __init__(self, network: Network, class_names: list[str]) -> None:
        super().__init__()
        self.network, self.class_names = network, class_names
        length = network.architecture.head.class_embedding
        self.classes = nn.Linear(length, len(class_names))
        self.as_taught_object = nn.Linear(length, TEACHER_CHANNELS)
        self.as_taught_maps = nn.ModuleList(
            nn.Linear(own.channels, TEACHER_CHANNELS) for own in network.body.shapes[1:]
        )

    def forward(
        self, images: Tensor, targets: Targets, taught_objects: Tensor, taught_maps: list[tuple[Tensor, Tensor]]
    ) -> dict[str, Tensor]:
        """
        Args:
            taught_objects: (B, G, C), the teacher's features of the targets.
            taught_maps: for each level but the finest, its (B, H, W, C) features and the mask of where it has any.
                Empty without a teacher.
        """
        network, losses = self.network, {}
        with torch.autocast(images.device.type, torch.bfloat16, enabled=images.is_cuda):
            features = network.body(network.normalize(images))
            guesses = [self.as_taught_maps[n](features[0][n + 1].permute(0, 2, 3, 1)) for n in range(len(taught_maps))]
        if taught_maps:
            errors = [
                _mean(_distance(own, taught), mask) for own, (taught, mask) in zip(guesses, taught_maps, strict=True)
            ]
            losses["taught_maps"] = torch.stack(errors).mean()

        stages = network.head(features, network.anchors, False)
        candidates = nearest_boxes(stages[0].references, targets.boxes, CANDIDATES)
        is_object, negatives = targets.labels.clamp(max=1), network.architecture.loss.negatives_per_positive
        for number, stage in enumerate(stages, start=1):
            log_scores = stage.logits.log_softmax(dim=-1)
            positives = choose_positives(stage, log_scores, candidates, targets.boxes, is_object)
            for name, term in (
                ("box", box_term(stage, positives, targets.boxes)),
                ("object", class_term(log_scores, positives, is_object, negatives)),
            ):
                losses[f"{name}{number}"] = term.total / term.positives.clamp(min=1)

        embeddings, objects, weights = self._embed_positives(features[-1], stages[-1], positives)
        labels = (targets.labels.flatten()[objects] - 1).clamp(min=0)
        losses["class"] = _mean(F.cross_entropy(self.classes(embeddings), labels, reduction="none"), weights)
        if taught_maps:
            distances = _distance(self.as_taught_object(embeddings), taught_objects.flatten(0, 1)[objects])
            losses["taught_objects"] = _mean(distances, weights)
        return losses

    def _embed_positives(self, levels: list[Tensor], stage: StageOutput, positives: Positives) -> list[Tensor]:
        """M positives' (M, E) embeddings, their objects' (M,) rows among the B * G, and their (M,) weights."""
        head, (batch, count, _) = self.network.head, positives.anchors.shape
        rows = torch.arange(batch * count, device=stage.boxes.device).view(batch, count, 1) * (positives.weights > 0)
        all_objects, all_weights = (
            own.new_zeros(stage.kept.shape)
            .scatter_add(1, positives.anchors.flatten(1), own.flatten(1))
            .split(head.level_anchors, dim=1)
            for own in (rows, positives.weights)
        )
        parts = []
        for n, (level, offsets) in enumerate(zip(levels, stage.offsets, strict=True)):
            assert offsets is not None
            (channels, height, width), classify = level.shape[1:], head.last_classifiers()[n]
            weights, chosen = all_weights[n].flatten().topk(batch * min(CLASSIFIED, height * width), sorted=False)
            positions = sample_positions(offsets).permute(0, 3, 4, 1, 2).flatten(0, 2)[chosen]
            cells, nearness = bilinear_corners(positions, chosen // (height * width), height, width)
            samples = (level.float().permute(0, 2, 3, 1).reshape(-1, channels)[cells] * nearness.unsqueeze(-1)).sum(-2)
            outputs = F.linear(samples.flatten(1), classify.weight.permute(0, 2, 3, 1).flatten(1), classify.bias)
            parts.append((outputs[:, 1:], all_objects[n].flatten()[chosen], weights))
        return [torch.cat(own) for own in zip(*parts, strict=True)]

    def model_file(self) -> ModelFile:
        names = self.class_names
        architecture = dataclasses.replace(self.network.architecture, num_classes=len(names), class_names=names)
        return ModelFile(architecture, self.network.state_dict() | self.classes.state_dict(prefix="head.classes."))


def _distance(guess: Tensor, taught: Tensor) -> Tensor:
    return 1 - F.cosine_similarity(guess.float(), taught.float(), dim=-1, eps=1e-3)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)
