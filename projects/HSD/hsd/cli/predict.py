"""`hsd predict`."""

from __future__ import annotations

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from . import Once, add_precision

if TYPE_CHECKING:
    from ..inference.writers import Writer

logger = logging.getLogger(__name__)

FORMATS = ("drawn", "jsonl", "csv", "coco", "voc", "yolo")
DEFAULT_FORMATS = ["drawn", "jsonl"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="+", metavar="SOURCE", help="pictures, videos, folders, globs or a camera index"
    )
    parser.add_argument("--model", action=Once, required=True, help="a model file or an exported one")
    parser.add_argument("--output", type=Path, metavar="DIR", help="default: a new folder under runs/")
    parser.add_argument(
        "--format", action="extend", type=_formats, help=f"any of {','.join(FORMATS)} (default: drawn,jsonl)"
    )
    parser.add_argument("--threshold", type=float, metavar="T", help="the least score (default: the model's own)")
    add_precision(parser)
    parser.add_argument("--json", action="store_true", help="print a line an image; alone, it writes no files")


def run(args: argparse.Namespace) -> int:
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # it would describe an absent camera in its own words
    from tqdm import tqdm

    from ..data.pictures.sources import find_sources, may_have_several_frames, read_frames
    from ..files import FreeNames
    from ..inference import load
    from ..inference.writers import JsonLinesWriter

    complaints: list[str] = []

    def complain(message: str) -> None:
        complaints.append(message)
        tqdm.write(f"error: {message}", sys.stderr)

    sources = find_sources(args.sources, args.output or Path("runs"), complain)
    if not sources:
        return 2
    count = None if any(map(may_have_several_frames, sources)) else len(sources)
    detector = load(args.model, args.precision)
    formats = dict.fromkeys(args.format or (DEFAULT_FORMATS if args.output or not args.json else []))
    folder = args.output or (FreeNames(Path("runs")).take("predictions") if formats else Path())

    results = detector.stream_items(read_frames(sources, complain), lambda frame: frame.image, args.threshold)
    with ExitStack() as stack:
        writers = [stack.enter_context(closing(_open(kind, folder, detector.class_names))) for kind in formats]
        writers += [JsonLinesWriter()] * args.json
        for frame, found in tqdm(results, total=count, unit="image", disable=None, leave=False):
            for writer in writers:
                writer.write(frame, found)
    if formats:
        logger.info("The results are in %s.", folder)
    return 2 if complaints else 0


def _formats(text: str) -> list[str]:
    formats = text.split(",")
    if unknown := set(formats) - set(FORMATS):
        raise argparse.ArgumentTypeError(f"{min(unknown)} is not one of {', '.join(FORMATS)}")
    return formats


def _open(kind: str, folder: Path, class_names: Sequence[str]) -> Writer:
    from ..data.formats.coco import CocoWriter
    from ..data.formats.voc import VocWriter
    from ..data.formats.yolo.files import YoloWriter
    from ..files import FreeNames
    from ..inference.writers import CsvWriter, DrawnWriter, JsonLinesWriter

    if kind == "drawn":
        return DrawnWriter(folder)
    if kind in ("jsonl", "csv"):
        path = FreeNames(folder).take("detections", f".{kind}")
        return (CsvWriter if kind == "csv" else JsonLinesWriter)(path)
    return {"coco": CocoWriter, "voc": VocWriter, "yolo": YoloWriter}[kind](FreeNames(folder).take(kind), class_names)
