"""Classes as vectors in one embedding, which the last stage's classifiers on all levels project into.

What a few small objects teach about their class then holds for large ones too, a new class has few weights to learn,
and "is there an object?" is asked apart from "which?", so that its answer carries over to other classes.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ClassVectors(nn.Module):
    """Reads classifiers that give 1 + E outputs: the log odds of background, and an embedding.

    Both steps are linear, so a `readout` folds them into one, which costs what K + 1 plain outputs do.
    """

    def __init__(self, num_classes: int, length: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(num_classes, length) / length**0.5)
        self.bias = nn.Parameter(torch.zeros(num_classes))

    def readout(self) -> Tensor:
        """(1 + K, 1 + E), which passes the first output on, and compares the others with each class."""
        return torch.block_diag(self.weight.new_ones(1, 1), self.weight)

    def objectness_readout(self) -> Tensor:
        """(1, 1 + E), which passes only the first output on."""
        return F.pad(self.weight.new_ones(1, 1), (0, self.weight.shape[1]))

    def shares(self, embeddings: Tensor) -> Tensor:
        """(..., E) to each class's (..., K) share of the objectness."""
        return F.linear(embeddings, self.weight, self.bias).softmax(dim=-1)

    def forward(self, outputs: Tensor) -> Tensor:
        """(..., 1 + K) outputs of the readout to logits whose softmax is the objectness times each class's share."""
        return torch.cat([outputs[..., :1], (outputs[..., 1:] + self.bias).log_softmax(dim=-1)], dim=-1)
