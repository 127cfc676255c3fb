"""`hsd predict`."""

from __future__ import annotations

import argparse
import logging
import os
import signal
import sys
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from .. import COCO_MODEL
from ..errors import UserError
from . import Once, add_precision

if TYPE_CHECKING:
    from ..inference.writers import Writer

logger = logging.getLogger(__name__)

FORMATS = ("drawn", "jsonl", "csv", "coco", "voc", "yolo")
DEFAULT_FORMATS = ["drawn", "jsonl"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="pictures, videos, folders, globs, a camera's index or an rtsp:// or http:// address",
    )
    parser.add_argument(
        "--model",
        action=Once,
        default=COCO_MODEL,
        help="a model file or an exported one (default: HSD-N, for COCO's classes)",
    )
    parser.add_argument("--output", type=Path, metavar="DIR", help="default: a new folder under runs/")
    parser.add_argument(
        "--format", action="extend", type=_formats, help=f"any of {','.join(FORMATS)} (default: drawn,jsonl)"
    )
    parser.add_argument("--threshold", type=float, metavar="T", help="the least score (default: the model's own)")
    parser.add_argument("--classes", nargs="+", action="extend", metavar="NAME", help="report only these")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take one in N frames of a video")
    parser.add_argument("--track", action="store_true", help="give each object a number, and count objects")
    add_precision(parser)
    parser.add_argument("--json", action="store_true", help="print a line an image; alone, it writes no files")


def run(args: argparse.Namespace) -> int:
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # it would describe an absent camera in its own words
    from tqdm import tqdm

    from ..cores import reuse_freed_memory
    from ..data.pictures.sources import find_sources, may_have_several_frames, read_frames
    from ..files import FreeNames
    from ..inference import load
    from ..inference.tracking import Tracker
    from ..inference.writers import JsonLinesWriter
    from ..progress import progress_bar

    complaints: list[str] = []

    def complain(message: str) -> None:
        complaints.append(message)
        tqdm.write(f"error: {message}", sys.stderr)

    sources = find_sources(args.sources, args.output or Path("runs"), complain)
    if not sources:
        return 2
    if args.every < 1:
        raise UserError(f"--every is {args.every}. Give 1 or more.")
    count = None if any(map(may_have_several_frames, sources)) else len(sources)
    reuse_freed_memory()
    detector = load(args.model, args.precision)
    thresholds = detector.least_scores(args.threshold, args.classes)  # refuses a mistake before any file is written
    tracker = Tracker(thresholds) if args.track else None
    formats = dict.fromkeys(args.format or (DEFAULT_FORMATS if args.output or not args.json else []))
    folder = args.output or (FreeNames(Path("runs")).take("predictions") if formats else Path())

    results = detector.stream_frames(read_frames(sources, complain, args.every), args.threshold, args.classes, tracker)
    images, detections = 0, Counter[str]()
    with ExitStack() as stack:
        # A live source ends only with a signal, and its video must still be finished.
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        writers = [
            stack.enter_context(closing(_open(kind, folder, detector.class_names, args.track))) for kind in formats
        ]
        writers += [JsonLinesWriter()] * args.json
        try:
            for frame, found in progress_bar(iterable=results, total=count, unit="image"):
                for writer in writers:
                    writer.write(frame, found)
                images += 1
                detections.update(found.names)
            status = 2 if complaints else 0
        except KeyboardInterrupt:
            status = 128 + signal.SIGINT
    counts = tracker.counts() if tracker else detections
    by_class = ", ".join(f"{number} {name}" for name, number in counts.most_common())
    total = _counted(counts.total(), "object" if tracker else "detection")
    logger.info("%s in %s%s.", total, _counted(images, "image"), by_class and f": {by_class}")
    if formats:
        logger.info("The results are in %s.", folder)
    return status


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _formats(text: str) -> list[str]:
    formats = text.split(",")
    if unknown := set(formats) - set(FORMATS):
        raise argparse.ArgumentTypeError(f"{min(unknown)} is not one of {', '.join(FORMATS)}")
    return formats


def _open(kind: str, folder: Path, class_names: Sequence[str], tracks: bool = False) -> Writer:
    from ..data.formats.coco import CocoWriter
    from ..data.formats.voc import VocWriter
    from ..data.formats.yolo.files import YoloWriter
    from ..files import FreeNames
    from ..inference.writers import CsvWriter, DrawnWriter, JsonLinesWriter

    if kind == "drawn":
        return DrawnWriter(folder)
    if kind in ("jsonl", "csv"):
        path = FreeNames(folder).take("detections", f".{kind}")
        return CsvWriter(path, tracks) if kind == "csv" else JsonLinesWriter(path)
    return {"coco": CocoWriter, "voc": VocWriter, "yolo": YoloWriter}[kind](FreeNames(folder).take(kind), class_names)
