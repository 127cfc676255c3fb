"""Rename, merge and leave out classes as they are read, so that nobody's labels need editing."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from ...errors import UserError
from ..labels import Labels, Reader
from ..layout.text import class_name

ClassChanges = Mapping[str, str | None]  # a name in the labels, and its new name or None to leave it out


def class_changes(rename: Iterable[str], leave_out: Iterable[str]) -> dict[str, str | None]:
    """What --rename and --leave-out ask for, as `load_dataset` and `load_split` take it."""
    pairs: list[tuple[str, str | None]] = [(str(name).strip(), None) for name in leave_out]
    for text in rename:
        old, _, new = map(str.strip, text.rpartition("="))
        if not old or not new:
            raise UserError(f"--rename {text} lacks a name. Write OLD=NEW, such as --rename kitten=cat.")
        pairs.append((old, new))
    changes: dict[str, str | None] = {}
    for name, change in pairs:
        if (earlier := changes.setdefault(name, change)) != change:
            fates = (f"renamed to {fate!r}" if fate else "left out" for fate in (earlier, change))
            raise UserError(f"The class {name!r} is both {' and '.join(fates)}. Give one of the two.")
    return changes


class Renaming:
    """All changes are made at once, so two classes can swap names."""

    def __init__(self, changes: ClassChanges | None) -> None:
        self.changes = {
            class_name(old): new if new is None else class_name(new) for old, new in (changes or {}).items()
        }
        self.seen: dict[str, None] = {}
        for old in (old for old, new in self.changes.items() if new == ""):
            raise UserError(f"The class {old!r} is renamed to nothing. Give it a name, or leave it out.")

    def apply(self, labels: Labels) -> Labels:
        """A picture that loses all its boxes stays, as background."""
        self.seen |= dict.fromkeys(labels.class_names)
        if self.changes.keys().isdisjoint(labels.class_names):
            return labels
        names = [self.changes.get(name, name) for name in labels.class_names]
        is_kept = np.array([name is not None for name in names])
        if not is_kept.all():
            positions = is_kept.cumsum() - 1
            for entry in labels.entries:
                entry.keep_boxes(is_kept[entry.classes])
                entry.classes = positions[entry.classes]
        # A class that is left out keeps its id, by which its detections are known and passed over.
        ids = {self.changes.get(name) or name: number for name, number in labels.category_ids.items()}
        is_merged = len(ids) < len(labels.category_ids)
        return replace(labels, class_names=list(filter(None, names)), category_ids={} if is_merged else ids)

    def require_known(self, readers: Iterable[Reader], origin: str) -> None:
        """Refuse a name that the data does not have. `readers` run only until every name has been seen."""
        for read in readers:
            if self.changes.keys() <= self.seen.keys():
                return
            self.seen |= dict.fromkeys(read().class_names)
        for name in (name for name in self.changes if name not in self.seen):
            likely = difflib.get_close_matches(name, self.seen, n=1)
            shown = ", ".join(map(repr, list(self.seen)[:30])) + (", ..." if len(self.seen) > 30 else "")
            raise UserError(
                f"{origin} has no class called {name!r} to {'rename' if self.changes[name] else 'leave out'}. "
                + (f"Did you mean {likely[0]!r}? " if likely else "")
                + f"Use a name as the labels write it: {shown}."
            )
