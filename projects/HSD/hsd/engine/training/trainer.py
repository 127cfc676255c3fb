"""`DefaultTrainer`, with a planned config, a schedule that can run by the clock, and runs that survive."""

from __future__ import annotations

import logging
import math
import signal
import warnings
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import ExitStack
from inspect import getattr_static
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.data import build_detection_test_loader
from detectron2.engine import DefaultTrainer, HookBase, TrainerBase
from detectron2.engine.defaults import create_ddp_model
from detectron2.evaluation import DatasetEvaluator, verify_results
from detectron2.modeling import build_model
from detectron2.utils import comm
from detectron2.utils.events import EventStorage, EventWriter, JSONWriter, TensorboardXWriter
from torch import nn

from ...errors import Stopped, UserError
from ...hardware import prepare_process
from ...inference.model_file import PREFIX
from ..config.node import as_config
from ..config.unread import LOADER_KEYS, SCHEDULER_KEYS, TRAINER_KEYS, refuse_unread
from ..datasets import as_dicts, register_folder, training_data, validation_data
from ..meta_arch import HSDDetector
from ..planning import plan_training
from ..signals import on_stop_signals
from . import solver
from .checkpointer import Checkpointer
from .clock import Clock
from .evaluation import Evaluator, map_for_testing
from .hooks import METRICS_PERIOD, Checkpoints, Metrics, Progress, Validation
from .loader import TrainingLoader
from .run_folder import RunFolder
from .run_log import RunLog
from .step import Diverged, Stepper

logger = logging.getLogger(__name__)

UNKNOWN_LENGTH = 10**9


