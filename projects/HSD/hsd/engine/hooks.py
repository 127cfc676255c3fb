"""What happens between training steps: progress, metrics, validation, checkpoints and signals."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

from detectron2.engine import HookBase
from detectron2.utils import comm
from detectron2.utils.events import JSONWriter

from ..data import Dataset
from ..detections import Detections
from ..errors import DamagedFileError
from ..evaluation import Evaluation, choose_thresholds, evaluate
from ..inference.model_file import ModelFile, read_model_file
from ..modeling import Network
from .trainer import Trainer
from .validation import detect_together

logger = logging.getLogger(__name__)

LOG_SECONDS = 10
METRICS_PERIOD = 20
# Left to itself, validation comes at most this often, and takes about this share of the training time at most.
AUTOMATIC_VALIDATIONS, VALIDATION_TIME_SHARE = 10, 0.03


class Progress(HookBase):
    trainer: Trainer

    def before_train(self) -> None:
        self.next_at = 0.0

    def after_step(self) -> None:
        trainer = self.trainer
        if trainer.seconds < self.next_at and trainer.progress < 1:
            return
        self.next_at = trainer.seconds + LOG_SECONDS
        left = timedelta(seconds=round(trainer.seconds * (1 - trainer.progress) / trainer.progress))
        logger.info(
            "step %d  %3.0f%%  loss %.3f  lr %.2g  %.1f images/s  %s left",
            trainer.steps,
            100 * trainer.progress,
            trainer.storage.history("total_loss").median(METRICS_PERIOD),
            trainer.storage.history("lr").latest(),
            trainer.solver.IMS_PER_BATCH / trainer.storage.history("time").median(METRICS_PERIOD),
            left,
        )


class MetricsFile(HookBase):
    """Detectron2's metrics.json, written on the main process."""

    trainer: Trainer

    def __init__(self, path: Path) -> None:
        self.path = path

    def before_train(self) -> None:
        self.writer = JSONWriter(str(self.path), METRICS_PERIOD)

    def after_step(self) -> None:
        trainer = self.trainer
        is_validated = trainer.storage.latest().get("bbox/AP", (0, None))[1] == trainer.iter
        # The writer takes each step once, so the last one waits for the final validation.
        if (is_validated or trainer.steps % METRICS_PERIOD == 0) and trainer.progress < 1:
            self.writer.write()

    def after_train(self) -> None:
        self.writer.write()
        self.writer.close()


class Validation(HookBase):
    """Scores the model now and then and at the end, and keeps the best one.

    Where the data set names only a test split, that is scored but decides nothing: the last model counts as the best,
    and it has no thresholds of its own.

    Attributes:
        model, detections, evaluation: of the latest validation, on the main process.
    """

    trainer: Trainer
    model: ModelFile
    detections: list[Detections]
    evaluation: Evaluation

    def __init__(
        self, dataset: Dataset, period: int, precision: str, package: Callable[[Network], ModelFile], best_path: Path
    ) -> None:
        self.dataset, self.period, self.precision = dataset, period, precision
        self.package, self.best_path = package, best_path
        self.last_progress = 0.0

    def before_train(self) -> None:
        # The file itself knows best: it may have been written after the checkpoint that a run resumes from.
        self.best_score: float | None = None
        if self.trainer.steps > 0 and self.best_path.exists():
            try:
                self.best_score = read_model_file(self.best_path).score
            except DamagedFileError as error:
                logger.warning("%s The next validation replaces it.", error)

    def after_step(self) -> None:
        if self.trainer.progress < 1 and not self.trainer.stop_signal and self._is_due():
            self._validate()

    def after_train(self) -> None:
        if self.trainer.progress == 1:
            self._validate()

    def _is_due(self) -> bool:
        trainer = self.trainer
        if self.period:
            return self.period > 0 and trainer.steps % self.period == 0
        # Predicting on an image takes about a third of the time of training on it.
        cost_in_samples = len(self.dataset.splits["val"]) / 3
        planned_samples = trainer.samples / trainer.progress
        interval = max(1 / AUTOMATIC_VALIDATIONS, cost_in_samples / VALIDATION_TIME_SHARE / planned_samples)
        return self.last_progress + interval <= trainer.progress <= 1 - interval / 2

    def _validate(self) -> None:
        trainer, dataset = self.trainer, self.dataset
        self.last_progress = trainer.progress
        self.detections = detect_together(trainer.result, self.precision, dataset.class_names, dataset.splits["val"])
        if not comm.is_main_process():
            return
        self.model = self.package(trainer.result)
        if not dataset.val_is_test:
            self.model.thresholds = choose_thresholds(dataset, "val", self.detections)
        self.evaluation = evaluate(dataset, "val", self.detections, thresholds=self.model.thresholds)
        scores = {name: value for name, value in self.evaluation.metrics.items() if value is not None}
        trainer.storage.put_scalars(**{f"bbox/{name}": value for name, value in scores.items()}, smoothing_hint=False)
        score = scores.get("AP", 0.0)
        logger.info("validation after step %d: AP %.1f, AP50 %.1f", trainer.steps, score, scores.get("AP50", 0.0))
        self.model.score = None if dataset.val_is_test else score
        if dataset.val_is_test or self.best_score is None or score > self.best_score:
            self.best_score = score
            self.model.save(self.best_path)

    def state_dict(self) -> dict[str, Any]:
        return {"last_progress": self.last_progress}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.last_progress = state["last_progress"]


class Checkpoints(HookBase):
    """Calls `save` on the main process: by steps, by time, on a signal, and after the last step."""

    trainer: Trainer

    def __init__(self, save: Callable[[], object]) -> None:
        self.save = save
        self.saved_at = time.monotonic()

    def after_step(self) -> None:
        trainer, solver = self.trainer, self.trainer.solver
        by_steps = solver.CHECKPOINT_PERIOD > 0 and trainer.steps % solver.CHECKPOINT_PERIOD == 0
        by_time = 0 < 60 * solver.CHECKPOINT_MINUTES <= time.monotonic() - self.saved_at
        if by_steps or by_time or trainer.stop_signal or trainer.progress == 1:
            self.save()
            self.saved_at = time.monotonic()
