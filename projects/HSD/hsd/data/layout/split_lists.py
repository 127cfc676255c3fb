"""Splits written down as lists of pictures, such as `ImageSets/Main/val.txt`."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from functools import cache

from ..records import Problem
from .text import read_bytes, read_lines
from .tree import IMAGE, Tree, split_named, split_of, stem_key

Ids = dict[str, str]  # each picture's `stem_key`, and its name as listed

_LIST_NAMES = ("train", "training", "trainval", "val", "valid", "validation", "test", "testing")


def lists_around(tree: Tree, folder: str) -> Iterator[dict[str, str]]:
    """Each set of lists that may divide the labels in a folder, nearest first: paths by split, and by `trainval`."""
    for home in tree.upwards(folder):
        is_near = tree.holds(home) or home == os.path.dirname(folder)
        below = folder[len(home) :].strip(os.sep).split(os.sep)
        # A folder that names its split has settled it, unless it is VOC's own, as in `Annotations_trainval`.
        if not is_near or (split_of(below) and not (len(below) == 1 and below[0].lower().startswith("annotation"))):
            return
        image_sets = tree.subfolder(home, "ImageSets")
        places = [image_sets and tree.subfolder(image_sets, "Main"), image_sets, tree.subfolder(home, "Splits")]
        for place in filter(None, [*places, home if tree.holds(home) else None]):
            if lists := _lists_in(tree, place):
                yield lists


def _lists_in(tree: Tree, place: str) -> dict[str, str]:
    names = tree.stems(place, "txt").keys() - tree.stems(place, IMAGE).keys()  # test.txt may label test.jpg
    paths = {name: os.path.join(place, tree.stems(place, "txt")[name][0]) for name in _LIST_NAMES if name in names}
    return {
        name if name == "trainval" else str(split_named(name)): path
        for name, path in paths.items()
        if read_bytes(path, 1024).strip(b"\xef\xbb\xbf \t\r\n")
    }


def listed_ids(path: str) -> Ids:
    names = (line.replace("\\", "/").rpartition("/")[2] for line in read_lines(path))
    return {stem_key(name): name for name in names}


def list_matcher() -> Callable[[dict[str, str], Collection[str]], bool]:
    """A test of whether some lists name any of some keys. It reads each list once, however many folders ask."""
    ids = cache(listed_ids)
    return lambda lists, keys: any(not ids(path).keys().isdisjoint(keys) for path in lists.values())


def divide(lists: dict[str, str], keys: Collection[str]) -> tuple[dict[str, tuple[str, Ids]], list[str]]:
    """Each split's list and ids, and those of the labelled pictures' `keys` that are in no split."""
    splits = {split: (path, listed_ids(path)) for split, path in lists.items()}
    listed = {key for _, ids in splits.values() for key in ids}
    rest = [key for key in keys if key not in listed]
    if "trainval" in splits:
        path, both = splits.pop("trainval")
        lacking, other = ("val", "train") if "train" in splits else ("train", "val")
        taken = splits[other][1] if other in splits else {}
        splits.setdefault(lacking, (path, {key: name for key, name in both.items() if key not in taken}))
    elif rest and "train" not in splits:  # only what is held out was written down
        return {"train": ("", {key: key for key in rest}), **splits}, []
    return splits, rest


def in_no_split(path: str, list_file: str) -> Problem:
    message = f"is in none of the lists in {os.path.dirname(list_file)}, so it is left out; add it to one to use it"
    return Problem("in no split", path, message)


def listed_without_labels(name: str, list_file: str) -> Problem:
    return Problem("image without labels", list_file, f"lists {name}, which has no labels; it is left out")
