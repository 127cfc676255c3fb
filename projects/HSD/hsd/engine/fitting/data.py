"""Everything that is chosen before the model is built."""

from __future__ import annotations

import logging
import secrets

from detectron2.utils import comm

from ...data import Dataset, Record
from ...data.measures import resized_box_sizes
from ...errors import UserError
from ..settings import Settings
from ..specs import build_resizing
from .geometry import fit_anchors, fit_input_size
from .schedule import fit_batch, fit_length

logger = logging.getLogger(__name__)

# The papers' 200 detections suit their benchmarks. A user's pictures may hold far more objects than were labelled.
OWN_DATA_DETECTIONS = 3000


def fit_to_data(settings: Settings, dataset: Dataset, keep_geometry: bool) -> None:
    """Complete the config for a new run. `keep_geometry` is for weights that already have their anchors."""
    records = dataset.splits["train"]
    fit_classes(settings, dataset.class_names)
    if settings["MODEL.HSD.FIT_TO_DATA"] and not keep_geometry:
        fit_input_size(settings, records)
        fit_anchors(settings, resized_box_sizes(records, build_resizing(settings.cfg), settings["INPUT.TILE"])[:, ::-1])
    _fit_detection_limit(settings, records)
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
    # With tiles, the limit applies to each of them.
    densest = 0 if settings["INPUT.TILE"] else max(len(record.boxes) for record in records)
    limit = max(2 * densest, OWN_DATA_DETECTIONS if settings["DATASETS.FOLDER"] else 0)
    if limit > settings["TEST.DETECTIONS_PER_IMAGE"] and settings.choose("TEST.DETECTIONS_PER_IMAGE", limit):
        logger.info("Up to %d detections an image.", limit)
