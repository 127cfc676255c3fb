"""The rule that needs a look at the pictures: how much the backbone may change, and how to augment them."""

from __future__ import annotations

import dataclasses
import logging
from typing import Any

import numpy as np
import torch
from detectron2.utils import comm

from ...data import Dataset
from ...data.augmentation.orientation import orientation
from ...data.augmentation.samples import TrainingSamples
from ...errors import UserError
from ...modeling import Architecture
from ...modeling.backbones import pixel_statistics
from ...modeling.backbones.familiarity import familiarity
from ..config import Config, read_architecture
from ..training.loader import build_augmentation
from ..weights import coco_model, pretrained_backbone

logger = logging.getLogger(__name__)

FAMILIARITY_SAMPLES, FAMILIAR_ABOVE = 16, 1.6
FAMILIAR_LR_FACTOR = 0.05
ORIENTATION_SAMPLES, UPRIGHT_ABOVE = 64, 0.05
CHOSEN_KEYS = ("SOLVER.FREEZE_BACKBONE_NORM", "SOLVER.BACKBONE_LR_FACTOR", "INPUT.END_UNWARPED", "INPUT.MOSAIC_TURNS")


def choose_for_pictures(cfg: Config, dataset: Dataset) -> dict[str, Any]:
    if not cfg.MODEL.HSD.FIT_TO_DATA or all(map(cfg.is_given, CHOSEN_KEYS)):
        return {}
    # Stretched, since padding would count as a part of the pictures.
    unchanged = dataclasses.replace(build_augmentation(cfg), recipe="none", mosaic_after=-1, keep_aspect=False)
    samples = TrainingSamples(dataset.splits["train"], unchanged, seed=0, cache_bytes=0)
    if not (cfg.MODEL.HSD.TRUNK.PRETRAINED or cfg.MODEL.WEIGHTS):
        return {"SOLVER.BACKBONE_LR_FACTOR": 1.0} | _for_one_set_up(cfg, samples)

    # The main process decides, since rounding may differ between machines.
    architecture = read_architecture(cfg)
    measured = comm.all_gather(_familiarity(architecture, samples, bool(cfg.MODEL.WEIGHTS)))[0]
    is_familiar = measured > FAMILIAR_ABOVE
    # An untrained head's gradients would spoil a backbone that knows such photos. The shipped model's head is trained.
    is_preserved = is_familiar and coco_model(architecture) is None
    choices: dict[str, Any] = {"SOLVER.FREEZE_BACKBONE_NORM": True} if is_preserved else {}
    if cfg.suggest(choices).SOLVER.FREEZE_BACKBONE_NORM:
        # With fixed statistics, nothing steadies the backbone at the full rate.
        choices["SOLVER.BACKBONE_LR_FACTOR"] = FAMILIAR_LR_FACTOR
    solver = cfg.suggest(choices).SOLVER
    logger.info(
        "The pictures are %s everyday photos (%.1f). The backbone %s its statistics, and learns at %g of the rate.",
        "like" if is_familiar else "unlike",
        measured,
        "keeps" if solver.FREEZE_BACKBONE_NORM or solver.FREEZE_NORM else "updates",
        solver.BACKBONE_LR_FACTOR,
    )
    # Everyday photos are framed in any way, and have a way up even where their objects are too varied to show it.
    return choices if is_familiar else choices | _for_one_set_up(cfg, samples)


def _familiarity(architecture: Architecture, samples: TrainingSamples, is_fine_tuning: bool) -> float:
    """To the pre-trained backbone, in fine-tuning too: a tuned one finds its own pictures familiar, however odd."""
    if not architecture.backbone.pretrained:
        return 0.0
    try:
        backbone = pretrained_backbone(architecture)
    except UserError:
        if not is_fine_tuning:
            raise
        logger.warning("The pictures cannot be compared with ImageNet's, since its weights are not at hand.")
        return 0.0
    images = torch.from_numpy(np.stack([samples.draw(number).image for number in range(FAMILIARITY_SAMPLES)]))
    mean, std = torch.tensor(pixel_statistics(architecture))
    return familiarity(backbone, ((images - mean) / std).permute(0, 3, 1, 2))


def _for_one_set_up(cfg: Config, samples: TrainingSamples) -> dict[str, Any]:
    """Pictures from one camera or microscope have a scale and a border to learn, and may have no way up."""
    choices = {}
    # Whoever has chosen how to warp expects other framings than the training set's.
    if not any(map(cfg.is_given, ("INPUT.AUGMENTATION", "INPUT.ZOOM", "INPUT.END_UNWARPED"))):
        choices["INPUT.END_UNWARPED"] = True
        logger.info("The last steps show the pictures as they are framed, without zoom or shift.")
    # Whoever has changed the mirroring has classes that depend on direction.
    if cfg.INPUT.MOSAIC_AFTER >= 0 and cfg.INPUT.RANDOM_FLIP == "horizontal" and not cfg.is_given("INPUT.MOSAIC_TURNS"):
        drawn = map(samples.draw, range(min(ORIENTATION_SAMPLES, samples.epoch_length)))
        measured = comm.all_gather(orientation(drawn))[0]
        choices["INPUT.MOSAIC_TURNS"] = measured <= UPRIGHT_ABOVE
        if measured <= UPRIGHT_ABOVE:
            logger.info("The objects lie at any angle (%.2f), so mosaics rotate them.", measured)
        else:
            logger.info("The objects have a way up (%.2f), so they are never rotated.", measured)
    return choices
