"""`hsd eval`: score a model or a file of detections against labels, or compare models."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from ..errors import UserError
from . import Once, add_precision
from .data_flags import add_data_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--model", nargs="+", action="extend", help="a model file or an exported one; several are compared"
    )
    source.add_argument(
        "--detections",
        action=Once,
        metavar="FILE",
        help="lines from `hsd predict --json`, COCO results, or a COCO file with scores",
    )
    add_data_flags(parser, also=", or a standard name such as coco_2017_val")
    parser.add_argument(
        "--split", action=Once, default="val", metavar="NAME", help="train, val (the default), test or all"
    )
    parser.add_argument("--output", type=Path, metavar="DIR", help="write report.html and the server's result files")
    add_precision(parser)
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def run(args: argparse.Namespace) -> None:
    from ..data.checks.renaming import class_changes
    from ..inference import load
    from ..inference.scoring import compare, comparison_table, score

    rename, models = class_changes(args.rename, args.leave_out), args.model or []
    if len(models) > 1 and args.output:
        raise UserError("--output writes one model's report. Leave it out to compare models, or give one --model.")
    detectors = [load(model, args.precision) for model in models]
    if len(detectors) > 1:
        rows = compare(detectors, args.data, args.split, rename=rename)
        print(json.dumps({"models": rows}) if args.json else comparison_table(rows))
        return
    result = score(detectors[0] if detectors else Path(args.detections), args.data, args.split, rename, args.output)
    if isinstance(result, Path):
        print(json.dumps({"results": str(result)}) if args.json else result)
    else:
        print(json.dumps(result.to_json()) if args.json else result.table())
