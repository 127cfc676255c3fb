"""The flags that say which labels a command reads, and how their classes are changed."""

from __future__ import annotations

import argparse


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
