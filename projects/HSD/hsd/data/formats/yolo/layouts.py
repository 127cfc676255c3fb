"""Pair YOLO label files with their images, as Ultralytics, Roboflow, Darknet and CVAT lay them out."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from ....errors import UserError
from ...labels import Labels, Reader, Reading
from ...layout.folders import folder_readings, left_out_unlabelled, mirror
from ...layout.locating import in_other_formats, locate_images
from ...layout.split_lists import in_no_split
from ...layout.text import read_lines
from ...layout.tree import IMAGE, Tree, kind_of, stem_key
from ...records import Problem
from ..unreadable import refuse_if_known
from .config import check_other_lists, configs_in, missing_split, place_of, read_config, resolve
from .files import Classes, holds_labels, read_file, settle_keypoints

Pair = tuple[str | None, str | None]  # a label file and its image


def find_readings(tree: Tree) -> list[Reading]:
    folders = _folders_of_labels(tree)
    nearest = {folder: _nearest_configs(tree, folder) for folder in folders}
    readings, loose = [], []
    for path in dict.fromkeys(path for paths in nearest.values() for path in paths if tree.holds(path)):
        readings += _configured(tree, path, [folder for folder in folders if path in nearest[folder]])
    locations = {reading.location for reading in readings}
    for folder in folders:
        has_images = tree.stems(folder, IMAGE) or tree.stems(mirror(folder, "labels", "images"), IMAGE)
        if locations.isdisjoint(nearest[folder]) and (nearest[folder] or has_images):
            loose.append(folder)
    return readings + _loose(tree, loose)


def readings_from_afar(tree: Tree) -> list[Reading]:
    """The readings of a folder that has no labels, but a `data.yaml` that says where they are."""
    paths = [path for path in configs_in(tree, tree.root) if kind_of(path) == "yaml"]
    configs = {path: read_config(tree, path) for path in paths}
    return [
        reading
        for path, config in configs.items()
        for reading in _configured(tree, path, [])
        for place in [place_of(config, next(iter(config.splits.values()))[0])]
        if place and not tree.holds(place)
    ]


def readings_of(tree: Tree, path: str) -> list[Reading]:
    """The readings that one `data.yaml` or list of class names gives."""
    folders = _folders_of_labels(tree)
    return _configured(tree, path, folders, is_chosen=True) or _loose(tree, folders, path)


def has_class_list(tree: Tree) -> bool:
    return bool(_nearest_configs(tree, tree.root))


def read_list(tree: Tree, path: str, split: str) -> Labels:
    """Read the images that one list, such as Darknet's `train.txt`, names."""
    classes = _classes_for(tree, os.path.dirname(path))
    labels = Labels()
    return _add(tree, labels, list(_pairs_from_list(tree, path, split, labels.problems)), classes)


def _folders_of_labels(tree: Tree) -> list[str]:
    def is_one(folder: str) -> bool:
        if any(map(holds_labels, tree.files(folder, "txt"))):
            return True
        # Empty or malformed files count too, if they are named after images and something names classes.
        images = tree.stems(mirror(folder, "labels", "images"), IMAGE)
        return not images.keys().isdisjoint(tree.stems(folder, "txt")) and bool(_nearest_configs(tree, folder))

    return [folder for folder in tree.walk(tree.root) if tree.stems(folder, "txt") and is_one(folder)]


def _nearest_configs(tree: Tree, folder: str) -> list[str]:
    found = [paths for above in tree.upwards(folder) if (paths := configs_in(tree, above))]
    # LabelImg leaves a classes.txt among the labels, but a data.yaml further up also gives the splits.
    fuller = [paths for paths in found if tree.holds(paths[0]) and not paths[0].lower().endswith(".txt")]
    return next(iter(fuller + found), [])


def _classes_for(tree: Tree, folder: str) -> Classes:
    paths = _nearest_configs(tree, folder)
    if not paths:
        for path in tree.files(folder, "txt")[:3]:
            refuse_if_known(path)
        raise UserError(
            f"{folder} holds YOLO labels, but their class numbers have no names. "
            "Add a classes.txt with one name a line, or a data.yaml with `names`."
        )
    first, *others = (read_config(tree, path).classes for path in paths)
    if any(other.names != first.names for other in others):
        raise UserError(f"{' and '.join(paths)} name different classes. Point --data at the one that is meant.")
    return first


def _configured(tree: Tree, path: str, folders: list[str], is_chosen: bool = False) -> list[Reading]:
    """`folders` hold the labels that it may be meant for. It `is_chosen` if --data names it."""
    config = read_config(tree, path)

    @cache
    def contents(written: str, split: str) -> tuple[str | None, list[Pair], list[Problem]]:
        problems: list[Problem] = []
        if place := place_of(config, written):
            return place, _pairs_in(tree, place, split, problems), problems
        if split == "train":
            raise UserError(f"{path} gives `train: {written}`, which does not exist. Correct the path.")
        return None, [], [missing_split(path, split, written)]  # Roboflow names even splits that it did not export

    def read(written: str, split: str) -> Labels:
        place, pairs, problems = contents(written, split)
        labels = Labels(problems=list(problems))
        return _add(tree, labels, pairs, config.classes, is_chosen) if place else labels

    def report_unlisted() -> Labels:
        """A list goes stale when pictures are labelled after it was written."""
        found = [contents(written, split) for split, places in config.splits.items() for written in places]
        lists = [place for place, _, _ in found if place and os.path.isfile(place)]
        used = {label for _, pairs, _ in found for label, _ in pairs}
        unused = (label for folder in folders for label in tree.files(folder, "txt") if label not in used)
        return Labels(problems=[in_no_split(label, lists[0]) for label in unused if lists and holds_labels(label)])

    splits: dict[str, list[Reader]] = {
        split: [partial(read, written, split) for written in places] for split, places in config.splits.items()
    }
    if any(kind_of(written) == "txt" for places in config.splits.values() for written in places):
        next(iter(splits.values())).append(report_unlisted)
    return [Reading("YOLO", path, splits, problems=config.problems)] if splits else []


