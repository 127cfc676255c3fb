"""A data folder's files, listed once and without litter, and what their paths say about splits."""

from __future__ import annotations

import os
import re
import unicodedata
from dataclasses import dataclass, field
from functools import cache, cached_property

from ...errors import UserError
from ..pictures.images import IMAGE_SUFFIXES

IMAGE = "image"
UNSPLIT = "all"

_LITTER = re.compile(r"^(\.|~\$|__MACOSX$|__pycache__$|@eaDir$|\$RECYCLE\.BIN$|System Volume Information$)")
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "minival"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def fold(name: str) -> str:
    """A name as file systems that ignore case, and the way that accents are composed, compare it."""
    if name.isascii():
        return name.lower()
    # In an ASCII locale, the system gives a name's other letters as undecoded bytes.
    name = re.sub("[\udc80-\udcff]+", lambda raw: os.fsencode(raw[0]).decode(errors="surrogateescape"), name)
    return unicodedata.normalize("NFC", name).casefold()


def stem_key(name: str) -> str:
    """What an image and its label file share: the folded file name less its extension."""
    stem, dot, extension = name.rpartition(".")
    return fold(stem if dot and (dot + extension.lower() in _KINDS) else name)


_KINDS = {
    **dict.fromkeys(IMAGE_SUFFIXES, IMAGE),
    **{f".{kind}": kind for kind in ("json", "xml", "csv", "txt", "yaml", "names", "data")},
    ".tsv": "csv",
    ".yml": "yaml",
    ".labels": "names",
}


def kind_of(name: str) -> str | None:
    return _KINDS.get(name[name.rfind(".") :].lower())


@cache
def split_named(name: str) -> str | None:
    """The split that one file or folder name mentions: "val" for `instances_val2017.json` or `Valid`."""
    if fold(name).startswith("trainval"):
        return "train"
    splits = [_SPLIT_WORDS[word] for word in map(str.lower, _WORD.findall(name)) if word in _SPLIT_WORDS]
    return splits[-1] if splits else None


def split_of(parts: list[str]) -> str | None:
    """The split that the last of these path components to mention one mentions."""
    return next(filter(None, map(split_named, reversed(parts))), None)


def without_split(path: str) -> str:
    """A path less the words that name splits, which the files of one data set have in common."""
    return _WORD.sub(lambda word: "" if word[0].lower() in _SPLIT_WORDS else word[0], path)


@dataclass
class Listing:
    """One folder: its subfolders' paths, its files' names by kind and then by `stem_key`, and the rest's paths."""

    folders: list[str] = field(default_factory=list)
    files: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    others: list[str] = field(default_factory=list)


class Tree:
    """The folders under `root`, and any others on request. Paths are absolute strings."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._listings: dict[str, Listing] = {}
        self._walks: dict[str, list[str]] = {}

    def listing(self, folder: str) -> Listing:
        if folder not in self._listings:
            try:
                self._listings[folder] = _list(folder)
            except OSError as error:
                if isinstance(error, PermissionError) and self.holds(folder) and not folder.endswith("lost+found"):
                    raise UserError(f"{folder} cannot be listed: {error.strerror}. Make it readable.") from error
                self._listings[folder] = Listing()
        return self._listings[folder]

    def stems(self, folder: str, kind: str) -> dict[str, list[str]]:
        return self.listing(folder).files.get(kind, {})

    def files(self, folder: str, kind: str) -> list[str]:
        return [f"{folder}{os.sep}{name}" for names in self.stems(folder, kind).values() for name in names]

    def subfolder(self, folder: str, name: str) -> str | None:
        """The subfolder with this name, in any case."""
        return next((path for path in self.listing(folder).folders if fold(os.path.basename(path)) == fold(name)), None)

    def walk(self, top: str) -> list[str]:
        """`top` and every folder under it. Links are followed, except back up."""
        if top not in self._walks:
            folders: list[str] = []
            pending: list[tuple[str, tuple[str, ...]]] = [(top, ())]
            while pending:
                folder, above = pending.pop()
                real = os.path.realpath(folder)
                if not any(f"{earlier}{os.sep}".startswith(real.rstrip(os.sep) + os.sep) for earlier in above):
                    folders.append(folder)
                    pending += [(child, (*above, real)) for child in reversed(self.listing(folder).folders)]
            self._walks[top] = folders
        return self._walks[top]

    def all_files(self, kind: str) -> list[str]:
        return [path for folder in self.walk(self.root) for path in self.files(folder, kind)]

    @cached_property
    def image_keys(self) -> set[str]:
        return {key for folder in self.walk(self.root) for key in self.stems(folder, IMAGE)}

    @cached_property
    def other_files(self) -> list[str]:
        """The files of kinds that are not read."""
        return [path for folder in self.walk(self.root) for path in self.listing(folder).others]

    def holds(self, path: str) -> bool:
        return f"{path}{os.sep}".startswith(os.path.join(self.root, ""))

    def upwards(self, folder: str) -> list[str]:
        """`folder` and the folders above it, nearest first, as far as two levels above the root."""
        levels = (len(self.parts(folder)) if self.holds(folder) else 0) + 2
        chain = [folder]
        for _ in range(levels):
            chain.append(os.path.dirname(chain[-1]))
        return list(dict.fromkeys(chain))

    def parts(self, path: str) -> list[str]:
        """The components of a path under the root."""
        return [part for part in path[len(self.root) :].split(os.sep) if part]

    def split(self, path: str) -> str:
        """The split that a path belongs to by its name, or UNSPLIT."""
        # The user's own folder names count only when they are exact: `valid` is a split, `my_test_data` is not.
        parent, name = os.path.split(self.root)
        outer = os.path.basename(parent) if fold(name) in ("labels", "annotations") else name
        inner = split_of(self.parts(path)) if self.holds(path) else split_named(os.path.basename(path))
        return inner or _SPLIT_WORDS.get(fold(outer).rstrip("0123456789"), UNSPLIT)


def _list(folder: str) -> Listing:
    listing = Listing()
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if _LITTER.match(entry.name):
                continue
            if entry.is_dir():
                listing.folders.append(entry.path)
            elif kind := kind_of(entry.name):
                listing.files.setdefault(kind, {}).setdefault(stem_key(entry.name), []).append(entry.name)
            else:
                listing.others.append(entry.path)
    return listing
