"""Plans a run: a request, its data and this machine give a complete, frozen config.

A rule is a function of the config so far and the data. It returns values for keys, and changes nothing. The user's own
values win over it. A new run, fine-tuning and resuming differ only in the config that the rules start from.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ...data import Dataset, small_box_problems, summarize_problems
from ...data.checks.splitting import carve_validation
from ...hardware import choose_device
from ...inference.model_file import ModelFile, read_model_file
from ..config import Config, check_config, read_architecture
from ..config.files import flatten
from ..datasets import class_settings, folder_names, read_training_data
from .geometry import choose_anchors, choose_detection_limit, choose_input_size
from .kept_classes import add_kept_classes
from .schedule import choose_batch, choose_length, choose_rate, choose_rate_factors, choose_seed, choose_workers
from .start import compare_data, for_fine_tuning, for_resuming, in_detectron2s_terms, report_classes, split_of

__all__ = ["Plan", "plan_training"]

logger = logging.getLogger(__name__)

RULES: list[Callable[[Config, Dataset], dict[str, Any]]] = [
    choose_input_size,
    choose_anchors,
    choose_detection_limit,
    choose_workers,
    choose_batch,
    choose_rate,
    choose_rate_factors,
    choose_length,
    choose_seed,
]


class Plan(NamedTuple):
    cfg: Config  # every key counts as given, so planning from it again changes nothing
    dataset: Dataset
    start: ModelFile | None  # the checkpoint to resume from, or the model to fine-tune


def plan_training(request: Config, checkpoint: Path | None = None) -> Plan:
    cfg = in_detectron2s_terms(request).insist({"MODEL.DEVICE": str(choose_device(request.MODEL.DEVICE))})
    source = checkpoint or cfg.MODEL.WEIGHTS
    start = read_model_file(Path(source)) if source else None
    if start is not None:
        cfg = for_resuming(cfg, start) if checkpoint else for_fine_tuning(cfg, start)
    check_config(cfg)

    dataset = read_training_data(cfg, split_of(start) if checkpoint and start else carve_validation)
    if cfg.DATASETS.KEEP_CLASSES:
        add_kept_classes(cfg, dataset)
    counts = ", ".join(f"{len(records)} {split}" for split, records in dataset.splits.items())
    logger.info("Images: %s. Classes: %d.", counts, len(dataset.class_names))
    if start is not None:
        (compare_data if checkpoint else report_classes)(dataset, start)
    cfg = cfg.insist(class_settings(cfg, dataset.class_names) | (folder_names(cfg) if cfg.DATASETS.FOLDER else {}))
    for rule in RULES:
        cfg = cfg.suggest(rule(cfg, dataset))

    architecture = read_architecture(cfg)
    if problems := dataset.problems + small_box_problems(dataset, architecture.resizing, architecture.tile):
        logger.warning("%s", summarize_problems(problems))
    return Plan(cfg.insist(flatten(cfg)), dataset, start)