def _loose(tree: Tree, folders: list[str], chosen: str | None = None) -> list[Reading]:
    def read(group: list[str], split: str) -> Labels:
        labels = Labels()
        for folder in group:
            classes = read_config(tree, chosen).classes if chosen else _classes_for(tree, folder)
            labels.problems += read_config(tree, classes.source).problems
            _add(tree, labels, list(_pairs_from_labels(tree, folder, split, labels.problems)), classes, bool(chosen))
        return labels

    return folder_readings("YOLO", tree, folders, "txt", lambda group, split: partial(read, group, split))


def _pairs_in(tree: Tree, place: str, split: str, problems: list[Problem]) -> list[Pair]:
    if not os.path.isdir(place):
        return list(_pairs_from_list(tree, place, split, problems))
    # The labels' side is walked too, so that labels whose whole folder of images is missing are noticed.
    folders = tree.walk(place) + tree.walk(mirror(place, "images", "labels"))
    homes = dict.fromkeys(path if tree.stems(path, IMAGE) else mirror(path, "labels", "images") for path in folders)
    return [pair for folder in homes for pair in _pairs_from_images(tree, folder)]


def _label_of(tree: Tree, folders: list[str], key: str) -> str | None:
    for folder in folders:
        if names := tree.stems(folder, "txt").get(key):
            return f"{folder}{os.sep}{names[0]}"
    return None


def _label_folders(images: str) -> list[str]:
    return list(dict.fromkeys([mirror(images, "images", "labels"), mirror(images, "jpegimages", "labels"), images]))


def _pairs_from_images(tree: Tree, folder: str) -> Iterator[Pair]:
    images, places = tree.stems(folder, IMAGE), _label_folders(folder)
    for key, names in images.items():
        for name in names:
            yield _label_of(tree, places, key), f"{folder}{os.sep}{name}"
    for place in places:
        orphans = (f"{place}{os.sep}{names[0]}" for key, names in tree.stems(place, "txt").items() if key not in images)
        yield from ((path, None) for path in orphans if holds_labels(path))


def _pairs_from_labels(tree: Tree, folder: str, split: str, problems: list[Problem]) -> Iterator[Pair]:
    own = mirror(folder, "labels", "images")
    if not tree.stems(own, IMAGE).keys().isdisjoint(tree.stems(folder, "txt")):
        yield from _pairs_from_images(tree, own)
        return
    files = tree.files(folder, "txt")
    images = locate_images(tree, [os.path.basename(path) for path in files], folder, split, problems)
    yield from ((path, image) for path, image in zip(files, images, strict=True) if image or holds_labels(path))
    # A folder found only by its files' names may serve other labels too, so the rest of it is not background.
    used = set(filter(None, images))
    others = (path for home in sorted(set(map(os.path.dirname, used))) for path in tree.files(home, IMAGE))
    problems += [left_out_unlabelled(path) for path in others if path not in used and tree.split(path) == split]


def _pairs_from_list(tree: Tree, list_file: str, split: str, problems: list[Problem]) -> Iterator[Pair]:
    @cache
    def places(written: str, found: str) -> list[str]:
        folders = (found, resolve(os.path.dirname(list_file), written))
        return [place for folder in folders if folder for place in _label_folders(folder)]

    lines = list(dict.fromkeys(line.replace("\\", "/") for line in read_lines(list_file)))
    if not lines:
        problems.append(Problem("missing split", list_file, "lists no images"))
    for line, image in zip(lines, locate_images(tree, lines, list_file, split, problems), strict=True):
        written, _, name = line.rpartition("/")
        label = _label_of(
            tree, places(written, os.path.dirname(image or "")), stem_key(os.path.basename(image or name))
        )
        if label or image:
            yield label, image
        else:
            problems.append(Problem("missing image", list_file, f"lists {line}, which has neither image nor labels"))


def _add(tree: Tree, labels: Labels, pairs: list[Pair], classes: Classes, is_chosen: bool = False) -> Labels:
    paths = [path for path, _ in pairs if path]
    for folder in dict.fromkeys(map(os.path.dirname, paths)):
        labels.problems += check_other_lists(tree, classes, folder, is_chosen)
    labels.problems += in_other_formats(tree, [os.path.basename(path) for path, image in pairs if path and not image])
    classes = settle_keypoints(classes, paths)
    numbers = np.array(list(classes.names))
    for path, image in pairs:
        entry = read_file(path, image, classes)
        entry.classes = np.searchsorted(numbers, entry.classes) + len(labels.class_names)
        entry.is_model_labelled = classes.is_model_labelled
        labels.entries.append(entry)
        if path is None:
            labels.problems.append(Problem("taken as background", entry.source, "has no label file, so no objects"))
    labels.class_names += classes.names.values()
    return labels
