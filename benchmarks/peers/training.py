"""HSD's recipe, for a peer that is a plain PyTorch module: its samples, AdamW, its schedule and its clock."""

import math
import time
from collections import defaultdict

import torch
from torch import nn

from hsd.engine.training.clock import Clock
from hsd.engine.training.loader import TrainingLoader
from hsd.engine.training.solver import MAX_WARMUP_SHARE, rate_share
from hsd.hardware import prepare_process, reduced_dtype

BATCH, RATE = 8, 2e-3


def start_run(cfg):
    """Call it before the model is built."""
    prepare_process()
    torch.manual_seed(cfg.SEED)


def fit(model, loss_of, rate_factor, cfg, records):
    """Train for `cfg`'s minutes or samples.

    `loss_of` takes a batch as two lists: RGB images from 0 to 1, and their `Instances`.
    `rate_factor` takes a parameter.
    """
    cfg = _at_peers_batch(cfg)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    alike = defaultdict(list)
    for parameter in parameters:
        alike[parameter.ndim > 1, rate_factor(parameter)].append(parameter)
    groups = [
        {"params": members, "weight_decay": cfg.SOLVER.WEIGHT_DECAY * decays, "lr_factor": factor}
        for (decays, factor), members in alike.items()
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    clock = Clock(cfg.SOLVER.MAX_ITER, cfg.SOLVER.MINUTES)
    with clock.running():
        batches = iter(TrainingLoader(cfg, records))
    start = time.perf_counter()
    for step, batch in enumerate(batches):
        if step == 1:  # as in HSD, the first step is start-up
            start = time.perf_counter()
        clock.steps, clock.seconds = step, time.perf_counter() - start
        if clock.progress == 1:
            return
        objects = [item["instances"][item["instances"].gt_boxes.nonempty()] for item in batch]
        optimizer.zero_grad()
        loss_of([as_rgb(item["image"]) for item in batch], objects).backward()
        nn.utils.clip_grad_norm_(parameters, cfg.SOLVER.CLIP_GRADIENTS.CLIP_VALUE, foreach=True)
        for group in optimizer.param_groups:
            group["lr"] = RATE * rate_share(cfg.SOLVER, step, clock.progress) * group["lr_factor"]
        optimizer.step()


def planned_samples(cfg):
    """0 for a run that ends by time."""
    return cfg.SOLVER.MAX_ITER * cfg.SOLVER.IMS_PER_BATCH


def _at_peers_batch(cfg):
    values = {"SOLVER.IMS_PER_BATCH": BATCH, "SOLVER.BASE_LR": RATE}
    if steps := math.ceil(planned_samples(cfg) / BATCH):
        warm_up = min(cfg.SOLVER.WARMUP_ITERS, math.ceil(MAX_WARMUP_SHARE * steps))
        values |= {"SOLVER.MAX_ITER": steps, "SOLVER.WARMUP_ITERS": warm_up}
    return cfg.insist(values)


def keep_statistics(module):
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.eval()


def in_16_bits(forward):
    """`forward` gives a list or a dict of tensors. They are float32 again, for the boxes and the loss."""
    dtype = reduced_dtype(torch.device("cpu"))

    def reduced(inputs):
        if isinstance(inputs, torch.Tensor):
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
            outputs = forward(inputs)
        if isinstance(outputs, dict):
            return {name: output.float() for name, output in outputs.items()}
        return [output.float() for output in outputs]

    return reduced


def as_rgb(image):
    """From (3, H, W) bytes in BGR."""
    return image.flip(0) / 255
