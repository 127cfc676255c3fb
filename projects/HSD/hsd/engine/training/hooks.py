"""What happens between training steps: progress, validation, metrics and checkpoints."""

from __future__ import annotations

import logging
import time
from datetime import timedelta
from numbers import Real
from typing import TYPE_CHECKING, Any

from detectron2.engine import HookBase
from detectron2.evaluation.testing import flatten_results_dict
from detectron2.utils import comm

from ...detections import Detections
from ...errors import DamagedFileError
from ...evaluation import choose_thresholds, evaluate, fit_calibration, write_report
from ...inference.detector import scored_detections
from ...inference.model_file import read_model_file
from ...progress import giving_way, progress_bar
from .evaluation import as_results, calibrated, detect_together
from .loader import TrainingLoader
from .statistics import measure_statistics

if TYPE_CHECKING:
    from .trainer import Trainer

logger = logging.getLogger(__name__)

LOG_SECONDS = 10
METRICS_PERIOD = 20
# Left to itself, validation comes at most this often, and takes about this share of the training time at most.
AUTOMATIC_VALIDATIONS, VALIDATION_TIME_SHARE = 10, 0.03
# Calibration changes which detections are a picture's best, so validation reads this many times those that it scores.
SPARE_DETECTIONS = 3


class Progress(HookBase):
    """A line in the log every few seconds. A terminal or a notebook shows a bar in their place."""

    trainer: Trainer

    def before_train(self) -> None:
        self.next_at = 0.0
        layout = "training {percentage:3.0f}% |{bar}| {remaining} left{postfix}"
        bar = progress_bar(comm.is_main_process(), total=1, initial=self.trainer.clock.progress, bar_format=layout)
        self.bar = self.trainer.on_exit.enter_context(giving_way(bar))

    def after_step(self) -> None:
        clock, storage = self.trainer.clock, self.trainer.storage
        loss = storage.history("total_loss").median(METRICS_PERIOD)
        self.bar.set_postfix_str(f"step {clock.steps}, loss {loss:.3f}", refresh=False)
        self.bar.update(clock.progress - self.bar.n)
        if clock.seconds < self.next_at and clock.progress < 1:
            return
        self.next_at = clock.seconds + LOG_SECONDS
        left = clock.seconds * (1 / clock.progress - 1) if clock.seconds else 60 * clock.max_minutes
        logger.info(
            "step %d  %3.0f%%  loss %.3f  lr %.2g  %.1f images/s  %s",
            clock.steps,
            100 * clock.progress,
            loss,
            storage.history("lr").latest(),
            self.trainer.cfg.SOLVER.IMS_PER_BATCH / storage.history("time").median(METRICS_PERIOD),
            f"{timedelta(seconds=round(left))} left" if left else "",
            extra={"is_progress": True},
        )


