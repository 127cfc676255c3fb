"""One step of optimisation, in the place that `SimpleTrainer` has in Detectron2's `DefaultTrainer`."""

from __future__ import annotations

import math
import time
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from detectron2.utils.events import get_event_storage
from torch import nn

from ...hardware import reduced_dtype, true_float32
from .clock import Clock
from .solver import clip_gradients


class Diverged(FloatingPointError):
    """The loss is no longer finite."""


class Stepper:
    """Takes steps in mixed precision on any device, and moves the run's clock.

    Attributes:
        pending_signal: one that has reached this process. It is everyone's `stop_signal` at the end of the step.
    """

    def __init__(self, cfg: CfgNode, model: nn.Module, data_loader: Iterable, optimizer: torch.optim.Optimizer) -> None:
        self.model, self.data_loader, self.optimizer = model.train(), data_loader, optimizer
        self.solver, self.seed, self.device = cfg.SOLVER, cfg.SEED, torch.device(cfg.MODEL.DEVICE)
        self.parameters: list[torch.Tensor] = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.dtype = reduced_dtype(self.device) if cfg.SOLVER.AMP.ENABLED or cfg.SOLVER.AMP.AUTO else torch.float32
        self.scaler = torch.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self.pending_signal = self.stop_signal = 0
        self._batches: Iterator | None = None

    @true_float32()
    def step(self, clock: Clock) -> None:
        start, is_first = time.perf_counter(), self._batches is None
        if self._batches is None:
            self._batches = iter(self.data_loader)
        batch = next(self._batches)
        data_time = time.perf_counter() - start
        # Dropout then depends on the step alone, so there is no random state to lose.
        torch.manual_seed(hash((self.seed, clock.steps, comm.get_rank())))
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            losses = self.model(batch)
        self.optimizer.zero_grad()
        total = torch.stack(list(losses.values()))
        self.scaler.scale(total.sum()).backward()

        files = [item.get("file_name", "?") for item in batch]
        all_losses, all_files, signals = zip(
            *comm.all_gather((total.tolist(), files, self.pending_signal)), strict=True
        )
        means = torch.tensor(all_losses).mean(dim=0).tolist()
        if not math.isfinite(sum(means)):
            images = ", ".join(str(file) for files in all_files for file in files)
            raise Diverged(f"The loss stopped being finite at step {clock.steps + 1}, on these images: {images}.")
        self._update_weights()

        self.stop_signal = max(signals)
        duration = max(comm.all_gather(time.perf_counter() - start))
        clock.steps += 1
        clock.samples += self.solver.IMS_PER_BATCH
        # A first step is start-up: it starts the workers, and a GPU spends many seconds choosing its kernels.
        clock.seconds += 0 if is_first else duration
        storage = get_event_storage()
        storage.put_scalars(**dict(zip(losses, means, strict=True)), total_loss=sum(means))
        storage.put_scalars(data_time=data_time, time=duration)
        # Of the group with the most tensors, as Detectron2 has it.
        rate = max(self.optimizer.param_groups, key=lambda group: len(group["params"]))["lr"]
        storage.put_scalars(lr=rate, seconds=clock.seconds, smoothing_hint=False)

    def _update_weights(self) -> None:
        if self.solver.CLIP_GRADIENTS.ENABLED:
            self.scaler.unscale_(self.optimizer)
            clip_gradients(self.solver.CLIP_GRADIENTS, self.parameters)
        self.scaler.step(self.optimizer)
        self.scaler.update()

    def close(self) -> None:
        if isinstance(self._batches, Generator):
            self._batches.close()
        self._batches = None

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer.state_dict()["state"], "scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # The groups come from the config, so that a changed setting takes effect.
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["optimizer"]})
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
