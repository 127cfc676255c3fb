"""A Detectron2 config that tells the user's own values from defaults, since a run may choose only the latter."""

from __future__ import annotations

import copy
import difflib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from ...errors import UserError
from .files import find_config, flatten, read_with_bases


class Config(CfgNode):
    """A key is *given* once it is assigned, or merged from a list or from any file but an unchanged shipped config."""

    @classmethod
    def adopt(cls, node: CfgNode) -> None:
        """Make a node one of these in place, as Detectron2's `add_..._config(cfg)` convention demands."""
        object.__setattr__(node, "__class__", cls)
        for child in node.values():
            if isinstance(child, CfgNode):
                cls.adopt(child)

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        _given_names(self).add(name)

    def __reduce__(self) -> tuple[Any, ...]:
        # Copying a dict sets its items one by one, which would make them all given.
        return _restored, (dict(self), vars(self))

    def given(self) -> dict[str, Any]:
        """The user's own values, by dotted key."""
        return {key: value for key, value in flatten(self).items() if self.is_given(key)}

    def is_given(self, key: str) -> bool:
        node, name = self._locate(key)
        return name in node and (not isinstance(node, Config) or name in _given_names(node))

    def suggest(self, values: Mapping[str, Any]) -> Config:
        """A frozen copy that has these values wherever the user has given none."""
        return self._copy_with({key: value for key, value in values.items() if not self.is_given(key)}, given=False)

    def insist(self, values: Mapping[str, Any]) -> Config:
        """A frozen copy in which these values count as given."""
        return self._copy_with(values, given=True)

    def leave_open(self, keys: Iterable[str]) -> Config:
        """A frozen copy in which these keys do not count as given."""
        values = flatten(self)
        return self._copy_with({key: values[key] for key in keys}, given=False)

    def assign(self, values: Mapping[str, Any], given: bool) -> None:
        """Set dotted keys in place, new ones too."""
        for key, value in values.items():
            node = self
            *parents, name = key.split(".")
            for parent in parents:
                node = node[parent] if parent in node else node.setdefault(parent, Config())
            node[name] = copy.deepcopy(value)
            if not given:
                _given_names(node).discard(name)

    def merge_from_file(self, cfg_filename: str | Path, allow_unsafe: bool = False) -> None:
        """Also takes the name of a shipped config, here and as a `_BASE_`."""
        if allow_unsafe:
            super().merge_from_file(str(cfg_filename), allow_unsafe)
            return
        for file in read_with_bases(find_config(cfg_filename)):
            self.assign(self._typed(file.values, str(file.path)), given=file.shipped_as is None)
            if file.shipped_as and not file.shipped_as.startswith("base/"):
                self.assign({"MODEL.HSD.RECIPE": file.shipped_as}, given=False)

    def merge_from_list(self, cfg_list: Sequence[Any]) -> None:
        if len(cfg_list) % 2:
            raise UserError(f"Config options come in KEY VALUE pairs, after every --flag, but these do not: {cfg_list}")
        self.assign(self._typed(dict(zip(cfg_list[::2], cfg_list[1::2], strict=True)), "the options"), given=True)

    def _typed(self, values: Mapping[str, Any], source: str) -> dict[str, Any]:
        """Values in their keys' types. Unlike Detectron2, take 1 for 1.0, `true` for True and 2024 for "2024"."""
        known, typed = flatten(self), {}
        for key, value in values.items():
            if key not in known and not self._locate(key)[0].is_new_allowed():
                guesses = difflib.get_close_matches(key.upper(), known, n=1)
                hint = f"Did you mean {guesses[0]}?" if guesses else "Remove it."
                raise UserError(f"{key} in {source} is not a config key. {hint}")
            kind: type = type(known.get(key))
            if isinstance(value, str) and kind is not str:
                value = {"true": True, "false": False}.get(value.lower(), self._decode_cfg_value(value))
            if (kind, type(value)) in ((float, int), (str, int), (list, tuple), (tuple, list)):
                value = kind(value)
            is_optional = known.get(key) is None or (value is None and key == "SOLVER.WEIGHT_DECAY_BIAS")
            if type(value) is not kind and not is_optional:
                raise UserError(f"{key} in {source} is {value!r}. It takes a {kind.__name__}, such as {known[key]!r}.")
            typed[key] = value
        return typed

    def _locate(self, key: str) -> tuple[CfgNode, str]:
        """The deepest node on a key's way, and the rest of the key."""
        node, rest = self, key
        while isinstance(child := node.get(rest.partition(".")[0]), CfgNode) and "." in rest:
            node, rest = child, rest.partition(".")[2]
        return node, rest

    def _copy_with(self, values: Mapping[str, Any], given: bool) -> Config:
        cfg = self.clone()
        cfg.assign(values, given)
        cfg.freeze()
        return cfg


def as_config(cfg: CfgNode) -> Config:
    """All values of a plain node, such as one made from a dump, count as given."""
    if isinstance(cfg, Config):
        return cfg
    if "HSD" not in cfg.MODEL:
        raise UserError("The config lacks HSD's keys. Call hsd.add_hsd_config(cfg) before merging a file into it.")
    return Config().insist(flatten(cfg))


def _given_names(node: CfgNode) -> set[str]:
    return vars(node).setdefault("__given__", set())


def _restored(items: dict[str, Any], attributes: dict[str, Any]) -> Config:
    node = Config()
    dict.update(node, items)
    node.__dict__.update(attributes)
    return node
