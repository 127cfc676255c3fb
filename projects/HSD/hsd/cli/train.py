"""`hsd train`, and the parts of it from which `train_net.py` is made."""

from __future__ import annotations

import argparse
import math
from collections import ChainMap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import UserError
from . import Once, reporting_mistakes
from .data_flags import add_data_flags

if TYPE_CHECKING:
    from ..engine.config import Config

DEFAULT_CONFIGS = {"cpu": "HSD-N", "cuda": "HSD-M"}


def argument_parser() -> argparse.ArgumentParser:
    """The flags of Detectron2's `default_argument_parser`, and HSD's."""
    parser = argparse.ArgumentParser(description="Train or evaluate a detector.")
    add_arguments(parser)
    return parser


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config-file",
        action=Once,
        metavar="FILE",
        help="a config file or a shipped name (default: HSD-N, or HSD-M on a GPU)",
    )
    add_data_flags(parser, required=False)
    parser.add_argument("--minutes", type=float, help="fit the whole schedule into this much training time")
    parser.add_argument("--output", metavar="DIR", help="the run's folder (default: a new one under runs/)")
    parser.add_argument("--resume", action="store_true", help="go on from the folder's last checkpoint")
    parser.add_argument("--eval-only", action="store_true", help="only score MODEL.WEIGHTS on the validation split")
    parser.add_argument("--num-gpus", type=int, default=1, metavar="N", help="processes a machine, on CPUs too")
    parser.add_argument("--num-machines", type=int, default=1, metavar="N")
    parser.add_argument("--machine-rank", type=int, default=0, metavar="N")
    parser.add_argument("--dist-url", default="auto", metavar="URL", help="tcp://HOST:PORT of machine 0")
    parser.add_argument("opts", nargs="*", metavar="KEY VALUE", help="config keys, such as SOLVER.MAX_ITER 500")


def run(args: argparse.Namespace) -> int:
    return launch(main, args)


def main(args: argparse.Namespace) -> object:
    from ..engine import Trainer, eval_only

    cfg = setup(args)
    if args.eval_only:
        return eval_only(cfg, args.resume)
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume=args.resume)
    return trainer.train()


def setup(args: argparse.Namespace, cfg: Config | None = None) -> Config:
    """Merge the config file, the flags and the options into `cfg`, which `add_hsd_config` has prepared."""
    from detectron2.utils import comm

    from ..engine.config import load_config
    from ..engine.config.files import find_config
    from ..engine.training.run_folder import RunFolder, default_folder

    cfg = load_config() if cfg is None else cfg
    config = args.config_file or DEFAULT_CONFIGS[_device(args)]
    cfg.merge_from_file(config)
    cfg.merge_from_list(_options(args))
    if not args.config_file and (cfg.MODEL.WEIGHTS or args.resume):
        cfg.assign({"MODEL.HSD.RECIPE": ""}, given=False)  # no architecture was asked for
    if not cfg.is_given("OUTPUT_DIR"):
        data = cfg.DATASETS.FOLDER
        name = "-".join(filter(None, [find_config(config).stem, Path(data).stem]))
        cfg.assign({"OUTPUT_DIR": str(comm.all_gather(default_folder(name, data, args.resume))[0])}, given=False)
    if not args.eval_only and comm.is_main_process():
        folder = RunFolder(Path(cfg.OUTPUT_DIR))
        folder.refuse_to_overwrite(args.resume)  # before the data is read
        if not cfg.is_given("OUTPUT_DIR"):
            folder.create()  # or a run that starts meanwhile would choose it too
    return cfg


@reporting_mistakes
def launch(main: Callable[[argparse.Namespace], object], args: argparse.Namespace) -> int:
    """Run `main` in the processes that the flags or `torchrun` ask for, and return the exit status."""
    from ..engine import launch

    processes = args.num_gpus, args.num_machines, args.machine_rank, args.dist_url
    return launch.launch(partial(main, args), _device(args) == "cuda", *processes)


def _options(args: argparse.Namespace) -> list[Any]:
    """The KEY VALUE pairs, with those that flags stand for."""
    if args.minutes is not None and not 0 < args.minutes < math.inf:
        raise UserError(f"--minutes must be more than 0, not {args.minutes:g}.")
    folders = [str(Path(data).resolve()) for data in args.data]
    flags = {
        "DATASETS.FOLDER": folders[0] if folders else None,
        "DATASETS.MORE_FOLDERS": folders[1:] if folders else None,
        "DATASETS.RENAME": args.rename or None,
        "DATASETS.LEAVE_OUT": args.leave_out or None,
        "SOLVER.MINUTES": args.minutes,
        "OUTPUT_DIR": args.output,
    }
    for key, value in zip(args.opts[::2], args.opts[1::2], strict=False):
        if flags.get(key):
            raise UserError(f"{key} is set both by its flag, to {flags[key]}, and as a key, to {value}. Give one.")
    return [word for key, value in flags.items() if value is not None for word in (key, value)] + args.opts


def _device(args: argparse.Namespace) -> str:
    """Its type. Only this key is read here: the others may be a script's own."""
    from ..engine.config.files import find_config, read_with_bases
    from ..hardware import choose_device

    files = read_with_bases(find_config(args.config_file)) if args.config_file else []
    sources = [*(file.values for file in files), dict(zip(args.opts[::2], args.opts[1::2], strict=False))]
    return choose_device(ChainMap(*reversed(sources)).get("MODEL.DEVICE", "auto")).type
