"""What a checkpoint remembers of a run's settings and data, and what resuming does when they have changed."""

from __future__ import annotations

import logging
import zlib
from typing import Any

from ..data import Dataset
from ..errors import UserError
from ..inference.model_file import ModelFile
from .settings import Settings, flatten, set_key, with_defaults

logger = logging.getLogger(__name__)

# These describe the machine or the place, not the run.
UNTRACKED_KEYS = ("MODEL.DEVICE", "MODEL.WEIGHTS", "OUTPUT_DIR", "DATALOADER.NUM_WORKERS")
# The optimizer's state has no meaning under other values of these.
FIXED_KEYS = ("SOLVER.OPTIMIZER", "MODEL.BACKBONE.FREEZE_AT")


def describe_request(settings: Settings) -> dict[str, Any]:
    """The settings as they were asked for, before any automatic choice."""
    return {"values": flatten(settings.cfg.clone()), "explicit": sorted(settings.explicit)}


def describe_data(dataset: Dataset) -> str:
    records, checksum = dataset.splits["train"], 0
    for record in records:
        checksum = zlib.crc32(record.boxes.tobytes() + record.classes.tobytes(), checksum)
    return f"{len(records)} images, {sum(len(record.boxes) for record in records)} boxes, checksum {checksum:08x}"


def restore_settings(settings: Settings, checkpoint: ModelFile) -> None:
    """Go back to the run's own settings, automatic choices included, but for those that are now asked otherwise."""
    if checkpoint.training is None:
        raise UserError(f"{checkpoint.path} is a model without a training state, so the run cannot be resumed from it.")
    request = checkpoint.training["request"]
    known = set(request["values"])
    asked = flatten(settings.cfg)
    for key, used in with_defaults(checkpoint.training["config"]).items():
        if key in UNTRACKED_KEYS or key not in asked:
            continue
        # Leaving out an option, or the config file, does not undo it.
        # Nor does a shipped config change a run by a key that it has gained since.
        is_from_config = settings.name is not None and key in known and key not in request["explicit"]
        is_asked = key in settings.explicit or is_from_config
        is_new = asked[key] != request["values"].get(key) or (
            key in settings.explicit and key not in request["explicit"]
        )
        if is_asked and is_new and asked[key] != used:
            if key in FIXED_KEYS:
                raise UserError(f"{key} cannot change from {used} to {asked[key]} within a run. Start a new one.")
            logger.warning("%s has changed from %s to %s.", key, used, asked[key])
            request["values"][key] = asked[key]
            request["explicit"] += [key] * (key in settings.explicit)
        else:
            set_key(settings.cfg, key, used, str(checkpoint.path))


def compare_data(dataset: Dataset, checkpoint: ModelFile) -> None:
    assert checkpoint.training is not None
    if dataset.class_names != checkpoint.class_names:
        raise UserError(
            f"{checkpoint.path} was trained on the classes {checkpoint.class_names}, but the data now has "
            f"{dataset.class_names}. To fine-tune it, start a new run with it as MODEL.WEIGHTS."
        )
    if (now := describe_data(dataset)) != checkpoint.training["data"]:
        logger.warning("The training data has changed from %s to %s.", checkpoint.training["data"], now)
