"""The one image reader, and a probe that learns what it would give without decoding.

Whole JPEGs go through OpenCV, for speed. Other 8-bit pictures go through Pillow, which notices truncation. Deep ones
go to libraries that keep all their bits. Each library is imported by the first file that needs it.
"""

from __future__ import annotations

import os
import struct
import warnings
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np

from ...errors import UserError
from .tones import as_bgr

if TYPE_CHECKING:
    from PIL import Image, ImageFile

TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".avif", ".ppm", ".pgm"}) | TIFF_SUFFIXES
MAX_PIXELS = 200_000_000

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# The decoders raise each of these for a damaged file.
_DAMAGE = (
    *(OSError, ValueError, SyntaxError, EOFError, struct.error),
    *(RuntimeError, LookupError, TypeError, ArithmeticError, MemoryError),
)
_HEAD_BYTES = 64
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
    """Decode an image, or the first page of several, as it is displayed: (H, W, 3) uint8, BGR."""
    with closing(read_pages(path)) as pages:
        return next(pages)


def read_pages(path: str | os.PathLike[str]) -> Generator[np.ndarray]:
    """Each page of a TIFF, or the one picture of any other file, as `read_image` gives it."""
    import cv2

    with _opened(path) as stream:
        head = stream.read(_HEAD_BYTES)
        if header := _jpeg_header(stream, _tail(stream), path):
            yield _upright(_decode_with_opencv(stream, cv2.IMREAD_COLOR), header.orientation)
        elif head.startswith(_TIFF_STARTS):
            yield from _tiff_pages(stream, path)
        elif _is_avif(head):
            yield _decode_avif(stream, path)
        else:
            yield _decode_other(stream, path)


def read_pillow(image: Image.Image) -> np.ndarray:
    """What `read_image` gives for the file that Pillow opened."""
    try:
        _require_size_within_limit(*image.size, "The PIL picture")
        is_deep = image.mode.startswith(("I", "F"))
        pixels = as_bgr(np.asarray(image)) if is_deep else _decode_with_pillow(image)
    except UserError:
        raise
    except _DAMAGE as error:
        raise UserError(f"The PIL picture cannot be read: {error}. Replace it.") from error
    return _upright(pixels, _orientation(image.info.get("exif", b"")))


def read_grey(path: str, least_side: int) -> np.ndarray:
    """(h, w) uint8, for a glance. A JPEG is decoded at down to an eighth of its size, if that leaves `least_side`."""
    import cv2

    with _opened(path) as stream:
        if header := _jpeg_header(stream, _tail(stream), path):
            flags = {
                2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
                4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
                8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
            }
            fitting = [flag for factor, flag in flags.items() if min(header[:2]) >= factor * least_side]
            return _upright(_decode_with_opencv(stream, [cv2.IMREAD_GRAYSCALE, *fitting][-1]), header.orientation)
    return cv2.cvtColor(read_image(path), cv2.COLOR_BGR2GRAY)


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
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or str(error) or "it is damaged"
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
    stream.seek(0)
    head = stream.read(_HEAD_BYTES)
    if head.startswith(_TIFF_STARTS) or _is_avif(head):
        return None
    with _pillow_image(stream, path) as image:
        header = _Header(*image.size, _orientation(image.info.get("exif", b"")))
        if image.format == "PNG":
            image.verify()
            return header
        stream.seek(2)
        is_whole_bmp = image.format == "BMP" and int.from_bytes(stream.read(4), "little") == length
        return header if is_whole_bmp or image.format == "WEBP" else None  # a short WebP does not open


def _is_avif(head: bytes) -> bool:
    return head[4:8] == b"ftyp" and (b"avif" in head or b"avis" in head)


def _pillow_image(stream: BinaryIO, path: object) -> ImageFile.ImageFile:
    from PIL import Image, UnidentifiedImageError

    Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit is lower than ours
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(stream, formats=_PILLOW_FORMATS)
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except UnidentifiedImageError as error:
        raise ValueError(f"it is none of AVIF, {', '.join(_PILLOW_FORMATS)}") from error
    _require_size_within_limit(*image.size, path)
    return image


def _decode_with_opencv(stream: BinaryIO, flags: int) -> np.ndarray:
    import cv2

    stream.seek(0)
    pixels = cv2.imdecode(np.frombuffer(stream.read(), np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels is None:
        raise ValueError("its data is damaged")
    return pixels


def _decode_with_pillow(image: Image.Image) -> np.ndarray:
    import cv2

    with warnings.catch_warnings(action="ignore"):
        mode = "RGBA" if image.has_transparency_data else "RGB"
        pixels = np.asarray(image if image.mode == mode else image.convert(mode))
    if mode == "RGBA" and cv2.extractChannel(pixels, 3).min() < 255:
        return as_bgr(cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGRA))
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)  # which also drops an opaque alpha


def _decode_other(stream: BinaryIO, path: object) -> np.ndarray:
    import cv2

    with _pillow_image(stream, path) as image:
        orientation = _orientation(image.info.get("exif", b""))
        if not _is_deep(image):
            return _upright(_decode_with_pillow(image), orientation)
        image.verify()  # or libpng would print its own complaint
    return _upright(as_bgr(_decode_with_opencv(stream, cv2.IMREAD_UNCHANGED)), orientation)


def _is_deep(image: ImageFile.ImageFile) -> bool:
    """Pillow opens deep colour as plain RGB. Only its decoder's arguments tell: "RGB;16B", or ("RGB", 4095)."""
    match image.format, image.tile[0].args if image.tile else None:
        case "PNG", str(layout):
            return ";16" in layout
        case "PPM", (_, int(largest)):
            return largest > 255
    return image.mode in ("I", "F")


def _decode_avif(stream: BinaryIO, path: object) -> np.ndarray:
    from . import avif

    stream.seek(0)
    data = stream.read()
    width, height, orientation = avif.header(data)
    _require_size_within_limit(width, height, path)
    return _upright(as_bgr(avif.pixels(data)), orientation)


def _tiff_pages(stream: BinaryIO, path: str | os.PathLike[str]) -> Iterator[np.ndarray]:
    from . import tiff

    stream.seek(0)
    with ExitStack() as stack:
        image = None
        for index, page in tiff.list_pages(stream):
            _require_size_within_limit(page.imagewidth, page.imagelength, path)
            _require_size_within_limit(page.size // 4, 1, path)  # further bands take memory too
            if tiff.is_deep(page):
                yield _upright(as_bgr(tiff.deep_pixels(page)), page.tags.valueof(_ORIENTATION_TAG, 1))
                continue
            # Pillow knows palettes, inks and faxes, and turns a page itself. It needs its own place in the file.
            image = image or stack.enter_context(_pillow_image(stack.enter_context(open(path, "rb")), path))
            image.seek(index)
            yield _decode_with_pillow(image)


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
    return orientation in range(5, 9)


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
