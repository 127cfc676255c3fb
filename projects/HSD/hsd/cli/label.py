"""`hsd label`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from ..errors import UserError
from ..labelling import DEFAULT_TEACHER
from . import Once

LEAST_TILE = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="PICTURES", help="pictures, videos, folders or globs")
    labeller = parser.add_mutually_exclusive_group(required=True)
    labeller.add_argument(
        "--names", nargs="+", action="extend", metavar="NAME", help='what to find, in English: cat "guinea pig"'
    )
    labeller.add_argument("--model", action=Once, help="a model file or an exported one")
    parser.add_argument(
        "--output", action=Once, type=Path, required=True, metavar="DATA", help="a new folder, or one to carry on with"
    )
    parser.add_argument("--pick", type=int, metavar="N", help="write only the N pictures most worth correcting")
    parser.add_argument(
        "--skip", action="append", default=[], metavar="DATA", help="leave out the pictures that DATA has labels for"
    )
    parser.add_argument(
        "--teacher", action=Once, help=f"for --names: an OWL-ViT or OWLv2 model or folder (default: {DEFAULT_TEACHER})"
    )
    parser.add_argument("--threshold", type=float, metavar="T", help="the least score (default: one for each class)")
    parser.add_argument("--tile", type=int, default=0, metavar="PIXELS", help="look at tiles, for small objects")


def run(args: argparse.Namespace) -> int:
    _check(args)
    from tqdm import tqdm

    from ..data import load_split
    from ..data.pictures.sources import find_sources
    from ..labelling.labellers import Teacher, TrainedModel
    from ..labelling.run import label_pictures

    complaints: set[str] = set()

    def complain(message: str) -> None:
        if message not in complaints:  # a video is read twice
            complaints.add(message)
            tqdm.write(f"error: {message}", sys.stderr)

    sources = find_sources(args.sources, args.output, complain)
    files = [source for source in sources if isinstance(source, Path)]
    if len(files) < len(sources):
        raise UserError("A camera cannot be labelled as it runs. Record a video, and give that.")
    if not files:
        return 2
    label_pictures(
        files,
        Teacher(args.names, args.teacher or DEFAULT_TEACHER, args.tile)
        if args.names
        else TrainedModel(args.model, args.tile),
        args.output,
        pick=args.pick,
        threshold=args.threshold,
        skip=load_split(args.skip, "all").splits["all"] if args.skip else (),
        complain=complain,
    )
    return 2 if complaints else 0


def _check(args: argparse.Namespace) -> None:
    if args.pick is not None and args.pick < 1:
        raise UserError(f"--pick takes a number of pictures, 1 or more, not {args.pick}.")
    if args.threshold is not None and not 0 <= args.threshold <= 1:
        raise UserError(f"--threshold takes a score from 0 to 1, not {args.threshold}.")
    if args.tile and args.tile < LEAST_TILE:
        raise UserError(f"--tile takes the side of a tile in pixels, {LEAST_TILE} or more, not {args.tile}.")
    if args.teacher and not args.names:
        raise UserError("--teacher goes with --names. With --model, leave it out.")
