"""The flags that say which labels a command reads, and how their classes are changed."""

from __future__ import annotations

import argparse

from ..errors import UserError


def add_data_flags(parser: argparse.ArgumentParser, *, required: bool = True, also: str = "") -> None:
    """Add --data, --rename and --leave-out. Each gives a list. `also` is what else --data may be, for its help."""
    parser.add_argument(
        "--data",
        action="append",
        default=[],
        required=required,
        help=f"a labelled folder, or the annotation file or folder in it{also}; give it again to add another",
    )
    parser.add_argument(
        "--rename",
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="rename a class in the labels; classes with one name are merged",
    )
    parser.add_argument(
        "--leave-out", action="append", default=[], metavar="NAME", help="drop a class, so that it counts as background"
    )


def class_changes(args: argparse.Namespace) -> dict[str, str | None]:
    """What --rename and --leave-out ask for, as `load_dataset` and `load_split` take it."""
    pairs: list[tuple[str, str | None]] = [(name.strip(), None) for name in args.leave_out]
    for text in args.rename:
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
