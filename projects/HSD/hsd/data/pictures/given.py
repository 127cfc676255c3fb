"""Pictures as a program holds them: paths, arrays and Pillow's."""

from __future__ import annotations

import os

import numpy as np
from PIL import Image

from ...errors import UserError
from .addresses import Address
from .images import read_image, read_pillow
from .tones import as_bgr

type Picture = str | os.PathLike[str] | np.ndarray | Image.Image


def as_image(picture: Picture) -> np.ndarray:
    """(H, W, 3) uint8 BGR. An address is refused: a service may be passing on what its client sent."""
    if isinstance(picture, str) and Address.is_one(picture):
        raise UserError(f"{Address(picture)} is an address, not a picture. Read it with detector.stream(address).")
    if isinstance(picture, str | os.PathLike):
        return read_image(os.fspath(picture))
    if isinstance(picture, Image.Image):
        return read_pillow(picture)
    if not isinstance(picture, np.ndarray):
        raise UserError(f"A picture is a path, a PIL picture or a BGR array, not {type(picture).__name__}.")
    return as_bgr(picture)


def to_pillow(image: np.ndarray) -> Image.Image:
    """From (H, W, 3) uint8 BGR."""
    return Image.fromarray(np.ascontiguousarray(image[..., ::-1]))
