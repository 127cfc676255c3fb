"""Rules for the workers, the batch, the learning rate and the length of a run."""

from __future__ import annotations

import logging
import math
import secrets
from typing import Any

import torch
from detectron2.utils import comm

from ...cores import usable_cores
from ...data import Dataset
from ...errors import UserError
from ..config import Config, read_architecture
from ..training.solver import MAX_WARMUP_SHARE
from ..weights import coco_model

logger = logging.getLogger(__name__)

# A CPU gains no speed from a large batch, and a short run needs the extra steps.
CPU_BATCH = 4
GPU_BYTES_PER_PIXEL = 5000


def choose_workers(cfg: Config, _: Dataset) -> dict[str, Any]:
    cores = usable_cores()
    # On a few cores, a worker only takes time from the network.
    workers = cores // 8 if cfg.MODEL.DEVICE == "cpu" else cores // max(torch.cuda.device_count(), 1) - 1
    return {"DATALOADER.NUM_WORKERS": min(max(workers, 0), 16)}


def choose_batch(cfg: Config, dataset: Dataset) -> dict[str, Any]:
    batch, processes = cfg.SOLVER.IMS_PER_BATCH, comm.get_world_size()
    if cfg.DATASETS.FOLDER and not cfg.is_given("SOLVER.IMS_PER_BATCH"):
        room = CPU_BATCH
        if cfg.MODEL.DEVICE != "cpu":
            # What is free, since a desktop or another job may hold the rest.
            memory = min(comm.all_gather(torch.cuda.mem_get_info(torch.device(cfg.MODEL.DEVICE))[0]))
            room = memory // (GPU_BYTES_PER_PIXEL * math.prod(cfg.INPUT.SIZE))
        batch = max(min(room, batch // processes, len(dataset.splits["train"]) // processes), 1) * processes
    if batch % processes:
        raise UserError(
            f"SOLVER.IMS_PER_BATCH is {batch}, which {processes} processes cannot share equally. Choose a multiple of "
            "their number."
        )
    return {"SOLVER.IMS_PER_BATCH": batch}


def choose_rate(cfg: Config, _: Dataset) -> dict[str, Any]:
    solver = cfg.SOLVER
    ratio = solver.IMS_PER_BATCH / solver.BASE_LR_BATCH
    rate = solver.BASE_LR * (ratio if solver.OPTIMIZER == "SGD" else math.sqrt(ratio))
    if ratio != 1 and not cfg.is_given("SOLVER.BASE_LR"):
        logger.info(
            "Batch %d instead of the recipe's %d, with the learning rate scaled to %.2g.",
            solver.IMS_PER_BATCH,
            solver.BASE_LR_BATCH,
            rate,
        )
    return {"SOLVER.BASE_LR": rate, "SOLVER.BASE_LR_BATCH": solver.IMS_PER_BATCH}


def choose_rate_factors(cfg: Config, _: Dataset) -> dict[str, Any]:
    """A network that can already find objects has most to learn in its class vectors. A random one has all to learn."""
    if cfg.MODEL.HSD.FIT_TO_DATA and not (cfg.MODEL.HSD.TRUNK.PRETRAINED or cfg.MODEL.WEIGHTS):
        return {"SOLVER.BACKBONE_LR_FACTOR": 1.0}
    architecture = read_architecture(cfg)
    if coco_model(architecture) is None:
        return {}
    faster = {"SOLVER.CLASSIFIER_LR_FACTOR": 10.0} if architecture.head.class_embedding else {}
    return {"SOLVER.BACKBONE_LR_FACTOR": 0.25} | faster


def choose_length(cfg: Config, dataset: Dataset) -> dict[str, Any]:
    solver, images = cfg.SOLVER, len(dataset.splits["train"])
    if cfg.is_given("SOLVER.MAX_ITER"):
        steps = solver.MAX_ITER
    elif solver.MINUTES:
        steps = 0
    elif cfg.DATASETS.FOLDER or cfg.MODEL.HSD.FIT_TO_DATA or not solver.MAX_ITER:
        # Larger sets need fewer passes: 35 for 200 images on a CPU, 7 for 5,000; and a GPU can afford ten times more.
        samples = max(500 * math.sqrt(images), 3 * images) * (1 if cfg.MODEL.DEVICE == "cpu" else 10)
        steps = math.ceil(samples / solver.IMS_PER_BATCH)
    else:
        steps = solver.MAX_ITER

    choices: dict[str, Any] = {"SOLVER.MAX_ITER": steps}
    if solver.MAX_ITER and (solver.MINUTES or steps != solver.MAX_ITER):
        shares = (round(drop / solver.MAX_ITER, 4) if drop >= 1 else drop for drop in solver.STEPS)
        choices["SOLVER.STEPS"] = tuple(shares)
    if steps:
        choices["SOLVER.WARMUP_ITERS"] = min(solver.WARMUP_ITERS, math.ceil(MAX_WARMUP_SHARE * steps))
    limits = [f"{steps} steps ({steps * solver.IMS_PER_BATCH / images:.1f} epochs)"] * bool(steps)
    limits += [f"{solver.MINUTES:g} min"] * bool(solver.MINUTES)
    logger.info("The whole schedule is fitted into %s, at batch %d.", " or ".join(limits), solver.IMS_PER_BATCH)
    return choices


def choose_seed(cfg: Config, _: Dataset) -> dict[str, Any]:
    return {"SEED": comm.all_gather(secrets.randbelow(2**31))[0]} if cfg.SEED < 0 else {}
