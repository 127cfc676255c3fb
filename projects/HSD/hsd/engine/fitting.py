"""The choices that a run makes from its data and its machine. Each is logged; the user's own settings win."""

from __future__ import annotations

import dataclasses
import logging
import math
import os
import secrets

import numpy as np
import torch
from detectron2.utils import comm

from ..data import Dataset, Record
from ..data.problems import relative_box_sizes, view_sizes
from ..data.samples import TrainingSamples
from ..errors import UserError
from ..modeling.familiarity import familiarity
from .anchors import HSDAnchorGenerator
from .meta_arch import HSDDetector
from .settings import Settings
from .solver import MAX_WARMUP_SHARE
from .specs import build_augmentation

logger = logging.getLogger(__name__)

# The input is scaled, within these bounds, until most objects' sides are within the two after them, in pixels.
INPUT_SCALES = (0.7, 1.8)
SMALL_OBJECT, LARGE_OBJECT = 28, 56
# Enlarging pictures adds no detail, but up to a point it gives small objects the cells that they need.
MAX_ENLARGEMENT = 1.5
INPUT_MULTIPLE = 32
MIN_BOXES_PER_LEVEL = 20

FAMILIARITY_SAMPLES, FAMILIAR_ABOVE = 16, 1.6
FAMILIAR_LR_FACTOR = 0.1

# A CPU gains no speed from a large batch, and a short run needs the extra steps.
CPU_BATCH = 4
GPU_BYTES_PER_PIXEL = 5000


def fit_to_data(settings: Settings, dataset: Dataset, keep_geometry: bool) -> None:
    """Complete the config for a new run. `keep_geometry` is for weights that already have their anchors."""
    records = dataset.splits["train"]
    fit_classes(settings, dataset.class_names)
    if settings["MODEL.HSD.FIT_TO_DATA"] and not keep_geometry:
        views = view_sizes(records, settings["INPUT.TILE"])[:, ::-1]
        sides = relative_box_sizes(records, settings["INPUT.TILE"])[:, ::-1]
        _fit_input_size(settings, views, sides)
        _fit_anchors(settings, sides * settings["INPUT.SIZE"])
    _fit_detection_limit(settings, records + dataset.splits["val"])
    _fit_batch(settings, len(records))
    _fit_length(settings, len(records))
    if settings["SEED"] < 0:
        settings.cfg.SEED = comm.all_gather(secrets.randbelow(2**31))[0]


def fit_classes(settings: Settings, names: list[str]) -> None:
    if not settings.choose("MODEL.HSD.NUM_CLASSES", len(names)) and settings["MODEL.HSD.NUM_CLASSES"] != len(names):
        raise UserError(
            f"The config sets MODEL.HSD.NUM_CLASSES to {settings['MODEL.HSD.NUM_CLASSES']}, but the data has "
            f"{len(names)} classes: {', '.join(names)}. Remove that key, and the data sets it."
        )
    settings.cfg.MODEL.HSD.CLASS_NAMES = list(names)


def fit_backbone(settings: Settings, model: HSDDetector, records: list[Record]) -> None:
    """Preserve a backbone that already knows such pictures. Any other has to adapt, which is the recipe's default."""
    if not settings["MODEL.HSD.FIT_TO_DATA"]:
        return
    if not (model.pretrained or settings["MODEL.WEIGHTS"]):
        settings.choose("SOLVER.BACKBONE_LR_FACTOR", 1.0)
        return
    unchanged = dataclasses.replace(build_augmentation(settings.cfg), recipe="none", mosaic_after=-1)
    samples = TrainingSamples(records, unchanged, seed=0, cache_bytes=0)
    images = torch.from_numpy(np.stack([samples[number].image for number in range(FAMILIARITY_SAMPLES)]))
    # The main process decides, since rounding may differ between machines.
    measured = comm.all_gather(familiarity(model.network, model.network.warp(images.permute(0, 3, 1, 2))))[0]
    if measured > FAMILIAR_ABOVE:
        settings.choose("SOLVER.FREEZE_BACKBONE_NORM", True)
    if settings["SOLVER.FREEZE_BACKBONE_NORM"]:
        model.freeze_norms(model.network.body.backbone)
        # With fixed statistics, nothing steadies the backbone at the full rate.
        settings.choose("SOLVER.BACKBONE_LR_FACTOR", FAMILIAR_LR_FACTOR)
    logger.info(
        "The pictures are %s to the backbone (%.1f). It %s its statistics, and learns at %g of the rate.",
        "familiar" if measured > FAMILIAR_ABOVE else "new",
        measured,
        "keeps" if settings["SOLVER.FREEZE_BACKBONE_NORM"] or settings["SOLVER.FREEZE_NORM"] else "updates",
        settings["SOLVER.BACKBONE_LR_FACTOR"],
    )


