"""A training run from its settings to its last file, and `--eval-only`."""

from __future__ import annotations

import logging
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.modeling import build_model
from detectron2.utils import comm

from ..data import Dataset, small_box_problems, summarize_problems
from ..data.checks.training_pictures import leave_out_learnt, remember_pictures
from ..errors import UserError
from ..evaluation import evaluate, require_shared_classes, write_report, write_server_results
from ..hardware import prepare_process
from ..inference.model_file import ModelFile, read_model_file
from .datasets import load_training_data, load_validation_data
from .fitting import fit_to_data, fit_to_machine, fit_to_pictures
from .hooks import Checkpoints, MetricsFile, Progress, Validation
from .loader import training_batches
from .meta_arch import HSDDetector
from .resuming import compare_data, describe_data, describe_request, restore_settings
from .run_folder import RunFolder
from .settings import Settings, default_config, flatten
from .signals import on_stop_signals
from .specs import build_resizing, check_config
from .stored_models import adopt_settings, load_for_fine_tuning, load_weights, package
from .trainer import Diverged, Trainer
from .validation import detect_together

logger = logging.getLogger(__name__)


def train(settings: Settings, resume: bool = False) -> int:
    """Train to the end, or until a signal. Returns the exit status."""
    check_config(settings.cfg)
    prepare_process()
    folder = comm.all_gather(_run_folder(settings, resume))[0]
    with folder.claim(resume) if comm.is_main_process() else nullcontext():
        last = comm.all_gather(folder.recover() if resume and comm.is_main_process() else None)[0]
        checkpoint = None if last is None else read_model_file(last)
        request = describe_request(settings)
        dataset, model = set_up_run(settings) if checkpoint is None else _resume(settings, checkpoint)
        state = checkpoint.training if checkpoint else None
        origin = {
            "request": state["request"] if state else request,
            "config": flatten(settings.cfg),
            "data": describe_data(dataset),
        }
        start = checkpoint or (read_model_file(Path(settings["MODEL.WEIGHTS"])) if settings["MODEL.WEIGHTS"] else None)
        trained_on = remember_pictures(dataset, start.trained_on if start else "")
        try:
            return _run(settings.cfg, dataset, model, folder, origin, state, trained_on)
        except Diverged as error:
            advice = "Lower SOLVER.BASE_LR, or look at those images' labels."
            raise UserError(f"{error} {_last_good(folder)} {advice}") from error
        except OSError as error:
            raise UserError(f"Training in {folder.path} stopped: {error}. {_last_good(folder)}") from error


def evaluate_only(settings: Settings, resume: bool = False) -> int:
    """Score `MODEL.WEIGHTS` on the validation data. Writes nothing, unless that data has no labels.

    With `resume`, the run's last checkpoint comes first, as in Detectron2.
    """
    cfg = settings.cfg
    if resume and (checkpoint := _run_folder(settings, resume).last_whole_checkpoint()):
        cfg.MODEL.WEIGHTS = str(checkpoint)
    if not cfg.MODEL.WEIGHTS:
        raise UserError("--eval-only needs weights. End the command with MODEL.WEIGHTS path/to/model_final.pth.")
    stored = read_model_file(Path(cfg.MODEL.WEIGHTS))
    adopt_settings(settings, stored)
    model = _build_model(cfg)
    load_weights(model, stored.weights, stored.path)
    dataset = load_validation_data(cfg)
    require_shared_classes(stored.class_names, dataset)
    # A data set that is named in DATASETS.TEST has been asked for.
    if cfg.DATASETS.FOLDER:
        leave_out_learnt(dataset, stored.trained_on, cfg.DATASETS.FOLDER)
    records = dataset.splits["val"]
    logger.info("Scoring %s on %d validation images.", stored.path, len(records))
    if dataset.problems:
        logger.warning("%s", summarize_problems(dataset.problems))
    detections = detect_together(model.network, cfg.TEST.PRECISION, stored.class_names, records)
    if not comm.is_main_process():
        return 0
    if any(len(record.boxes) for record in records):
        print(evaluate(dataset, "val", detections, thresholds=stored.thresholds).table())
    else:
        results = write_server_results(dataset, "val", detections, _run_folder(settings, resume=False).path)
        logger.info("The split has no labels. Results for its evaluation server are in %s.", results)
    return 0


def _run_folder(settings: Settings, resume: bool) -> RunFolder:
    if "OUTPUT_DIR" in settings.explicit:
        return RunFolder(Path(settings["OUTPUT_DIR"]))
    data = settings["DATASETS.FOLDER"]
    name = "-".join(filter(None, [settings.name or default_config(settings["MODEL.DEVICE"]), Path(data).stem]))
    return RunFolder.by_default(name, data, resume)


