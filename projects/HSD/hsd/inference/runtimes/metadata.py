"""What an exported file says about itself. Each entry is JSON."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from ...errors import DamagedFileError, UserError
from ...resizing import Resizing

EXPORT_VERSION = 2
VERSION_KEY = "hsd_export_version"
LEAST_SCORE = "least_score"  # a constant in the graph, and `Network.detect`'s argument; older files lack it


@dataclass(frozen=True)
class Metadata:
    """The defaults are what files of version 1 mean where they lack an entry."""

    hsd_export_version: int
    names: list[str]
    thresholds: list[float] | None
    tiling: dict[str, int] | None
    input_size: list[int] | None = None
    first_size: list[int] | None = None  # the most that the first of two resizes leaves
    keep_aspect: bool = False
    precision: str = "auto"  # the one that the export's check passed in
    trained_on: str | None = None
    checksum: dict[str, int] | None = None  # of the bytes before the metadata, so that thresholds can still be edited

    @property
    def resizing(self) -> Resizing | None:
        return Resizing(self.input_size, self.keep_aspect, bool(self.first_size)) if self.input_size else None

    def encode(self) -> dict[str, str]:
        return {key: json.dumps(value) for key, value in asdict(self).items()}

    @classmethod
    def decode(cls, stored: Mapping[str, str], contents: bytes, path: Path) -> Metadata:
        """From the metadata of the file at `path`, whose `contents` are checked against it."""
        if VERSION_KEY not in stored:
            raise UserError(f"{path} is an ONNX file, but was not written by `hsd export`. Export the model again.")
        damaged = DamagedFileError(
            f"{path} is damaged, or another tool has rewritten it: it does not match its checksum. Copy it again."
        )
        try:
            if (version := json.loads(stored[VERSION_KEY])) > EXPORT_VERSION:
                raise UserError(f"{path} was exported by a newer HSD, in version {version}. Upgrade HSD.")
            keys = [field.name for field in fields(cls) if field.name in stored or version > 1]
            metadata = cls(**{key: json.loads(stored[key]) for key in keys})
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise damaged from error
        if metadata.checksum and metadata.checksum != checksum(memoryview(contents)[: metadata.checksum["bytes"]]):
            raise damaged
        return metadata


def checksum(contents: bytes | memoryview) -> dict[str, int]:
    return {"bytes": len(contents), "crc32": zlib.crc32(contents)}
