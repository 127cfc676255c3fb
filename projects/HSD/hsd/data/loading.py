"""From `--data`, or the names of data sets, to checked records."""

from __future__ import annotations

import gc
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import cast

import numpy as np

from ..errors import UserError
from .checks.problems import class_problems, summarize_problems
from .checks.repairs import inspect_images, repair_boxes
from .checks.splitting import carve_validation, duplicate_problems
from .formats.discovery import discover
from .formats.standard import Catalog, named_reader
from .labels import Entry, Labels, Reader
from .layout.tree import UNSPLIT, split_named
from .records import Dataset, Problem

logger = logging.getLogger(__name__)

_SPLIT_ORDER = ("train", UNSPLIT, "val", "test")


def load_dataset(data: str | os.PathLike[str]) -> Dataset:
    """Everything in a labelled folder, checked and repaired, with at least the splits train and val.

    Train holds only usable images. Val and test keep missing and undecodable ones, with no path, so that their
    objects count as missed.
    """
    return _prepare_training(_read(discover(data).splits), str(data))


def load_split(data: str | os.PathLike[str], split: str = "val", *, as_written: bool = False) -> Dataset:
    """One split, or "all" of them, with the images and boxes that `load_dataset` gives it.

    Only the files needed are read, so the class names are those that the split knows. A file or folder that is
    nothing but a validation or test split is given whole. With `as_written`, boxes are not repaired, no validation
    split is made, and no image is opened unless the format needs its size.
    """
    reading = discover(data)
    readers, wanted = reading.splits, split_named(split) or split
    pool = next((name for name in ("train", UNSPLIT) if name in readers), None)
    sole = next(iter(readers)) if len(readers) == 1 else None

    if wanted == UNSPLIT:
        dataset = _read(readers, as_written)
    elif sole and wanted in ("val", sole, pool and "train") and (as_written or not pool):
        dataset = _read(readers, as_written)
        if sole != pool and not as_written:
            logger.info("%s is one %s split, so all of it is used.", data, sole)
    else:
        dataset = _read({name: readers[name] for name in readers if name == wanted}, as_written)
        lacks_val = not dataset.splits if wanted == "val" else wanted == "train" and not _has_val(readers)
        if pool and lacks_val and not as_written:
            dataset = _prepare_training(_read({pool: readers[pool]}), str(data))
            dataset.splits = {wanted: dataset.splits[wanted]}
    records = [record for records in dataset.splits.values() for record in records]
    if not records and wanted != UNSPLIT:
        choices = ", ".join(name for name in dict.fromkeys([*readers, UNSPLIT]) if name != wanted)
        raise UserError(f"{data} has no images in a split called {split!r}. Choose --split from: {choices}.")
    dataset.splits = {split: [record for record in records if record.path or as_written or wanted != "train"]}
    if not (as_written and records) or reading.format == "YOLO":  # its boxes mean nothing without the images' sizes
        _require_images(dataset, split, str(data))
    return dataset


def load_named(splits: Mapping[str, Sequence[str]], catalog: Catalog, *, as_written: bool = False) -> Dataset:
    """Data sets by name, such as `{"train": ["voc_2007_trainval"], "val": ["voc_2007_test"]}`, with the same checks.

    Standard names are read under $DETECTRON2_DATASETS. For any other, `catalog(name)` gives Detectron2's dicts, with
    boxes as x1, y1, x2, y2, and the class names; or None if it does not know the name.
    """
    readers = {split: [named_reader(name, catalog) for name in names] for split, names in splits.items()}
    dataset = _read(readers, as_written)
    dataset.val_is_test = any(split_named(name) == "test" for name in splits.get("val", []))
    if as_written:
        return dataset
    origin = " + ".join(name for names in splits.values() for name in names) or "DATASETS"
    if "train" in dataset.splits:
        return _prepare_training(dataset, origin)
    for split in [split for split, names in splits.items() if names] or ["train"]:
        _require_images(dataset, split, origin)
    return dataset


def _has_val(readers: Mapping[str, list[Reader]]) -> bool:
    return any(read().entries for read in readers.get("val", []))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Reading makes millions of objects and no cycles, so the collector would only scan them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def _read(readers: Mapping[str, list[Reader]], as_written: bool = False) -> Dataset:
    """Read and repair some splits, with their classes matched by name. Splits with no images are dropped."""
    order = [name for name in dict.fromkeys([*_SPLIT_ORDER, *readers]) if name in readers]
    parts = [(split, read()) for split in order for read in readers[split]]
    dataset = Dataset(_class_names([labels for _, labels in parts]), {})
    class_index = {name: index for index, name in enumerate(dataset.class_names)}
    for split, labels in parts:
        renumbered = np.array([class_index[name] for name in labels.class_names], np.int64)
        for entry in labels.entries:
            entry.classes = renumbered[entry.classes]
            dataset.splits.setdefault(split, []).append(entry)
        dataset.category_ids = labels.category_ids | dataset.category_ids
        dataset.problems += dict.fromkeys(labels.problems)
        dataset.problems += inspect_images([entry for entry in labels.entries if entry.is_relative or not as_written])
        dataset.problems += repair_boxes(labels.entries, dataset.class_names, as_written=as_written)
    return dataset


def _class_names(parts: list[Labels]) -> list[str]:
    """The labels' own order where they have one, the training split's first; otherwise sorted."""
    ordered = [name for labels in parts if labels.is_ordered for name in labels.class_names]
    return list(dict.fromkeys(ordered + sorted(name for labels in parts for name in labels.class_names)))


@_collector_paused()
def _prepare_training(dataset: Dataset, origin: str) -> Dataset:
    splits = cast(dict[str, list[Entry]], dataset.splits)
    pool = next(iter(splits), "train")
    _require_images(dataset, pool, origin)
    train = [entry for entry in splits.pop(pool) if entry.path]
    if not any((~entry.crowd).any() for entry in train):
        raise _refusal(f"{origin} has no usable box to train on. Label some objects, or correct the labels.", dataset)
    if "val" in splits:
        _require_images(dataset, "val", origin)
        val = splits.pop("val")
    else:
        train, val = carve_validation(train)
        logger.info("%s has no separate validation split, so %d of its images are set aside as one.", origin, len(val))
    splits = {"train": train, "val": val, **splits}
    dataset.splits = {split: list(entries) for split, entries in splits.items()}
    if not any(len(entry.boxes) for entry in val):
        dataset.problems.append(Problem("nothing to score", val[0].source, "the validation split has no boxes"))
    dataset.problems += duplicate_problems(splits) + class_problems(dataset)
    return dataset


def _require_images(dataset: Dataset, split: str, origin: str) -> None:
    if not any(record.path for record in dataset.splits.get(split, [])):
        which = "" if split == UNSPLIT else f" for {split}"
        fix = "Put the images beside their labels, or in a folder called `images` next to them."
        raise _refusal(f"{origin} has no usable image{which}. {fix}", dataset)


def _refusal(message: str, dataset: Dataset) -> UserError:
    return UserError(f"{message}\n{summarize_problems(dataset.problems)}".strip())
