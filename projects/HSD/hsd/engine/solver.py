"""The optimizer, gradient clipping, the learning-rate schedule and weight averaging."""

from __future__ import annotations

import copy
import math

import torch
from detectron2.config import CfgNode
from detectron2.solver.build import get_default_optimizer_params
from torch import Tensor, nn

from ..modeling import Network

# However short a run is, no more of it than this goes to warming up.
MAX_WARMUP_SHARE = 0.1


def build_optimizer(solver: CfgNode, network: Network) -> torch.optim.Optimizer:
    """Each group's "lr_factor" is its share of the scheduled rate."""
    merged: dict[tuple[float, float], list[Tensor]] = {}
    for group in get_default_optimizer_params(
        network,
        base_lr=1.0,
        weight_decay=solver.WEIGHT_DECAY,
        weight_decay_norm=solver.WEIGHT_DECAY_NORM,
        bias_lr_factor=solver.BIAS_LR_FACTOR,
        weight_decay_bias=solver.WEIGHT_DECAY_BIAS,
    ):
        # One group a setting, not one a tensor, so that the fused update has something to fuse.
        merged.setdefault((group["lr"], group["weight_decay"]), []).extend(group["params"])
    # The backbone's parameters come first anyway, so splitting keeps the order by which checkpoints number them.
    backbone = set(network.body.backbone.parameters())
    groups = [
        {"params": part, "lr_factor": lr * factor, "weight_decay": decay}
        for (lr, decay), parameters in merged.items()
        for in_backbone, factor in ((True, solver.BACKBONE_LR_FACTOR), (False, 1))
        if (part := [parameter for parameter in parameters if (parameter in backbone) == in_backbone])
    ]
    if solver.OPTIMIZER == "AdamW":
        return torch.optim.AdamW(groups, betas=(solver.MOMENTUM, 0.99), fused=True)
    return torch.optim.SGD(groups, momentum=solver.MOMENTUM, nesterov=solver.NESTEROV, foreach=True)


def clip_gradients(clipping: CfgNode, parameters: list[Tensor]) -> None:
    """Detectron2's "norm" clips each tensor alone; "full_model" clips them as one vector."""
    if clipping.CLIP_TYPE == "value":
        nn.utils.clip_grad_value_(parameters, clipping.CLIP_VALUE)
        return
    for together in [parameters] if clipping.CLIP_TYPE == "full_model" else [[tensor] for tensor in parameters]:
        nn.utils.clip_grad_norm_(together, clipping.CLIP_VALUE, clipping.NORM_TYPE, foreach=True)


def progress(solver: CfgNode, steps: int, seconds: float) -> float:
    """How much of the run is done, from 0 to 1: by steps or by training time, whichever is further."""
    by_steps = steps / solver.MAX_ITER if solver.MAX_ITER else 0.0
    by_time = seconds / (60 * solver.MINUTES) if solver.MINUTES else 0.0
    return min(max(by_steps, by_time), 1.0)


def learning_rate(solver: CfgNode, steps: int, seconds: float) -> float:
    done = progress(solver, steps, seconds)
    if solver.LR_SCHEDULER_NAME == "WarmupLinearLR":
        decay = 1 - done
    elif solver.LR_SCHEDULER_NAME == "WarmupCosineLR":
        decay = (1 + math.cos(math.pi * done)) / 2
    else:
        # An entry of STEPS below 1 is a share of the run.
        decay = solver.GAMMA ** sum((done if drop < 1 else steps) >= drop for drop in solver.STEPS)

    warmed = steps / solver.WARMUP_ITERS if solver.WARMUP_ITERS else 1.0
    if solver.MINUTES:
        warmed = max(warmed, done / MAX_WARMUP_SHARE)
    if warmed < 1:
        decay *= solver.WARMUP_FACTOR + (1 - solver.WARMUP_FACTOR) * warmed * (solver.WARMUP_METHOD == "linear")
    return solver.BASE_LR * decay


class WeightAverage:
    """An exponential moving average of a network, with a memory that grows with the run."""

    def __init__(self, source: Network, decay: float) -> None:
        self.decay = decay
        self.network = copy.deepcopy(source).eval().requires_grad_(False)
        self._averages, self._sources = (
            [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
            for network in (self.network, source)
        )

    def update(self, steps: int) -> None:
        torch._foreach_lerp_(self._averages, self._sources, 1 - min(self.decay, steps / (steps + 20)))
