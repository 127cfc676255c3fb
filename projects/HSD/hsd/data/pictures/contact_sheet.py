"""One picture of labelled samples, to see at a glance whether the labels were read rightly."""

from __future__ import annotations

import random

import cv2
import numpy as np

from ..records import Dataset, Record
from .drawing import draw_boxes, text_tag
from .images import read_image

_COLUMNS = 4
_CELLS = 16
_CELL_SIDE = 400
_CAPTION_HEIGHT = 20
_PAPER = (235, 235, 235)


def contact_sheet(dataset: Dataset) -> np.ndarray:
    """A BGR grid of samples with their boxes: every split and the rarest classes first, then a seeded choice."""
    cells = [_cell(record, split, dataset.class_names) for split, record in _samples(dataset)]
    cells += [np.full_like(cells[0], _PAPER)] * (-len(cells) % min(_COLUMNS, len(cells)))
    return np.vstack([np.hstack(cells[start : start + _COLUMNS]) for start in range(0, len(cells), _COLUMNS)])


def _samples(dataset: Dataset) -> list[tuple[str, Record]]:
    usable = [(split, record) for split, records in dataset.splits.items() for record in records if record.path]
    random.Random(0).shuffle(usable)
    by_class: dict[int, list[tuple[str, Record]]] = {}
    for sample in usable:
        for index in sample[1].classes.tolist():
            by_class.setdefault(index, []).append(sample)
    one_a_split = {split: (split, record) for split, record in usable}.values()
    one_a_class = [samples[0] for samples in sorted(by_class.values(), key=len)]
    return list(dict.fromkeys([*one_a_split, *one_a_class, *usable[:_CELLS]]))[:_CELLS]


def _cell(record: Record, split: str, class_names: list[str]) -> np.ndarray:
    scale = (_CELL_SIDE - 4) / max(record.width, record.height)
    width, height = max(1, round(record.width * scale)), max(1, round(record.height * scale))
    image = cv2.resize(read_image(str(record.path)), (width, height), interpolation=cv2.INTER_AREA)
    labels = [class_names[index] for index in record.classes]
    caption = text_tag(f"{split}: {record.name}", 13, _PAPER)[:, : _CELL_SIDE - 4]
    cell = np.full((_CAPTION_HEIGHT + _CELL_SIDE, _CELL_SIDE, 3), _PAPER, np.uint8)
    cell[: caption.shape[0], : caption.shape[1]] = caption
    cell[_CAPTION_HEIGHT : _CAPTION_HEIGHT + height, :width] = draw_boxes(
        image, record.boxes * scale, labels, record.classes
    )
    return cell
