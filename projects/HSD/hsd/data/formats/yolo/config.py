"""The files that give YOLO labels their class names and splits: `data.yaml`, or Darknet's `obj.names` and lists."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Any

from ....errors import UserError
from ...layout.text import class_name, read_bytes, read_lines, read_text
from ...layout.tree import IMAGE, Tree, kind_of, split_named, split_of
from .files import Classes, holds_labels

_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
_NULLS = ("", "null", "None", "~")


@dataclass(frozen=True)
class Config:
    """Class names, and each split's image folders or lists as written. They are relative to `base`, if to anything."""

    classes: Classes
    splits: dict[str, list[str]]
    base: str = ""


def configs_in(tree: Tree, folder: str) -> list[str]:
    """The files in a folder that name classes. A `data.yaml` says more than a list of names, so it wins."""
    heads = {path: read_bytes(path, 1 << 20).replace(b"\0", b"") for path in tree.files(folder, "yaml")}
    yamls = [path for path, head in heads.items() if re.search(rb"\bnames\W?\s*:", head)]
    lists = [os.path.join(folder, name) for name in tree.stems(folder, "txt").get("classes", [])]
    return yamls or tree.files(folder, "names") or lists


def read_config(tree: Tree, path: str) -> Config:
    if kind_of(path) == "yaml":
        return _read_yaml(path)
    folder = os.path.dirname(path)
    lists = tree.stems(folder, "txt").keys() - tree.stems(folder, IMAGE).keys()  # test.txt may label test.jpg
    splits = {str(split_named(key)): tree.stems(folder, "txt")[key][:1] for key in _SPLIT_KEYS if key in lists}
    splits = {split: names for split, names in splits.items() if not holds_labels(os.path.join(folder, names[0]))}
    for data_file in tree.files(folder, "data")[:1]:
        settings = {key.strip(): value.strip() for key, _, value in (x.partition("=") for x in read_lines(data_file))}
        splits |= {split: lists for split, lists in _splits(settings).items() if resolve(folder, lists[0])}
    return Config(Classes(dict(enumerate(map(class_name, read_lines(path)))), path), splits)


def resolve(folder: str, written: str, base: str = "") -> str | None:
    """Find a path that may have been written on another machine, or relative to another folder.

    Places inside `folder` come first, since Roboflow's `../train/images` means `train/images`.
    """
    written = written.replace("\\", "/")
    parts = [part for part in written.split("/") if part not in ("", ".", "..")]
    tails = [parts[start:] for start in range(len(parts))]
    # To drop the component that names the split would find another split's files.
    inside = [os.path.join(folder, *tail) for tail in tails if split_of(tail) or not split_of(parts[-2:])]
    literal = [os.path.join(top, base.replace("\\", "/"), written) for top in (folder, os.path.dirname(folder))]
    places = literal[:1] + inside + literal[1:] if base and ".." not in written else inside + literal[:1]
    return next((os.path.normpath(place) for place in places if os.path.exists(place)), None)


def _splits(settings: dict[str, Any]) -> dict[str, list[str]]:
    splits = {}
    for key in _SPLIT_KEYS:
        value = settings.get(key, [])
        places = [place for place in (value if isinstance(value, list) else [value]) if isinstance(place, str)]
        if places := [place for place in places if place not in _NULLS]:
            splits[str(split_named(key))] = places
    return splits


def _read_yaml(path: str) -> Config:
    import yaml

    try:
        # BaseLoader builds only strings, lists and dicts, so that a class called `no` or `007` keeps its name.
        settings = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML; correct it. The parser says:\n{error}") from error
    written = settings.get("names") if isinstance(settings, dict) else None
    if isinstance(written, list):
        written = {str(number): name for number, name in enumerate(written)}
    if not isinstance(written, dict) or not all(
        number.isdecimal() and isinstance(name, str) for number, name in written.items()
    ):
        raise UserError(f"{path} does not name its classes. Write them as `names: [cat, dog]`.")
    names = {int(number): class_name(written[number]) for number in sorted(written, key=int) if written[number]}
    base = settings.get("path")
    return Config(
        Classes(names, path, "kpt_shape" in settings), _splits(settings), base if isinstance(base, str) else ""
    )
