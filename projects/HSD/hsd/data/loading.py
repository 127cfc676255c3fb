"""From `--data`, or the names of data sets, to checked records."""

from __future__ import annotations

import gc
import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np

from ..errors import UserError
from .checks.problems import UNLABELLED, class_problems, summarize_problems
from .checks.renaming import ClassChanges, Renaming
from .checks.repairs import drop_repeats, inspect_images, lacks_scale, repair_boxes
from .checks.splitting import SplitRule, carve_validation, duplicate_problems
from .formats.discovery import discover
from .formats.standard import Catalog, named_reader
from .labels import Entry, Labels, Reading
from .layout.tree import UNSPLIT, split_named
from .records import Dataset, Problem, Record

logger = logging.getLogger(__name__)

Data = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_SPLIT_ORDER = ("train", UNSPLIT, "val", "test")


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
def load_dataset(data: Data, *, classes: ClassChanges | None = None, carve: SplitRule = carve_validation) -> Dataset:
    """Everything in one labelled folder or several, checked and repaired, with at least the splits train and val.

    Train holds only usable images. Val and test keep missing and undecodable ones, with no path, so that their
    objects count as missed. `classes` gives classes new names, which merges those that then share one, or None to
    leave them out: `{"kitten": "cat", "blur": None}`. `carve` divides what has no validation split of its own.
    """
    readings, renaming = _discover_each(data), Renaming(classes)
    parts = {origin: _read(reading, reading.splits, renaming) for origin, reading in readings.items()}
    renaming.require_known([], " + ".join(readings))
    return _prepare_training(parts, carve)


@_collector_paused()
def load_split(
    data: Data,
    split: str = "val",
    *,
    as_written: bool = False,
    classes: ClassChanges | None = None,
    carve: SplitRule = carve_validation,
) -> Dataset:
    """One split, or "all" of them, with the images and boxes that `load_dataset` gives it.

    Only the files needed are read, so the class names are those that the split knows. A file or folder that is
    nothing but a validation or test split is given whole. With `as_written`, boxes are not repaired, no validation
    split is made, and no image is opened unless the format needs its size.
    """
    readings, renaming = _discover_each(data), Renaming(classes)
    origin, wanted = " + ".join(readings), split_named(split) or split
    for reading in (reading for reading in readings.values() if "val" in reading.splits):
        reading.splits["val"] = list(map(cache, reading.splits["val"]))  # it is first read to see if it is empty
    has_pool = any(_pool(reading.splits) for reading in readings.values())

    def read(choose: Callable[[Reading], Iterable[str]]) -> dict[str, Dataset]:
        return {name: _read(reading, choose(reading), renaming, as_written) for name, reading in readings.items()}

    def needed(reading: Reading) -> Iterable[str]:
        sole, pool = next(iter(reading.splits)), _pool(reading.splits)
        is_asked = len(reading.splits) == 1 and wanted in ("val", sole, pool and "train")
        is_whole = is_asked and ((pool and as_written) or not has_pool)
        if is_whole and not as_written:
            logger.info("%s is one %s split, so all of it is used.", reading.location, sole)
        return reading.splits if wanted == UNSPLIT or is_whole else [wanted]

    def needed_to_carve(reading: Reading) -> Iterable[str]:
        return ["train", UNSPLIT, "val"] if _pool(reading.splits) else reading.splits

    def lacks_val(reading: Reading) -> bool:
        return bool(_pool(reading.splits)) and not any(read().entries for read in reading.splits.get("val", []))

    is_carved = wanted in ("train", "val") and not as_written and any(map(lacks_val, readings.values()))
    parts = read(needed_to_carve if is_carved else needed)
    renaming.require_known(
        (read for one in readings.values() for reads in one.splits.values() for read in reads), origin
    )
    dataset = _prepare_training(parts, carve) if is_carved else _join(list(parts.values()))
    records = [
        record for name, members in dataset.splits.items() if name == wanted or not is_carved for record in members
    ]
    if not records and wanted != UNSPLIT:
        names = dict.fromkeys([*(name for reading in readings.values() for name in reading.splits), UNSPLIT])
        choices = ", ".join(name for name in names if name != wanted)
        raise UserError(f"{origin} has no images in a split called {split!r}. Choose --split from: {choices}.")
    dataset.splits = {split: [record for record in records if record.path or as_written or wanted != "train"]}
    if not (as_written and records):
        _require_images(dataset, split, origin)
    return dataset


