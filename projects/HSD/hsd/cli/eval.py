"""`hsd eval`: score a model, or a file of detections, against labels."""

from __future__ import annotations

import argparse
import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import UserError
from . import Once, add_precision
from .data_flags import add_data_flags

if TYPE_CHECKING:
    from ..data import Dataset

logger = logging.getLogger(__name__)

DEFAULT_RESULTS_FOLDER = Path("runs/results")
STANDARD_PREFIXES = ("coco_", "voc_", "hollywoodheads_")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--model", action=Once, help="a model file or an exported one")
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
    from ..evaluation import evaluate, read_detections, require_shared_classes, write_report, write_server_results
    from ..inference import load

    detector = load(args.model, precision=args.precision) if args.model else None
    dataset = _load(args, detector.trained_on if detector else "")
    ((split, records),) = dataset.splits.items()
    labelled = any(len(record.boxes) for record in records)
    output = args.output or (None if labelled else DEFAULT_RESULTS_FOLDER)
    if output:
        for data in args.data:
            _require_outside_data(output, Path(data))

    if detector:
        from ..data.checks.training_pictures import leave_out_learnt
        from ..data.layout.tree import split_named

        require_shared_classes(detector.class_names, dataset)
        if split_named(args.split) != "train" and args.split != "all":
            leave_out_learnt(dataset, detector.trained_on, " + ".join(args.data))
            records = dataset.splits[split]
        detections, thresholds = detector.detect_records(records), detector.thresholds
    else:
        detections, thresholds = read_detections(args.detections, dataset, split), None

    results = write_server_results(dataset, split, detections, output) if output else None
    if not labelled:
        logger.info("The %s split has no labels, so there are no scores. Its result files are written instead.", split)
        print(json.dumps({"results": str(results)}) if args.json else results)
        return
    evaluation = evaluate(dataset, split, detections, thresholds, as_written=not args.model)
    print(json.dumps(evaluation.to_json()) if args.json else evaluation.table())
    if output:
        write_report(output / "report.html", dataset, split, detections, evaluation)
        logger.info("Wrote %s and %s", output / "report.html", results)


def _load(args: argparse.Namespace, trained_on: str | None) -> Dataset:
    from ..data import load_named, load_split, summarize_problems
    from ..data.checks.renaming import class_changes
    from ..data.checks.training_pictures import split_rule

    names = [data for data in args.data if data.startswith(STANDARD_PREFIXES) and not Path(data).exists()]
    as_written, classes = not args.model, class_changes(args.rename, args.leave_out)
    if not names:
        dataset = load_split(
            args.data, args.split, as_written=as_written, classes=classes, carve=split_rule(trained_on)
        )
    elif len(args.data) == 1:
        dataset = load_named({"test": names}, catalog=lambda name: None, as_written=as_written, classes=classes)
    else:
        raise UserError(f"{names[0]} is a standard data set, which is scored alone. Run the command for each --data.")
    if dataset.problems:
        logger.warning("%s", summarize_problems(dataset.problems))
    return dataset


def _require_outside_data(output: Path, data: Path) -> None:
    target, source = output.resolve(), data.resolve()
    if target.is_relative_to(source) or (source.is_file() and target == source.parent):
        raise UserError(
            f"{output} is in the data's folder, where nothing is written. Give --output a folder elsewhere."
        )
