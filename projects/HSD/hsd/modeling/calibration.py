"""From a network's raw scores to the probability that a detection is right."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

# The raw score keeps this share, so that scores stay apart where the sigmoid is flat. Ties would cost AP.
RAW_SHARE = 0.01
EPSILON = 1e-6
RAW_SCORE_STEPS = 64


class Calibration(nn.Module):
    """Platt scaling for each class, with a slope for each span of the raw score's logit.

    It keeps the order of a class's detections, and so the class's AP.
    """

    edges: Tensor
    curves: Tensor
    highest: Tensor  # what each of `_raw_steps` becomes in the class that lifts it most

    def __init__(self, edges: Sequence[float], curves: Sequence[Sequence[float]], floor: float) -> None:
        """
        Args:
            edges: (S + 1,) rising logits, which bound the spans.
            curves: (K, S + 1), each class's S slopes, and its value at a logit of 0.
            floor: the least raw score of the detections that they were fitted on.
        """
        super().__init__()
        self.floor = floor
        # These are no weights: training neither changes them nor starts from them.
        for name, values in (("edges", edges), ("curves", curves)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)
        by_class = self(_raw_steps(self.curves.device), torch.arange(len(curves)).unsqueeze(1))
        self.register_buffer("highest", by_class.amax(dim=0, keepdim=True), persistent=False)

    def forward(self, scores: Tensor, classes: Tensor) -> Tensor:
        """For scores and classes whose shapes broadcast. Padding stays 0."""
        curves, lows, highs = self.curves[classes], self.edges[:-1], self.edges[1:]
        inside = scores.clamp(EPSILON, 1 - EPSILON).unsqueeze(-1)
        spans = (inside / (1 - inside)).log().maximum(lows).minimum(highs) - lows.clamp(min=0).minimum(highs)
        probabilities = ((curves[..., :-1] * spans).sum(dim=-1) + curves[..., -1]).sigmoid()
        return (1 - RAW_SHARE) * probabilities * (scores > 0) + RAW_SHARE * scores


def raw_score_below(score: Tensor | float, calibration: Calibration | None, device: torch.device) -> Tensor:
    """(1,), a raw score that no class's calibration lifts to `score`. Voting never raises one."""
    raw = _raw_steps(device)
    return (raw * ((calibration.highest if calibration else raw) < score)).amax(dim=1)


def _raw_steps(device: torch.device) -> Tensor:
    return torch.arange(RAW_SCORE_STEPS, device=device).unsqueeze(0) / RAW_SCORE_STEPS
