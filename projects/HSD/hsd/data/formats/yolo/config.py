"""The files that give YOLO labels their class names and splits: `data.yaml`, or Darknet's `obj.names` and lists."""

from __future__ import annotations

import logging
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....errors import UserError
from ...layout.folders import mirror
from ...layout.text import class_name, read_bytes, read_lines, read_text
from ...layout.tree import IMAGE, Tree, kind_of, split_named, split_of
from ...records import MODEL_LABELLED, Problem
from .files import Classes, holds_labels

logger = logging.getLogger(__name__)

_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
_NULLS = ("", "null", "None", "~")
_ROBOFLOW_PATH = re.compile(r"\.\./(train|valid|val|test)/images/?")


@dataclass(frozen=True)
class Config:
    """Class names, and each split's image folders or lists as written. They are relative to `base`, if to anything."""

    classes: Classes
    splits: dict[str, list[str]]
    base: str = ""
    is_from_roboflow: bool = False
    problems: list[Problem] = field(default_factory=list)


def class_lists_in(tree: Tree, folder: str) -> list[str]:
    """All the files in a folder that name classes, the fullest kind first."""
    heads = {path: read_bytes(path, 1 << 20).replace(b"\0", b"") for path in tree.files(folder, "yaml")}
    yamls = [path for path, head in heads.items() if re.search(rb"\bnames\W?\s*:", head)]
    lists = [os.path.join(folder, name) for name in tree.stems(folder, "txt").get("classes", [])]
    return yamls + tree.files(folder, "names") + lists


def configs_in(tree: Tree, folder: str) -> list[str]:
    """Those of the fullest kind: a `data.yaml` says more than a list of names."""
    paths = class_lists_in(tree, folder)
    return [path for path in paths if kind_of(path) == kind_of(paths[0])]


def check_other_lists(tree: Tree, classes: Classes, folder: str, is_chosen: bool) -> list[Problem]:
    """Hold `classes` against the other lists of names between a folder of labels and the data's root.

    A list that only stops earlier agrees: LabelImg's grows as classes are added. Any other difference is refused,
    unless --data names the list, or it is a data.yaml that gives classes new names and takes none from another class.
    """
    top, problems = Tree(min(tree.root, os.path.dirname(classes.source), key=len)), []
    is_yaml = kind_of(classes.source) == "yaml"
    for path in (path for above in tree.upwards(folder) if top.holds(above) for path in class_lists_in(tree, above)):
        if path == classes.source or (is_yaml and kind_of(path) == "yaml"):  # each data.yaml is a reading of its own
            continue
        other = read_config(tree, path).classes.names
        if numbers := [number for number, name in other.items() if classes.names.get(number, name) != name]:
            first = numbers[0]
            said = f"calls class {first} {classes.names[first]!r}, but {path} calls it {other[first]!r}"
            ours, theirs = (
                {name.casefold(): number for number, name in names.items()} for names in (classes.names, other)
            )
            is_renamed = is_yaml and all(theirs.get(name, number) == number for name, number in ours.items())
            if not (is_chosen or is_renamed):
                raise UserError(
                    f"{classes.source} {said}. Delete the one that is stale, or point --data at the right one."
                )
            problems.append(Problem("class lists disagree", classes.source, f"{said}; the first is used"))
    return problems


def read_config(tree: Tree, path: str) -> Config:
    if kind_of(path) == "yaml":
        return _read_yaml(path)
    folder = os.path.dirname(path)
    lists = tree.stems(folder, "txt").keys() - tree.stems(folder, IMAGE).keys()  # test.txt may label test.jpg
    splits = {str(split_named(key)): tree.stems(folder, "txt")[key][:1] for key in _SPLIT_KEYS if key in lists}
    splits = {split: names for split, names in splits.items() if not holds_labels(os.path.join(folder, names[0]))}
    problems = []
    for data_file in tree.files(folder, "data")[:1]:
        settings = {key.strip(): value.strip() for key, _, value in (x.partition("=") for x in read_lines(data_file))}
        for split, written in _splits(settings).items():
            if resolve(folder, written[0]):
                splits[split] = written
            else:
                problems.append(missing_split(data_file, split, written[0]))
    return Config(Classes(dict(enumerate(map(class_name, read_lines(path)))), path), splits, problems=problems)


def missing_split(source: str, split: str, written: str) -> Problem:
    return Problem("missing split", source, f"gives `{split}: {written}`, which does not exist")


def place_of(config: Config, written: str) -> str | None:
    """The folder or list that a config gives for a split."""
    source = config.classes.source
    folder = os.path.dirname(source)
    if _ROBOFLOW_PATH.fullmatch(written):
        # Roboflow means the folder inside. Anyone else who writes this means the one above, if that has labels.
        inside, above = os.path.normpath(os.path.join(folder, written[3:])), _as_written(folder, written, config.base)
        is_labelled = above and (mirror(above, "images", "labels") != above or any(Path(above).glob("*.txt")))
        if config.is_from_roboflow or not is_labelled:
            return inside if os.path.exists(inside) else above
    place = resolve(folder, written, config.base)
    if place and kind_of(source) == "yaml" and not _as_written(folder, written, config.base):
        logger.info(
            "%s gives %s, which does not exist, so %s is read.", source, os.path.join(config.base, written), place
        )
    return place


def resolve(folder: str, written: str, base: str = "") -> str | None:
    """A path as it is written, if that exists. One from another machine is looked for by its end, in `folder`."""
    parts = [part for part in written.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    tails = [parts[start:] for start in range(len(parts))]
    # To drop the component that names the split would find another split's files.
    inside = (os.path.join(folder, *tail) for tail in tails if split_of(tail) or not split_of(parts[-2:]))
    return _as_written(folder, written, base) or next(filter(os.path.exists, inside), None)


def _as_written(folder: str, written: str, base: str) -> str | None:
    """Ultralytics' `path` may also start from the folder that holds all data sets."""
    parts = [os.path.expanduser(part.replace("\\", "/")) for part in (base, written)]
    tops = [folder, os.path.dirname(folder)] if base.strip("./") else [folder]
    return next(filter(os.path.exists, (os.path.normpath(os.path.join(top, *parts)) for top in tops)), None)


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
    has_keypoints = True if "kpt_shape" in settings else False if settings.get("task") in ("segment", "obb") else None
    base = base if isinstance(base, str) and base not in _NULLS else ""
    classes = Classes(names, path, has_keypoints, settings.get("description") == MODEL_LABELLED)
    return Config(classes, _splits(settings), base, "roboflow" in settings)
