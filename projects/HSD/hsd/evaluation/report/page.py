"""The report's sections, in order."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...data.records import Dataset
from ...detections import Detections
from ...files import write_whole
from ..alignment import align
from ..matching import Matches, match
from ..mistakes import confusion_matrix, count_errors
from ..scores import Evaluation, with_thresholds
from ..thresholds import best_thresholds
from .charts import line_chart
from .markup import Markup, gallery, section, table, tag
from .pictures import unlabelled_detections, worst_images
from .style import STYLE_SHEET

History = Sequence[Mapping[str, Any]]

MAX_CURVES = 80
MAX_MATRIX_CLASSES = 20
ERROR_MEANINGS = {
    "missed": "an object with no detection on it or near it",
    "wrong class": "on an object of another class",
    "poorly placed": "the right class, at an IoU of 0.1 to 0.5",
    "duplicate": "on an object that a better detection has found",
    "background": "any other false detection",
}
HEAD = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>HSD report</title>
<style>{STYLE_SHEET}</style>
"""


def write_report(
    path: str | Path,
    dataset: Dataset,
    split: str,
    detections: Sequence[Detections],
    evaluation: Evaluation,
    history: History = (),
) -> None:
    """Write the report on `evaluation` to `path`. `history` holds the lines of a run's `metrics.json`."""
    records, names = dataset.splits[split], dataset.class_names
    matches = match(records, align(detections, names))
    if "precision" not in evaluation.metrics:
        evaluation = with_thresholds(evaluation, matches, best_thresholds(matches, len(names)))
        note = "No score thresholds were given, so this page uses those with the best F1 on this same split."
        evaluation = replace(evaluation, notes=[*evaluation.notes, note])
    kept = matches.above([figures["threshold"] for figures in evaluation.classes.values()])
    sections = [
        _summary(evaluation, split),
        _training(history),
        _classes(evaluation),
        _precision_recall_curves(evaluation, matches),
        _errors(kept),
        _confusion(kept, names),
        worst_images(records, kept, names),
        unlabelled_detections(records, kept, names),
    ]
    with write_whole(Path(path)) as stream:
        stream.write((HEAD + tag("body", *sections)).encode(errors="replace"))


def _summary(evaluation: Evaluation, split: str) -> Markup:
    headline = evaluation.headline()
    rows = (
        tag("tr", *(tag(cell, text) for text in row)) for cell, row in [("th", headline), ("td", headline.values())]
    )
    return tag(
        "header",
        tag("h1", "HSD report"),
        tag("p", f"The {split} split: {evaluation.images:,} images. Figures are in percent."),
        tag("div", tag("table", *rows), class_="scroll headline"),
        tag("ul", *(tag("li", note) for note in evaluation.notes)),
    )


def _training(history: History) -> Markup:
    losses = sorted({key for line in history for key in line if key.startswith("loss")})
    groups = {
        "Loss": ["total_loss", *losses],
        "Validation": ["bbox/AP", "bbox/AP50", "bbox/AP75"],
        "Learning rate": ["lr"],
    }
    charts = []
    for title, keys in groups.items():
        if lines := {key.removeprefix("bbox/"): points for key in keys if len(points := _series(history, key))}:
            charts.append(line_chart(title, lines, "step"))
    return section("Training", "As the run logged them.", gallery(charts, "medium")) if charts else Markup()


def _series(history: History, key: str) -> np.ndarray:
    """(N, 2) steps and values. Where a resumed run repeated a step, the later line counts."""
    values = {line["iteration"]: line[key] for line in history if line.get(key) is not None}
    return np.array([point for point in sorted(values.items()) if math.isfinite(point[1])]).reshape(-1, 2)


def _classes(evaluation: Evaluation) -> Markup:
    rows = evaluation.class_rows()
    explanation = "AP uses all detections. Precision and recall use those that reach the threshold, at IoU 0.5."
    return section("Classes", explanation, table(rows[0], (row.values() for row in rows)))


def _precision_recall_curves(evaluation: Evaluation, matches: Matches) -> Markup:
    objects = np.bincount(matches.object_classes, minlength=len(evaluation.classes))
    shown = [index for index in np.argsort(-objects, kind="stable")[:MAX_CURVES].tolist() if objects[index]]
    classes = list(evaluation.classes.items())
    charts = []
    for index in sorted(shown):
        name, figures = classes[index]
        ranking = matches.ranking(index)
        precision, recall = ranking.curve()
        corners = ranking.hits | np.append(ranking.hits, True)[1:]  # between hits, the curve falls straight down
        points = 100 * np.column_stack([recall, precision])[corners]
        if len(points):
            points = np.vstack([(0, points[0, 1]), points])
        threshold, x, y = figures["threshold"], figures["recall"], figures["precision"]
        label = "" if threshold is None else f"threshold {threshold:.2f}"
        dots = [] if x is None or y is None else [(x, y)]
        charts.append(line_chart(name, {label: points}, "recall", limit=100, dots=dots, size=(230, 190)))
    explanation = "Precision against recall at IoU 0.5. The orange dot is the threshold."
    if np.count_nonzero(objects) > len(shown):
        explanation += f" These are the {len(shown)} classes with the most objects."
    return section("Precision and recall", explanation, gallery(charts, "small"))


def _errors(kept: Matches) -> Markup:
    counts = count_errors(kept)
    rows = (
        (kind, count, tag("progress", value=count, max=max(1, *counts.values())), ERROR_MEANINGS[kind])
        for kind, count in counts.items()
    )
    explanation = f"At the thresholds, {kept.hits.sum():,} of {len(kept.object_classes):,} objects are found."
    explanation += " Crowds and difficult objects are not counted."
    return section("Errors", explanation, tag("div", table(["kind", "count", "", ""], rows), class_="errors"))


def _confusion(kept: Matches, names: Sequence[str]) -> Markup:
    matrix = confusion_matrix(kept, len(names))
    totals = (matrix.sum(axis=0) + matrix.sum(axis=1))[:-1]
    errors = totals - 2 * matrix.diagonal()[:-1]
    present = sorted(np.flatnonzero(totals).tolist(), key=lambda index: -errors[index])
    shown, rest = sorted(present[:MAX_MATRIX_CLASSES]), present[MAX_MATRIX_CLASSES:]
    groups = [(names[index], [index]) for index in shown] + [("(other classes)", rest)] * bool(rest)
    groups.append(("(nothing)", [len(names)]))

    rows = [tag("tr", tag("th"), *(tag("th", tag("span", name)) for name, _ in groups))]
    for name, labelled in groups:
        counts = [int(matrix[np.ix_(labelled, detected)].sum()) for _, detected in groups]
        shades = (f"background:rgb(0 114 178/{0.55 * math.sqrt(count / max(1, sum(counts))):.2f})" for count in counts)
        cells = (tag("td", count or "", style=shade) for count, shade in zip(counts, shades, strict=True))
        rows.append(tag("tr", tag("th", name), *cells))
    explanation = "Labels down, detections across, at the thresholds."
    if rest:
        explanation += f" The {len(shown)} classes with the most errors are shown one by one."
    return section("Confusion", explanation, tag("div", tag("table", *rows), class_="scroll matrix"))
