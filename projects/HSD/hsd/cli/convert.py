"""`hsd convert`."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="a COCO checkpoint as the HSD authors published it")
    parser.add_argument("--output", type=Path, required=True, metavar="MODEL", help="the model file to write")


def run(args: argparse.Namespace) -> None:
    if args.output.exists():
        raise UserError(f"{args.output} exists already. Choose another --output, or delete it.")

    from ..engine.authors import convert_checkpoint

    model, config = convert_checkpoint(args.checkpoint)
    model.save(args.output)
    print(f"Wrote {args.output}. Its config is {config}.")
