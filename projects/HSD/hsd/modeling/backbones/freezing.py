"""Which parts of any backbone stay fixed in training."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


def freeze_early_layers(backbone: nn.Module, input_size: Sequence[int], up_to_stride: int) -> list[nn.Module]:
    """Freeze and return the layers that run before the maps get coarser than `up_to_stride`.

    Parameters that no output depends on are frozen too, since they would stall distributed training.
    """
    early: list[nn.Module] = []
    is_past = False

    def note(layer: nn.Module, _inputs: object, output: object) -> None:
        nonlocal is_past
        # Squeeze-and-excite layers work on 1 x 1 maps, and a transformer's tokens have no stride to read.
        if isinstance(layer, nn.Conv2d) and isinstance(output, Tensor) and output.shape[-1] > 1:
            is_past |= round(input_size[1] / output.shape[-1]) > up_to_stride
        if not is_past:
            early.append(layer)

    layers = [module for module in backbone.modules() if list(module.parameters(recurse=False))]
    hooks = [layer.register_forward_hook(note) for layer in layers]
    was_training = backbone.training
    with torch.enable_grad():
        maps = backbone.eval()(torch.zeros(1, 3, *input_size))
    backbone.train(was_training)
    for hook in hooks:
        hook.remove()

    used = _parameters_behind(maps)
    for parameter in backbone.parameters():
        parameter.requires_grad_(parameter in used)
    for layer in early:
        layer.requires_grad_(False)
    return early


def _parameters_behind(outputs: Sequence[Tensor]) -> set[Tensor]:
    return {node.variable for node in count_uses(outputs) if hasattr(node, "variable")}


def count_uses(outputs: Sequence[Tensor]) -> Counter[Any]:
    """For each node in the autograd graph of `outputs`, how many times its result is read."""
    uses: Counter[Any] = Counter()
    waiting: list[Any] = [output.grad_fn for output in outputs]
    while waiting:
        node = waiting.pop()
        if node is not None:
            uses[node] += 1
            if uses[node] == 1:
                waiting.extend(source for source, _ in node.next_functions)
    return uses
