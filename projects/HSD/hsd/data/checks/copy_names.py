"""What file names tell: that pictures were made from one photo, or follow each other in a series."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from enum import Enum, auto
from itertools import pairwise

type Pair = tuple[int, int]

_EXTENSION = r"(?:jpe?g|jfif|png|bmp|webp|avif|tiff?)"
# Names that only a tool gives. Each holds its source's.
_EXPORTS = (
    re.compile(rf"(.+?)(?:_{_EXTENSION})*\.rf\.[0-9a-z]+"),  # Roboflow
    re.compile(rf".*?_original_(.+)\.{_EXTENSION}_[0-9a-f-]{{36}}"),  # Augmentor
)
# What file managers and augmentation scripts add to a name.
_CHANGE = r"(?:copy|aug(?:mented)?|[hv]?flip(?:ped)?(?:_?[hv])?|mirror(?:ed)?|rot(?:ated?)?|bright(?:er)?|blur(?:red)?)"
_CHANGES = re.compile(rf"^(?:copy of |aug(?:mented)?[-_]?\d*[-_])|[ _-]+{_CHANGE}(?:[ _-]?\d+| \(\d+\))?$")
_NUMBERED = re.compile(r"(.*?)(\d+(?:\.\d+)?)")
# What stands before a frame's number: clip_mp4- from Roboflow, clip.mp4#t= from VoTT, clip_frame_, video3_.
_CLIP = re.compile(
    r"(?:[._](?:mp4|mov|avi|mkv|webm)(?:#t=)?|[^a-z]frame|(?<![a-z])(?:clip|video|vid|seq)[ _-]?\d+)[ _-]*$"
)
_FRAME = re.compile(r"frame[ _-]*")


class Series(Enum):
    CLIP = auto()  # the names give a clip, in whichever folders its frames lie
    FRAMES = auto()  # they say only "frame"
    OTHER = auto()  # they say nothing of video


def named_copies(paths: Sequence[str]) -> list[list[int]]:
    """Groups of the pictures whose names say that they come from one photo."""
    stems = [_stem(path) for path in paths]
    sources = [_source(stem) for stem in stems]
    originals = Counter(stem for stem, source in zip(stems, sources, strict=True) if stem == source)
    keys = []
    for index, (path, stem, source) in enumerate(zip(paths, stems, sources, strict=True)):
        # With no original and no number, the rest of cat_aug_1 and cat_aug_2 may be only a class's name.
        if source in originals or _exported(stem) != stem or any(map(str.isdigit, source)):
            # 1.jpg of one folder is not that of another.
            keys.append((index, (source, os.path.dirname(path) if originals[source] > 1 else "")))
    has_copy = {key for index, key in keys if stems[index] != sources[index]}
    return _groups((index, key) for index, key in keys if key in has_copy)


def numbered_neighbours(paths: Sequence[str]) -> dict[Series, list[Pair]]:
    """Each picture with the next of those whose names differ from its own only in a last number."""
    members: dict[Series, list[tuple[tuple[str, str], float, int]]] = {series: [] for series in Series}
    for index, path in enumerate(paths):
        if found := _NUMBERED.fullmatch(_source(_stem(path))):
            start = found[1]
            series = Series.CLIP if _CLIP.search(start) else Series.FRAMES if _FRAME.fullmatch(start) else Series.OTHER
            folder = "" if series is Series.CLIP else os.path.dirname(path)
            members[series].append(((start, folder), float(found[2]), index))
    return {series: chain_pairs(_groups((i, key) for key, _, i in sorted(own))) for series, own in members.items()}


def chain_pairs(groups: Iterable[Iterable[int]]) -> list[Pair]:
    return [pair for group in groups for pair in pairwise(group)]


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0].lower()


def _exported(stem: str) -> str:
    return next((found[1] for pattern in _EXPORTS if (found := pattern.fullmatch(stem))), stem)


def _source(stem: str) -> str:
    """The name of the picture that this one was made from, perhaps in several steps."""
    source = _CHANGES.sub("", _exported(stem))
    return stem if source in ("", stem) else _source(source)


def _groups(keyed: Iterable[tuple[int, Hashable]]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, key in keyed:
        groups[key].append(index)
    return list(groups.values())
