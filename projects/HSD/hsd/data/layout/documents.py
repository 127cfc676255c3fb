"""JSON and XML label files: a glance at one, and parsing it within the limits that every format shares."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from lxml import etree

from ...errors import UserError
from .text import opened, read_bytes
from .tree import kind_of

MAX_DEPTH = 32
MAX_IMAGE_LABEL_BYTES = 16 << 20  # a file that labels a whole data set has no limit

Json = dict[str, Any]
type Element = etree._Element

_GLANCE_BYTES = 1 << 16
_BYTE_ORDER_MARKS = b"\xef\xbb\xbf\xff\xfe"
_XML_OPTIONS = {"resolve_entities": False, "no_network": True, "remove_comments": True, "remove_pis": True}
_TOO_DEEP = etree.XPath(f"boolean({'/'.join('*' * MAX_DEPTH)})")


class Glance:
    """The start of a file, which is enough to tell what wrote it, even if it is large, damaged or in UTF-16."""

    def __init__(self, path: str) -> None:
        self.path, self.kind = path, kind_of(path)
        self.head = read_bytes(path, _GLANCE_BYTES).replace(b"\0", b"").lstrip(_BYTE_ORDER_MARKS).lstrip()
        self.is_list = self.head.startswith(b"[")

    @cached_property
    def keys(self) -> set[str]:
        """The keys of JSON objects, at any depth."""
        return {key.decode() for key in set(re.findall(rb'"([\w-]{1,40})"\s*:', self.head))}

    @cached_property
    def lines(self) -> list[str]:
        """The first lines, with a stand-in for whatever is not UTF-8."""
        return self.head.decode(errors="replace").splitlines()[:50]

    def has(self, *keys: str) -> bool:
        return self.keys.issuperset(keys)


def require_size_within_limit(size: int, path: str) -> None:
    if size > MAX_IMAGE_LABEL_BYTES:
        raise UserError(
            f"{path} is over {MAX_IMAGE_LABEL_BYTES >> 20} MB, too large for one image's labels. Move it elsewhere."
        )


@contextmanager
def expecting(format_name: str, path: str) -> Iterator[None]:
    """Name the file when a reader trips over a field that is missing or of another type."""
    try:
        yield
    except UserError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"the field {error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise UserError(f"{path} is not in {format_name}'s format: {cause}. Correct it or export it again.") from error


def parse_json(path: str, text: bytes | str | None = None, object_hook: Callable[[Json], Json] | None = None) -> Any:
    """The JSON in a file, or in `text` that was taken from it."""
    text = read_bytes(path) if text is None else text
    try:
        return json.loads(text, object_hook=object_hook)
    except RecursionError as error:
        raise UserError(f"{path} is nested too deeply to be labels. Export it again.") from error
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is not valid JSON: {error}. Correct it or export it again, as UTF-8.") from error


def parse_xml(path: str) -> Element:
    """One image's XML file, with its tags in lower case and without namespaces."""
    with _xml_stream(path) as stream:
        require_size_within_limit(os.path.getsize(path), path)
        root = _checked(etree.fromstring(stream.read(), etree.XMLParser(**_XML_OPTIONS)), path)
    for element in root.iter(etree.Element):
        if not (tag := element.tag).islower() or "}" in tag:
            element.tag = tag.rpartition("}")[2].lower()
    return root


def stream_xml(path: str, *tags: str) -> Iterator[Element]:
    """The root's children that have these tags. Each is dropped after its turn, so a file of any size fits."""
    with _xml_stream(path) as stream:
        parser = etree.iterparse(stream, tag=tags, **_XML_OPTIONS)
        for _, element in parser:
            root = element.getparent()
            if root is not None and root.getparent() is None:
                _checked(root, path, element)
                yield element
                element.clear()
                while element.getprevious() is not None:
                    del root[0]
        _checked(parser.root, path)


@contextmanager
def _xml_stream(path: str) -> Iterator[Any]:
    with opened(path) as stream:
        start = stream.peek()
        if b"<!ENTITY" in start:
            raise _has_entities(path)
        if blank := re.match(rb"(\xef\xbb\xbf)?\s+", start):  # which XML forbids before its declaration
            stream.seek(blank.end())
        try:
            yield stream
        except etree.XMLSyntaxError as error:
            if "depth" in error.msg:
                raise _too_deep(path) from error
            raise UserError(
                f"{path} is not valid XML: {error.msg}. Correct it, and save it as UTF-8 or in the encoding that its "
                "first line declares."
            ) from error


def _checked(root: Element, path: str, part: Element | None = None) -> Element:
    definitions = root.getroottree().docinfo.internalDTD
    if definitions is not None and definitions.entities():
        raise _has_entities(path)
    if _TOO_DEEP(root if part is None else part):
        raise _too_deep(path)
    return root


def _has_entities(path: str) -> UserError:
    return UserError(f"{path} declares XML entities, which are not accepted. Remove its DOCTYPE.")


def _too_deep(path: str) -> UserError:
    return UserError(f"{path} is nested more than {MAX_DEPTH} levels deep, which no labels are. Export it again.")
