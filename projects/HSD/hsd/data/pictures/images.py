"""The one image reader, and a probe that learns what it would give without decoding.

Whole JPEGs go through OpenCV, for speed. Everything else goes through Pillow, which notices truncation.
"""

from __future__ import annotations

import os
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np

from ...errors import UserError

if TYPE_CHECKING:
    from PIL import Image

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"})
MAX_PIXELS = 200_000_000

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF")
_TAIL_BYTES = 1024
_ORIENTATION_TAG = 0x0112
_JPEG_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)
_JPEG_EXIF_MARKER = 0xE1
_JPEG_SCAN_MARKER = 0xDA


class ImageTooLargeError(UserError):
    """An image past the size limit. Unlike a damaged one it is refused, not left out."""


class Probe(NamedTuple):
    """An image's size as displayed, and a fingerprint that identical files share and others rarely do."""

    width: int
    height: int
    fingerprint: int


class _Header(NamedTuple):
    width: int
    height: int
    orientation: int


def read_image(path: str | os.PathLike[str]) -> np.ndarray:
    """Decode an image as it is displayed: (H, W, 3) uint8, BGR."""
    import cv2

    with _opened(path) as stream:
        header = _jpeg_header(stream, _tail(stream), path)
        stream.seek(0)
        if header is None:
            return _decode_with_pillow(stream, path)
        pixels = cv2.imdecode(np.frombuffer(stream.read(), np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
        if pixels is None:
            raise ValueError("its JPEG data is damaged")
        return _upright(pixels, header.orientation)


def probe_image(path: str) -> Probe:
    """Measure an image from its header if its file is evidently whole, and by decoding it if not."""
    with _opened(path) as stream:
        tail = _tail(stream)
        length = stream.tell()
        header = _jpeg_header(stream, tail, path) or _other_header(stream, length, path)
    if header is None:
        height, width = read_image(path).shape[:2]
    else:
        width, height = (header.height, header.width) if _is_sideways(header.orientation) else header[:2]
    return Probe(width, height, zlib.crc32(tail) << 32 | length)


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    try:
        with open(path, "rb") as stream:
            yield stream
    except UserError:
        raise
    except (OSError, ValueError, SyntaxError, EOFError, struct.error) as error:  # Pillow raises each of them
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"{path} cannot be read as an image: {cause}. Replace or remove it.") from error


def _tail(stream: BinaryIO) -> bytes:
    stream.seek(max(0, stream.seek(0, os.SEEK_END) - _TAIL_BYTES))
    return stream.read(_TAIL_BYTES)


def _jpeg_header(stream: BinaryIO, tail: bytes, path: object) -> _Header | None:
    """The header of an ordinary JPEG that reaches its end marker; None for any other file."""
    stream.seek(0)
    if stream.read(2) != b"\xff\xd8" or not tail.endswith(b"\xff\xd9"):
        return None
    width = height = orientation = 0
    while True:
        lead, marker, length = struct.unpack(">BBH", stream.read(4).ljust(4, b"\0"))
        if lead != 0xFF or marker == 0xFF or length < 2:
            return None
        if marker == _JPEG_SCAN_MARKER:
            _require_size_within_limit(width, height, path)
            return _Header(width, height, orientation) if width and height else None
        if marker in _JPEG_FRAME_MARKERS:
            height, width = struct.unpack_from(">xHH", stream.read(length - 2))
        elif marker == _JPEG_EXIF_MARKER and not orientation:
            segment = stream.read(length - 2)
            orientation = _orientation(segment) if segment.startswith(b"Exif") else 0
        else:
            stream.seek(length - 2, os.SEEK_CUR)


def _other_header(stream: BinaryIO, length: int, path: object) -> _Header | None:
    """The header of a PNG whose checksums hold, or of a WebP or BMP as long as it declares; else None."""
    with _pillow_image(stream, path) as image:
        header = _Header(*image.size, _orientation(image.info.get("exif", b"")))
        if image.format == "PNG":
            image.verify()
            return header
        stream.seek(2)
        is_whole_bmp = image.format == "BMP" and int.from_bytes(stream.read(4), "little") == length
        return header if is_whole_bmp or image.format == "WEBP" else None  # a short WebP does not open


@contextmanager
def _pillow_image(stream: BinaryIO, path: object) -> Iterator[Image.Image]:
    from PIL import Image, UnidentifiedImageError

    Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit is lower than ours
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(stream, formats=_PILLOW_FORMATS) as image:
            _require_size_within_limit(*image.size, path)
            yield image
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except UnidentifiedImageError as error:
        raise ValueError(f"it is none of {', '.join(_PILLOW_FORMATS)}") from error


def _decode_with_pillow(stream: BinaryIO, path: object) -> np.ndarray:
    import cv2

    with _pillow_image(stream, path) as image:
        orientation = _orientation(image.info.get("exif", b""))  # a TIFF has none here: Pillow turns it itself
        if image.mode.startswith("I"):  # 16-bit grey, which Pillow's conversion would clip to white
            rgb = np.dstack([(np.asarray(image) >> 8).clip(0, 255).astype(np.uint8)] * 3)
        elif image.mode == "F":
            raise ValueError("its pixels are floating-point numbers, not 8- or 16-bit ones")
        else:
            rgb = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    return _upright(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), orientation)


def _orientation(exif: bytes) -> int:
    """The EXIF orientation, 1 to 8. Like a viewer, it takes damaged metadata as upright."""
    if not exif:
        return 1
    from PIL import Image

    tags = Image.Exif()
    try:
        with warnings.catch_warnings(action="ignore"):
            tags.load(exif)
            value = tags.get(_ORIENTATION_TAG, 1)
    except (SyntaxError, ValueError, struct.error):
        return 1
    return value if value in range(1, 9) else 1


def _is_sideways(orientation: int) -> bool:
    return orientation >= 5


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    import cv2

    if _is_sideways(orientation):
        pixels = cv2.transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip is None else cv2.flip(pixels, flip)


def _require_size_within_limit(width: int, height: int, path: object) -> None:
    if width * height > MAX_PIXELS:
        raise _too_large(path)


def _too_large(path: object) -> ImageTooLargeError:
    return ImageTooLargeError(
        f"{path} is larger than the limit of {MAX_PIXELS // 10**6} megapixels. Scale it down or cut it into tiles."
    )
