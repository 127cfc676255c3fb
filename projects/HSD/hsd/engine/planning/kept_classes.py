"""Adding classes to a model. It labels its own classes in the new pictures, or training would make them background."""

from __future__ import annotations

import dataclasses
import logging
from pathlib import Path

import numpy as np
import torch
from detectron2.utils import comm
from torchvision.ops import nms

from ...data import Dataset, Record
from ...detections import Detections
from ...errors import UserError
from ...evaluation.alignment import list_some
from ...inference import load
from ...ops.boxes import pairwise_iou
from ..config import Config

logger = logging.getLogger(__name__)

# A model takes a new kind of object for the nearest that it knows, and may give one object two classes.
SAME_OBJECT_IOU = 0.6
FEW_OBJECTS = 5


def add_kept_classes(cfg: Config, dataset: Dataset) -> None:
    """Put the classes of MODEL.WEIGHTS before the data's own, and add its labels for those that the data lacks."""
    if not cfg.MODEL.WEIGHTS:
        raise UserError("--keep-classes needs the model whose classes to keep: add MODEL.WEIGHTS and its path.")
    detector = load(Path(cfg.MODEL.WEIGHTS), "float32", device=cfg.MODEL.DEVICE)
    names = list(dict.fromkeys([*detector.class_names, *dataset.class_names]))
    places = np.array([names.index(name) for name in dataset.class_names])
    kept = np.setdiff1d(np.arange(len(names)), places)

    for split, records in dataset.splits.items():
        found = [Detections.none(names)] * len(records)
        if split != "test" and comm.is_main_process():
            stream = detector.stream(record.path for record in records if record.path)
            found = [next(stream) if record.path else nothing for record, nothing in zip(records, found, strict=True)]
        pairs = zip(records, comm.all_gather(found)[0], strict=True)
        dataset.splits[split] = [_with_labels(record, places, own[np.isin(own.classes, kept)]) for record, own in pairs]
    dataset.class_names = names

    counts = np.bincount(np.concatenate([record.classes for record in dataset.splits["train"]]), minlength=len(names))
    logger.info(
        "%d kept classes are model-labelled, with %d objects to train on. Their validation scores tell how far the new "
        "model agrees with %s.",
        len(kept),
        counts[kept].sum(),
        cfg.MODEL.WEIGHTS,
    )
    if rare := [names[index] for index in kept if counts[index] < FEW_OBJECTS]:
        logger.warning(
            "The pictures hardly show %d of the kept classes, which may therefore fade: %s. Add pictures that show "
            "them; they need no labels for those.",
            len(rare),
            list_some(rare),
        )


def _with_labels(record: Record, places: np.ndarray, found: Detections) -> Record:
    boxes, scores = torch.tensor(found.boxes, dtype=torch.float64), torch.tensor(found.scores, dtype=torch.float64)
    best = nms(boxes, scores, SAME_OBJECT_IOU)
    is_free = (pairwise_iou(boxes[best], torch.tensor(record.boxes)) <= SAME_OBJECT_IOU).all(dim=1)
    found = found[best[is_free].numpy()]
    no_flags = np.zeros(len(found), bool)
    return dataclasses.replace(
        record,
        boxes=np.concatenate([record.boxes, found.boxes]),
        classes=np.concatenate([places[record.classes], found.classes]),
        crowd=np.concatenate([record.crowd, no_flags]),
        difficult=np.concatenate([record.difficult, no_flags]),
        areas=np.concatenate([record.areas, (found.boxes[:, 2:] - found.boxes[:, :2]).prod(axis=1)]),
        is_model_labelled=record.is_model_labelled or bool(len(found)),
    )
