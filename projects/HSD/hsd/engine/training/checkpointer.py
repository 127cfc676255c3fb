"""Detectron2's checkpointer, writing model files that appear whole and hold all that resuming needs."""

from __future__ import annotations

import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from detectron2.checkpoint import DetectionCheckpointer

from ...data.checks.training_pictures import remember_pictures, remember_validation
from ...inference.model_file import ModelFile
from ...inference.model_file.archive import read_checkpoint
from ..config.files import flatten
from ..planning.start import describe_data
from .step import Diverged

if TYPE_CHECKING:
    from .trainer import Trainer


class Checkpointer(DetectionCheckpointer):
    def __init__(self, trainer: Trainer) -> None:
        super().__init__(trainer.detector, trainer.cfg.OUTPUT_DIR)
        self.trainer = weakref.proxy(trainer)
        cfg, dataset, start = trainer.plan
        self.trained_on = remember_pictures(dataset, start.trained_on if start else "")
        self.origin = {
            "config": flatten(cfg),
            "data": describe_data(dataset),
            "validation": remember_validation(dataset),
        }

    def model_file(self) -> ModelFile:
        network = self.model.network
        return ModelFile(network.architecture, network.state_dict(), trained_on=self.trained_on)

    def save(self, name: str, **extras: Any) -> None:
        if not self.save_to_disk:
            return
        if not all(parameter.isfinite().all() for parameter in self.model.parameters()):
            raise Diverged(f"The weights stopped being finite at step {self.trainer.clock.steps}.")
        checkpoint = self.model_file()
        added = {key: value.state_dict() for key, value in self.checkpointables.items()}
        checkpoint.training = _plain(extras | added | {"trainer": self.trainer.state_dict()}) | self.origin
        checkpoint.save(Path(self.save_dir, f"{name}.pth"))
        self.trainer.folder.note_newest()

    def restore(self, training: dict[str, Any]) -> None:
        self.trainer.load_state_dict(training["trainer"])
        for key in self.checkpointables.keys() & training.keys():
            self.checkpointables[key].load_state_dict(training[key])

    def _load_file(self, filename: str) -> dict[str, Any]:
        contents = read_checkpoint(Path(filename))
        return contents if "model" in contents else {"model": contents}


def _plain(state: Any) -> Any:
    """A NumPy value in a hook's state would make the whole file unsafe to load."""
    if isinstance(state, dict):
        return {key: _plain(value) for key, value in state.items()}
    if type(state) in (list, tuple):
        return type(state)(map(_plain, state))
    if isinstance(state, np.ndarray):
        return torch.tensor(state)
    return state.item() if isinstance(state, np.generic) else state
