"""The data that a config names: a folder, standard data sets, or entries in Detectron2's catalog."""

from __future__ import annotations

import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from detectron2.data import DatasetCatalog, Metadata, MetadataCatalog
from detectron2.structures import BoxMode

from ..data import Dataset, Record, load_dataset, load_named, load_split
from ..data.checks.renaming import ClassChanges, class_changes
from ..data.checks.splitting import SplitRule, carve_validation
from ..errors import UserError
from .config import Config

# The `build_*` methods get only a config, and find here what its trainer has read already.
_IN_USE: WeakValueDictionary[str, Dataset] = WeakValueDictionary()


def read_training_data(cfg: Config, carve: SplitRule = carve_validation) -> Dataset:
    if cfg.DATASETS.FOLDER:
        dataset = load_dataset(_folders(cfg), classes=_class_changes(cfg), carve=carve)
    else:
        splits = {"train": cfg.DATASETS.TRAIN, "val": cfg.DATASETS.TEST}
        dataset = load_named(splits, read_catalog, classes=_class_changes(cfg), carve=carve)
    _IN_USE[_source(cfg)] = dataset
    return dataset


def training_data(cfg: Config) -> Dataset:
    return _IN_USE.get(_source(cfg)) or read_training_data(cfg)


def read_validation_data(cfg: Config, carve: SplitRule = carve_validation) -> Dataset:
    if cfg.DATASETS.FOLDER:
        return load_split(_folders(cfg), classes=_class_changes(cfg), carve=carve)
    if not cfg.DATASETS.TEST:
        return read_training_data(cfg, carve)
    return load_named({"val": cfg.DATASETS.TEST}, read_catalog, classes=_class_changes(cfg))


def validation_data(cfg: Config, name: str) -> Dataset:
    """One of DATASETS.TEST."""
    if not cfg.DATASETS.FOLDER:
        cfg = cfg.insist({"DATASETS.TEST": [name]})
    return _IN_USE.get(_source(cfg)) or read_validation_data(cfg)


def _folders(cfg: Config) -> list[str]:
    return [cfg.DATASETS.FOLDER, *cfg.DATASETS.MORE_FOLDERS]


def _class_changes(cfg: Config) -> ClassChanges:
    return class_changes(cfg.DATASETS.RENAME, cfg.DATASETS.LEAVE_OUT)


def _source(cfg: Config) -> str:
    sets = _folders(cfg) if cfg.DATASETS.FOLDER else [list(cfg.DATASETS.TRAIN), list(cfg.DATASETS.TEST)]
    return repr((sets, _class_changes(cfg)))


def class_settings(cfg: Config, names: list[str]) -> dict[str, Any]:
    if cfg.is_given("MODEL.HSD.NUM_CLASSES") and len(names) != cfg.MODEL.HSD.NUM_CLASSES:
        raise UserError(
            f"The config sets MODEL.HSD.NUM_CLASSES to {cfg.MODEL.HSD.NUM_CLASSES}, but the data has "
            f"{len(names)} classes: {', '.join(names)}. Remove that key, and the data sets it."
        )
    return {"MODEL.HSD.NUM_CLASSES": len(names), "MODEL.HSD.CLASS_NAMES": list(names)}


def folder_names(cfg: Config) -> dict[str, tuple[str]]:
    """The names under which `register_folder` makes DATASETS.FOLDER known to Detectron2's loaders and evaluators."""
    name = f"{Path(cfg.DATASETS.FOLDER).stem}_{zlib.crc32(_source(cfg).encode()):08x}"
    return {"DATASETS.TRAIN": (f"{name}_train",), "DATASETS.TEST": (f"{name}_val",)}


def register_folder(cfg: Config, dataset: Dataset) -> None:
    for split, (name,) in zip(("train", "val"), folder_names(cfg).values(), strict=True):
        DatasetCatalog[name] = partial(as_dicts, dataset.splits.get(split, []))
        MetadataCatalog[name] = Metadata(name=name, thing_classes=list(dataset.class_names))


def as_dicts(records: list[Record], own_ids: bool = False) -> list[dict[str, Any]]:
    """In Detectron2's format, without those that have no picture.

    An "image_id" is the record's place, or with `own_ids` the labels' id, which Detectron2's evaluators look up.
    """
    return [
        {
            "file_name": record.path,
            "image_id": record.image_id if own_ids and record.image_id is not None else index,
            "height": record.height,
            "width": record.width,
            "annotations": [
                {"bbox": box, "bbox_mode": BoxMode.XYXY_ABS, "category_id": category, "iscrowd": int(is_crowd)}
                for box, category, is_crowd in zip(
                    record.boxes.tolist(), record.classes.tolist(), record.crowd.tolist(), strict=True
                )
            ],
        }
        for index, record in enumerate(records)
        if record.path
    ]


def registered_class_names(cfg: Config) -> list[str] | None:
    """Those of the training set that the user has named, for a trainer that does not look at its data."""
    name = next(iter(cfg.DATASETS.TRAIN), None)
    if not cfg.is_given("DATASETS.TRAIN") or name not in DatasetCatalog:
        return None
    if MetadataCatalog.get(name).get("thing_classes") is None:
        with suppress(OSError):  # a predictor does not need the training set to be there
            DatasetCatalog.get(name)  # a COCO file's names are registered as it is read
    return MetadataCatalog.get(name).get("thing_classes")


def lend_class_names(name: str, class_names: list[str]) -> Metadata | None:
    """Give a data set's metadata a model's classes. Returns what must be put back, if the data set is a real one.

    `DefaultPredictor` takes its `metadata` from DATASETS.TEST, between building the model and loading its weights.
    With a shipped config that is COCO's, whatever the model detects.
    """
    theirs = MetadataCatalog.get(name)
    if theirs.get("thing_classes") == class_names:
        return None
    others = {key: value for key, value in theirs.as_dict().items() if not key.startswith("thing_")}
    MetadataCatalog[name] = Metadata(**others, thing_classes=list(class_names))
    return theirs if name in DatasetCatalog else None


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
