"""Pictures from files, folders, globs, videos and cameras, as one stream."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, groupby
from pathlib import Path

import cv2
import numpy as np

from ...cores import read_ahead
from ...errors import UserError
from .images import IMAGE_SUFFIXES, read_image

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv"})
DEFAULT_FRAME_RATE = 25.0
# Containers only estimate their length, so a video counts as cut short when it ends well before that.
MIN_SHARE_OF_FRAMES = 0.9
READ_AHEAD = 4

Source = Path | int  # a file, or a camera's index


@dataclass(frozen=True)
class Frame:
    source: Source
    image: np.ndarray  # (H, W, 3) BGR
    number: int | None = None  # in a video
    rate: float = DEFAULT_FRAME_RATE

    @property
    def stem(self) -> str:
        return f"camera{self.source}" if isinstance(self.source, int) else self.source.stem


def is_video(source: Source) -> bool:
    return isinstance(source, int) or source.suffix.lower() in VIDEO_SUFFIXES


def find_sources(words: Sequence[str], output: Path | None, complain: Callable[[str], None]) -> list[Source]:
    """Expand what the user typed. Earlier results in `output` are not taken for input."""
    sources: list[Source] = []
    for word in words:
        if os.path.exists(word):
            found: list[Source] = list(_files_in(Path(word), output)) if os.path.isdir(word) else [Path(word)]
        elif word.isdecimal():
            found = [int(word)]
        else:
            matches = map(Path, sorted(glob.glob(word, recursive=True)))
            found = [path for path in matches if _is_media(path.name) and path.is_file()]
        if not found:
            complain(f"{word} names no picture or video. Give a file, a folder, a glob or a camera's index.")
        sources += found
    return list(dict.fromkeys(sources))


def read_frames(sources: Sequence[Source], complain: Callable[[str], None]) -> Iterator[Frame]:
    """Every picture and video frame, in order. A bad file goes to `complain`, and the rest follow."""
    for are_videos, group in groupby(sources, is_video):
        alike = list(group)
        frames = chain.from_iterable(map(_video, alike)) if are_videos else read_ahead(_picture, alike, READ_AHEAD)
        for frame in frames:
            if isinstance(frame, Frame):
                yield frame
            else:
                complain(frame)


def _files_in(folder: Path, output: Path | None) -> Iterator[Path]:
    skipped = output and output.resolve()
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and Path(parent, name).resolve() != skipped)
        yield from (Path(parent, name) for name in sorted(names) if _is_media(name))


def _is_media(name: str) -> bool:
    suffix = os.path.splitext(name)[1].lower()
    return name[0] != "." and (suffix in IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES)


def _picture(source: Source) -> Frame | str:
    try:
        return Frame(source, read_image(str(source)))
    except UserError as error:
        return str(error)


def _video(source: Source) -> Iterator[Frame | str]:
    # An absolute path cannot be mistaken for a URL.
    capture = cv2.VideoCapture(source) if isinstance(source, int) else cv2.VideoCapture(str(source.absolute()))
    try:
        rate, length = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
        for number in count():
            is_read, image = capture.read()
            if not is_read:
                break
            yield Frame(source, image, number, rate if rate > 0 else DEFAULT_FRAME_RATE)
    finally:
        capture.release()
    if not number:
        yield f"{'Camera ' * isinstance(source, int)}{source} gives no frames: it is absent, damaged or not a video."
    elif number < MIN_SHARE_OF_FRAMES * length:
        yield f"{source} ends after {number} of its {length:.0f} frames. Copy it again."
