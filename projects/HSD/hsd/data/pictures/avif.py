"""AVIF, which neither conda-forge's Pillow nor OpenCV's wheel for Windows reads."""

from __future__ import annotations

import re

import imagecodecs
import numpy as np

# The EXIF orientation for each number of quarter turns to the left, then with no mirror, top to bottom, left to right.
_ORIENTATIONS = ((1, 4, 2), (8, 5, 7), (3, 2, 4), (6, 7, 5))


def header(data: bytes) -> tuple[int, int, int]:
    """The stored width and height, and the orientation as EXIF would give it, which the decoder does not apply."""
    height, width = imagecodecs.avif_info(data, index=0)["shape"][:2]
    turns, mirror = (re.search(b"\0\0\0\x09" + box + b"(.)", data, re.DOTALL) for box in (b"irot", b"imir"))
    return width, height, _ORIENTATIONS[turns[1][0] & 3 if turns else 0][1 + (mirror[1][0] & 1) if mirror else 0]


def pixels(data: bytes) -> np.ndarray:
    """(H, W, C) grey or BGR, and alpha if it has one. Ten and twelve bits are spread over sixteen."""
    decoded = np.atleast_3d(imagecodecs.avif_decode(data, index=0))
    if (bits := imagecodecs.avif_info(data, index=0)["bitspersample"]) > 8:
        decoded = decoded << (16 - bits) | decoded >> (2 * bits - 16)
    return decoded[..., [2, 1, 0, 3][: decoded.shape[2]]] if decoded.shape[2] >= 3 else decoded
