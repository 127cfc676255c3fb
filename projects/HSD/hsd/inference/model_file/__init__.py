"""The model file: everything that prediction needs, in tensors and plain types."""

from __future__ import annotations

import io
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...errors import UserError
from ...files import write_whole
from ...modeling import Architecture, Network
from ...modeling.calibration import Calibration
from ...modeling.layers import MapShape
from ...settings import declarations, from_settings, to_settings
from .archive import read_checkpoint
from .migration import LAST_MIGRATED, VERSION_KEY, upgrade_model

# 6 only adds `calibration`. A reader that passed over it would apply the thresholds to raw scores.
FORMAT_VERSION = 6
# The weights are stored under the names they have in `HSDDetector`, so that Detectron2's checkpointer loads them.
PREFIX = "network."


@dataclass
class ModelFile:
    architecture: Architecture
    weights: dict[str, Tensor]  # a `Network`'s state, with its anchors
    thresholds: list[float] | None = None  # the default least score for each class
    score: float | None = None  # its AP on the validation split
    trained_on: str | None = ""  # marks of its training pictures; None if it is from before models kept them
    training: dict[str, Any] | None = None  # only in checkpoints: what resuming needs
    path: Path | None = None  # where it was read from
    calibration: dict[str, Any] | None = None  # the arguments of a `Calibration`; `thresholds` are of its scores

    @property
    def class_names(self) -> list[str]:
        return self.architecture.names

    def build_network(self) -> Network:
        try:
            network = Network(self.architecture, self._anchors_for)
            network.load_state_dict(self.weights)
        except (RuntimeError, KeyError) as error:
            raise UserError(f"{self.path} has weights that do not fit its own architecture: {error}") from error
        network.calibration = self.build_calibration()
        return network.eval()

    def build_calibration(self) -> Calibration | None:
        return Calibration(**self.calibration) if self.calibration else None

    def _anchors_for(self, shapes: Sequence[MapShape]) -> Sequence[Tensor]:
        per_cell = (len(self.weights[f"head.stages.0.{level}.regress.weight"]) // 4 for level in range(len(shapes)))
        counts = [shape.height * shape.width * count for shape, count in zip(shapes, per_cell, strict=True)]
        return self.weights["anchors"].split(counts)

    def save(self, path: Path) -> None:
        contents = describe(self.architecture) | {name: getattr(self, name) for name in _OPTIONAL}
        contents["model"] = {PREFIX + name: tensor.detach().cpu() for name, tensor in self.weights.items()}
        # Given the file itself, PyTorch would hide a full disk behind an error of its own.
        serialised = io.BytesIO()
        torch.save(contents, serialised)
        with write_whole(path) as stream:
            stream.write(serialised.getbuffer())


_OPTIONAL = ("thresholds", "score", "trained_on", "training", "calibration")


class NoDescriptionError(UserError):
    """A PyTorch file that does not say which model it holds."""


def describe(architecture: Architecture) -> dict[str, Any]:
    """What a file needs beside the weights. `HSDDetector` also puts it into its state's metadata, for other savers."""
    settings = to_settings(architecture)
    return {VERSION_KEY: FORMAT_VERSION, "settings": settings, "backbone_config": architecture.backbone_config}


def read_model_file(path: Path) -> ModelFile:
    contents = read_checkpoint(path)
    if authors_weights(contents) is not None:
        raise UserError(
            f"{path} is in the format of the HSD authors' release. Convert it once: "
            f"hsd convert {shlex.quote(str(path))} --output model.pth"
        )
    try:
        state = contents.get("model", contents)
        about = contents if VERSION_KEY in contents else state._metadata[""]
        about = upgrade_model(about) if about[VERSION_KEY] <= LAST_MIGRATED else about
        _refuse_newer(about, path)
        architecture = from_settings(Architecture, about["settings"], backbone_config=about["backbone_config"])
        weights = {name.removeprefix(PREFIX): tensor for name, tensor in state.items() if name.startswith(PREFIX)}
    except (KeyError, TypeError, AttributeError) as error:
        raise NoDescriptionError(
            f"{path} is not an HSD model file. Use one that training or `hsd convert` wrote."
        ) from error
    return ModelFile(architecture, weights, path=path, **{name: about[name] for name in _OPTIONAL if name in about})


def _refuse_newer(about: dict[str, Any], path: Path) -> None:
    if (version := about[VERSION_KEY]) > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this HSD reads up to version {FORMAT_VERSION}. Upgrade HSD."
        )
    if unknown := about["settings"].keys() - {setting.key for setting in declarations(Architecture)}:
        raise UserError(f"{path} has the setting {min(unknown)}, which this HSD does not know. Upgrade HSD.")


def authors_weights(contents: dict[str, Any]) -> dict[str, Tensor] | None:
    """The tensors of one of the authors' checkpoints, or None if this is something else."""
    weights = contents.get("model", contents)
    if not isinstance(weights, dict):
        return None
    weights = {str(name).removeprefix("module."): tensor for name, tensor in weights.items()}
    return weights if "arm_loc.0.weight" in weights else None
