"""Whether a video file holds all the bytes that its container declares.

FFmpeg reads a file that was cut short without an error. A declared duration cannot tell either: a whole file's frames
may end long before it, when the sound goes on or the last frame is held.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

_HEAD_BYTES = 24
# More zeros than a whole file ends in. Cameras pad an AVI to fill a cluster of their card.
_MATROSKA_ZEROS, _OTHER_ZEROS = 1 << 10, 1 << 16
_MATROSKA_START = b"\x1a\x45\xdf\xa3"
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_ASF_HEADER, _ASF_DATA = b"\x30\x26\xb2\x75", b"\x36\x26\xb2\x75"
_MP4_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"sidx", b"free", b"skip", b"wide", b"uuid", b"meta", b"beam")

# From the first bytes of a chunk, how far on the next one starts; 0 where the container has no more to say.
type Step = Callable[[bytes], int]


def is_cut_short(path: Path) -> bool:
    """For MP4, MOV, AVI, WMV, MKV and WebM. Other containers declare no length."""
    with path.open("rb") as stream:
        start = stream.read(4)
        step: Step = {b"RIFF": _avi_step, _ASF_HEADER: _asf_step, _MATROSKA_START: _matroska_step}.get(start, _mp4_step)
        size, place = stream.seek(0, os.SEEK_END), 0
        while place < size:
            stream.seek(place)
            if not (length := step(stream.read(_HEAD_BYTES).ljust(_HEAD_BYTES, b"\0"))):
                break
            place += length
        # An unfinished download may have its full size, in zeros. Only in MP4 does decoding stumble over them.
        stream.seek(max(0, size - (_MATROSKA_ZEROS if step is _matroska_step else _OTHER_ZEROS)))
        return place > size or (place == size and step is not _mp4_step and not stream.read().strip(b"\0"))


def _mp4_step(head: bytes) -> int:
    if head[4:8] not in _MP4_BOXES:
        return 0
    length = int.from_bytes(head[:4])
    return int.from_bytes(head[8:16]) if length == 1 else length


def _avi_step(head: bytes) -> int:
    is_unknown = head[4:8] == b"\xff" * 4
    return 0 if is_unknown or head[:4] != b"RIFF" else 8 + int.from_bytes(head[4:8], "little")


def _asf_step(head: bytes) -> int:
    return int.from_bytes(head[16:24], "little") if head[:4] in (_ASF_HEADER, _ASF_DATA) else 0


def _matroska_step(head: bytes) -> int:
    if head[:4] not in (_MATROSKA_START, _MATROSKA_SEGMENT):
        return 0
    width = 9 - head[4].bit_length()  # the length's own, in bytes
    unknown = (1 << 7 * width) - 1  # as a live recording has it
    length = int.from_bytes(head[4 : 4 + width]) & unknown
    return 0 if length == unknown else 4 + width + length