@_collector_paused()
def load_named(
    splits: Mapping[str, Sequence[str]],
    catalog: Catalog,
    *,
    as_written: bool = False,
    classes: ClassChanges | None = None,
    carve: SplitRule = carve_validation,
) -> Dataset:
    """Data sets by name, such as `{"train": ["voc_2007_trainval"], "val": ["voc_2007_test"]}`, with the same checks.

    Standard names are read under $DETECTRON2_DATASETS. For any other, `catalog(name)` gives Detectron2's dicts, with
    boxes as x1, y1, x2, y2, and the class names; or None if it does not know the name.
    """
    readers = {split: [named_reader(name, catalog) for name in names] for split, names in splits.items()}
    origin = " + ".join(name for names in splits.values() for name in names) or "DATASETS"
    renaming = Renaming(classes)
    dataset = _read(Reading("named", origin, readers), readers, renaming, as_written)
    renaming.require_known([], origin)
    dataset.val_is_test = any(split_named(name) == "test" for name in splits.get("val", []))
    if as_written:
        return dataset
    if "train" in dataset.splits:
        return _prepare_training({origin: dataset}, carve)
    for split in [split for split, names in splits.items() if names] or ["train"]:
        _require_images(dataset, split, origin)
    return dataset


def _discover_each(data: Data) -> dict[str, Reading]:
    given = [data] if isinstance(data, str | os.PathLike) else data
    paths = {os.path.realpath(os.path.expanduser(path)): path for path in given}  # a folder given twice counts once
    if not paths:
        raise UserError("No data is given. Point --data at a folder of images and their labels.")
    return {str(path): discover(path) for path in paths.values()}


def _pool(splits: Collection[str]) -> str | None:
    """The split that is meant for training."""
    return next((name for name in ("train", UNSPLIT) if name in splits), None)


def _read(reading: Reading, splits: Iterable[str], renaming: Renaming, as_written: bool = False) -> Dataset:
    """Read and repair some splits, with their classes matched by name. Splits with no images are dropped."""
    wanted = reading.splits.keys() & set(splits)
    order = [name for name in dict.fromkeys([*_SPLIT_ORDER, *reading.splits]) if name in wanted]
    parts = [(split, renaming.apply(read())) for split in order for read in reading.splits[split]]
    dataset = Dataset(_class_names([labels for _, labels in parts]), {}, list(dict.fromkeys(reading.problems)))
    for split, labels in parts:
        entries = labels.entries
        _renumber(entries, labels.class_names, dataset.class_names)
        if entries:
            dataset.splits.setdefault(split, []).extend(entries)
        if not (labels.has_object_ids or (as_written and labels.has_reference_metric)):
            drop_repeats(entries)
        needs_images = as_written and any(map(lacks_scale, entries))
        dataset.category_ids = labels.category_ids | dataset.category_ids
        dataset.problems += dict.fromkeys(labels.problems)
        dataset.problems += inspect_images(entries, as_written=as_written)
        dataset.problems += repair_boxes(entries, dataset.class_names, as_written=as_written)
        if needs_images:
            _require_images(dataset, split, reading.location)
    return dataset


def _renumber(records: Iterable[Record], old_names: list[str], new_names: list[str]) -> None:
    if old_names != new_names[: len(old_names)]:
        index = {name: number for number, name in enumerate(new_names)}
        numbers = np.array([index[name] for name in old_names], np.int64)
        for record in records:
            record.classes = numbers[record.classes]


def _join(parts: list[Dataset]) -> Dataset:
    """Several folders as one, with their classes matched by name. Their ids would clash, so none are kept."""
    names = list(dict.fromkeys(name for part in parts for name in part.class_names))
    dataset = Dataset(names, {}) if len(parts) > 1 else replace(parts[0], splits={}, problems=[])
    labelled = {
        record.path for part in parts for records in part.splits.values() for record in records if len(record.boxes)
    }
    for part in parts:
        # Folders of labels may share their pictures. One that another has labelled is neither unlabelled nor empty.
        elsewhere = {problem for problem in part.problems if problem.kind in UNLABELLED and problem.file in labelled}
        dataset.problems += [problem for problem in part.problems if problem not in elsewhere]
        not_empty = {problem.file for problem in elsewhere}
        for split, records in part.splits.items():
            records[:] = [record for record in records if len(record.boxes) or record.path not in not_empty]
            _renumber(records, part.class_names, names)
            dataset.splits.setdefault(split, []).extend(records)
    return dataset


