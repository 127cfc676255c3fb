"""Detectron2 has keys for every model in it. One that HSD does not read is refused, lest it seem to have an effect."""

from __future__ import annotations

from functools import cache
from typing import Any

from detectron2.config import get_cfg

from ...errors import UserError
from ...modeling.architecture import TIMM
from .files import SHIPPED, flatten, read_yaml
from .keys import SETTINGS, UPSTREAM_DEFAULTS
from .node import Config

# Each part answers for its own keys, since whoever replaces that part may well read them.
MODEL_KEYS = ("MODEL.", "INPUT.MIN_SIZE_TEST", "INPUT.MAX_SIZE_TEST", "TEST.AUG.", "TEST.KEYPOINT", "VIS_PERIOD")
LOADER_KEYS = ("INPUT.", "DATALOADER.", "DATASETS.")
SCHEDULER_KEYS = ("SOLVER.",)
TRAINER_KEYS = ("TEST.PRECISE_BN.", "FLOAT32_PRECISION")

_BACKBONE_KEYS = ("MODEL.RESNETS.", "MODEL.FPN.")
# By a part of the key; the first that fits.
_ADVICE = {
    "NUM_CLASSES": "The data sets the number of classes, which is MODEL.HSD.NUM_CLASSES",
    "SCORE_THRESH": "Set MODEL.HSD.SCORE_THRESH_TEST",
    "NMS_THRESH": "Set MODEL.HSD.NMS_THRESH_TEST",
    "IOU_THRESH": "Set MODEL.HSD.BOX_IOU and MODEL.HSD.CLASS_IOU",
    "BBOX_REG_WEIGHTS": "Set MODEL.HSD.BOX_WEIGHTS",
    "_LOSS_": "Set MODEL.HSD.LOSS",
    "INPUT.CROP": "Set INPUT.AUGMENTATION ssd for random crops, or INPUT.TILE for crops of one size",
    "_SIZE_T": "Set INPUT.SIZE, and INPUT.ZOOM for the range of scales in training",
    "TEST.AUG": "For small objects, set INPUT.SIZE or INPUT.TILE; to merge boxes, MODEL.HSD.VOTE_THRESH_TEST",
    "MODEL.RESNETS": "Set MODEL.BACKBONE.NAME build_resnet_backbone too, or name one of timm's in MODEL.HSD.TRUNK.NAME",
    "MODEL.FPN": "Set MODEL.BACKBONE.NAME build_resnet_fpn_backbone too, or MODEL.HSD.PYRAMID",
    "PRECISE_BN": "To keep batch norm's statistics steady, set SOLVER.FREEZE_NORM",
    "FLOAT32_PRECISION": "Set SOLVER.AMP.ENABLED for training, and TEST.PRECISION for prediction",
    "NUM_DECAYS": "Set SOLVER.STEPS",
    "RESCALE_INTERVAL": "The decay runs over the whole of SOLVER.MAX_ITER",
    "REPEAT_SQRT": "Set DATALOADER.REPEAT_THRESHOLD",
    "VIS_PERIOD": "The run's report.html shows its detections, and TEST.EVAL_PERIOD sets when it validates",
    "": "HSD is a single-shot detector of boxes, whose own keys are under MODEL.HSD",
}


def refuse_unread(cfg: Config, prefixes: tuple[str, ...]) -> None:
    read_by_backbone = _BACKBONE_KEYS if cfg.MODEL.BACKBONE.NAME != TIMM else ()
    for key, value in flatten(cfg).items():
        is_ours = key.startswith(prefixes) and not key.startswith(read_by_backbone)
        if is_ours and key in _idle_values() and _as_lists(value) not in _idle_values()[key]:
            advice = next(advice for part, advice in _ADVICE.items() if part in key)
            raise UserError(f"{key} is set to {value!r}, but HSD does not read that key. Remove it. {advice}.")


@cache
def _idle_values() -> dict[str, list[Any]]:
    """For each unread key, Detectron2's default and what the shipped configs set for Detectron2's own parts."""
    read, common = {setting.key for setting in SETTINGS}, read_yaml(SHIPPED / "base/common.yaml")
    defaults = UPSTREAM_DEFAULTS | flatten(get_cfg())
    return {key: _as_lists([value, common.get(key, value)]) for key, value in defaults.items() if key not in read}


def _as_lists(value: Any) -> Any:
    return list(map(_as_lists, value)) if isinstance(value, list | tuple) else value
