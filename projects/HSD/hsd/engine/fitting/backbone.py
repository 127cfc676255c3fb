"""How much the backbone may change, from how well it knows the pictures."""

from __future__ import annotations

import dataclasses
import logging

import numpy as np
import torch
from detectron2.utils import comm

from ...data import Record
from ...data.samples import TrainingSamples
from ...modeling.familiarity import familiarity
from ..meta_arch import HSDDetector
from ..settings import Settings
from ..specs import build_augmentation

logger = logging.getLogger(__name__)

FAMILIARITY_SAMPLES, FAMILIAR_ABOVE = 16, 1.6
FAMILIAR_LR_FACTOR = 0.1


def fit_backbone(settings: Settings, model: HSDDetector, records: list[Record]) -> None:
    """Preserve a backbone that already knows such pictures. Any other has to adapt, which is the recipe's default."""
    if not settings["MODEL.HSD.FIT_TO_DATA"]:
        return
    if not (model.pretrained or settings["MODEL.WEIGHTS"]):
        settings.choose("SOLVER.BACKBONE_LR_FACTOR", 1.0)
        return
    unchanged = dataclasses.replace(build_augmentation(settings.cfg), recipe="none", mosaic_after=-1)
    samples = TrainingSamples(records, unchanged, seed=0, cache_bytes=0)
    images = torch.from_numpy(np.stack([samples[number].image for number in range(FAMILIARITY_SAMPLES)]))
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