def _class_names(parts: list[Labels]) -> list[str]:
    """The labels' own order where they have one, the training split's first; otherwise sorted."""
    ordered = [name for labels in parts if labels.is_ordered for name in labels.class_names]
    return list(dict.fromkeys(ordered + sorted(name for labels in parts for name in labels.class_names)))


def _prepare_training(parts: dict[str, Dataset], carve: SplitRule) -> Dataset:
    """`parts` are the folders, by the names that they were given as."""
    dataset = _join(list(parts.values()))
    has_pool = _pool(dataset.splits) is not None
    # In `--data train --data valid`, the second is the first's validation split.
    has_lone_val = has_pool and any(list(part.splits) == ["val"] for part in parts.values())
    splits: dict[str, list[Entry]] = {"train": [], "val": []}
    undivided: dict[str, list[Entry]] = {}
    for origin, part in parts.items():
        own = dict(cast(dict[str, list[Entry]], part.splits))
        pool = _pool(own) or (None if has_pool and own else next(iter(own), "train"))
        if pool:
            _require_images(part, pool, origin)
            usable = [entry for entry in own.pop(pool) if entry.path]
            splits["train"] += usable
            if "val" not in own and not (has_lone_val and pool == "train"):
                undivided[origin] = usable
        for split, entries in own.items():
            splits.setdefault(split, []).extend(entries)
    if not any((~entry.crowd).any() for entry in splits["train"]):
        fix = "Label some objects, or correct the labels."
        raise _refusal(f"{' + '.join(parts)} has no usable box to train on. {fix}", dataset)
    for origin, part in parts.items():
        if "val" in part.splits:
            _require_images(part, "val", origin)
    if undivided:
        held_back, val = _set_aside(undivided, carve)
        splits["train"] = [entry for entry in splits["train"] if entry not in held_back]
        splits["val"] += val
    val = splits["val"]
    dataset.splits = {split: list(entries) for split, entries in splits.items()}
    if not any(len(entry.boxes) for entry in val):
        dataset.problems.append(Problem("nothing to score", val[0].source, "the validation split has no boxes"))
    if modelled := sum(entry.is_model_labelled for entry in val):
        logger.info(
            "%d of the %d validation images are model-labelled: a score on those shows agreement with a model, not "
            "accuracy.",
            modelled,
            len(val),
        )
    dataset.problems += duplicate_problems(splits) + class_problems(dataset)
    return dataset


def _set_aside(folders: dict[str, list[Entry]], carve: SplitRule) -> tuple[set[Entry], list[Entry]]:
    """What leaves training, and the validation share of folders that have no split of their own.

    The folders are divided together, so that copies of a picture in two of them stay on one side.
    """
    pool = [entry for entries in folders.values() for entry in entries]
    train, val = carve(pool)
    held_back, chosen = set(pool) - set(train), set(val)
    for origin, entries in folders.items():
        if chosen.isdisjoint(entries):  # a small folder can be missed by chance
            spared = set(entries) - set(carve(entries)[0])
            held_back, chosen = held_back | spared, chosen | spared
        count = len(chosen.intersection(entries))
        logger.info("%s has no separate validation split, so %d of its images are set aside as one.", origin, count)
    return held_back, [entry for entry in pool if entry in chosen]


def _require_images(dataset: Dataset, split: str, origin: str) -> None:
    if not any(record.path for record in dataset.splits.get(split, [])):
        which = "" if split == UNSPLIT else f" for {split}"
        fix = "Put the images beside their labels, or in a folder called `images` next to them."
        raise _refusal(f"{origin} has no usable image{which}. {fix}", dataset)


def _refusal(message: str, dataset: Dataset) -> UserError:
    return UserError(f"{message}\n{summarize_problems(dataset.problems)}".strip())
