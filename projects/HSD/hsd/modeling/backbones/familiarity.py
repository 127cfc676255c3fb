"""Whether pictures are of the kind that a backbone was trained on, as its batch norms see them."""

from __future__ import annotations

import torch
from torch import Tensor, nn


@torch.no_grad()
def familiarity(backbone: nn.Module, images: Tensor) -> float:
    """How much (B, 3, H, W) normalised images differ from each other, over how much they differ from what it knows.

    Both are squared distances between channel means, in units of the channel's variance. Everyday photos are varied
    and close to ImageNet, and give 3 or more. Pictures of one board or from one microscope give less than 1.
    A backbone without batch norm gives 0.
    """
    distances: list[Tensor] = []

    def note(norm: nn.BatchNorm2d, inputs: tuple[Tensor, ...]) -> None:
        assert norm.running_mean is not None and norm.running_var is not None
        means = inputs[0].mean(dim=(2, 3))
        spread = means.var(dim=0, correction=0) / (inputs[0].var(dim=(0, 2, 3), correction=0) + 1e-9)
        shift = (means.mean(dim=0) - norm.running_mean) ** 2 / (norm.running_var + norm.eps)
        # Channels that are nearly dead have huge shifts.
        distances.append(torch.stack([spread.mean(), shift.median()]))

    modes = {module: module.training for module in backbone.modules()}
    hooks = [norm.register_forward_pre_hook(note) for norm in modes if isinstance(norm, nn.BatchNorm2d)]
    backbone.eval()(images)
    for hook in hooks:
        hook.remove()
    for module, was_training in modes.items():
        module.training = was_training
    if not distances:
        return 0.0
    spread, shift = torch.stack(distances).sum(dim=0)
    return float(spread / shift.clamp(min=1e-9))