def set_up_run(settings: Settings) -> tuple[Dataset, HSDDetector]:
    """The data and the first weights of a new run. Every automatic choice is written into `settings`."""
    cfg = settings.cfg
    stored = read_model_file(Path(cfg.MODEL.WEIGHTS)) if cfg.MODEL.WEIGHTS else None
    if stored is not None:
        adopt_settings(settings, stored)
    dataset = load_training_data(cfg)
    counts = ", ".join(f"{len(records)} {split}" for split, records in dataset.splits.items())
    logger.info("Images: %s. Classes: %d.", counts, len(dataset.class_names))
    fit_to_data(settings, dataset, keep_geometry=stored is not None)
    fit_to_machine(settings)
    if problems := dataset.problems + small_box_problems(dataset, build_resizing(cfg), cfg.INPUT.TILE):
        logger.warning("%s", summarize_problems(problems))

    torch.manual_seed(cfg.SEED)
    model = _build_model(cfg)
    if stored is not None:
        load_for_fine_tuning(model, stored, dataset.class_names)
    model.ensure_weights()
    fit_to_pictures(settings, model, dataset.splits["train"])
    return dataset, model


def _resume(settings: Settings, checkpoint: ModelFile) -> tuple[Dataset, HSDDetector]:
    logger.info("Resuming from %s.", checkpoint.path)
    restore_settings(settings, checkpoint)
    fit_to_machine(settings)
    dataset = load_training_data(settings.cfg)
    compare_data(dataset, checkpoint)
    model = _build_model(settings.cfg)
    load_weights(model, checkpoint.weights, checkpoint.path)
    return dataset, model


def _build_model(cfg: CfgNode) -> HSDDetector:
    bare = cfg.clone()
    bare.MODEL.WEIGHTS = ""  # they have been read and checked already
    return build_model(bare)


def _run(
    cfg: CfgNode,
    dataset: Dataset,
    model: HSDDetector,
    folder: RunFolder,
    origin: dict[str, Any],
    state: dict[str, Any] | None,
    trained_on: str,
) -> int:
    torch.backends.cudnn.benchmark = cfg.CUDNN_BENCHMARK
    trainer = Trainer(cfg, model)
    as_file = partial(package, cfg, trained_on=trained_on)
    validation = Validation(dataset, cfg.TEST.EVAL_PERIOD, cfg.TEST.PRECISION, as_file, folder.best_model)

    def save_checkpoint() -> None:
        if not all(parameter.isfinite().all() for parameter in trainer.parameters):
            raise Diverged(f"The weights stopped being finite at step {trainer.steps}.")
        checkpoint = as_file(trainer.result)
        checkpoint.training = origin | {"trainer": trainer.state_dict()}
        folder.save_checkpoint(checkpoint, trainer.steps, cfg.SOLVER.CHECKPOINTS_KEPT)

    writers = [MetricsFile(folder.metrics), Checkpoints(save_checkpoint)] if comm.is_main_process() else []
    trainer.register_hooks([Progress(), validation, *writers])
    if state is not None:
        trainer.load_state_dict(state["trainer"])
    if comm.is_main_process():
        folder.save_config(cfg)
        folder.rewind_history(trainer.steps)
    logger.info("Training on %s in %s, into %s.", model.device, str(trainer.dtype).removeprefix("torch."), folder.path)
    if dataset.val_is_test:
        logger.info("DATASETS.TEST is a test split, so neither the best model nor thresholds are chosen on it.")
    batches = training_batches(cfg, dataset.splits["train"], lambda: trainer.seconds, trainer.steps, trainer.samples)
    with on_stop_signals(trainer.request_stop), closing(batches):
        trainer.fit(batches)

    if trainer.progress < 1:
        logger.info("Stopped and saved after step %d. Go on with --resume --output %s", trainer.steps, folder.path)
        return 128 + trainer.stop_signal
    if comm.is_main_process():
        validation.model.save(folder.final_model)
        write_report(folder.report, dataset, "val", validation.detections, validation.evaluation, folder.history())
        logger.info(
            "%s\nThe model is %s; see also %s.", validation.evaluation.table(), folder.final_model, folder.report
        )
    return 0


def _last_good(folder: RunFolder) -> str:
    checkpoint = folder.last_checkpoint()
    return f"The last good checkpoint is {checkpoint}." if checkpoint else "No checkpoint had been saved yet."
