"""Follow splits that are written down elsewhere than in the names of label files: in the labels, or in lists."""

from __future__ import annotations

import os
from collections import defaultdict
from dataclasses import replace
from functools import partial

from ..labels import Entry, Labels, Reader, Reading
from ..layout.folders import left_out_unlabelled, unlabelled_images
from ..layout.split_lists import divide, in_no_split, list_matcher, listed_without_labels, lists_around
from ..layout.tree import UNSPLIT, Tree, split_of, stem_key
from ..records import Problem


def follow_written_splits(tree: Tree, reading: Reading, is_whole_folder: bool) -> Reading:
    """The reading, divided as its user divided it. If that takes reading the labels, they are read only once."""
    folder = reading.location if os.path.isdir(reading.location) else os.path.dirname(reading.location)
    is_undivided = list(reading.splits) == [UNSPLIT]
    all_lists = list(lists_around(tree, folder)) if is_undivided and is_whole_folder else []
    if is_whole_folder and not is_undivided:
        reading = replace(reading, problems=reading.problems + _overruled_lists(tree, reading))
    if not all_lists and not reading.may_name_splits:
        return reading

    parts = [(split, read()) for split, readers in reading.splits.items() for read in readers]
    entries = [entry for _, labels in parts for entry in labels.entries]
    problems = [problem for _, labels in parts for problem in labels.problems]
    if reading.may_name_splits and (is_whole_folder or folder == reading.location):
        problems += _strays(tree, entries, problems)

    keys = {entry: stem_key(os.path.basename(entry.path or entry.name)) for entry in entries}
    present = dict.fromkeys(keys.values())
    members: dict[str, list[Entry]] = defaultdict(list)
    name_any = list_matcher()
    if lists := next((lists for lists in all_lists if name_any(lists, present)), None):
        splits, rest = divide(lists, present)
        for split, (path, ids) in splits.items():
            members[split] = [entry for entry in entries if keys[entry] in ids]
            problems += [listed_without_labels(name, path) for key, name in ids.items() if key not in present]
        unlisted = set(rest)
        first = next(iter(lists.values()))
        problems += [in_no_split(entry.path or entry.name, first) for entry in entries if keys[entry] in unlisted]
    else:
        unused = (
            path for lists in all_lists for path in lists.values() if stem_key(os.path.basename(path)) not in present
        )
        problems += [
            Problem("missing split", path, "names none of the labelled pictures, so it is not used") for path in unused
        ]
        if is_undivided and reading.may_name_splits:
            _split_by_folder(tree, entries)
        unnamed = "train" if any(entry.split for entry in entries) else UNSPLIT
        for split, labels in parts:
            for entry in labels.entries:
                members[entry.split or (unnamed if split == UNSPLIT else split)].append(entry)

    readers: dict[str, list[Reader]] = {}
    for split, chosen in (members or {UNSPLIT: []}).items():
        wanted = set(chosen)
        for _, labels in parts:
            own = [entry for entry in labels.entries if entry in wanted]
            if own or not chosen:
                readers.setdefault(split, []).append(partial(_copy, labels, own))
    return replace(reading, splits=readers, problems=reading.problems + problems)


def _overruled_lists(tree: Tree, reading: Reading) -> list[Problem]:
    """Lists in `ImageSets` or `Splits` beside labels that are divided in another way."""
    paths = next(lists_around(tree, tree.root), {}).values()
    own = (path for path in paths if os.path.dirname(path) != tree.root and tree.holds(path))
    message = f"is not used, since the {reading.format} labels are already divided into {', '.join(reading.splits)}"
    return [Problem("missing split", path, message) for path in own if path not in reading.files.values()]


def _copy(labels: Labels, entries: list[Entry]) -> Labels:
    """The checks change the entries that they are given, and a reader may run twice."""
    return replace(labels, entries=[replace(entry) for entry in entries], problems=[])


def _strays(tree: Tree, entries: list[Entry], problems: list[Problem]) -> list[Problem]:
    """Pictures among the labelled ones that the labels do not mention."""
    if any(problem.kind == "image without labels" for problem in problems):
        return []  # the labels name them themselves
    return [left_out_unlabelled(path) for path in unlabelled_images(tree, entries)]


def _split_by_folder(tree: Tree, entries: list[Entry]) -> None:
    """One file may label the pictures in both `train/` and `val/`."""
    if any(entry.split for entry in entries):
        return
    homes = {os.path.dirname(entry.path) for entry in entries if entry.path}
    splits = {home: split_of(tree.parts(home)) if tree.holds(home) else None for home in homes}
    if None not in splits.values() and "train" in splits.values():
        for entry in entries:
            entry.split = splits[os.path.dirname(entry.path)] if entry.path else split_of(entry.name.split("/")[:-1])
