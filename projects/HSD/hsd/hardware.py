"""What this machine is good at."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from .cores import limit_opencv_threads, reuse_freed_memory, usable_cores
from .errors import UserError


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.partition(":")[0] not in ("cpu", "cuda"):
        raise UserError(f'The device is "auto", "cpu" or "cuda", not "{name}".')
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise UserError(f'The device is set to "{name}", but PyTorch sees no GPU here. Use "auto" or "cpu".')
    return torch.device(name)


def reduced_dtype(device: torch.device) -> torch.dtype:
    """The 16-bit type that `device` computes natively, or float32 where emulating one would be slower."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def prediction_dtype(precision: str, device: torch.device) -> torch.dtype:
    # Reduced precision is the default only where its cost in accuracy has been measured.
    is_reduced = precision == "half" or (precision == "auto" and device.type == "cpu")
    return reduced_dtype(device) if is_reduced else torch.float32


@contextmanager
def true_float32() -> Iterator[None]:
    """On a GPU, PyTorch's convolutions would round float32 to TF32, whose ten bits of mantissa are a half's."""
    backends = torch.backends.cudnn.conv, torch.backends.cuda.matmul  # type: ignore[attr-defined]
    before = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = "ieee"
    try:
        yield
    finally:
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision


def prepare_process() -> None:
    """Use no more threads than there are cores for, and keep freed memory."""
    if usable_cores() < torch.get_num_threads():
        torch.set_num_threads(usable_cores())
    limit_opencv_threads()
    reuse_freed_memory()
