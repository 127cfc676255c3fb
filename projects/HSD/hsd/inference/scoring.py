"""Scoring detectors on a labelled folder: what `hsd eval` does."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tabulate import tabulate

from .. import evaluation
from ..data import ClassChanges, Dataset, load_named, load_split, read_image, summarize_problems
from ..data.checks.training_pictures import leave_out_learnt, split_rule
from ..data.layout.tree import split_named
from ..errors import UserError
from ..evaluation.bootstrap import difference_intervals
from . import Detector, load
from .timing import time_side_by_side

logger = logging.getLogger(__name__)

type Place = str | os.PathLike[str]

DEFAULT_RESULTS_FOLDER = Path("runs/results")
STANDARD_PREFIXES = ("coco_", "voc_", "hollywoodheads_")
TIMED_ROUNDS, TIMED_CALLS = 3, 5


def evaluate(
    detector: Detector | Place,
    data: Place | Sequence[Place],
    split: str = "val",
    *,
    rename: ClassChanges | None = None,
    output: Place | None = None,
) -> dict[str, Any]:
    """Score a detector or a model's file, and give what `hsd eval --json` prints.

    Args:
        data: a labelled folder or several, or a standard name.
        rename: a new name for classes of the labels, or None to leave one out.
        output: a folder for the report and the servers' result files.
    """
    result = score(_loaded(detector), data, split, rename, Path(output) if output else None)
    return {"results": str(result)} if isinstance(result, Path) else result.to_json()


def score(
    scored: Detector | Path, data: Place | Sequence[Place], split: str, rename: ClassChanges | None, output: Path | None
) -> evaluation.Evaluation | Path:
    """Of a detector, or of a file of detections. A split with no labels gives the path of its result files."""
    places, detectors = _listed(data), [] if isinstance(scored, Path) else [scored]
    dataset = _read_split(places, split, rename, detectors)
    ((split, records),) = dataset.splits.items()
    labelled = any(len(record.boxes) for record in records)
    output = output or (None if labelled else DEFAULT_RESULTS_FOLDER)
    if output:
        for place in places:
            _require_outside_data(output, Path(place))

    if isinstance(scored, Path):
        detections, thresholds = evaluation.read_detections(scored, dataset, split), None
    else:
        detections, thresholds = scored.detect_records(records), scored.thresholds
    results = evaluation.write_server_results(dataset, split, detections, output) if output else None
    if results and not labelled:
        logger.info("The %s split has no labels, so there are no scores. Its result files are written instead.", split)
        return results
    figures = evaluation.evaluate(dataset, split, detections, thresholds, as_written=not detectors)
    if output:
        evaluation.write_report(output / "report.html", dataset, split, detections, figures)
        logger.info("Wrote %s and %s", output / "report.html", results)
    return figures


def compare(
    detectors: Sequence[Detector | Place],
    data: Place | Sequence[Place],
    split: str = "val",
    *,
    rename: ClassChanges | None = None,
) -> list[dict[str, Any]]:
    """Score several detectors on the pictures that none was trained on, and set each against the first.

    Returns:
        For each, `evaluate`'s keys with "model", "milliseconds" and "megabytes"; and after the first, the "difference"
        in AP, its "interval", and whether it is "beyond_chance". The last two are None with too few pictures.
    """
    if isinstance(detectors, str) or len(detectors) < 2:
        raise UserError("A comparison needs a list of two models or more.")
    loaded = list(map(_loaded, detectors))
    dataset = _read_split(_listed(data), split, rename, loaded)
    ((split, records),) = dataset.splits.items()
    found = [detector.detect_records(records) for detector in loaded]
    picture = next((record.path for record in records if record.path), None)
    if not picture or all(record.crowd.all() for record in records):
        raise UserError(f"The {split} split has no labelled pictures to compare the models on. Choose another split.")
    image = read_image(picture)
    calls = {str(number): partial(detector, image) for number, detector in enumerate(loaded)}
    times = time_side_by_side(calls, TIMED_ROUNDS, TIMED_CALLS).values()
    rows: list[dict[str, Any]] = [
        {
            "model": str(detector.path or f"detector {number}"),
            "milliseconds": milliseconds,
            "megabytes": detector.path.stat().st_size / 1e6 if detector.path and detector.path.exists() else None,
            **evaluation.evaluate(dataset, split, own, detector.thresholds).to_json(),
        }
        for number, (detector, own, milliseconds) in enumerate(zip(loaded, found, times, strict=True), start=1)
    ]
    for row, interval in zip(rows[1:], difference_intervals(dataset, split, found), strict=True):
        row["difference"], row["interval"] = row["AP"] - rows[0]["AP"], interval and list(interval)
        row["beyond_chance"] = interval and not interval[0] <= 0 <= interval[1]
    return rows


def comparison_table(rows: Sequence[dict[str, Any]]) -> str:
    def against_first(row: dict[str, Any]) -> str:
        if not row.get("interval"):
            return f"{row['difference']:+.1f}, on too few pictures to judge" if "difference" in row else ""
        low, high = row["interval"]
        verdict = ("better" if low > 0 else "worse") if row["beyond_chance"] else "within chance"
        return f"{row['difference']:+.1f} ({low:+.1f} to {high:+.1f}): {verdict}"

    keys = {"model": "model", "AP": "AP", "AP50": "AP50", "milliseconds": "ms", "megabytes": "MB"}
    cells = [[*map(row.get, keys), against_first(row)] for row in rows]
    table = tabulate(cells, [*keys.values(), "AP against the first"], floatfmt=".1f", disable_numparse=[0, 5])
    notes = dict.fromkeys(f"Note on {row['model']}: {note}" for row in rows for note in row["notes"])
    chance = f"Chance is that of drawing other pictures like these {rows[0]['images']}, not of training again."
    return "\n".join([table, "", chance, *notes])


def _loaded(detector: Detector | Place) -> Detector:
    return detector if isinstance(detector, Detector) else load(Path(detector))


def _listed(data: Place | Sequence[Place]) -> list[str]:
    return [os.fspath(place) for place in ([data] if isinstance(data, str | os.PathLike) else data)]


def _read_split(places: list[str], split: str, rename: ClassChanges | None, detectors: Sequence[Detector]) -> Dataset:
    """Without the detectors' training pictures. With no detector, the labels are taken as written."""
    names = [place for place in places if place.startswith(STANDARD_PREFIXES) and not Path(place).exists()]
    if not names:
        # A model that does not know its training pictures can be kept from them only by its own rule.
        rule = split_rule(None if any(detector.trained_on is None for detector in detectors) else "")
        dataset = load_split(places, split, as_written=not detectors, classes=rename, carve=rule)
    elif len(places) == 1:
        dataset = load_named({"test": names}, catalog=lambda name: None, as_written=not detectors, classes=rename)
    else:
        raise UserError(f"{names[0]} is a standard data set, which is scored alone. Run the command for each --data.")
    if dataset.problems:
        logger.warning("%s", summarize_problems(dataset.problems))
    for detector in detectors:
        evaluation.require_shared_classes(detector.class_names, dataset)
        if split_named(split) != "train" and split != "all":
            leave_out_learnt(dataset, detector.trained_on, " + ".join(places))
    return dataset


def _require_outside_data(output: Path, data: Path) -> None:
    target, source = output.resolve(), data.resolve()
    if target.is_relative_to(source) or (source.is_file() and target == source.parent):
        raise UserError(
            f"{output} is in the data's folder, where nothing is written. Give --output a folder elsewhere."
        )
