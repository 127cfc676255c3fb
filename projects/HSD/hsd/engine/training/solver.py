"""The optimizer, gradient clipping and the learning-rate schedule."""

from __future__ import annotations

import math
from typing import cast

import torch
from detectron2.config import CfgNode
from detectron2.solver.build import get_default_optimizer_params
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from ...errors import UserError
from ...modeling import Network
from .clock import Clock

# However short a run is, no more of it than this goes to warming up.
MAX_WARMUP_SHARE = 0.1
OPTIMIZERS = ["SGD", "AdamW"]
SCHEDULERS = ["WarmupMultiStepLR", "WarmupCosineLR", "WarmupLinearLR"]


def build_optimizer(solver: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    if solver.OPTIMIZER not in OPTIMIZERS:
        raise UserError(f"SOLVER.OPTIMIZER is {solver.OPTIMIZER!r}. Choose from {OPTIMIZERS}.")
    network = cast(Network, model.network)
    merged: dict[tuple[float, float], list[Tensor]] = {}
    for group in get_default_optimizer_params(
        model,
        base_lr=1.0,
        weight_decay=solver.WEIGHT_DECAY,
        weight_decay_norm=solver.WEIGHT_DECAY_NORM,
        bias_lr_factor=solver.BIAS_LR_FACTOR,
        weight_decay_bias=solver.WEIGHT_DECAY_BIAS,
    ):
        # One group a setting, not one a tensor, so that the fused update has something to fuse.
        merged.setdefault((group["lr"], group["weight_decay"]), []).extend(group["params"])
    # Checkpoints number the parameters in the groups' order, so the classifiers get their own only if they need one.
    factors = solver.BACKBONE_LR_FACTOR, 1, solver.CLASSIFIER_LR_FACTOR
    part_of: dict[Tensor, int] = dict.fromkeys(network.body.backbone.parameters(), 0)
    if solver.CLASSIFIER_LR_FACTOR != 1:
        classifiers = network.head.last_classifiers() if network.head.classes is None else [network.head.classes]
        part_of |= {tensor: 2 for classifier in classifiers for tensor in classifier.parameters()}
    groups = [
        {"params": own, "lr": solver.BASE_LR * lr * factor, "weight_decay": decay}
        for (lr, decay), parameters in merged.items()
        for part, factor in enumerate(factors)
        if (own := [parameter for parameter in parameters if part_of.get(parameter, 1) == part])
    ]
    if solver.OPTIMIZER == "AdamW":
        return torch.optim.AdamW(groups, betas=(solver.MOMENTUM, 0.99), fused=True)
    return torch.optim.SGD(groups, momentum=solver.MOMENTUM, nesterov=solver.NESTEROV, foreach=True)


def clip_gradients(clipping: CfgNode, parameters: list[Tensor]) -> None:
    """Detectron2's "norm" clips each tensor alone; FULL_MODEL clips them as one vector."""
    if clipping.CLIP_TYPE == "value" and not clipping.FULL_MODEL:
        nn.utils.clip_grad_value_(parameters, clipping.CLIP_VALUE)
        return
    for together in [parameters] if clipping.FULL_MODEL else [[tensor] for tensor in parameters]:
        nn.utils.clip_grad_norm_(together, clipping.CLIP_VALUE, clipping.NORM_TYPE, foreach=True)


def build_lr_scheduler(solver: CfgNode, optimizer: torch.optim.Optimizer) -> LambdaLR:
    if solver.LR_SCHEDULER_NAME not in SCHEDULERS:
        raise UserError(f"SOLVER.LR_SCHEDULER_NAME is {solver.LR_SCHEDULER_NAME!r}. Choose from {SCHEDULERS}.")
    return LambdaLR(
        optimizer, lambda steps: rate_share(solver, steps, Clock.current(solver.MAX_ITER).progress_at(steps))
    )


def rate_share(solver: CfgNode, steps: int, progress: float) -> float:
    """Of the full learning rate, after some steps and some share of the run."""
    end = solver.BASE_LR_END / solver.BASE_LR if solver.BASE_LR else 0.0
    if solver.LINEAR_DECAY or solver.LR_SCHEDULER_NAME == "WarmupLinearLR":
        share = end + (1 - end) * (1 - progress)
    elif solver.LR_SCHEDULER_NAME == "WarmupCosineLR":
        share = end + (1 - end) * (1 + math.cos(math.pi * progress)) / 2
    else:
        # An entry of STEPS below 1 is a share of the run.
        share = solver.GAMMA ** sum((progress if drop < 1 else steps) >= drop for drop in solver.STEPS)

    warmed = steps / solver.WARMUP_ITERS if solver.WARMUP_ITERS else 1.0
    if solver.MINUTES:
        warmed = max(warmed, progress / MAX_WARMUP_SHARE)
    if warmed < 1:
        share *= solver.WARMUP_FACTOR + (1 - solver.WARMUP_FACTOR) * warmed * (solver.WARMUP_METHOD == "linear")
    return share
