"""Between a config and a model file: packaging a network, and evaluating or fine-tuning a stored one."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from detectron2.config import CfgNode
from torch import Tensor

from ..errors import UserError
from ..inference.model_file import PREFIX, ModelFile
from ..modeling import Network
from .meta_arch import HSDDetector
from .settings import Settings, flatten, with_defaults

logger = logging.getLogger(__name__)

ARCHITECTURE_KEYS = (
    "MODEL.HSD.",
    "MODEL.ANCHOR_GENERATOR.",
    "MODEL.PIXEL_",
    "INPUT.SIZE",
    "INPUT.KEEP_ASPECT",
    "INPUT.ANTIALIAS",
    "INPUT.TILE",
    "TEST.DETECTIONS_PER_IMAGE",
)
DATA_KEYS = ("MODEL.HSD.NUM_CLASSES", "MODEL.HSD.CLASS_NAMES", "INPUT.TILE", "TEST.DETECTIONS_PER_IMAGE")
FITTED_KEYS = (
    "INPUT.SIZE",
    "INPUT.KEEP_ASPECT",
    "MODEL.ANCHOR_GENERATOR.SIZES",
    "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS",
)


def package(cfg: CfgNode, network: Network, trained_on: str = "") -> ModelFile:
    settings = {key: value for key, value in flatten(cfg).items() if key.startswith(ARCHITECTURE_KEYS)}
    names = list(cfg.MODEL.HSD.CLASS_NAMES)
    return ModelFile(network.architecture, names, network.state_dict(), settings=settings, trained_on=trained_on)


def adopt_settings(settings: Settings, stored: ModelFile) -> None:
    """Take from a model what its training took from its data; or all of its architecture, if no config was named."""
    from_data = DATA_KEYS + (FITTED_KEYS if settings["MODEL.HSD.FIT_TO_DATA"] else ())
    for key, value in with_defaults(stored.settings).items():
        if key.startswith(ARCHITECTURE_KEYS) and (settings.name is None or key in from_data):
            settings.choose(key, value)


def load_weights(model: HSDDetector, weights: dict[str, Tensor], source: object) -> None:
    """Load a network's whole state, or refuse."""
    own = model.network.state_dict()
    fitting = {name: tensor for name, tensor in weights.items() if name not in own or own[name].shape == tensor.shape}
    try:
        model.load_state_dict({PREFIX + name: tensor for name, tensor in fitting.items()}, strict=False)
    except UserError as error:
        raise UserError(f"{source}: {error}") from error


def load_for_fine_tuning(model: HSDDetector, stored: ModelFile, class_names: Sequence[str]) -> None:
    """Load a model that may know other classes or another input size. Classes it shares keep what they learnt."""
    own = model.network.state_dict()
    weights = stored.weights | {"anchors": own["anchors"]}
    if list(class_names) != stored.class_names:
        shared = [name for name in class_names if name in stored.class_names]
        # Row 0 is background.
        new_rows, old_rows = (
            [0, *(1 + names.index(name) for name in shared)] for names in (class_names, stored.class_names)
        )
        last_stage = f"head.stages.{len(model.network.head.stages) - 1}."
        for name in (name for name in own if name.startswith(last_stage) and ".classify." in name and name in weights):
            new, old = own[name].clone(), weights[name]
            new_by_class = new.unflatten(0, (-1, len(class_names) + 1))
            if old.shape == (len(new_by_class) * (len(stored.class_names) + 1), *new.shape[1:]):
                new_by_class[:, new_rows] = old.unflatten(0, (len(new_by_class), -1))[:, old_rows].to(new.device)
                weights[name] = new
        logger.info(
            "%s knows other classes: the last classifiers (%s*.classify) start afresh for %d of %d classes.",
            stored.path,
            last_stage,
            len(class_names) - len(shared),
            len(class_names),
        )
    load_weights(model, weights, stored.path)
