"""Find identical images, and make a validation split that keeps them on one side."""

from __future__ import annotations

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Sequence

from ..labels import Entry
from ..records import Problem

VALIDATION_SHARE = 0.2
MAX_VALIDATION_IMAGES = 5000


def group_identical(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Group entries whose image files are byte for byte the same. Only files that share a fingerprint are read."""
    usable = [(entry, entry.path) for entry in entries if entry.path]
    fingerprints = Counter(entry.fingerprint for entry, _ in usable)
    digests: dict[tuple[int, int], bytes] = {}

    def digest(path: str) -> bytes:
        status = os.stat(path)
        inode = status.st_dev, status.st_ino  # links to one file are read once
        if inode not in digests:
            with open(path, "rb") as stream:
                digests[inode] = hashlib.file_digest(stream, "sha256").digest()
        return digests[inode]

    groups: dict[int | bytes, list[Entry]] = defaultdict(list)
    for entry, path in usable:
        groups[digest(path) if fingerprints[entry.fingerprint] > 1 else entry.fingerprint].append(entry)
    return list(groups.values())


def carve_validation(pool: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """Split usable images into training and validation.

    Images are drawn in the order of a hash of their content, so neither the label format, the files' order nor the
    folder's place changes the result. No class loses its last training image.
    """
    groups = group_identical(pool)
    if len(groups) == 1:
        groups = [[entry] for entry in pool]
    groups.sort(key=lambda group: hashlib.sha256(b"%d" % group[0].fingerprint).digest())
    classes = [{index for entry in group for index in entry.classes.tolist()} for group in groups]
    left = Counter(index for present in classes for index in present)
    wanted = min(max(1, round(len(pool) * VALIDATION_SHARE)), MAX_VALIDATION_IMAGES)

    chosen: set[Entry] = set()
    can_be_spared = (index for index, present in enumerate(classes) if present and all(left[c] > 1 for c in present))
    # One image with objects goes first, so that there is something to score however much is background.
    first = next(can_be_spared, 0)
    for index in dict.fromkeys([first, *range(len(groups))]):
        if len(chosen) >= wanted:
            break
        is_small_enough = not chosen or len(chosen) + len(groups[index]) <= len(pool) // 2
        if is_small_enough and all(left[name] > 1 for name in classes[index]):
            chosen.update(groups[index])
            left.subtract(classes[index])
    train, val = [entry for entry in pool if entry not in chosen], [entry for entry in pool if entry in chosen]
    return train, val or train[:1]  # too few images to spare one: the overlap is reported like any other


def duplicate_problems(splits: dict[str, list[Entry]]) -> list[Problem]:
    """Identical images: in two splits, where they flatter the score, or within one."""
    splits_of: dict[Entry, list[str]] = defaultdict(list)
    for split, entries in splits.items():
        for entry in entries:
            splits_of[entry].append(split)
    problems = []
    for group in group_identical(list(splits_of)):
        (first, first_split), *copies = ((entry, split) for entry in group for split in splits_of[entry])
        for copy, split in copies:
            if split == first_split:
                problems.append(Problem("duplicate image", str(copy.path), f"is identical to {first.path}"))
            else:
                message = f"is in {split}, and the same image is in {first_split} as {first.path}; scores will flatter"
                problems.append(Problem("same image in two splits", str(copy.path), message))
    return problems
