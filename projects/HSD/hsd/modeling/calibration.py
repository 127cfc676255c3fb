"""From a network's raw scores to the probability that a detection is right."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

# The raw score keeps this share, so that scores stay apart where the sigmoid is flat. Ties would cost AP.
RAW_SHARE = 0.01
EPSILON = 1e-6


class Calibration(nn.Module):
    """Platt scaling for each class, with a slope for each span of the raw score's logit.

    It keeps the order of a class's detections, and so the class's AP.
    """

    edges: Tensor
    curves: Tensor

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

    def forward(self, scores: Tensor, classes: Tensor) -> Tensor:
        """For scores and classes whose shapes broadcast. Padding stays 0."""
        curves, lows, highs = self.curves[classes], self.edges[:-1], self.edges[1:]
        inside = scores.clamp(EPSILON, 1 - EPSILON).unsqueeze(-1)
        spans = (inside / (1 - inside)).log().maximum(lows).minimum(highs) - lows.clamp(min=0).minimum(highs)
        probabilities = ((curves[..., :-1] * spans).sum(dim=-1) + curves[..., -1]).sigmoid()
        return (1 - RAW_SHARE) * probabilities * (scores > 0) + RAW_SHARE * scores
