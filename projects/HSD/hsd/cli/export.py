"""`hsd export`."""

from __future__ import annotations

import argparse
from importlib.util import find_spec
from pathlib import Path

from ..errors import UserError
from . import Once
from .data_flags import add_data_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", action=Once, type=Path, required=True, help="a model file")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE.onnx")
    add_data_flags(parser, required=False, also=", to compare the export's AP with the model's on")
    parser.add_argument("--int8", action="store_true", help="quantise, calibrated on --data")


def run(args: argparse.Namespace) -> None:
    if args.output.suffix.lower() != ".onnx":
        raise UserError(f"--output is {args.output}. Give a name that ends in .onnx.")
    if args.int8 and not args.data:
        raise UserError("--int8 is calibrated on your pictures. Give their folder as --data.")
    if missing := [name for name in ("onnx", "onnxscript", "onnxruntime") if not find_spec(name)]:
        raise UserError(f"Exporting needs more packages: pip install {' '.join(missing)}")

    from ..data import load_dataset
    from ..data.checks.renaming import class_changes
    from ..inference.export import export
    from ..inference.model_file import read_model_file

    dataset = load_dataset(args.data, classes=class_changes(args.rename, args.leave_out)) if args.data else None
    export(read_model_file(args.model), args.output, dataset, args.int8)
    print(f"Wrote {args.output} ({args.output.stat().st_size / 1e6:.1f} MB).")
