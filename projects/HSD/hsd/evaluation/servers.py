"""Result files for the COCO and PASCAL VOC evaluation servers, whose test splits have no public labels."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path, PurePath
from urllib.parse import quote

from ..data.records import Dataset, Record
from ..detections import Detections
from ..files import write_whole
from .alignment import align
from .coco import to_xywh


def write_server_results(dataset: Dataset, split: str, detections: Sequence[Detections], folder: str | Path) -> Path:
    """Write a COCO results file if the labels have COCO's ids, or else VOC's folder of files; return its path."""
    pairs = list(zip(dataset.splits[split], align(detections, dataset.class_names), strict=True))
    if dataset.category_ids and all(record.image_id is not None for record, _ in pairs):
        return _write_coco(pairs, dataset.category_ids, Path(folder) / f"detections_{split}_hsd_results.json")
    return _write_voc(pairs, dataset.class_names, split, Path(folder) / "results")


def _write_coco(pairs: list[tuple[Record, Detections]], category_ids: dict[str, int | str], path: Path) -> Path:
    results = (
        {"image_id": record.image_id, "category_id": category_ids[name], "bbox": box, "score": round(score, 6)}
        for record, found in pairs
        for name, box, score in zip(
            found.names, to_xywh(found.boxes).round(3).tolist(), found.scores.tolist(), strict=True
        )
        if name in category_ids
    )
    with write_whole(path) as stream:  # an entry at a time: test-dev has two million
        stream.write(b"[")
        for index, result in enumerate(results):
            stream.write(f"{',' if index else ''}\n{json.dumps(result)}".encode())
        stream.write(b"\n]\n")
    return path


def _write_voc(pairs: list[tuple[Record, Detections]], class_names: list[str], split: str, folder: Path) -> Path:
    # Coordinates were read as written, so the detector's are already in the devkit's convention.
    lines: list[list[str]] = [[] for _ in class_names]
    for record, found in pairs:
        image = PurePath(record.name).stem
        for index, score, box in zip(found.classes, found.scores.tolist(), found.boxes.tolist(), strict=True):
            lines[index].append(f"{image} {score:.6f} {' '.join(f'{value:.2f}' for value in box)}\n")
    for name, own in zip(class_names, lines, strict=True):
        with write_whole(folder / "VOC2012" / "Main" / f"comp4_det_{split}_{quote(name, safe='')}.txt") as stream:
            stream.write("".join(own).encode())
    return folder
