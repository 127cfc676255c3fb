"""Brings what HSD 0.1 to 0.4 stored, in formats 1 to 4, to today's format. A new setting needs nothing here."""

from __future__ import annotations

from typing import Any

VERSION_KEY = "hsd_format_version"
LAST_MIGRATED = 4

_DROPPED_SETTINGS = ("MODEL.ANCHOR_GENERATOR.ANGLES", "MODEL.HSD.DEFORM_BACKEND")
# Of Detectron2's keys, those releases read these. They stored the others too, whose values then had no effect.
_READ_KEYS = (
    *(f"MODEL.{name}" for name in ("HSD.", "ANCHOR_GENERATOR.", "PIXEL_", "BACKBONE.FREEZE_AT", "META", "WEIGHTS")),
    *(f"INPUT.{name}" for name in ("SIZE", "ANTIALIAS", "TILE", "AUG", "ZOOM", "MOSAIC", "END_", "RANDOM_FLIP")),
    *(f"DATASETS.{name}" for name in ("FOLDER", "TRAIN", "TEST")),
    *(f"TEST.{name}" for name in ("DETECTIONS_PER_IMAGE", "EVAL_PERIOD", "PRECISION")),
    *("SOLVER.", "DATALOADER.CACHE_GB", "DATALOADER.NUM_WORKERS", "SEED", "CUDNN_BENCHMARK"),
    *("MODEL.DEVICE", "OUTPUT_DIR"),
)
_UNREAD_SOLVER_KEYS = tuple(
    f"SOLVER.{name}"
    for name in ("AVERAGE_WEIGHTS", "REFERENCE_WORLD_SIZE", "BASE_LR_END", "NUM_DECAYS", "RESCALE_INTERVAL")
)


def upgrade_model(contents: dict[str, Any]) -> dict[str, Any]:
    """Those files described their model twice: as config keys, which are kept, and as "architecture"."""
    settings = {key: value for key, value in contents["settings"].items() if key not in _DROPPED_SETTINGS}
    # Any other generator's name had no effect.
    settings |= {"MODEL.HSD.CLASS_NAMES": contents["class_names"], "MODEL.ANCHOR_GENERATOR.NAME": "HSDAnchorGenerator"}
    training = contents["training"] and _upgrade_training(contents["training"])
    return contents | {"settings": settings, "backbone_config": {}, "trained_on": None, "training": training}


def upgrade_config(values: dict[str, Any]) -> dict[str, Any]:
    """A whole config of those releases, by dotted keys, as today's. Any other is returned as it is."""
    if not {"SOLVER.AVERAGE_WEIGHTS", "GLOBAL.HACK"} <= values.keys():
        return values
    read = {
        key: value for key, value in values.items() if key.startswith(_READ_KEYS) and key not in _UNREAD_SOLVER_KEYS
    }
    return read | {
        "MODEL.ANCHOR_GENERATOR.NAME": "HSDAnchorGenerator",
        "INPUT.MIN_SIZE_TEST": 0,
        "DATALOADER.FILTER_EMPTY_ANNOTATIONS": False,
    }


def _upgrade_training(training: dict[str, Any]) -> dict[str, Any]:
    # A run that averaged its weights saved the average as its model. It goes on from the weights that it trained.
    trained = training["trainer"]["unaveraged"] or {}
    trainer = training["trainer"] | {"weights": {f"network.{name}": tensor for name, tensor in trained.items()}}
    return {"config": upgrade_config(training["config"]), "data": training["data"], "trainer": trainer}
