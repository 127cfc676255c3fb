"""`hsd check`: what training would use from a labelled folder, and its problems."""

from __future__ import annotations

import argparse
import json
import logging
import os
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import UserError
from ..files import write_whole
from ..resizing import Resizing
from .data_flags import add_data_flags

if TYPE_CHECKING:
    from ..data import Dataset

logger = logging.getLogger(__name__)

SHEET_NAME = "contact_sheet.jpg"
_PERCENTILES = {"smallest": 0, "10%": 10, "median": 50, "90%": 90, "largest": 100}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_flags(parser)
    parser.add_argument(
        "--output",
        type=Path,
        help="a folder, or a .jpg or .png file, for the contact sheet (default: runs/check, or a "
        "temporary folder if that would be among the data)",
    )
    parser.add_argument("--size", type=int, default=320, help="the input size to judge small boxes at (default: 320)")
    parser.add_argument("--all", action="store_true", help="list every problem, not the first ten of each kind")
    parser.add_argument("--json", action="store_true", help="print JSON, with every problem")


def run(args: argparse.Namespace) -> None:
    from ..data import load_dataset, small_box_problems, summarize_problems
    from ..data.checks.renaming import class_changes
    from ..data.measures import input_shape, view_sizes

    if args.size < 1:
        raise UserError(f"--size is {args.size}. Give the model's input size in pixels, such as 320.")
    dataset = load_dataset(args.data, classes=class_changes(args.rename, args.leave_out))
    resizing = Resizing(input_shape(view_sizes(dataset.splits["train"]), args.size), keep_aspect=True)
    dataset.problems += small_box_problems(dataset, resizing)
    sheet = _sheet_path(args.output, args.data, dataset)
    if args.json:
        print(json.dumps(_to_json(dataset), indent=2))
    else:
        problems = summarize_problems(dataset.problems, None if args.all else 10) or "No problems found."
        report = "\n\n".join([_counts_table(dataset), _sizes_table(dataset, resizing), problems])
        encoding = sys.stdout.encoding or "utf-8"  # which may lack some names' letters
        print(report.encode(encoding, "backslashreplace").decode(encoding))
    _save_sheet(dataset, sheet)


def _to_json(dataset: Dataset) -> dict[str, Any]:
    from ..data.checks.problems import group_problems

    return {
        "classes": dataset.class_names,
        "splits": {
            split: {"images": len(records), "boxes": sum(len(record.boxes) for record in records)}
            for split, records in dataset.splits.items()
        },
        "problems": [
            {"kind": kind, "file": problem.file, "message": problem.message}
            for kind, group in group_problems(dataset.problems).items()
            for problem in group
        ],
    }


def _table(rows: list[list[Any]], headers: list[str]) -> str:
    from tabulate import tabulate

    # No parsing of numbers: a class called 007 keeps its name.
    return tabulate(rows, headers, disable_numparse=True, colalign=["left"] + ["right"] * (len(headers) - 1))


def _counts_table(dataset: Dataset) -> str:
    from ..data.measures import class_counts

    splits = dataset.splits.values()
    counts = [class_counts(records, len(dataset.class_names)) for records in splits]
    rows = [
        ["images", *map(len, splits)],
        ["images with no objects", *(sum(not len(record.boxes) for record in records) for records in splits)],
        ["boxes", *(column.sum() for column in counts)],
    ]
    rows += [[f"- {name}", *row] for name, *row in zip(dataset.class_names, *counts, strict=True)]
    return _table(rows, ["", *dataset.splits])


def _sizes_table(dataset: Dataset, resizing: Resizing) -> str:
    import numpy as np

    from ..data.measures import resized_box_sizes

    widths, heights = resized_box_sizes(dataset.splits["train"], resizing).T
    rows = [
        [name, *(f"{value:.0f}" for value in np.percentile(sides, list(_PERCENTILES.values())))]
        for name, sides in (("width", widths), ("height", heights))
    ]
    height, width = resizing.size
    return _table(rows, [f"training boxes at {width} x {height}", *_PERCENTILES])


def _sheet_path(output: Path | None, data: list[str], dataset: Dataset) -> Path:
    """Where the contact sheet goes: never among the data, where it would be taken for one of the images."""
    path = output or Path("runs", "check")
    path = path if path.suffix.lower() in (".jpg", ".jpeg", ".png") else path / SHEET_NAME
    names = {os.path.dirname(record.path) for records in dataset.splits.values() for record in records if record.path}
    given = [os.path.abspath(os.path.expanduser(place)) for place in data]
    data_folders = {Path(name).resolve() for name in (*given, *names)}
    if output is None:
        # --data may name only the labels, so the default also avoids the folder that holds them and the images.
        for place in given:
            data_folders.add(Path(max((os.path.commonpath([place, name]) for name in names), key=len)).resolve())
    if data_folders.isdisjoint(path.resolve().parents):
        return path
    if output:
        raise UserError(f"--output {output} is inside the data folder, which is never written to. Choose another one.")
    return Path(tempfile.mkdtemp(prefix="hsd-check-"), SHEET_NAME)


def _save_sheet(dataset: Dataset, path: Path) -> None:
    import cv2

    from ..data.pictures.contact_sheet import contact_sheet

    encoded = cv2.imencode(path.suffix, contact_sheet(dataset))[1]
    with write_whole(path) as stream:
        stream.write(encoded.tobytes())
    logger.info("Labelled samples are drawn in %s", path)
