"""Everything that is chosen before the model is built."""

from __future__ import annotations

import logging
import secrets

from detectron2.utils import comm

from ...data import Dataset, Record
from ...data.measures import relative_box_sizes, view_sizes
from ...errors import UserError
from ..settings import Settings
from .geometry import fit_anchors, fit_input_size
from .schedule import fit_batch, fit_length

logger = logging.getLogger(__name__)


def fit_to_data(settings: Settings, dataset: Dataset, keep_geometry: bool) -> None:
    """Complete the config for a new run. `keep_geometry` is for weights that already have their anchors."""
    records = dataset.splits["train"]
    fit_classes(settings, dataset.class_names)
    if settings["MODEL.HSD.FIT_TO_DATA"] and not keep_geometry:
        views = view_sizes(records, settings["INPUT.TILE"])[:, ::-1]
        sides = relative_box_sizes(records, settings["INPUT.TILE"])[:, ::-1]
        fit_input_size(settings, views, sides)
        fit_anchors(settings, sides * settings["INPUT.SIZE"])
    _fit_detection_limit(settings, records + dataset.splits["val"])
    fit_batch(settings, len(records))
    fit_length(settings, len(records))
    if settings["SEED"] < 0:
        settings.cfg.SEED = comm.all_gather(secrets.randbelow(2**31))[0]


def fit_classes(settings: Settings, names: list[str]) -> None:
    if not settings.choose("MODEL.HSD.NUM_CLASSES", len(names)) and settings["MODEL.HSD.NUM_CLASSES"] != len(names):
        raise UserError(
            f"The config sets MODEL.HSD.NUM_CLASSES to {settings['MODEL.HSD.NUM_CLASSES']}, but the data has "
            f"{len(names)} classes: {', '.join(names)}. Remove that key, and the data sets it."
        )
    settings.cfg.MODEL.HSD.CLASS_NAMES = list(names)


def _fit_detection_limit(settings: Settings, records: list[Record]) -> None:
    densest, key = max(len(record.boxes) for record in records), "TEST.DETECTIONS_PER_IMAGE"
    # With tiles, the limit applies to each of them.
    if not settings["INPUT.TILE"] and 2 * densest > settings[key] and settings.choose(key, 2 * densest):
        logger.info("Up to %d detections an image, since one has %d objects.", 2 * densest, densest)
