"""Which labelled image a file name in a detections file means."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import PurePosixPath

from ..data.records import Record


def locate_images(names: Iterable[str], records: Sequence[Record]) -> dict[str, int]:
    """Map each name that means one of `records` to that record's index.

    Names match by their stem. Where several share one, as in `train/1.jpg` and `val/1.jpg`, the longest common end
    of the paths decides. Raises ValueError if it does not.
    """
    paths_by_stem = defaultdict(list)
    for index, record in enumerate(records):
        for path in map(_normalised, filter(None, {record.name, record.path})):
            paths_by_stem[path.stem.casefold()].append((path, index))

    claims: dict[int, dict[str, int]] = defaultdict(dict)
    for name in names:
        wanted = _normalised(name)
        lengths: dict[int, int] = defaultdict(int)
        for path, index in paths_by_stem.get(wanted.stem.casefold(), []):
            lengths[index] = max(lengths[index], _common_end(path, wanted))
        longest = max(lengths.values(), default=0)
        best = [index for index, length in lengths.items() if length == longest]
        if len(best) > 1:
            rivals = " or ".join(repr(records[index].path or records[index].name) for index in best[:2])
            raise ValueError(f"{name!r} could be {rivals}. Give each image with its folder")
        if best:
            claims[best[0]][name] = longest

    located = {}
    for index, lengths_by_name in claims.items():
        first, *others = sorted(lengths_by_name, key=lengths_by_name.__getitem__, reverse=True)
        if others and lengths_by_name[others[0]] == lengths_by_name[first]:
            raise ValueError(f"{first!r} and {others[0]!r} could both be {records[index].name!r}. Keep only one")
        located[first] = index
    return located


def _common_end(first: PurePosixPath, second: PurePosixPath) -> int:
    """How many parts two paths share, counting from the file name up."""
    pairs = zip(reversed(first.parts), reversed(second.parts), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _normalised(name: str) -> PurePosixPath:
    return PurePosixPath(unicodedata.normalize("NFC", name).strip().replace("\\", "/"))