class Trainer(DefaultTrainer):
    """What `hsd train` runs. Change it as you would `DefaultTrainer`: override `build_*`, or register hooks.

    The constructor plans the run and writes nothing. If OUTPUT_DIR holds a checkpoint, it plans to go on from there,
    and `resume_or_load(resume=False)` is refused: a run is never overwritten.

    Attributes:
        cfg: the planned config, complete and frozen. The `build_*` methods get it.
        plan: that config, the data, and the model that the run starts from.
        detector: `model`, without a wrapper for several processes.
        clock: steps, samples and training time so far. In a run by the clock, `max_iter` is an estimate.
        results: of the latest validation, on the main process.
        on_exit: an `ExitStack` that closes when `train` ends, however it does.
    """

    def __init__(self, cfg: CfgNode) -> None:
        TrainerBase.__init__(self)
        request = as_config(cfg)
        self.folder, self._log = RunFolder(Path(cfg.OUTPUT_DIR), cfg.dump()), RunLog()
        self._may_resume = False
        with self._log.recording(), self.folder.given_up_on_failure(not request.is_given("OUTPUT_DIR")):
            prepare_process()
            refuse_unread(request, TRAINER_KEYS)
            self._checkpoint = comm.all_gather(self.folder.last_whole_checkpoint() if comm.is_main_process() else None)[
                0
            ]
            self.plan = plan_training(self.auto_scale_workers(request, comm.get_world_size()), self._checkpoint)
            self.cfg = cfg = self.plan.cfg
            if cfg.DATASETS.FOLDER:
                register_folder(cfg, self.plan.dataset)

            torch.manual_seed(cfg.SEED)
            self.detector = self.build_model(cfg.insist({"MODEL.WEIGHTS": str(self._checkpoint or cfg.MODEL.WEIGHTS)}))
            if not isinstance(self.detector, HSDDetector):
                raise UserError(f"MODEL.META_ARCHITECTURE is {cfg.MODEL.META_ARCHITECTURE}. Choose HSDDetector.")
            self.detector.ensure_weights()
            optimizer, loader = self.build_optimizer(cfg, self.detector), self.build_train_loader(cfg)
            devices = [torch.cuda.current_device()] if self.detector.device.type == "cuda" else None
            model = create_ddp_model(self.detector, device_ids=devices, broadcast_buffers=False)
            self._trainer = Stepper(cfg, model, loader, optimizer)
            self.scheduler = self.build_lr_scheduler(cfg, optimizer)
            self.checkpointer = Checkpointer(self)
            self.clock = Clock(cfg.SOLVER.MAX_ITER, cfg.SOLVER.MINUTES)
            self.max_iter = cfg.SOLVER.MAX_ITER or UNKNOWN_LENGTH
            self.results: dict[str, Any] = OrderedDict()
            self.register_hooks(self.build_hooks())

    @classmethod
    def build_model(cls, cfg: CfgNode) -> HSDDetector:
        """With MODEL.WEIGHTS loaded."""
        model = build_model(cfg)
        if isinstance(model, HSDDetector):
            model.return_class_names()
        return model

    @classmethod
    def build_optimizer(cls, cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
        return solver.build_optimizer(cfg.SOLVER, model)

    @classmethod
    def build_lr_scheduler(cls, cfg: CfgNode, optimizer: torch.optim.Optimizer) -> Any:
        refuse_unread(as_config(cfg), SCHEDULER_KEYS)
        return solver.build_lr_scheduler(cfg.SOLVER, optimizer)

    @classmethod
    def build_train_loader(cls, cfg: CfgNode) -> Iterable:
        refuse_unread(cfg := as_config(cfg), LOADER_KEYS)
        return TrainingLoader(cfg, training_data(cfg).splits["train"])

    @classmethod
    def build_test_loader(cls, cfg: CfgNode, dataset_name: str) -> Iterable:
        records = validation_data(as_config(cfg), dataset_name).splits["val"]
        return build_detection_test_loader(as_dicts(records, own_ids=not cfg.DATASETS.FOLDER), mapper=map_for_testing)

    @classmethod
    def build_evaluator(cls, cfg: CfgNode, dataset_name: str) -> DatasetEvaluator:
        dataset = validation_data(as_config(cfg), dataset_name)
        return Evaluator(dataset, cfg.MODEL.HSD.CLASS_NAMES or dataset.class_names)

    @classmethod
    def has_own_test(cls) -> bool:
        """Whether a subclass has changed `test`. If not, validation gives the same results, and faster."""
        parts = ("test", "build_test_loader", "build_evaluator")
        return any(getattr_static(cls, name) is not getattr_static(Trainer, name) for name in parts)

    def build_hooks(self) -> list[HookBase]:
        return [Progress(), Validation(), *([Metrics(), Checkpoints()] if comm.is_main_process() else [])]

    def build_writers(self) -> list[EventWriter]:
        """Called when training starts."""
        board = TensorboardXWriter(self.cfg.OUTPUT_DIR, METRICS_PERIOD, purge_step=self.start_iter)
        return [JSONWriter(str(self.folder.metrics), METRICS_PERIOD), board]

    def resume_or_load(self, resume: bool = True) -> None:
        """With `resume`, go on from the folder's checkpoint if it has one. Otherwise start from MODEL.WEIGHTS."""
        self._may_resume = resume
        if comm.is_main_process() or self._checkpoint:
            self.folder.refuse_to_overwrite(resume)
        if self._checkpoint and self.plan.start and self.plan.start.training:
            self.checkpointer.restore(self.plan.start.training)

    def train(self) -> dict[str, Any]:
        """To the end, and return the last validation's results. A signal raises `Stopped`, once the run is saved."""
        torch.backends.cudnn.benchmark = self.cfg.CUDNN_BENCHMARK
        try:
            with self._log.recording(), ExitStack() as self.on_exit:
                if comm.is_main_process():
                    self.on_exit.enter_context(self.folder.claim(self._may_resume, self._checkpoint))
                    self.on_exit.enter_context(self._log.writing_to(self.folder.path / "log.txt"))
                    self.folder.save_config(self.cfg)
                    self.folder.rewind_history(self.clock.steps)
                precision = str(self._trainer.dtype).removeprefix("torch.")
                logger.info("Training on %s in %s, into %s.", self.detector.device, precision, self.folder.path)
                self._loop()
                if self.clock.progress < 1:
                    logger.info(
                        "Stopped and saved after step %d. Go on with --resume --output %s",
                        self.clock.steps,
                        self.folder.path,
                    )
                    raise Stopped(self.stop_signal)
        except Diverged as error:
            advice = "Lower SOLVER.BASE_LR, or look at those images' labels."
            raise UserError(f"{error} {self.folder.last_good()} {advice}") from error
        except OSError as error:
            raise UserError(f"Training in {self.folder.path} stopped: {error}. {self.folder.last_good()}") from error
        if self.cfg.TEST.EXPECTED_RESULTS and comm.is_main_process():
            verify_results(self.cfg, self.results)
        return self.results

    def _loop(self) -> None:
        """`TrainerBase.train`, for a run that may not know its last step beforehand."""
        clock = self.clock
        self.start_iter, self.iter = clock.steps, max(clock.steps - 1, 0)
        self.on_exit.callback(self._trainer.close)
        with EventStorage(self.iter) as self.storage, clock.running(), on_stop_signals(self.request_stop):
            # Replaying the schedule, where Detectron2 restores it, lets a resumed run take a new length or rate.
            with warnings.catch_warnings(action="ignore"):
                for _ in range(clock.steps):
                    self.scheduler.step()
            self.before_train()
            while clock.progress < 1 and not self.stop_signal:
                self.iter = clock.steps
                self.before_step()
                self.run_step()
                if clock.max_minutes and clock.progress:
                    self.max_iter = math.ceil(clock.steps / clock.progress - 1e-9)
                self.after_step()
            self.after_train()

    def run_step(self) -> None:
        self._trainer.step(self.clock)
        self.scheduler.step()

    @property
    def stop_signal(self) -> int:
        return self._trainer.stop_signal

    def request_stop(self, signal_number: int = signal.SIGINT) -> None:
        """Save and stop, in all processes, after the next step."""
        self._trainer.pending_signal = signal_number

    def state_dict(self) -> dict[str, Any]:
        """Everything but the network, which a checkpoint holds as its model."""
        weights = {name: tensor for name, tensor in self.detector.state_dict().items() if not name.startswith(PREFIX)}
        done = self.clock.steps, self.clock.samples, self.clock.seconds
        return TrainerBase.state_dict(self) | self._trainer.state_dict() | {"done": done, "weights": weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        TrainerBase.load_state_dict(self, state)
        self._trainer.load_state_dict(state)
        self.clock.steps, self.clock.samples, self.clock.seconds = state["done"]
        self.start_iter = self.clock.steps
        self.detector.load_state_dict(self.detector.state_dict() | state["weights"])
