"""`--eval-only`."""

from __future__ import annotations

import logging
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.evaluation.testing import flatten_results_dict
from detectron2.utils import comm
from tabulate import tabulate

from ..data import summarize_problems
from ..data.checks.training_pictures import leave_out_learnt, split_rule
from ..errors import UserError
from ..evaluation import evaluate, require_shared_classes, write_server_results
from ..hardware import choose_device
from ..inference.model_file import read_model_file
from .config.node import as_config
from .datasets import class_settings, folder_names, read_validation_data, register_folder
from .training.evaluation import as_results, detect_together
from .training.run_folder import RunFolder
from .training.trainer import Trainer
from .weights import with_stored_settings

logger = logging.getLogger(__name__)


def eval_only(cfg: CfgNode, resume: bool = False, trainer: type[Trainer] = Trainer) -> dict[str, dict[str, float]]:
    """Score MODEL.WEIGHTS on the validation data, and print the table. Writes nothing, unless that data has no labels.

    With `resume`, the run's last checkpoint comes first, as in Detectron2. `trainer` builds the model, and scores it
    if it has its own way to.
    """
    folder = RunFolder(Path(cfg.OUTPUT_DIR))
    weights = (resume and folder.last_whole_checkpoint()) or cfg.MODEL.WEIGHTS
    if not weights:
        raise UserError("--eval-only needs weights. End the command with MODEL.WEIGHTS path/to/model_final.pth.")
    stored = read_model_file(Path(weights))
    cfg = with_stored_settings(as_config(cfg), stored)
    place = {"MODEL.WEIGHTS": str(weights), "MODEL.DEVICE": str(choose_device(cfg.MODEL.DEVICE))}
    cfg = cfg.insist(place | class_settings(cfg, stored.class_names))
    model = trainer.build_model(cfg)

    dataset = read_validation_data(cfg, split_rule(stored.trained_on))
    require_shared_classes(stored.class_names, dataset)
    # A data set that is named in DATASETS.TEST has been asked for.
    if cfg.DATASETS.FOLDER:
        leave_out_learnt(dataset, stored.trained_on, cfg.DATASETS.FOLDER)
    records = dataset.splits["val"]
    logger.info("Scoring %s on %d validation images.", stored.path, len(records))
    if dataset.problems:
        logger.warning("%s", summarize_problems(dataset.problems))
    if trainer.has_own_test():
        if cfg.DATASETS.FOLDER:
            register_folder(cfg, dataset)
            cfg = cfg.insist(folder_names(cfg))
        results = trainer.test(cfg, model)
        if comm.is_main_process():
            print(tabulate(flatten_results_dict(results).items()))
        return results
    detections = detect_together(model.network, cfg.TEST.PRECISION, records)
    if not comm.is_main_process():
        return {}
    if not any(len(record.boxes) for record in records):
        path = write_server_results(dataset, "val", detections, folder.path)
        logger.info("The split has no labels. Results for its evaluation server are in %s.", path)
        return {}
    evaluation = evaluate(dataset, "val", detections, thresholds=stored.thresholds)
    print(evaluation.table())
    return as_results(evaluation)
