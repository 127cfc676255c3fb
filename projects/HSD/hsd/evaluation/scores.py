"""One evaluation: every metric, overall and by class, with notes on whatever shaped it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tabulate import tabulate

from ..data.records import Dataset, Record
from ..detections import Detections
from ..errors import UserError
from .alignment import align, detector_classes, list_some
from .coco import STANDARD_CAP, coco_scores, percent
from .matching import Matches, Ranking, match
from .voc import voc_average_precisions

Figures = dict[str, float | None]
HEADLINE = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR", "voc07_mAP", "voc12_mAP", "precision", "recall")


@dataclass(frozen=True)
class Evaluation:
    """Figures in percent, and None where one is undefined, as for a class with no objects.

    Attributes:
        metrics: over all classes.
        classes: for each class name, `objects`, `AP`, `AP50`, `AP75`, `voc07_AP` and `voc12_AP`; and with
            thresholds also `threshold`, `precision` and `recall`.
        notes: what a reader must know to interpret the figures.
    """

    metrics: Figures
    classes: dict[str, Figures]
    notes: list[str]
    images: int

    def to_json(self) -> dict[str, Any]:
        return {
            **self.metrics,
            "per_class": {name: figures["AP"] for name, figures in self.classes.items()},
            "per_class_details": self.classes,
            "images": self.images,
            "notes": self.notes,
        }

    def headline(self) -> dict[str, str]:
        """The main overall figures, as text."""
        return {key: _format(key, self.metrics[key]) for key in HEADLINE if key in self.metrics}

    def class_rows(self) -> list[dict[str, str]]:
        """Each class's name and figures, as text."""
        return [
            {"class": name} | {key: _format(key, value) for key, value in figures.items()}
            for name, figures in self.classes.items()
        ]

    def table(self) -> str:
        rows = self.class_rows()
        style: dict[str, Any] = {"headers": "keys", "disable_numparse": True, "stralign": "right"}
        tables = [tabulate([self.headline()], **style), tabulate(rows, colalign=["left"], **style)]
        return "\n\n".join([*tables, "\n".join(f"Note: {note}" for note in self.notes)]).rstrip()


def _format(key: str, value: float | None) -> str:
    decimals = {"objects": 0, "threshold": 2}.get(key, 1)
    return "-" if value is None else f"{value:.{decimals}f}"


def evaluate(
    dataset: Dataset,
    split: str,
    detections: Sequence[Detections],
    thresholds: Sequence[float] | None = None,
    *,
    as_written: bool = False,
) -> Evaluation:
    """Score `detections`, one for each record of the split. Classes are matched by name.

    Args:
        thresholds: one for each of the detector's classes; adds precision and recall. AP uses all detections anyway.
        as_written: the labels were loaded without their images, so a record with no path is not a fault.
    """
    records, names = dataset.splits[split], dataset.class_names
    if not records:
        raise UserError(f"The {split} split has no images to evaluate on. Choose another split.")
    aligned = align(detections, names)
    coco = coco_scores(records, aligned, len(names))
    matches = match(records, aligned)
    voc = np.array([voc_average_precisions(matches.ranking(index)) for index in range(len(names))])
    objects = np.bincount(np.concatenate([record.classes[~record.crowd] for record in records]), minlength=len(names))

    metrics = coco.overall | {"voc07_mAP": percent(voc[:, 0]), "voc12_mAP": percent(voc[:, 1])}
    classes: dict[str, Figures] = {
        name: {"objects": count, **figures, "voc07_AP": percent(voc07), "voc12_AP": percent(voc12)}
        for name, count, figures, (voc07, voc12) in zip(names, objects.tolist(), coco.per_class, voc, strict=True)
    }
    notes = [*([] if as_written else _image_notes(records, detections)), *_class_notes(classes, detections)]
    if modelled := sum(record.is_model_labelled for record in records):
        notes.append(
            f"{modelled} of {len(records)} images are model-labelled. On those, the figures show agreement with the "
            "model that labelled them, not accuracy."
        )
    if coco.cap > STANDARD_CAP:
        notes.append(
            f"COCO's cap of {STANDARD_CAP} detections was raised to {coco.cap}, the number of objects in the densest "
            "image."
        )
    evaluation = Evaluation(metrics, classes, notes, len(records))
    if thresholds is None:
        return evaluation
    by_name = dict(zip(detector_classes(detections), map(float, thresholds), strict=True))
    return with_thresholds(evaluation, matches, [by_name.get(name) for name in names])


def with_thresholds(evaluation: Evaluation, matches: Matches, thresholds: Sequence[float | None]) -> Evaluation:
    """Add precision and recall at one threshold for each of the data's classes."""
    kept = matches.above(thresholds)
    classes = {
        name: figures | {"threshold": thresholds[index]} | _precision_and_recall(kept.ranking(index))
        for index, (name, figures) in enumerate(evaluation.classes.items())
    }
    return replace(evaluation, metrics=evaluation.metrics | _precision_and_recall(kept.ranking()), classes=classes)


def _precision_and_recall(kept: Ranking) -> Figures:
    recall = percent(kept.hits.sum() / kept.objects) if kept.objects else None
    return {"precision": percent(kept.hits), "recall": recall}


def _image_notes(records: Sequence[Record], detections: Sequence[Detections]) -> Iterator[str]:
    unread = [record for record, found in zip(records, detections, strict=True) if record.path is None and not found]
    if unread:
        yield (
            f"{len(unread)} of {len(records)} images are missing or cannot be decoded "
            f"({list_some((record.name for record in unread), 3)}). "
            f"Their objects ({sum(int((~record.crowd).sum()) for record in unread)}) count as missed."
        )


def _class_notes(classes: dict[str, Figures], detections: Sequence[Detections]) -> Iterator[str]:
    known = dict.fromkeys(detector_classes(detections))
    if extra := [name for name in known if name not in classes]:
        yield f"Detections of classes that the data does not have are left out: {list_some(extra)}."
    if unknown := [name for name, figures in classes.items() if figures["objects"] and name not in known]:
        yield f"Classes that the detector does not know score 0: {list_some(unknown)}."
    if absent := [name for name, figures in classes.items() if not figures["objects"]]:
        yield f"Classes with no objects in this split are left out of the means: {list_some(absent)}."
