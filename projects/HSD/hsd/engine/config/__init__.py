"""The config: HSD's keys, how files are read, and which values are the user's own."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode, get_cfg

from ...hardware import choose_device
from ...modeling.architecture import TIMM, Architecture
from ...settings import from_settings
from .files import flatten
from .keys import SETTINGS, THEIRS, UPSTREAM_DEFAULTS
from .node import Config

__all__ = ["Config", "add_hsd_config", "check_config", "load_config", "read_architecture"]


def add_hsd_config(cfg: CfgNode) -> None:
    """Add HSD's keys to a Detectron2 config, and point `MODEL.DEVICE` at this machine's best device.

    From here on, `cfg` is a `Config`: it notes which keys you set, and no run changes those.
    """
    before, theirs = flatten(cfg), flatten(get_cfg())
    Config.adopt(cfg)
    ours = {setting.key: setting.default for setting in SETTINGS if setting.default is not THEIRS}
    cfg.assign(UPSTREAM_DEFAULTS | theirs | ours | {"MODEL.DEVICE": str(choose_device())}, given=False)
    cfg.assign({key: value for key, value in before.items() if key not in theirs or value != theirs[key]}, given=True)


def load_config(name: str | Path | None = None, options: Sequence[Any] = ()) -> Config:
    """HSD's defaults, then a config file or a shipped name, then KEY VALUE pairs."""
    cfg = get_cfg()
    add_hsd_config(cfg)
    if name is not None:
        cfg.merge_from_file(name)
    cfg.merge_from_list(options)
    return cfg


def check_config(cfg: Config) -> None:
    """Refuse values and combinations that cannot be built."""
    values = flatten(cfg)
    for setting in SETTINGS:
        setting.read(values)
    read_architecture(cfg)


def read_architecture(cfg: Config) -> Architecture:
    values = flatten(cfg)
    backbone_config = {}
    if cfg.MODEL.BACKBONE.NAME != TIMM:
        # Its builder may read any key, but those that hold paths have no place in a model file.
        ours, defaults = {setting.key for setting in SETTINGS}, flatten(get_cfg())
        backbone_config = {
            key: value
            for key, value in values.items()
            if key not in ours and (key not in defaults or key.startswith("MODEL."))
        }
    return from_settings(Architecture, values, backbone_config=backbone_config)
