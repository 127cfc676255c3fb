"""The workers, the batch and the length of a run, from the machine and the size of the data."""

from __future__ import annotations

import logging
import math

import torch
from detectron2.utils import comm

from ...cores import usable_cores
from ...errors import UserError
from ..settings import Settings
from ..solver import MAX_WARMUP_SHARE

logger = logging.getLogger(__name__)

# A CPU gains no speed from a large batch, and a short run needs the extra steps.
CPU_BATCH = 4
GPU_BYTES_PER_PIXEL = 5000


def fit_to_machine(settings: Settings) -> None:
    cores = usable_cores()
    # On a few cores, a worker only takes time from the network.
    workers = cores // 8 if settings["MODEL.DEVICE"] == "cpu" else cores // max(torch.cuda.device_count(), 1) - 1
    settings.choose("DATALOADER.NUM_WORKERS", min(max(workers, 0), 16))
    if settings["SOLVER.IMS_PER_BATCH"] % comm.get_world_size():
        raise UserError(
            f"SOLVER.IMS_PER_BATCH is {settings['SOLVER.IMS_PER_BATCH']}, which {comm.get_world_size()} processes "
            "cannot share equally. Choose a multiple of their number."
        )


def fit_batch(settings: Settings, images: int) -> None:
    solver, processes = settings.cfg.SOLVER, comm.get_world_size()
    if settings["DATASETS.FOLDER"]:
        if settings["MODEL.DEVICE"] == "cpu":
            room = CPU_BATCH
        else:
            # What is free, since a desktop or another job may hold the rest.
            memory = min(comm.all_gather(torch.cuda.mem_get_info(torch.device(settings["MODEL.DEVICE"]))[0]))
            room = memory // (GPU_BYTES_PER_PIXEL * math.prod(settings["INPUT.SIZE"]))
        share = max(min(room, solver.IMS_PER_BATCH // processes, images // processes), 1)
        settings.choose("SOLVER.IMS_PER_BATCH", share * processes)

    ratio = solver.IMS_PER_BATCH / solver.BASE_LR_BATCH
    scaled = solver.BASE_LR * (ratio if solver.OPTIMIZER == "SGD" else math.sqrt(ratio))
    if settings.choose("SOLVER.BASE_LR", scaled) and ratio != 1:
        logger.info(
            "Batch %d instead of the recipe's %d, with the learning rate scaled to %.2g.",
            solver.IMS_PER_BATCH,
            solver.BASE_LR_BATCH,
            scaled,
        )
    solver.BASE_LR_BATCH = solver.IMS_PER_BATCH


def fit_length(settings: Settings, images: int) -> None:
    solver = settings.cfg.SOLVER
    recipe_steps = solver.MAX_ITER
    if solver.MINUTES:
        settings.choose("SOLVER.MAX_ITER", 0)
    elif settings["DATASETS.FOLDER"] or not recipe_steps:
        # Larger sets need fewer passes: 35 for 200 images on a CPU, 7 for 5,000; and a GPU can afford ten times more.
        samples = max(500 * math.sqrt(images), 3 * images) * (1 if settings["MODEL.DEVICE"] == "cpu" else 10)
        settings.choose("SOLVER.MAX_ITER", math.ceil(samples / solver.IMS_PER_BATCH))
    if not solver.MAX_ITER and not solver.MINUTES:
        raise UserError("SOLVER.MAX_ITER is 0 and no --minutes is given, so the run would have no end. Set one.")

    if recipe_steps and (solver.MINUTES or recipe_steps != solver.MAX_ITER):
        settings.choose(
            "SOLVER.STEPS", tuple(round(drop / recipe_steps, 4) if drop >= 1 else drop for drop in solver.STEPS)
        )
    if solver.MAX_ITER:
        settings.choose("SOLVER.WARMUP_ITERS", min(solver.WARMUP_ITERS, math.ceil(MAX_WARMUP_SHARE * solver.MAX_ITER)))

    epochs = solver.MAX_ITER * solver.IMS_PER_BATCH / images
    limits = [f"{solver.MAX_ITER} steps ({epochs:.1f} epochs)"] * bool(solver.MAX_ITER)
    limits += [f"{solver.MINUTES:g} min"] * bool(solver.MINUTES)
    logger.info("The whole schedule is fitted into %s, at batch %d.", " or ".join(limits), solver.IMS_PER_BATCH)
