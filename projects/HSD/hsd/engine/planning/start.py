"""The config that planning starts from: the user's request, over what a stored model or a checkpoint brings."""

from __future__ import annotations

import logging
import zlib
from typing import Any

from ...data import Dataset
from ...data.checks.splitting import SplitRule
from ...data.checks.training_pictures import remembered_split, split_rule
from ...errors import UserError
from ...evaluation.alignment import list_some
from ...inference.model_file import ModelFile
from ...settings import to_settings
from ..config import Config, load_config
from ..config.files import flatten
from ..weights import CLASS_KEYS, is_same_recipe, with_stored_settings

logger = logging.getLogger(__name__)

# These describe the machine or the place, not the run.
MACHINE_KEYS = ("MODEL.DEVICE", "OUTPUT_DIR", "DATALOADER.NUM_WORKERS")
# The optimizer's state has no meaning under other values of these.
FIXED_KEYS = ("SOLVER.OPTIMIZER", "SOLVER.CLASSIFIER_LR_FACTOR", "MODEL.BACKBONE.FREEZE_AT")
ANCHOR_KEYS = ("MODEL.ANCHOR_GENERATOR.SIZES", "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS")
RESIZING_KEYS = ("INPUT.SIZE", "INPUT.KEEP_ASPECT", "INPUT.ANTIALIAS")

# Detectron2's builders refuse what HSD adds to these keys, so each addition is a switch of its own:
# the key, the switch, and the value of the key that also means the switch, with what then stands in for it.
_SWITCHES = [
    ("SOLVER.LR_SCHEDULER_NAME", "SOLVER.LINEAR_DECAY", {"WarmupLinearLR": "WarmupCosineLR"}),
    ("SOLVER.CLIP_GRADIENTS.CLIP_TYPE", "SOLVER.CLIP_GRADIENTS.FULL_MODEL", {"full_model": "norm"}),
    ("SOLVER.AMP.ENABLED", "SOLVER.AMP.AUTO", {}),
]


def in_detectron2s_terms(cfg: Config) -> Config:
    """Whoever sets one of Detectron2's keys means it, over a shipped config's switch. SEED -1 asks for a choice."""
    given, values = cfg.given(), dict[str, Any]()
    for key, switch, stand_ins in _SWITCHES:
        if given.get(key) in stand_ins:
            values |= {key: stand_ins[given[key]], switch: True}
        elif key in given and switch not in given:
            values[switch] = False
    left_open = ["SEED"] * (cfg.SEED < 0) + ["SOLVER.MAX_ITER"] * (not cfg.SOLVER.MAX_ITER and not cfg.SOLVER.MINUTES)
    return cfg.insist(values).leave_open(left_open)


def for_fine_tuning(cfg: Config, stored: ModelFile) -> Config:
    """The model's architecture, but not what the new data decides."""
    is_own = is_same_recipe(cfg, stored)
    if not (stored.architecture.fit_to_data if is_own else cfg.MODEL.HSD.FIT_TO_DATA):
        # A paper's config has an input size and anchors of its own.
        return with_stored_settings(cfg, stored, [*CLASS_KEYS, *([] if is_own else [*RESIZING_KEYS, *ANCHOR_KEYS])])
    cfg = with_stored_settings(cfg, stored, [*CLASS_KEYS, *RESIZING_KEYS])
    # The regressors have learnt these anchors, so no rule may move them.
    return cfg.insist({key: flatten(cfg)[key] for key in ANCHOR_KEYS})


def for_resuming(cfg: Config, checkpoint: ModelFile) -> Config:
    """The run's own config, with its automatic choices, but for the values that the user now gives otherwise."""
    if checkpoint.training is None:
        raise UserError(f"{checkpoint.path} is a model without a training state, so the run cannot be resumed from it.")
    if (recipe := checkpoint.architecture.recipe) and not is_same_recipe(cfg, checkpoint):
        raise UserError(f"{checkpoint.path} is from a run of {recipe}, not {cfg.MODEL.HSD.RECIPE}. Start a new one.")
    # A key that is newer than the checkpoint had its default's meaning there.
    run = in_detectron2s_terms(
        load_config().insist(checkpoint.training["config"] | to_settings(checkpoint.architecture))
    )
    used = {key: value for key, value in flatten(run).items() if key not in MACHINE_KEYS}
    asked = {key: value for key, value in cfg.given().items() if key in used and key != "MODEL.WEIGHTS"}
    if cfg.DATASETS.FOLDER:
        asked = {key: value for key, value in asked.items() if key not in ("DATASETS.TRAIN", "DATASETS.TEST")}
    for key, value in asked.items():
        if value != used[key] and key in FIXED_KEYS:
            raise UserError(f"{key} cannot change from {used[key]} to {value} within a run. Start a new one.")
        if value != used[key]:
            logger.warning("%s has changed from %s to %s.", key, used[key], value)
    logger.info("Resuming from %s.", checkpoint.path)
    return cfg.insist(used | asked)


def split_of(checkpoint: ModelFile) -> SplitRule:
    """A run goes on with the validation pictures that it began with."""
    validation = (checkpoint.training or {}).get("validation")
    return split_rule(checkpoint.trained_on) if validation is None else remembered_split(validation)


def report_classes(dataset: Dataset, stored: ModelFile) -> None:
    if new := [name for name in dataset.class_names if name not in stored.class_names]:
        logger.info("%d of %d classes are new to %s.", len(new), len(dataset.class_names), stored.path)
    if dropped := [name for name in stored.class_names if name not in dataset.class_names]:
        logger.warning(
            "The data lacks %d of the classes of %s, so the new model will not find them: %s. To keep them, add "
            "--keep-classes.",
            len(dropped),
            stored.path,
            list_some(dropped),
        )


def describe_data(dataset: Dataset) -> str:
    records, checksum = dataset.splits["train"], 0
    for record in records:
        checksum = zlib.crc32(record.boxes.tobytes() + record.classes.tobytes(), checksum)
    return f"{len(records)} images, {sum(len(record.boxes) for record in records)} boxes, checksum {checksum:08x}"


def compare_data(dataset: Dataset, checkpoint: ModelFile) -> None:
    assert checkpoint.training is not None
    if dataset.class_names != checkpoint.class_names:
        raise UserError(
            f"{checkpoint.path} was trained on the classes {checkpoint.class_names}, but the data now has "
            f"{dataset.class_names}. To fine-tune it, start a new run with it as MODEL.WEIGHTS."
        )
    if (now := describe_data(dataset)) != checkpoint.training["data"]:
        logger.warning("The training data has changed from %s to %s.", checkpoint.training["data"], now)