class Validation(HookBase):
    """Scores the model now and then and at the end, keeps the best one, and saves the last with its report.

    Where the data set names only a test split, that is scored but decides nothing: the last model counts as the best,
    and it has neither thresholds of its own nor a calibration.
    """

    trainer: Trainer

    def __init__(self) -> None:
        self.last_progress = 0.0

    def before_train(self) -> None:
        # The file itself knows best: it may have been written after the checkpoint that a run resumes from.
        self.best_score: float | None = None
        if self.trainer.clock.steps > 0 and self.trainer.folder.best_model.exists():
            try:
                self.best_score = read_model_file(self.trainer.folder.best_model).score
            except DamagedFileError as error:
                logger.warning("%s The next validation replaces it.", error)
        if self.trainer.plan.dataset.val_is_test:
            logger.info("DATASETS.TEST is a test split, so neither the best model nor thresholds are chosen on it.")

    def after_step(self) -> None:
        trainer, loader = self.trainer, self.trainer.data_loader
        is_due = 0 < trainer.clock.progress < 1 and not trainer.stop_signal and self._is_due()
        # After the last step too, so that its checkpoint is the final model. The papers' configs pad nothing.
        if (
            (is_due or trainer.clock.progress == 1)
            and isinstance(loader, TrainingLoader)
            and trainer.cfg.INPUT.KEEP_ASPECT
        ):
            measure_statistics(trainer.detector.network, loader.samples)
        if is_due:
            self._validate()

    def after_train(self) -> None:
        if self.trainer.clock.progress == 1:
            self._validate()

    def _is_due(self) -> bool:
        clock = self.trainer.clock
        if period := self.trainer.cfg.TEST.EVAL_PERIOD:
            return period > 0 and clock.steps % period == 0
        # Predicting on an image takes about a third of the time of training on it.
        cost_in_samples = len(self.trainer.plan.dataset.splits["val"]) / 3
        planned_samples = clock.samples / clock.progress
        interval = max(1 / AUTOMATIC_VALIDATIONS, cost_in_samples / VALIDATION_TIME_SHARE / planned_samples)
        return self.last_progress + interval <= clock.progress <= 1 - interval / 2

    def _validate(self) -> None:
        trainer = self.trainer
        self.last_progress = trainer.clock.progress
        network, records = trainer.detector.network, trainer.plan.dataset.splits["val"]
        network.calibration = None  # the starting model's
        most = scored_detections(records)
        detections = detect_together(network, trainer.cfg.TEST.PRECISION, records, SPARE_DETECTIONS * most)
        if comm.is_main_process():
            self._record(self._score(detections, most))
        # After the model is saved, so that a fault in someone's evaluator costs no run.
        if trainer.has_own_test():
            self._record(trainer.test(trainer.cfg, trainer.detector))

    def _score(self, detections: list[Detections], most: int) -> dict[str, Any]:
        trainer, dataset, folder = self.trainer, self.trainer.plan.dataset, self.trainer.folder
        model = trainer.checkpointer.model_file()
        if not dataset.val_is_test and (curves := fit_calibration(dataset, "val", detections)):
            model.calibration = curves | {"floor": model.architecture.selection.score_threshold}
        if calibration := model.build_calibration():
            detections = [calibrated(found, calibration) for found in detections]
        elif trainer.clock.progress == 1 and not dataset.val_is_test:
            logger.info("The model finds too few validation objects for its scores to be calibrated.")
        detections = [found[:most] for found in detections]
        if not dataset.val_is_test:
            model.thresholds = choose_thresholds(dataset, "val", detections)
        evaluation = evaluate(dataset, "val", detections, thresholds=model.thresholds)
        results = as_results(evaluation)
        score, loose = (results["bbox"].get(name, 0.0) for name in ("AP", "AP50"))
        logger.info("validation after step %d: AP %.1f, AP50 %.1f", trainer.clock.steps, score, loose)
        model.score = None if dataset.val_is_test else score
        if dataset.val_is_test or self.best_score is None or score > self.best_score:
            self.best_score = score
            model.save(folder.best_model)
        if trainer.clock.progress == 1:
            model.save(folder.final_model)
            self._record(results)
            last = {name: value for name, (value, _) in trainer.storage.latest_with_smoothing_hint().items()}
            history = [line for line in folder.history() if line["iteration"] < trainer.iter]
            history.append(last | {"iteration": trainer.iter})
            write_report(folder.report, dataset, "val", detections, evaluation, history)
            logger.info("%s\nThe model is %s; see also %s.", evaluation.table(), folder.final_model, folder.report)
        return results

    def _record(self, results: dict[str, Any]) -> None:
        self.trainer.results.update(results)
        scalars = {name: value for name, value in flatten_results_dict(results).items() if isinstance(value, Real)}
        self.trainer.storage.put_scalars(**scalars, smoothing_hint=False)

    def state_dict(self) -> dict[str, Any]:
        return {"last_progress": self.last_progress}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.last_progress = state["last_progress"]


class Metrics(HookBase):
    """Runs the trainer's writers. Unlike Detectron2's `PeriodicWriter`, it needs no last step known beforehand."""

    trainer: Trainer

    def before_train(self) -> None:
        self.writers = self.trainer.build_writers()
        for writer in self.writers:
            self.trainer.on_exit.callback(writer.close)

    def after_step(self) -> None:
        trainer = self.trainer
        is_validated = trainer.storage.latest().get("bbox/AP", (0, None))[1] == trainer.iter
        # A writer takes each step once, so the last one waits for the final validation.
        if (is_validated or trainer.clock.steps % METRICS_PERIOD == 0) and trainer.clock.progress < 1:
            self.after_train()

    def after_train(self) -> None:
        for writer in self.writers:
            writer.write()


class Checkpoints(HookBase):
    """Saves by steps, by time, on a signal, and after the last step."""

    trainer: Trainer

    def before_train(self) -> None:
        self.saved_at = time.monotonic()

    def after_step(self) -> None:
        trainer, clock, solver = self.trainer, self.trainer.clock, self.trainer.cfg.SOLVER
        by_steps = solver.CHECKPOINT_PERIOD > 0 and clock.steps % solver.CHECKPOINT_PERIOD == 0
        by_time = 0 < 60 * solver.CHECKPOINT_MINUTES <= time.monotonic() - self.saved_at
        if by_steps or by_time or trainer.stop_signal or clock.progress == 1:
            # Detectron2 numbers a checkpoint by the index of its last step.
            trainer.checkpointer.save(f"model_{clock.steps - 1:07}")
            trainer.folder.keep_newest(solver.CHECKPOINTS_KEPT)
            self.saved_at = time.monotonic()
