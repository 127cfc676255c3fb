"""`hsd export`."""

from __future__ import annotations

import argparse
from pathlib import Path

from . import Once
from .data_flags import add_data_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", action=Once, type=Path, required=True, help="a model file")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE.onnx")
    add_data_flags(parser, required=False, also=", to compare the export's AP with the model's on")
    parser.add_argument("--int8", action="store_true", help="quantise, calibrated on --data")


def run(args: argparse.Namespace) -> None:
    from ..data.checks.renaming import class_changes
    from ..inference import load

    detector = load(args.model, "float32", device="cpu")
    detector.export(args.output, args.data, int8=args.int8, rename=class_changes(args.rename, args.leave_out))
    print(f"Wrote {args.output} ({args.output.stat().st_size / 1e6:.1f} MB).")
