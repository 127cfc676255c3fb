"""Find the images that labels name.

A folder is chosen for a whole set of labels, not for each image. So a missing `0001.jpg` stays missing, and is not
replaced by its namesake from another split or camera.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from ...errors import UserError
from ..labels import Entry
from ..records import Problem
from .folders import mirror
from .spellings import other_spellings, path_in
from .tree import IMAGE, UNSPLIT, Tree, fold, kind_of, split_named, split_of, stem_key

_IMAGE_FOLDER = re.compile(r"(jpeg)?images?|imgs?|photos|pictures|frames")
_MAX_NEIGHBOURS = 50
_OTHER_PICTURES = {
    **dict.fromkeys((".heic", ".heif"), "HEIC"),
    **dict.fromkeys((".dcm", ".dicom"), "DICOM"),
    **dict.fromkeys((".cr2", ".cr3", ".nef", ".arw", ".dng", ".raf", ".orf"), "camera raw"),
    **{f".{name.lower()}": name for name in ("GIF", "JP2", "JXL", "EXR", "SVG", "PDF", "PSD")},
}


class _Fit(NamedTuple):
    """How well a folder suits a set of labels. Earlier fields count for more."""

    written_parts: int  # trailing components shared with the path that the labels give
    same_split: int  # 1 if its path names the labels' split, -1 if another, else 0
    mirrored_parts: int  # components shared with the labels' own folder, as in images/day and labels/day
    is_conventional: bool


def locate_images(
    tree: Tree, names: Sequence[str], labels: str, split: str, problems: list[Problem]
) -> list[str | None]:
    """The path of each named image, or None. `labels` is the file or folder that names them."""
    parts = [path_in(name).rpartition("/")[::2] for name in names]
    respelt = other_spellings(tree, [base for _, base in parts])
    groups: dict[str, list[tuple[int, str, str]]] = defaultdict(list)
    for index, (written, base) in enumerate(parts):
        groups[written].append((index, base, stem_key(base)))
    for members in groups.values():  # after the names as written, which count first
        members += [(index, unquote(base), respelt[base]) for index, base, _ in members if base in respelt]

    paths: list[str | None] = [None] * len(names)
    bases: list[str] = []
    searches = {written: _Search(tree, labels, split, written, bases) for written in groups}
    found = {written: searches[written].homes({key for *_, key in groups[written]}, problems) for written in groups}
    named = {home for written, homes in found.items() for home in homes if searches[written].written_parts(home)}
    for written, members in groups.items():
        for home in found[written]:
            if written and home in named and not searches[written].written_parts(home):
                continue  # day/1.jpg is missing, and night/1.jpg is another image
            stems = tree.stems(home, IMAGE)
            for index, base, key in members:
                if paths[index] is None and key in stems:
                    paths[index] = f"{home}{os.sep}{closest_name(stems[key], base)}"
    problems += in_other_formats(tree, [base for (_, base), path in zip(parts, paths, strict=True) if not path])
    return paths


def locate_own_images(tree: Tree, entries: list[Entry], split: str, problems: list[Problem]) -> None:
    """Give their images to the entries of one folder's label files, of which each image has its own.

    The label file's own name comes first: the name written inside goes stale when files are renamed.
    """

    def own_name(entry: Entry) -> str:
        written, slash, name = path_in(entry.name).rpartition("/")
        extension = name[name.rfind(".") :] if stem_key(name) != fold(name) else ".jpg"
        return f"{written}{slash}{os.path.splitext(os.path.basename(entry.source))[0]}{extension}"

    def locate(members: list[Entry], names: list[str]) -> None:
        for entry, path in zip(members, locate_images(tree, names, folder, split, problems), strict=True):
            entry.path = path

    if not entries:
        return
    folder = os.path.dirname(entries[0].source)
    locate(entries, list(map(own_name, entries)))
    stems = tree.stems(folder, str(kind_of(entries[0].source)))
    lost = [
        entry for entry in entries if not entry.path and stem_key(os.path.basename(path_in(entry.name))) not in stems
    ]
    locate(lost, [entry.name for entry in lost])
    for entry in entries:
        entry.name = os.path.basename(entry.path or path_in(entry.name))


def in_other_formats(tree: Tree, missing: list[str]) -> list[Problem]:
    """Pictures that are not missing at all, but are of a kind that is not read."""
    keys = {key for name in missing for key in (stem_key(name), fold(os.path.splitext(name)[0]))}
    problems = []
    for path in tree.other_files if keys else []:
        stem, suffix = os.path.splitext(fold(os.path.basename(path)))
        if stem in keys and suffix in _OTHER_PICTURES:
            message = f"is a {_OTHER_PICTURES[suffix]} file, which HSD does not read; convert it to PNG or JPEG"
            problems.append(Problem("picture in another format", path, message))
    return problems


def closest_name(files: list[str], wanted: str) -> str:
    """Of files that differ only in case or extension, the one that is meant."""
    if len(files) == 1:
        return files[0]
    return max(files, key=lambda name: (name == wanted, fold(name) == fold(wanted)))


class _Search:
    """The search for the images that one label file or folder places in one written folder.

    `bases` are the folders that earlier written paths turned out to start from. Trying them first saves a search of
    every folder for every folder.
    """

    def __init__(self, tree: Tree, labels: str, split: str, written: str, bases: list[str]) -> None:
        self.folder = labels if os.path.isdir(labels) else os.path.dirname(labels)
        if "%" in written and not os.path.isdir(os.path.join(self.folder, written)):
            written = unquote(written)
        self.tree, self.labels, self.written, self.bases = tree, labels, written, bases
        self.parts = [fold(part) for part in written.split("/") if part not in ("", ".", "..")]
        self.splits = {split, split_of(self.parts)} - {UNSPLIT, None}

    def homes(self, keys: set[str], problems: list[Problem]) -> list[str]:
        """The folders that hold these images, best first, looking outwards from the labels."""
        mirrors = [mirror(self.folder, "annotations", "images")] if self.folder == self.labels else []
        for base in [self.folder, *self.bases[:1], *mirrors] if self.written else [self.folder, *mirrors]:
            exact = os.path.normpath(os.path.join(base, self.written))
            if self._may_hold(exact, keys):
                return [exact]
        for top in self.tree.upwards(self.folder):
            folders = self.tree.walk(top) if self.tree.holds(top) else self._neighbours(top)
            fits = {folder: self._fit(folder, top) for folder in folders if self._may_hold(folder, keys)}
            if self.tree.split(self.folder) != UNSPLIT:  # labels kept in a split's folder never reach into another's
                fits = {folder: fit for folder, fit in fits.items() if fit.same_split >= 0}
            if fits:
                homes = self._choose(fits, keys, problems)
                if self.written and homes[0].endswith(os.sep + self.written):
                    self.bases.append(homes[0].removesuffix(self.written))
                return homes
        return []

    def written_parts(self, folder: str) -> int:
        pairs = zip(reversed(self.parts), reversed(fold(folder).split(os.sep)), strict=False)
        return next((count for count, (ours, theirs) in enumerate(pairs) if ours != theirs), len(self.parts))

    def _held(self, folder: str, keys: set[str]) -> set[str]:
        stems = self.tree.stems(folder, IMAGE)
        return {key for key in keys if key in stems}

    def _may_hold(self, folder: str, keys: set[str]) -> bool:
        return not self.tree.stems(folder, IMAGE).keys().isdisjoint(keys)

    def _is_expected(self, folder: str) -> bool:
        name = os.path.basename(folder)
        return bool(_IMAGE_FOLDER.fullmatch(fold(name)) or split_named(name) or fold(name) in self.parts)

    def _neighbours(self, top: str) -> list[str]:
        """The few folders searched outside the data folder: its siblings, and those named as image folders are."""
        children = self.tree.listing(top).folders
        expected = [child for child in children if self._is_expected(child)][:_MAX_NEIGHBOURS]
        deeper = [
            folder
            for child in expected
            if not self.tree.holds(child) and len(self.tree.listing(child).folders) <= _MAX_NEIGHBOURS
            for folder in self.tree.listing(child).folders
            if _IMAGE_FOLDER.fullmatch(fold(os.path.basename(child))) or self._is_split_of_ours(child)
        ]
        is_parent = top == os.path.dirname(self.tree.root)
        siblings = [top, *children] if is_parent and len(children) <= _MAX_NEIGHBOURS else []
        return list(dict.fromkeys(expected + deeper + siblings))

    def _is_split_of_ours(self, folder: str) -> bool:
        return split_named(os.path.basename(folder)) in self.splits

    def _fit(self, folder: str, top: str) -> _Fit:
        parts = folder[len(top) :].split(os.sep)
        split = split_of(parts)
        return _Fit(
            self.written_parts(folder),
            0 if split is None or not self.splits else 1 if split in self.splits else -1,
            len(set(parts) & set(self.folder[len(top) :].split(os.sep)) - {""}),
            any(_IMAGE_FOLDER.fullmatch(fold(part)) for part in parts),
        )

    def _choose(self, fits: dict[str, _Fit], keys: set[str], problems: list[Problem]) -> list[str]:
        best = max(fits.values())
        held = {folder: self._held(folder, keys) for folder, fit in fits.items() if fit == best}
        first, *others = sorted(held, key=lambda folder: -len(held[folder]))
        homes, covered, is_doubtful = [first], set(held[first]), False
        for other in others:
            if covered.isdisjoint(held[other]):
                homes.append(other)
                covered |= held[other]
            elif held[other] == held[first] and self._differ(first, other, min(held[first])):
                raise UserError(
                    f"{self.labels} names images that are in both {first} and {other}, and they differ. "
                    "Move the labels beside their images, or rename the right folder to `images`."
                )
            else:
                is_doubtful = True
        is_stranger = not (self.tree.holds(first) or any(best) or self.folder.startswith(first + os.sep))
        if is_doubtful or is_stranger or len(homes) > 1 or best.same_split < 0:
            message = f"its images were found by name alone, in {', '.join(homes)}; check that they are the right ones"
            problems.append(Problem("images found elsewhere", self.labels, message))
        return homes

    def _differ(self, first: str, second: str, key: str) -> bool:
        paths = (os.path.join(folder, self.tree.stems(folder, IMAGE)[key][0]) for folder in (first, second))
        return len({os.path.getsize(path) for path in paths if os.path.exists(path)}) > 1
