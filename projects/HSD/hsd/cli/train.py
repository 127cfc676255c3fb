"""`hsd train` and `train_net.py`."""

from __future__ import annotations

import argparse
import math
from functools import partial
from pathlib import Path

from ..errors import UserError
from . import Once


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config-file",
        action=Once,
        metavar="FILE",
        help="a config file or a shipped name (default: HSD-N, or HSD-M on a GPU)",
    )
    parser.add_argument(
        "--data", action=Once, type=Path, help="a COCO, VOC or YOLO folder, or the annotations in it that are meant"
    )
    parser.add_argument("--minutes", type=float, help="fit the whole schedule into this much training time")
    parser.add_argument("--output", metavar="DIR", help="the run's folder (default: a new one under runs/)")
    parser.add_argument("--resume", action="store_true", help="go on from the folder's last checkpoint")
    parser.add_argument("--eval-only", action="store_true", help="only score MODEL.WEIGHTS on the validation split")
    parser.add_argument("--num-gpus", type=int, default=1, metavar="N", help="processes a machine, on CPUs too")
    parser.add_argument("--num-machines", type=int, default=1, metavar="N")
    parser.add_argument("--machine-rank", type=int, default=0, metavar="N")
    parser.add_argument("--dist-url", default="auto", metavar="URL", help="tcp://HOST:PORT of machine 0")
    parser.add_argument("options", nargs="*", metavar="KEY VALUE", help="config keys, such as SOLVER.MAX_ITER 500")


def run(args: argparse.Namespace) -> int:
    if args.minutes is not None and not 0 < args.minutes < math.inf:
        raise UserError(f"--minutes must be more than 0, not {args.minutes:g}.")

    from ..engine.launch import launch
    from ..engine.settings import load_settings
    from ..engine.training import evaluate_only, train
    from ..hardware import choose_device

    flags = {
        "DATASETS.FOLDER": args.data and str(args.data.resolve()),
        "SOLVER.MINUTES": args.minutes,
        "OUTPUT_DIR": args.output,
    }
    for key, value in zip(args.options[::2], args.options[1::2], strict=False):
        if flags.get(key) is not None:
            raise UserError(f"{key} is set both by its flag, to {flags[key]}, and as a key, to {value}. Give one.")
    options = args.options + [word for key, value in flags.items() if value is not None for word in (key, value)]
    settings = load_settings(args.config_file, options)
    device = choose_device(settings["MODEL.DEVICE"])
    settings.cfg.MODEL.DEVICE = str(device)
    job = partial(evaluate_only if args.eval_only else train, settings, args.resume)
    return launch(job, device.type == "cuda", args.num_gpus, args.num_machines, args.machine_rank, args.dist_url)
