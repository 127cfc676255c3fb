"""The losses. A criterion gives each stage's box term and class term, and here their sums become means."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, distributed

from ..architecture import LossSettings
from ..head import StageOutput
from .aligned import aligned_terms
from .multibox import multibox_terms
from .terms import Targets

__all__ = ["Targets", "detection_losses"]

CRITERIA = {"multibox": multibox_terms, "aligned": aligned_terms}


def detection_losses(stages: Sequence[StageOutput], targets: Targets, settings: LossSettings) -> dict[str, Tensor]:
    """Each stage's box and class loss, divided by its own count of positives in the batch of all processes."""
    terms = {
        f"loss_{kind}{number}": term
        for number, pair in enumerate(CRITERIA[settings.name](stages, targets, settings), start=1)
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
