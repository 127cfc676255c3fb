"""Opens any PyTorch file without running code from it, or says why it cannot be opened."""

from __future__ import annotations

import pickle
import warnings
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import torch

from ...errors import DamagedFileError, UserError
from ...files import open_model
from .old_pytorch import MAGIC, read_legacy_checkpoint

ZIP_START = b"PK\x03\x04"
USE_OURS = "Use a file that `hsd train` or `hsd convert` wrote."


def read_checkpoint(path: Path) -> dict[str, Any]:
    with open_model(path) as stream, warnings.catch_warnings(action="ignore"):
        start = stream.read(len(MAGIC))
        stream.seek(0)
        if start != MAGIC and not start.startswith(ZIP_START):
            if zipfile.is_zipfile(stream) or not any(start):
                raise DamagedFileError(f"{path} is damaged at its start. Copy it again.")
            raise UserError(f"{path} is not a PyTorch file, nor does its name end in .onnx. {USE_OURS}")
        try:
            contents = read_legacy_checkpoint(stream) if start == MAGIC else _read_archive(stream, path)
        except UserError:
            raise
        except Exception as error:  # unexpected bytes surface as almost any type
            if isinstance(error, EOFError) or "truncated" in str(error):
                raise DamagedFileError(f"{path} is cut short. Copy it again.") from error
            if isinstance(error, pickle.UnpicklingError):
                raise UserError(f"{path} holds Python objects that are not safe to load. {USE_OURS}") from error
            raise UserError(f"{path} cannot be read as a PyTorch checkpoint: {error}. {USE_OURS}") from error
    if not isinstance(contents, dict):
        raise UserError(f"{path} is a PyTorch file, but not a model. {USE_OURS}")
    return contents


def _read_archive(stream: BinaryIO, path: Path) -> Any:
    """PyTorch writes a checksum for each tensor, and never reads it."""
    if not zipfile.is_zipfile(stream):
        raise EOFError  # an archive's table of contents comes last
    try:
        is_whole = zipfile.ZipFile(stream).testzip() is None
    except Exception:  # the damage is in that table
        is_whole = False
    if not is_whole:
        raise DamagedFileError(f"{path} is damaged: its contents do not match their checksums. Copy it again.")
    stream.seek(0)
    return torch.load(stream, map_location="cpu", weights_only=True)
