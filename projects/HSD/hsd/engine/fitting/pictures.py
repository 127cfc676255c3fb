"""The choices that need a look at the pictures: how much the backbone may change, and how to augment them."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterable

import numpy as np
import torch
from detectron2.utils import comm

from ...data import Record
from ...data.augmentation.orientation import orientation
from ...data.augmentation.samples import TrainingSamples
from ...data.records import Sample
from ...modeling.familiarity import familiarity
from ..meta_arch import HSDDetector
from ..settings import Settings
from ..specs import build_augmentation

logger = logging.getLogger(__name__)

FAMILIARITY_SAMPLES, FAMILIAR_ABOVE = 16, 1.6
FAMILIAR_LR_FACTOR = 0.05
ORIENTATION_SAMPLES, UPRIGHT_ABOVE = 64, 0.05


def fit_to_pictures(settings: Settings, model: HSDDetector, records: list[Record]) -> None:
    if not settings["MODEL.HSD.FIT_TO_DATA"]:
        return
    # Stretched, since padding would count as a part of the pictures.
    unchanged = dataclasses.replace(build_augmentation(settings.cfg), recipe="none", mosaic_after=-1, keep_aspect=False)
    samples = TrainingSamples(records, unchanged, seed=0, cache_bytes=0)
    is_familiar = _fit_backbone(settings, model, map(samples.draw, range(FAMILIARITY_SAMPLES)))
    # Everyday photos are framed in any way, and have a way up even where their objects are too varied to show it.
    if not is_familiar:
        _fit_ending(settings)
        _fit_turns(settings, map(samples.draw, range(min(ORIENTATION_SAMPLES, len(records)))))


def _fit_backbone(settings: Settings, model: HSDDetector, samples: Iterable[Sample]) -> bool:
    """Preserve a backbone that already knows such pictures, and tell whether it does. Any other has to adapt."""
    if not (model.pretrained or settings["MODEL.WEIGHTS"]):
        settings.choose("SOLVER.BACKBONE_LR_FACTOR", 1.0)
        return False
    images = torch.from_numpy(np.stack([sample.image for sample in samples]))
    # The main process decides, since rounding may differ between machines.
    measured = comm.all_gather(familiarity(model.network, model.network.warp(images.permute(0, 3, 1, 2))))[0]
    if measured > FAMILIAR_ABOVE:
        settings.choose("SOLVER.FREEZE_BACKBONE_NORM", True)
    if settings["SOLVER.FREEZE_BACKBONE_NORM"]:
        model.freeze_norms(model.network.body.backbone)
        # With fixed statistics, nothing steadies the backbone at the full rate.
        settings.choose("SOLVER.BACKBONE_LR_FACTOR", FAMILIAR_LR_FACTOR)
    logger.info(
        "The pictures are %s to the backbone (%.1f). It %s its statistics, and learns at %g of the rate.",
        "familiar" if measured > FAMILIAR_ABOVE else "new",
        measured,
        "keeps" if settings["SOLVER.FREEZE_BACKBONE_NORM"] or settings["SOLVER.FREEZE_NORM"] else "updates",
        settings["SOLVER.BACKBONE_LR_FACTOR"],
    )
    return measured > FAMILIAR_ABOVE


def _fit_ending(settings: Settings) -> None:
    """Pictures from one set-up have a scale and a border of their own to learn, which zooms and shifts hide."""
    # Whoever has chosen how to warp expects other framings than the training set's.
    if not settings.explicit & {"INPUT.AUGMENTATION", "INPUT.ZOOM"} and settings.choose("INPUT.END_UNWARPED", True):
        logger.info("The run ends on the pictures as they are framed, without zoom or shift.")


def _fit_turns(settings: Settings, samples: Iterable[Sample]) -> None:
    # Whoever has changed the mirroring has classes that depend on direction.
    if settings["INPUT.MOSAIC_AFTER"] < 0 or settings["INPUT.RANDOM_FLIP"] != "horizontal":
        return
    measured = comm.all_gather(orientation(samples))[0]
    if settings.choose("INPUT.MOSAIC_TURNS", measured <= UPRIGHT_ABOVE):
        finding = "lie at any angle (%.2f), so mosaics turn them"
        if measured > UPRIGHT_ABOVE:
            finding = "have a way up (%.2f), so they are never turned"
        logger.info(f"The objects {finding}.", measured)
