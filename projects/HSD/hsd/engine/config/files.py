"""Config files: plain YAML with Detectron2's `_BASE_`, and which of them are HSD's own."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ...errors import UserError
from ...inference.model_file.migration import upgrade_config

SHIPPED = Path(str(resources.files("hsd.configs")))
# A user's file may lie in the same folder, or be a shipped one that was edited, so these are known by their contents.
DIGESTS = SHIPPED / "digests.json"
MAX_BASE_DEPTH = 20


class ConfigFile(NamedTuple):
    path: Path
    values: dict[str, Any]  # its own, by dotted key
    shipped_as: str | None  # its name, if it is a shipped config with its values unchanged


def find_config(name: str | Path) -> Path:
    """A file, or a shipped config by a name such as HSD-VGG16-320 or released/HSD-R101-512."""
    if Path(name).is_file():
        return Path(name)
    shipped = SHIPPED / f"{str(name).removeprefix('configs/').removesuffix('.yaml')}.yaml"
    if not shipped.is_file():
        raise UserError(f"{name} is neither a file nor a shipped config. These are: {', '.join(_digests())}.")
    return shipped


def read_with_bases(path: Path, depth: int = 0) -> Iterator[ConfigFile]:
    """Bases first. Unlike Detectron2, this never runs Python that a file holds."""
    values = read_yaml(path)
    if depth > MAX_BASE_DEPTH:
        raise UserError(f"{path} is not a config: it must not be its own _BASE_.")
    own = path.stem, digest(values)
    shipped_as = next((name for name, known in _digests().items() if (Path(name).name, known) == own), None)
    bases = values.pop("_BASE_", [])
    for base in map(str, bases if isinstance(bases, list) else [bases]):
        beside = path.parent / Path(base).expanduser()
        yield from read_with_bases(beside if beside.is_file() else find_config(base), depth + 1)
    yield ConfigFile(path, upgrade_config(values), shipped_as)


def read_yaml(path: Path) -> dict[str, Any]:
    """One file's values, by dotted key."""
    try:
        values = yaml.load(path.read_bytes(), _ConfigLoader)
    except (OSError, yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} cannot be read as a config, which is plain YAML: {error}") from error
    if not isinstance(values, dict):
        raise UserError(f"{path} is not a config: it must map keys to values.")
    return flatten(values)


def digest(values: dict[str, Any]) -> str:
    return hashlib.blake2b(repr(sorted(values.items())).encode(), digest_size=6).hexdigest()


@cache
def _digests() -> dict[str, str]:
    return json.loads(DIGESTS.read_bytes())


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
