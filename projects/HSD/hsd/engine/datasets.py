"""The data that a config names: a folder, standard data sets, or entries in Detectron2's catalog."""

from __future__ import annotations

from typing import Any

from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from ..data import Dataset, load_dataset, load_named, load_split


def load_training_data(cfg: CfgNode) -> Dataset:
    if cfg.DATASETS.FOLDER:
        return load_dataset(cfg.DATASETS.FOLDER)
    return load_named({"train": cfg.DATASETS.TRAIN, "val": cfg.DATASETS.TEST}, read_catalog)


def load_validation_data(cfg: CfgNode) -> Dataset:
    if cfg.DATASETS.FOLDER:
        return load_split(cfg.DATASETS.FOLDER)
    return load_named({"val": cfg.DATASETS.TEST}, read_catalog) if cfg.DATASETS.TEST else load_training_data(cfg)


def read_catalog(name: str) -> tuple[list[dict[str, Any]], list[str] | None] | None:
    """A registered data set's records, with boxes as x1, y1, x2, y2, and its class names."""
    if name not in DatasetCatalog:
        return None
    records = [
        record | {"annotations": [_with_corners(label) for label in record.get("annotations", [])]}
        for record in DatasetCatalog.get(name)
    ]
    return records, MetadataCatalog.get(name).get("thing_classes")


def _with_corners(label: dict[str, Any]) -> dict[str, Any]:
    box = BoxMode.convert([float(value) for value in label["bbox"]], BoxMode(label["bbox_mode"]), BoxMode.XYXY_ABS)
    return label | {"bbox": box, "bbox_mode": BoxMode.XYXY_ABS}