def fit_to_machine(settings: Settings) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # On a few cores, a worker only takes time from the network.
    workers = cores // 8 if settings["MODEL.DEVICE"] == "cpu" else cores // max(torch.cuda.device_count(), 1) - 1
    settings.choose("DATALOADER.NUM_WORKERS", min(max(workers, 0), 16))
    if settings["SOLVER.IMS_PER_BATCH"] % comm.get_world_size():
        raise UserError(
            f"SOLVER.IMS_PER_BATCH is {settings['SOLVER.IMS_PER_BATCH']}, which {comm.get_world_size()} processes "
            "cannot share equally. Choose a multiple of their number."
        )


def _fit_input_size(settings: Settings, views: np.ndarray, sides: np.ndarray) -> None:
    """From the pictures' (P, 2) heights and widths, and the objects' (G, 2) as shares of them."""
    side = math.sqrt(math.prod(settings["INPUT.SIZE"]))
    small = float(np.quantile(np.sqrt(sides.prod(axis=1)), 0.25)) * side
    scale = float(np.clip(np.clip(small, SMALL_OBJECT, LARGE_OBJECT) / small, *INPUT_SCALES))
    native = float(np.median(np.sqrt(views.prod(axis=1))))
    side = min(side * scale, max(native * (MAX_ENLARGEMENT if scale > 1 else 1), side * INPUT_SCALES[0]))
    aspect = float(np.median(views[:, 1] / views[:, 0]).clip(1 / 4, 4))
    size = [max(round(side * aspect**power / INPUT_MULTIPLE), 2) * INPUT_MULTIPLE for power in (-0.5, 0.5)]
    if settings.choose("INPUT.SIZE", size):
        logger.info("Input %d high and %d wide, from the pictures' shape and the objects' sizes.", *size)


def _fit_anchors(settings: Settings, sides: np.ndarray) -> None:
    """Move each level's anchors to the (G, 2) objects that are nearest to it in size, if there are enough."""
    keys = ["MODEL.ANCHOR_GENERATOR.SIZES", "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS"]
    if settings.explicit.intersection(keys):
        return
    levels = len(HSDAnchorGenerator(settings.cfg).strides)
    sizes = [list(level) for level in settings[keys[0]]]
    ratios = [list(level) for level in (settings[keys[1]] * levels)[:levels]]
    log_sizes, log_ratios = np.log(sides).mean(axis=1), np.log(sides[:, 0] / sides[:, 1])
    nearest = np.abs(log_sizes[:, None] - np.log([level[0] for level in sizes])).argmin(axis=1)
    for level in range(levels):
        if (own := nearest == level).sum() >= MIN_BOXES_PER_LEVEL:
            sizes[level][0] = round(math.exp(np.median(log_sizes[own])), 1)
            # Alike as the objects may be, anchors that differ cover more of what augmentation makes of them.
            spread = max(1.2 * float(log_ratios[own].std()), 0.4) * np.linspace(-1, 1, len(ratios[level]))
            ratios[level] = np.exp(np.median(log_ratios[own]) + spread - spread.mean()).round(2).tolist()
    settings.choose(keys[0], sizes)
    settings.choose(keys[1], ratios)
    logger.info("Anchors from the boxes: sizes %s, height / width %s.", sizes, ratios)


def _fit_detection_limit(settings: Settings, records: list[Record]) -> None:
    densest, key = max(len(record.boxes) for record in records), "TEST.DETECTIONS_PER_IMAGE"
    # With tiles, the limit applies to each of them.
    if not settings["INPUT.TILE"] and 2 * densest > settings[key] and settings.choose(key, 2 * densest):
        logger.info("Up to %d detections an image, since one has %d objects.", 2 * densest, densest)


def _fit_batch(settings: Settings, images: int) -> None:
    solver, processes = settings.cfg.SOLVER, comm.get_world_size()
    if settings["DATASETS.FOLDER"]:
        if settings["MODEL.DEVICE"] == "cpu":
            room = CPU_BATCH
        else:
            memory = min(comm.all_gather(torch.cuda.get_device_properties().total_memory))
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


def _fit_length(settings: Settings, images: int) -> None:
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
