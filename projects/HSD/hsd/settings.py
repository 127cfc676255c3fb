"""How a setting is declared: once, with its config key, default, meaning and check.

A part of HSD takes its settings as a frozen dataclass whose fields are made by `setting`. The Detectron2 config, the
model file and the manual's tables all follow from those fields. A file that lacks a key is read with the default, so a
new setting's default must mean what HSD did before it had that setting.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from .errors import UserError


class Check(NamedTuple):
    holds: Callable[[Any], bool]
    demand: str


class Setting(NamedTuple):
    key: str
    default: Any
    meaning: str
    check: Check | None = None
    fitted: bool = False  # a run may take it from its data, so a trained model knows it better than a shipped config

    def read(self, values: Mapping[str, Any]) -> Any:
        value = copy.deepcopy(values.get(self.key, self.default))
        if self.check and not self.check.holds(value):
            raise UserError(f"{self.key} is {value!r}. {self.check.demand}.")
        return list(value) if isinstance(value, tuple) else value


def setting(key: str, default: Any, meaning: str, check: Check | None = None, *, fitted: bool = False) -> Any:
    """A dataclass field that is read from a config key."""
    declared = Setting(key, default, meaning, check, fitted)
    return dataclasses.field(default_factory=lambda: copy.deepcopy(default), metadata={"setting": declared})


def group(kind: type) -> Any:
    """A dataclass field that holds another dataclass of settings."""
    return dataclasses.field(default_factory=kind, metadata={"group": kind})


def declarations(kind: type) -> Iterator[Setting]:
    for field in dataclasses.fields(kind):
        if "group" in field.metadata:
            yield from declarations(field.metadata["group"])
        elif "setting" in field.metadata:
            yield field.metadata["setting"]


def from_settings[Kind](kind: type[Kind], values: Mapping[str, Any], **others: Any) -> Kind:
    """A dataclass of settings from values by dotted key, checked. `others` are its fields that are no settings."""
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        if "group" in field.metadata:
            others[field.name] = from_settings(field.metadata["group"], values)
        elif "setting" in field.metadata:
            others[field.name] = field.metadata["setting"].read(values)
    return kind(**others)


def to_settings(settings: Any) -> dict[str, Any]:
    """The inverse of `from_settings`."""
    values: dict[str, Any] = {}
    for field in dataclasses.fields(settings):
        if "group" in field.metadata:
            values |= to_settings(getattr(settings, field.name))
        elif "setting" in field.metadata:
            values[field.metadata["setting"].key] = getattr(settings, field.name)
    return values


def at_least(least: float) -> Check:
    return Check(lambda value: isinstance(value, int | float) and value >= least, f"It must be at least {least}")


def one_of(choices: Collection[Any]) -> Check:
    return Check(lambda value: value in list(choices), f"Choose from {list(choices)}")


def numbers(*lengths: int) -> Check:
    demand = f"It must be a list of {' or '.join(map(str, lengths))} numbers"
    return Check(lambda value: are_numbers(value) and len(value) in lengths, demand)


def are_numbers(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(entry, int | float) for entry in value)


SHARE = Check(lambda value: 0 <= value < 1, "It must be at least 0 and below 1")
TEXTS = Check(lambda values: all(isinstance(value, str) for value in values), "Put each entry in quotes")
