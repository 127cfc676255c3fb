"""Starting from a stored model: which settings it brings, and how its weights fit a network that differs from it."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from .. import COCO_MODEL
from ..errors import UserError
from ..inference.model_file import ModelFile, read_model_file
from ..modeling import Architecture, Network
from ..modeling.backbones import build_backbone
from ..settings import declarations, to_settings
from .config import Config

CLASS_KEYS = ("MODEL.HSD.NUM_CLASSES", "MODEL.HSD.CLASS_NAMES")
_BACKBONE = "body.backbone."
# Buffers that follow from settings. Where those are changed, the new network's own are right.
_DERIVED = {
    "anchors": lambda model: (model.anchors, model.input_size),
    "pixel_mean": lambda model: model.pixel_mean,
    "pixel_std": lambda model: model.pixel_std,
    "head.box_weights": lambda model: model.head.box_weights,
}


def is_same_recipe(cfg: Config, stored: ModelFile) -> bool:
    return cfg.MODEL.HSD.RECIPE in ("", stored.architecture.recipe)


def with_stored_settings(cfg: Config, stored: ModelFile, except_keys: Collection[str] = ()) -> Config:
    """The config with the model's settings, under the user's own.

    Naming another shipped config than the model's asks for that architecture. Then the model brings only what its
    training took from the data.
    """
    values = to_settings(stored.architecture) | stored.architecture.backbone_config
    if not is_same_recipe(cfg, stored):
        values = {setting.key: values[setting.key] for setting in declarations(Architecture) if setting.fitted}
    return cfg.suggest({key: value for key, value in values.items() if key not in except_keys})


def coco_model(architecture: Architecture) -> ModelFile | None:
    """The shipped model, if `architecture` asks to start from it and has its backbone."""
    if not (architecture.coco_weights and architecture.backbone.pretrained):
        return None
    coco = read_model_file(COCO_MODEL)
    ours, theirs = architecture.backbone, coco.architecture.backbone
    return coco if (ours.builder, ours.name, ours.strides) == (theirs.builder, theirs.name, theirs.strides) else None


def pretrained_backbone(architecture: Architecture) -> nn.Module:
    """With the shipped model's weights, or else with ImageNet's."""
    coco = coco_model(architecture)
    backbone = build_backbone(architecture, pretrained=coco is None)
    if coco is not None:
        own = {
            name.removeprefix(_BACKBONE): tensor for name, tensor in coco.weights.items() if name.startswith(_BACKBONE)
        }
        backbone.load_state_dict(own)
    return backbone


def adapted_weights(stored: ModelFile, network: Network) -> dict[str, Tensor]:
    """Those tensors for `network` that cannot be the stored ones. Classes that both know keep what they learnt."""
    own, old, new = network.state_dict(), stored.architecture, network.architecture
    adapted = {name: own[name] for name, settings in _DERIVED.items() if settings(old) != settings(new)}
    if new.names == old.names or new.head.class_embedding != old.head.class_embedding:
        return adapted
    known = _known_classes(new.names, old.names)
    if new.head.class_embedding:
        for name in ("head.classes.weight", "head.classes.bias"):
            # A random vector would make confident mistakes on a trained embedding.
            adapted[name] = torch.zeros_like(own[name])
            adapted[name][list(known)] = stored.weights[name][list(known.values())].to(own[name])
        return adapted
    # Row 0 is background.
    rows = {0: 0} | {ours + 1: theirs + 1 for ours, theirs in known.items()}
    last_stage = f"head.stages.{new.head.num_stages - 1}."
    for name, theirs in stored.weights.items():
        if name.startswith(last_stage) and ".classify." in name and name in own:
            by_class = own[name].clone().unflatten(0, (-1, new.num_classes + 1))
            if theirs.shape == (len(by_class) * (old.num_classes + 1), *by_class.shape[2:]):
                learnt = theirs.unflatten(0, (len(by_class), -1)).to(by_class)
                # A lone class stands for any object, so the new ones share its probability. A mean of several does not.
                if old.num_classes == 1:
                    by_class[:, 1:] = learnt[:, 1:] - (math.log(new.num_classes) if name.endswith("bias") else 0)
                by_class[:, list(rows)] = learnt[:, list(rows.values())]
                adapted[name] = by_class.flatten(0, 1)
    return adapted


def _known_classes(names: Sequence[str], stored_names: Sequence[str]) -> dict[int, int]:
    """For each of `names` that a stored model has too, its index there. "Traffic_light" is "traffic light"."""

    def plain(name: str) -> str:
        return re.sub(r"[\s_-]+", " ", name.casefold())

    stored = {spelling(name): index for spelling in (plain, str) for index, name in enumerate(stored_names)}
    return {
        index: stored.get(name, stored.get(plain(name), 0)) for index, name in enumerate(names) if plain(name) in stored
    }


class MisfitError(UserError):
    """Weights of another architecture."""


def misfit(source: Path | str, missing: list[str], unknown: list[str]) -> MisfitError:
    return MisfitError(
        f"{source} does not fit this config: {len(missing)} tensors are missing or have another shape, and "
        f"{len(unknown)} are unknown, such as {(missing + unknown)[0]}. The architecture differs: use the config.yaml "
        "that was saved beside the weights."
    )
