"""Detectron2's trainer, with a schedule that can run by the clock and a state that is whole."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.engine import TrainerBase
from detectron2.engine.defaults import create_ddp_model
from detectron2.utils import comm
from detectron2.utils.events import EventStorage

from ..hardware import reduced_dtype, true_float32
from ..modeling import Network
from .meta_arch import HSDDetector
from .solver import WeightAverage, build_optimizer, clip_gradients, learning_rate, progress


class Diverged(FloatingPointError):
    """The loss is no longer finite."""


class Trainer(TrainerBase):
    """Every process agrees on `seconds` and `stop_signal`, so hooks that decide by them stay in step.

    Attributes:
        steps, samples, seconds: how much training is done. Evaluation and saving do not count as training time.
        pending_signal: set by `request_stop`; it becomes everyone's `stop_signal` at the end of the step.
    """

    def __init__(self, cfg: CfgNode, model: HSDDetector) -> None:
        super().__init__()
        self.solver, self.seed = cfg.SOLVER, cfg.SEED
        self.model = model.train()
        self.parallel_model = create_ddp_model(model, **_ddp_options(model.device))
        self.parameters: list[torch.Tensor] = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimizer = build_optimizer(cfg.SOLVER, model.network)
        self.dtype = reduced_dtype(model.device) if cfg.SOLVER.AMP.ENABLED else torch.float32
        self.scaler = torch.GradScaler(model.device.type, enabled=self.dtype == torch.float16)
        self.average = WeightAverage(model.network, cfg.SOLVER.AVERAGE_WEIGHTS) if cfg.SOLVER.AVERAGE_WEIGHTS else None
        self.steps, self.samples, self.seconds = 0, 0, 0.0
        self.pending_signal = self.stop_signal = 0

    @property
    def progress(self) -> float:
        return progress(self.solver, self.steps, self.seconds)

    @property
    def result(self) -> Network:
        """The network to evaluate and to save."""
        return self.model.network if self.average is None else self.average.network

    def request_stop(self, signal_number: int) -> None:
        self.pending_signal = signal_number

    def fit(self, batches: Iterator[list[dict[str, Any]]]) -> None:
        """`TrainerBase.train`, for a run that may not know its last step beforehand."""
        self.batches = batches
        self.start_iter, self.iter = self.steps, max(self.steps - 1, 0)
        self.max_iter = self.solver.MAX_ITER
        with EventStorage(self.iter) as self.storage:
            self.before_train()
            while self.progress < 1 and not self.stop_signal:
                self.iter = self.steps
                self.before_step()
                self.run_step()
                self.after_step()
            self.after_train()

    @true_float32()
    def run_step(self) -> None:
        start = time.perf_counter()
        batch = next(self.batches)
        data_time = time.perf_counter() - start
        # Dropout then depends on the step alone, so there is no random state to lose.
        torch.manual_seed(hash((self.seed, self.steps, comm.get_rank())))
        with torch.autocast(self.model.device.type, self.dtype, enabled=self.dtype != torch.float32):
            losses = self.parallel_model(batch)
        self.optimizer.zero_grad()
        total = torch.stack(list(losses.values()))
        self.scaler.scale(total.sum()).backward()

        files = [item["file_name"] for item in batch]
        all_losses, all_files, signals = zip(
            *comm.all_gather((total.tolist(), files, self.pending_signal)), strict=True
        )
        means = torch.tensor(all_losses).mean(dim=0).tolist()
        if not math.isfinite(sum(means)):
            images = ", ".join(file for files in all_files for file in files)
            raise Diverged(f"The loss stopped being finite at step {self.steps + 1}, on these images: {images}.")

        rate = self._update_weights()
        self.steps += 1
        self.samples += self.solver.IMS_PER_BATCH
        if self.average is not None:
            self.average.update(self.steps)
        self.stop_signal = max(signals)
        duration = max(comm.all_gather(time.perf_counter() - start))
        self.seconds += duration
        self.storage.put_scalars(**dict(zip(losses, means, strict=True)), total_loss=sum(means))
        self.storage.put_scalars(data_time=data_time, time=duration)
        self.storage.put_scalars(lr=rate, seconds=self.seconds, smoothing_hint=False)

    def _update_weights(self) -> float:
        rate = learning_rate(self.solver, self.steps, self.seconds)
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["lr_factor"]
        if self.solver.CLIP_GRADIENTS.ENABLED:
            self.scaler.unscale_(self.optimizer)
            clip_gradients(self.solver.CLIP_GRADIENTS, self.parameters)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return rate

    def state_dict(self) -> dict[str, Any]:
        """Everything but the weights of `result`, which a checkpoint holds as its model."""
        return super().state_dict() | {
            "done": (self.steps, self.samples, self.seconds),
            "optimizer": self.optimizer.state_dict()["state"],
            "scaler": self.scaler.state_dict(),
            "unaveraged": None if self.average is None else self.model.network.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.steps, self.samples, self.seconds = state["done"]
        # The groups come from the config, so that a changed setting takes effect.
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["optimizer"]})
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        if state["unaveraged"] is not None:
            self.model.network.load_state_dict(state["unaveraged"])


def _ddp_options(device: torch.device) -> dict[str, Any]:
    return {"device_ids": [torch.cuda.current_device()] if device.type == "cuda" else None, "broadcast_buffers": False}
