"""The names that a picture's file may have, when its labels were made on a server."""

from __future__ import annotations

import base64
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote

from .text import plain
from .tree import Tree, stem_key

_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}(-|__)(?=.)")  # Label Studio's


def path_in(name: str) -> str:
    """The path that a name or web address gives, with forward slashes."""
    name = name.replace("\\", "/")
    if "%" in name:
        name = re.sub("(?i)%2F|%5C", "/", name)
    if "?" not in name or not (name.startswith("/") or "://" in name):
        return name
    # Label Studio serves a local file as ?d=PATH, and one in cloud storage as ?fileuri=BASE64.
    if local := re.search(r"[?&]d=([^&]+)", name):
        return local[1]
    if stored := re.search(r"[?&]fileuri=([^&]+)", name):
        with suppress(ValueError):
            return base64.urlsafe_b64decode(unquote(stored[1])).decode()
    return name.partition("?")[0]


def other_spellings(tree: Tree, names: Sequence[str]) -> dict[str, str]:
    """For names that are percent-encoded, oddly typed or changed by an upload, the `stem_key` that each had before.

    A key that two names could mean goes to neither, lest one picture get another's labels.
    """
    before = {name: was for name in names if (was := unquote(plain(name))) != name or _UPLOAD_PREFIX.match(name)}
    if not before:
        return {}
    keys = {}
    for name, decoded in before.items():
        key = stem_key(decoded)
        if key not in tree.image_keys and (prefix := _UPLOAD_PREFIX.match(key)):
            key = key[prefix.end() :]
            key = key if key in tree.image_keys else _uploads(tree).get(key, key)
        keys[name] = key
    meanings = {(key, stem_key(plain(name))) for name, key in keys.items()}
    claims = Counter(key for key, _ in meanings | {(key, key) for key in map(stem_key, names)})
    return {name: key for name, key in keys.items() if claims[key] == 1}


@lru_cache(maxsize=1)
def _uploads(tree: Tree) -> dict[str, str]:
    """Each picture's key, under what an upload makes of it: no spaces, and no punctuation."""
    return {re.sub(r"[^-\w.]", "", key.replace(" ", "_")): key for key in sorted(tree.image_keys)}
