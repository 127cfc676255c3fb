"""How folders of labels go together, and with their images, in any format."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

from ..labels import Entry, Reader, Reading
from ..records import Problem
from .tree import IMAGE, UNSPLIT, Tree, without_split


def group_by_split(tree: Tree, paths: Iterable[str]) -> dict[str, list[str]]:
    splits: dict[str, list[str]] = {}
    for path in paths:
        splits.setdefault(tree.split(path), []).append(path)
    return splits


def group_alike(tree: Tree, paths: list[str], clash: Callable[[list[str]], bool]) -> list[list[str]]:
    """Group label files or folders into data sets. `clash` says whether some cannot be parts of one split."""

    def is_one_set(group: list[str]) -> bool:
        splits = group_by_split(tree, group)
        return (UNSPLIT not in splits or len(splits) == 1) and not any(map(clash, splits.values()))

    if paths and is_one_set(paths):
        return [paths]
    alike: dict[str, list[str]] = {}
    for path in paths:
        alike.setdefault(without_split(path), []).append(path)
    return [part for group in alike.values() for part in ([group] if is_one_set(group) else [[path] for path in group])]


def file_readings(
    format_name: str, tree: Tree, paths: list[str], reader: Callable[[str, str], Reader]
) -> list[Reading]:
    """Readings of files that each hold a whole split. `reader(path, split)` reads one."""
    readings = []
    for group in group_alike(tree, paths, lambda files: len(files) > 1):
        files = {tree.split(path): path for path in group}
        readers = {split: [reader(path, split)] for split, path in files.items()}
        readings.append(Reading(format_name, os.path.commonpath(group), readers, files))
    return readings


def folder_readings(
    format_name: str, tree: Tree, folders: list[str], kind: str, reader: Callable[[list[str], str], Reader]
) -> list[Reading]:
    """Readings of folders that hold one label file an image. `reader(folders, split)` reads one split."""

    def label_the_same_images(group: list[str]) -> bool:
        apart = {folder for folder in group if not _has_own_images(tree, folder)}
        stems = [stem for folder in apart for stem in tree.stems(folder, kind) if stem != "classes"]
        beside = {stem for folder in group if folder not in apart for stem in tree.stems(folder, kind)}
        return len(set(stems)) < len(stems) or not beside.isdisjoint(stems)

    readings = []
    for group in group_alike(tree, folders, label_the_same_images):
        splits = group_by_split(tree, group)
        readers = {split: [reader(members, split)] for split, members in splits.items()}
        files = {split: tree.files(members[0], kind)[0] for split, members in splits.items()}
        readings.append(Reading(format_name, os.path.commonpath(group), readers, files))
    return readings


def _has_own_images(tree: Tree, folder: str) -> bool:
    mirrors = (mirror(folder, name, "images") for name in ("labels", "annotations"))
    return any(tree.stems(path, IMAGE) for path in (folder, *mirrors))


def mirror(folder: str, old: str, new: str) -> str:
    """The folder with its last component called `old` renamed: `images/train` for `labels/train`."""
    parts = folder.split(os.sep)
    for index in reversed(range(len(parts))):
        if parts[index].lower() == old:
            spellings = (os.sep.join([*parts[:index], name, *parts[index + 1 :]]) for name in (new, new.title()))
            return next(filter(os.path.isdir, spellings), folder)
    return folder


def unlabelled_images(tree: Tree, entries: list[Entry]) -> list[str]:
    """The images that share a folder with these entries' images, but have no entry."""
    used = {entry.path for entry in entries if entry.path}
    folders = sorted({os.path.dirname(path) for path in used})
    return [path for folder in folders for path in tree.files(folder, IMAGE) if path not in used]


def left_out_unlabelled(path: str) -> Problem:
    return Problem("image without labels", path, "has no labels, so it is left out")
