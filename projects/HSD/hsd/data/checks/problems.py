"""Problems that are only reported, and the order in which all problems are shown."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterable, Sequence

import numpy as np

from ...resizing import Resizing
from ..layout.text import plain
from ..measures import class_counts, resized_box_sizes
from ..records import Dataset, Problem, Record

FEW_BOXES = 5
SMALL_BOX_PIXELS = 4
# Tiles are suggested when the median object has fewer pixels a side than the first, and would give it the second.
TILING_BELOW_PIXELS, TILED_OBJECT_PIXELS = 8, 16

UNLABELLED = ("image without labels", "taken as background")

# Worst first: what makes a score wrong, then what loses data, then what was put right.
_RANKING = (
    "same image in two splits",
    "near-copy in two splits",
    "missing split",
    "class lists disagree",
    "labels not read",
    "nothing to score",
    "images found elsewhere",
    "wrong declared size",
    "picture in another format",
    "missing image",
    "unreadable image",
    "similar class names",
    "rare class",
    "unusable box",
    "shape with no box",
    "labelled more than once",
    "image without labels",
    "in no split",
    "taken as background",
    "needs tiles",
    "small boxes",
    "clipped box",
    "duplicate image",
)


def group_problems(problems: Iterable[Problem]) -> dict[str, list[Problem]]:
    """Problems by kind, the worst kind first."""
    groups: dict[str, list[Problem]] = {kind: [] for kind in _RANKING}
    for problem in problems:
        groups.setdefault(problem.kind, []).append(problem)
    return {kind: group for kind, group in groups.items() if group}


def summarize_problems(problems: Iterable[Problem], examples: int | None = 2) -> str:
    """Each kind of problem with its count and some examples, or all if `examples` is None. Empty if there are none."""
    lines = []
    for kind, group in group_problems(problems).items():
        shown = group[:examples]
        lines.append(f"{kind} ({len(group):,})")
        lines += [f"  {problem.file}: {problem.message}" for problem in shown]
        if len(group) > len(shown):
            lines.append(f"  and {len(group) - len(shown):,} more, which `hsd check --all` lists")
    return "\n".join(lines)


def source_of(record: Record) -> str:
    """The file to open in order to correct a record's labels."""
    return getattr(record, "source", None) or record.path or record.name


def class_problems(dataset: Dataset) -> list[Problem]:
    """Classes that look like typos, or that training cannot learn."""
    names = dataset.class_names
    records = [record for split in dataset.splits.values() for record in split]
    totals, trained = class_counts(records, len(names)), class_counts(dataset.splits["train"], len(names))
    example = {index: record for record in reversed(records) for index in record.classes.tolist()}
    common = [name for name, total in zip(names, totals, strict=True) if total >= FEW_BOXES]
    spellings: dict[str, str] = {}
    problems = []
    for index in sorted(example, key=lambda index: -totals[index]):
        name, file = names[index], source_of(example[index])
        usual = spellings.setdefault(" ".join(plain(name).casefold().replace("_", " ").replace("-", " ").split()), name)
        if usual != name:
            message = f"the classes {name!r} and {usual!r} differ only in spelling, but are kept apart"
            problems.append(Problem("similar class names", file, message))
        elif totals[index] < FEW_BOXES or not trained[index]:
            count = f"few boxes, only {totals[index]}" if trained[index] else "no box in train"
            likely = difflib.get_close_matches(name, [other for other in common if other != name], n=1)
            hint = f"; is it a typo for {likely[0]!r}?" if likely else ""
            problems.append(
                Problem("rare class", file, f"the class {name!r} has {count} (see {example[index].name}){hint}")
            )
    return problems


def small_box_problems(dataset: Dataset, resizing: Resizing, tile: int = 0) -> list[Problem]:
    """The training images with boxes too small to learn once they are resized."""
    height, width = resizing.size
    records = dataset.splits.get("train", [])
    owners = np.repeat(np.arange(len(records)), [len(record.boxes) for record in records])
    sides = resized_box_sizes(records, resizing, tile)
    is_small = sides.min(1) < SMALL_BOX_PIXELS
    return _tiling_advice(records, sides, max(height, width)) + [
        Problem(
            "small boxes",
            source_of(records[owner]),
            f"{count} of the {len(records[owner].boxes)} boxes in {records[owner].name} would be too small, under "
            f"{SMALL_BOX_PIXELS} pixels, at an input size of {width} x {height}; a larger input would help",
        )
        for owner, count in zip(*np.unique(owners[is_small], return_counts=True), strict=True)
    ]


def _tiling_advice(records: Sequence[Record], sides: np.ndarray, input_side: int) -> list[Problem]:
    """`sides` are the boxes' (G, 2), in the input's pixels."""
    if not len(sides):
        return []
    boxes = np.concatenate([record.boxes for record in records])
    own_sides = boxes[:, 2:] - boxes[:, :2]
    # A stretched panorama keeps its height, so only the direction that shrinks most tells.
    sizes = np.sqrt(own_sides.prod(axis=1))
    own, typical = np.median(sizes), np.median(sizes * (sides / own_sides).min(axis=1))
    if typical >= TILING_BELOW_PIXELS:
        return []
    if own < 2 * typical:  # the pictures have no more detail to give
        return []
    tile = max(round(input_side * own / TILED_OBJECT_PIXELS / 32) * 32, input_side)
    message = (
        f"a typical object is {own:.0f} pixels wide, and only {typical:.1f} at the input size; "
        f"train on tiles, with INPUT.TILE {tile} at the end of the command"
    )
    return [Problem("needs tiles", os.path.dirname(source_of(records[0])), message)]
