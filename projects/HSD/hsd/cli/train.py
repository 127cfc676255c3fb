"""`hsd train`, and the parts of it from which `train_net.py` is made."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from . import Once, reporting_mistakes
from .data_flags import add_data_flags

if TYPE_CHECKING:
    from ..engine.config import Config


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
    parser.add_argument("--keep-classes", action="store_true", help="add the data's classes to those of MODEL.WEIGHTS")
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
    from ..engine.request import requested_config

    return requested_config(args.config_file, _options(args), args.resume, args.eval_only, cfg)


@reporting_mistakes
def launch(main: Callable[[argparse.Namespace], object], args: argparse.Namespace) -> int:
    """Run `main` in the processes that the flags or `torchrun` ask for, and return the exit status."""
    from ..engine import launch
    from ..engine.request import device_type

    processes = args.num_gpus, args.num_machines, args.machine_rank, args.dist_url
    return launch.launch(partial(main, args), device_type(args.config_file, args.opts) == "cuda", *processes)


def _options(args: argparse.Namespace) -> list[Any]:
    from ..engine.request import as_options

    return as_options(args.data, args.rename, args.leave_out, args.keep_classes, args.minutes, args.output, args.opts)
