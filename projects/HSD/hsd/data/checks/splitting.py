"""Make a validation split that keeps copies and near-copies on one side, and report those across a given one."""

from __future__ import annotations

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from ..labels import Entry
from ..records import Problem
from .copy_names import Pair, chain_pairs
from .near_copies import find_links, near_copies_across

VALIDATION_SHARE = 0.2
MAX_VALIDATION_IMAGES = 5000
# One group with more of the pictures than this is a fixed camera or a single clip, and has to be divided.
MAX_GROUP_SHARE = 2 / 3
# It is cut into blocks, of which validation takes about this many; but not into smaller ones than a photo's copies.
VALIDATION_BLOCKS, LEAST_BLOCK = 4, 8

# Divides usable images into training and validation.
type SplitRule = Callable[[list[Entry]], tuple[list[Entry], list[Entry]]]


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
    """Split usable images into training and validation, with as much kept together as still gives a usable split.

    Neither the label format, the files' order nor the folder's place changes the result. No class loses its last
    training image.
    """
    wanted = _wanted(pool)
    entries = sorted(pool, key=lambda entry: (_lot(entry), os.path.basename(str(entry.path))))
    for groups, most in _groupings(entries, wanted):
        if max(map(len, groups)) > MAX_GROUP_SHARE * len(pool):
            continue
        # A tight limit passes over large groups, and so may fall short.
        limits = sorted({min(limit, most) for limit in (wanted, wanted * 3 // 2, most)})
        draws = (_draw([group for group in groups if len(group) <= limit], groups, wanted, limit) for limit in limits)
        usable = [val for val in draws if 2 * len(val) >= wanted and any(len(entry.boxes) for entry in val)]
        if usable:
            return divided(pool, min(usable, key=lambda val: abs(len(val) - wanted)))
    return carve_by_identical_files(pool)


def carve_by_identical_files(pool: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """The split that keeps only identical files together. Runs of HSD 0.4 resume with it, so it must not change."""
    groups = group_identical(pool)
    if len(groups) == 1:
        groups = [[entry] for entry in pool]
    groups.sort(key=lambda group: _lot(group[0]))
    return divided(pool, _draw(groups, groups, _wanted(pool), len(pool) // 2))


def duplicate_problems(splits: dict[str, list[Entry]]) -> list[Problem]:
    """Identical images and near-copies in two splits, where they flatter the score; identical ones within one."""
    splits_of: dict[Entry, list[str]] = defaultdict(list)
    for split, entries in splits.items():
        for entry in entries:
            splits_of[entry].append(split)
    problems, reported = [], set()
    for group in group_identical(list(splits_of)):
        (first, first_split), *copies = ((entry, split) for entry in group for split in splits_of[entry])
        for copy, split in copies:
            if split == first_split:
                problems.append(Problem("duplicate image", str(copy.path), f"is identical to {first.path}"))
            else:
                message = f"is in {split}, and the same image is in {first_split} as {first.path}; scores will flatter"
                problems.append(Problem("same image in two splits", str(copy.path), message))
                reported.add(copy)
    return problems + _near_copy_problems(splits, reported)


def _near_copy_problems(splits: dict[str, list[Entry]], reported: set[Entry]) -> list[Problem]:
    names = list(splits)
    side_of = {entry: side for side, name in enumerate(names) for entry in splits[name] if entry.path}
    entries = [entry for entry in side_of if entry not in reported]
    sides = [side_of[entry] for entry in entries]
    if len(set(sides)) < 2:
        return []
    return [
        Problem(
            "near-copy in two splits",
            str(entries[own].path),
            f"is in {names[sides[own]]}, and {sign} {entries[other].path} in {names[sides[other]]}; "
            "scores will flatter unless both are in one split",
        )
        for own, (other, sign) in near_copies_across(entries, sides).items()
    ]


def _wanted(pool: list[Entry]) -> int:
    return min(max(1, round(len(pool) * VALIDATION_SHARE)), MAX_VALIDATION_IMAGES)


def _lot(entry: Entry) -> bytes:
    """Images are drawn in the order of this hash of their content."""
    return hashlib.sha256(b"%d" % entry.fingerprint).digest()


def _groupings(entries: list[Entry], wanted: int) -> Iterator[tuple[list[list[Entry]], int]]:
    """Ever finer groups, each time with the most images that validation may take for the sake of keeping them whole."""
    place = {entry: index for index, entry in enumerate(entries)}
    identical = chain_pairs([place[entry] for entry in group] for group in group_identical(entries))
    copies, twins, frames, scenes = find_links(entries)
    everything, half, few = len(entries), len(entries) // 2, min(LEAST_BLOCK, len(entries) // 3)
    block = max(wanted // VALIDATION_BLOCKS, few)

    def small(groups: list[list[Entry]]) -> list[Pair]:
        """Groups that fit into validation stay whole, whatever becomes of the large ones."""
        return identical + chain_pairs([place[entry] for entry in group] for group in groups if len(group) <= wanted)

    whole_scenes = _joined(entries, [(identical + copies + twins + frames + scenes, everything)])
    yield whole_scenes, wanted * 3 // 2
    clips = _joined(entries, [(small(whole_scenes) + copies + twins + frames, everything), (scenes, few)])
    yield clips, half
    yield _joined(entries, [(small(clips), everything), (copies, half), (twins + frames, block), (scenes, few)]), half


def _joined(entries: list[Entry], links: list[tuple[list[Pair], int]]) -> list[list[Entry]]:
    """Groups, in the entries' order. Links are followed in turn, but for those that would pass their list's limit."""
    group_of = [[index] for index in range(len(entries))]
    for pairs, most in links:
        for pair in pairs:
            smaller, larger = sorted((group_of[index] for index in pair), key=len)
            if smaller is not larger and len(smaller) + len(larger) <= most:
                larger += smaller
                for index in smaller:
                    group_of[index] = larger
    return [[entries[index] for index in group] for group in {id(group): group for group in group_of}.values()]


def _draw(offered: list[list[Entry]], groups: list[list[Entry]], wanted: int, most: int) -> set[Entry]:
    """Take `offered` ones of the groups in turn, until there are `wanted` images. Only the first may pass `most`."""

    def classes(group: list[Entry]) -> set[int]:
        return {index for entry in group for index in entry.classes.tolist()}

    def can_be_spared(group: list[Entry]) -> bool:
        return all(left[index] > 1 for index in classes(group))

    left = Counter(index for group in groups for index in classes(group))
    chosen: set[Entry] = set()
    # One image with objects goes first, so that there is something to score however much is background.
    first = [*islice((group for group in offered if classes(group) and can_be_spared(group)), 1)]
    for group in first + offered:
        if len(chosen) >= wanted:
            break
        if group[0] not in chosen and (not chosen or len(chosen) + len(group) <= most) and can_be_spared(group):
            chosen.update(group)
            left.subtract(classes(group))
    return chosen


def divided(pool: list[Entry], chosen: set[Entry]) -> tuple[list[Entry], list[Entry]]:
    train, val = [entry for entry in pool if entry not in chosen], [entry for entry in pool if entry in chosen]
    return train, val or train[:1]  # too few images to spare one: the overlap is reported like any other
