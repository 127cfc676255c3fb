"""PyTorch's file format from before 1.6, which the HSD authors' checkpoints have.

Since 2.16, PyTorch opens it only by trusting it. This reader makes dictionaries and tensors, and calls nothing else.
The file is five pickles (a magic number, a version, the system, the contents, the storages' keys) and the storages.
"""

from __future__ import annotations

import os
import pickle
from collections import OrderedDict
from typing import Any, BinaryIO

import torch

MAGIC = pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)
STORAGE_TYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


def read_legacy_checkpoint(stream: BinaryIO) -> Any:
    """Raises `EOFError` if the file is cut short, and `pickle.UnpicklingError` if it holds other objects."""
    *_, reader, keys = (_Reader(stream) for _ in range(5))
    for key in keys.contents:
        storage = reader.storages[key]
        stream.seek(8, os.SEEK_CUR)  # the storage's length, which the contents gave too
        if stream.readinto(storage.view(torch.uint8).numpy()) != storage.nbytes:  # type: ignore[attr-defined]
            raise EOFError
    return reader.contents


class _Reader(pickle.Unpickler):
    """Reads one pickle. Its tensors are views of `storages`, which are yet to be filled."""

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(stream, encoding="utf-8")
        self.storages: dict[str, torch.Tensor] = {}
        self.room = os.fstat(stream.fileno()).st_size
        self.contents = self.load()

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda storage, offset, size, stride, *_: torch.as_strided(storage, size, stride, offset)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch" | "torch.cuda", _ if name in STORAGE_TYPES:
                return STORAGE_TYPES[name]
        raise pickle.UnpicklingError(f"Unsupported global: {module}.{name}")

    def persistent_load(self, reference: Any) -> torch.Tensor:
        _, dtype, key, _, length, view = reference
        if key not in self.storages:
            self.room -= length * dtype.itemsize
            if self.room < 0:
                raise EOFError
            self.storages[key] = torch.zeros(length, dtype=dtype)
        if view is not None:
            raise ValueError("it has a view of a storage, as only PyTorch before 0.4 wrote")
        return self.storages[key]
