"""The model file: everything that prediction needs, in tensors and plain types."""

from __future__ import annotations

import io
import shlex
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...errors import UserError
from ...files import write_whole
from ...modeling import Architecture, Network
from .archive import read_checkpoint

FORMAT_VERSION = 5
VERSION_KEY = "hsd_format_version"
# The weights are stored under the names they have in `HSDDetector`, so that Detectron2's checkpointer loads them.
PREFIX = "network."


@dataclass
class ModelFile:
    architecture: Architecture
    class_names: list[str]
    weights: dict[str, Tensor]  # a `Network`'s state, with its anchors
    thresholds: list[float] | None = None  # the default least score for each class
    score: float | None = None  # its AP on the validation split
    settings: dict[str, Any] = field(default_factory=dict)  # the config keys behind it, for fine-tuning
    trained_on: str = ""  # marks of its training pictures, from `remember_pictures`
    training: dict[str, Any] | None = None  # only in checkpoints: what resuming needs
    path: Path | None = None  # where it was read from

    def build_network(self) -> Network:
        network = Network(self.architecture)
        try:
            network.load_state_dict(self.weights)
        except RuntimeError as error:
            raise UserError(f"{self.path} has weights that do not fit its own architecture: {error}") from error
        return network.eval()

    def save(self, path: Path) -> None:
        contents = {
            VERSION_KEY: FORMAT_VERSION,
            "architecture": asdict(self.architecture),
            "class_names": list(self.class_names),
            "thresholds": self.thresholds,
            "model": {PREFIX + name: tensor.detach().cpu() for name, tensor in self.weights.items()},
            "score": self.score,
            "settings": self.settings,
            "trained_on": self.trained_on,
            "training": self.training,
        }
        # Given the file itself, PyTorch would hide a full disk behind an error of its own.
        serialised = io.BytesIO()
        torch.save(contents, serialised)
        with write_whole(path) as stream:
            stream.write(serialised.getbuffer())


def read_model_file(path: Path) -> ModelFile:
    contents = read_checkpoint(path)
    refuse_unusable(contents, path)
    try:
        architecture = Architecture.from_dict(_current_fields(contents["architecture"], contents[VERSION_KEY]))
        weights = {name.removeprefix(PREFIX): tensor for name, tensor in contents["model"].items()}
        plain = {key: contents[key] for key in ("class_names", "thresholds", "score", "settings", "training")}
        return ModelFile(architecture, weights=weights, trained_on=contents.get("trained_on", ""), path=path, **plain)
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is not an HSD model file. Use one that `hsd train` or `hsd convert` wrote.") from error


def _current_fields(fields: dict[str, Any], version: int) -> dict[str, Any]:
    """An architecture as the current format describes it."""
    if version < 2:
        fields = fields | {"pyramid": False, "selection": fields["selection"] | {"vote_threshold": 1.0}}
    if version < 3:
        fields = fields | {"selection": fields["selection"] | {"score_voters": 1}}
    if version < 4:
        fields = fields | {"antialias": False}
    if version < 5:
        fields = fields | {"keep_aspect": False}
    return fields


def refuse_unusable(contents: dict[str, Any], path: Path) -> None:
    """Name the two kinds of HSD file that this version cannot load as they are."""
    version = contents.get(VERSION_KEY)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this HSD reads up to version {FORMAT_VERSION}. Upgrade HSD."
        )
    if authors_weights(contents) is not None:
        raise UserError(
            f"{path} is in the format of the HSD authors' release. Convert it once: "
            f"hsd convert {shlex.quote(str(path))} --output model.pth"
        )


def authors_weights(contents: dict[str, Any]) -> dict[str, Tensor] | None:
    """The tensors of one of the authors' checkpoints, or None if this is something else."""
    weights = contents.get("model", contents)
    if not isinstance(weights, dict):
        return None
    weights = {str(name).removeprefix("module."): tensor for name, tensor in weights.items()}
    return weights if "arm_loc.0.weight" in weights else None
