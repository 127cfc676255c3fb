"""What a user asks of a run, by flags or by `hsd.train`'s arguments, as a config."""

from __future__ import annotations

import math
import os
from collections import ChainMap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from detectron2.utils import comm

from ..data import ClassChanges
from ..errors import UserError
from ..hardware import choose_device
from ..inference import Detector, load
from .config import Config, load_config
from .config.files import find_config, read_with_bases
from .training.run_folder import RunFolder, default_folder
from .training.trainer import Trainer

DEFAULT_CONFIGS = {"cpu": "HSD-N", "cuda": "HSD-M"}

type Place = str | os.PathLike[str]


def train(
    data: Place | Sequence[Place] = (),
    *,
    minutes: float | None = None,
    output: Place | None = None,
    config: Place | None = None,
    resume: bool = False,
    rename: ClassChanges | None = None,
    keep_classes: bool = False,
    options: Mapping[str, Any] | None = None,
) -> Detector:
    """Do what `hsd train` does, in this process, and load the run's final model.

    Args:
        data: a labelled folder, or several.
        minutes: fit the whole schedule into this much training time.
        output: the run's folder; by default, a new one under runs/.
        config: a config file or a shipped name; by default HSD-N, or HSD-M on a GPU.
        resume: go on from the folder's last checkpoint.
        rename: a new name for classes of the labels, or None to leave one out.
        keep_classes: add the data's classes to those of MODEL.WEIGHTS.
        options: config keys, such as {"MODEL.WEIGHTS": "model.pth"}.
    """
    folders, changes = [data] if isinstance(data, str | os.PathLike) else data, (rename or {}).items()
    renamed = [f"{old}={new}" for old, new in changes if new is not None]
    left_out = [old for old, new in changes if new is None]
    pairs = [_plain(word) for pair in (options or {}).items() for word in pair]
    words = as_options(folders, renamed, left_out, keep_classes, minutes, _plain(output), pairs)
    trainer = Trainer(requested_config(_plain(config), words, resume))
    trainer.resume_or_load(resume=resume)
    trainer.train()
    return load(trainer.folder.final_model, trainer.cfg.TEST.PRECISION, device=trainer.cfg.MODEL.DEVICE)


def requested_config(
    file: str | None, options: Sequence[Any], resume: bool, eval_only: bool = False, cfg: Config | None = None
) -> Config:
    """Merge a config file and KEY VALUE pairs into `cfg`, and settle the run's folder."""
    cfg = load_config() if cfg is None else cfg
    config = file or DEFAULT_CONFIGS[device_type(file, options)]
    cfg.merge_from_file(config)
    cfg.merge_from_list(options)
    if not file and (cfg.MODEL.WEIGHTS or resume):
        cfg.assign({"MODEL.HSD.RECIPE": ""}, given=False)  # no architecture was asked for
    if not cfg.is_given("OUTPUT_DIR"):
        data = cfg.DATASETS.FOLDER
        name = "-".join(filter(None, [find_config(config).stem, Path(data).stem]))
        cfg.assign({"OUTPUT_DIR": str(comm.all_gather(default_folder(name, data, resume))[0])}, given=False)
    if not eval_only and comm.is_main_process():
        folder = RunFolder(Path(cfg.OUTPUT_DIR))
        folder.refuse_to_overwrite(resume)  # before the data is read
        if not cfg.is_given("OUTPUT_DIR"):
            folder.create()  # or a run that starts meanwhile would choose it too
    return cfg


def as_options(
    data: Sequence[Place],
    rename: list[str],
    leave_out: list[str],
    keep_classes: bool,
    minutes: float | None,
    output: str | None,
    pairs: list[Any],
) -> list[Any]:
    """The KEY VALUE pairs, with those that the other arguments stand for."""
    if minutes is not None and not 0 < minutes < math.inf:
        raise UserError(f"--minutes must be more than 0, not {minutes:g}.")
    folders = [str(Path(folder).resolve()) for folder in data]
    flags = {
        "DATASETS.FOLDER": folders[0] if folders else None,
        "DATASETS.MORE_FOLDERS": folders[1:] if folders else None,
        "DATASETS.RENAME": rename or None,
        "DATASETS.LEAVE_OUT": leave_out or None,
        "DATASETS.KEEP_CLASSES": keep_classes or None,
        "SOLVER.MINUTES": minutes,
        "OUTPUT_DIR": output,
    }
    for key, value in zip(pairs[::2], pairs[1::2], strict=False):
        if flags.get(key):
            raise UserError(f"{key} is set both by its flag, to {flags[key]}, and as a key, to {value}. Give one.")
    return [word for key, value in flags.items() if value is not None for word in (key, value)] + pairs


def device_type(file: str | None, pairs: Sequence[Any]) -> str:
    """Only this key is read here: the others may be a script's own."""
    files = read_with_bases(find_config(file)) if file else []
    sources = [*(one.values for one in files), dict(zip(pairs[::2], pairs[1::2], strict=False))]
    return choose_device(ChainMap(*reversed(sources)).get("MODEL.DEVICE", "auto")).type


def _plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value
