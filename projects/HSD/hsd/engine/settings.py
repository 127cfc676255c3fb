"""Reads a config safely, and remembers which keys the user set, since those win over every automatic choice."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import CfgNode, get_cfg

from ..errors import UserError
from ..hardware import choose_device
from .config import add_hsd_config

DEFAULT_CONFIGS = {"cpu": "HSD-N", "cuda": "HSD-M"}
SHIPPED = Path(str(resources.files("hsd.configs")))
MAX_BASE_DEPTH = 20


@dataclass
class Settings:
    """A config, and where its values came from.

    Attributes:
        name: the config file's stem, or None if the default was used.
        explicit: the keys set on the command line or in a file of the user's own.
    """

    cfg: CfgNode
    name: str | None = None
    explicit: set[str] = field(default_factory=set)

    def __getitem__(self, key: str) -> Any:
        return get_key(self.cfg, key)

    def choose(self, key: str, value: Any) -> bool:
        """Set a key unless the user has, and tell whether that happened."""
        if key not in self.explicit:
            set_key(self.cfg, key, value, "the stored settings")
        return key not in self.explicit


def load_settings(config: str | Path | None = None, options: Sequence[Any] = ()) -> Settings:
    """Merge a config file or shipped name, its bases, and KEY VALUE pairs."""
    if len(options) % 2:
        raise UserError(f"Config options come in KEY VALUE pairs, after every --flag, but these do not: {options}")
    overrides = dict(zip(options[::2], options[1::2], strict=True))
    cfg = _default_cfg()
    path = find_config(config or default_config(overrides.get("MODEL.DEVICE", cfg.MODEL.DEVICE)))
    settings = Settings(cfg, path.stem if config else None)
    for source, values in _read_with_bases(path):
        for key, value in values.items():
            set_key(cfg, key, value, str(source))
        if not _is_shipped(source):
            settings.explicit.update(values)
    for key, value in overrides.items():
        set_key(cfg, key, value, "the command line")
        settings.explicit.add(key)
    return settings


def default_config(device: str) -> str:
    return DEFAULT_CONFIGS[choose_device(device).type]


def with_defaults(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Complete the keys that a file holds. A key that is newer than the file had its default's meaning there."""
    return flatten(_default_cfg()) | dict(stored)


def _default_cfg() -> CfgNode:
    cfg = get_cfg()
    add_hsd_config(cfg)
    return cfg


def find_config(name: str | Path) -> Path:
    """A file, or a shipped config by a name such as HSD-VGG16-320 or released/HSD-R101-512."""
    shipped = {str(path.relative_to(SHIPPED).with_suffix("")): path for path in SHIPPED.rglob("*.yaml")}
    short = str(name).removeprefix("configs/").removesuffix(".yaml")
    if Path(name).is_file():
        return Path(name)
    if short not in shipped:
        raise UserError(f"{name} is neither a file nor a shipped config. These are: {', '.join(sorted(shipped))}.")
    return shipped[short]


def get_key(cfg: CfgNode, key: str) -> Any:
    return reduce(lambda node, name: node[name], key.split("."), cfg)


def set_key(cfg: CfgNode, key: str, value: Any, source: str) -> None:
    """Set a key to a value of its type. Unlike Detectron2, take 1 for 1.0, `true` for True and 2024 for "2024"."""
    known = flatten(cfg)
    if key not in known:
        guesses = difflib.get_close_matches(str(key).upper(), known, n=1)
        hint = f"Did you mean {guesses[0]}?" if guesses else "Remove it."
        raise UserError(f"{key} in {source} is not a config key. {hint}")
    kind = type(known[key])
    if isinstance(value, str) and kind is not str:
        value = {"true": True, "false": False}.get(value.lower(), CfgNode._decode_cfg_value(value))
    if (kind, type(value)) in ((float, int), (str, int), (list, tuple), (tuple, list)):
        value = kind(value)
    if type(value) is not kind and known[key] is not None:
        raise UserError(f"{key} in {source} is {value!r}. It takes a {kind.__name__}, such as {known[key]!r}.")
    *parents, name = key.split(".")
    reduce(CfgNode.__getitem__, parents, cfg)[name] = value


def is_list_of_numbers(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(entry, int | float) for entry in value)


def flatten(node: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys to dotted ones."""
    flat: dict[str, Any] = {}
    for name, value in node.items():
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
    return flat


class _ConfigLoader(yaml.SafeLoader):
    """Refuses aliases of nested values, with which a few lines can expand to gigabytes."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias = self.check_event(yaml.AliasEvent)
        node = super().compose_node(parent, index)
        if is_alias and node is not None and _is_nested(node):
            raise yaml.YAMLError("an alias may stand only for a value or a flat list")
        return node


def _is_nested(node: yaml.Node) -> bool:
    return isinstance(node, yaml.CollectionNode) and not all(isinstance(item, yaml.ScalarNode) for item in node.value)


def _read_with_bases(path: Path, depth: int = 0) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each file's own keys, bases first."""
    try:
        values = yaml.load(path.read_bytes(), _ConfigLoader)
    except (OSError, yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} cannot be read as a config, which is plain YAML: {error}") from error
    if not isinstance(values, dict) or depth > MAX_BASE_DEPTH:
        raise UserError(f"{path} is not a config: it must map keys to values, and not be its own _BASE_.")
    bases = values.pop("_BASE_", [])
    for base in map(str, bases if isinstance(bases, list) else [bases]):
        beside = path.parent / Path(base).expanduser()
        yield from _read_with_bases(beside if beside.is_file() else find_config(base), depth + 1)
    yield path, flatten(values)


def _is_shipped(path: Path) -> bool:
    """By content, so that a clone's configs count beside an installed wheel, and an edited copy does not."""
    return any(twin.read_bytes() == path.read_bytes() for twin in SHIPPED.rglob("*.yaml") if twin.name == path.name)
