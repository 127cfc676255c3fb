"""Pictures from files, folders, globs, videos, cameras and network streams, as one stream."""

from __future__ import annotations

import glob
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, groupby, islice
from pathlib import Path

import cv2
import numpy as np

from ...cores import read_ahead
from ...errors import UserError
from .addresses import Address
from .images import IMAGE_SUFFIXES, TIFF_SUFFIXES, read_image, read_pages

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv"})
READ_AHEAD = 4

Source = Path | int | Address  # a file, a camera's index, or a stream


@dataclass(frozen=True)
class Frame:
    source: Source
    image: np.ndarray  # (H, W, 3) BGR
    number: int | None = None  # from 0, in a video or among a file's several pages
    seconds: float | None = None  # in a video, after its first frame
    duration: float = 0.0  # how long a video shows it, where that is known
    is_live: bool = False

    @property
    def stem(self) -> str:
        """The source's name, for files made from it."""
        if isinstance(self.source, Address):
            return "stream"
        return f"camera{self.source}" if isinstance(self.source, int) else self.source.stem

    @property
    def scene(self) -> Source:
        """What it shares with the frames that it follows: their video, or the folder of pictures."""
        return self.source.parent if self.number is None and isinstance(self.source, Path) else self.source

    @property
    def numbered_stem(self) -> str:
        return self.stem if self.number is None else f"{self.stem}-{self.number:06}"


def may_have_several_frames(source: Source) -> bool:
    return not isinstance(source, Path) or source.suffix.lower() in VIDEO_SUFFIXES | TIFF_SUFFIXES


def find_sources(words: Sequence[str], output: Path | None, complain: Callable[[str], None]) -> list[Source]:
    """Expand what the user typed. Earlier results in `output` are not taken for input."""
    sources: list[Source] = []
    for word in words:
        if os.path.exists(word):
            found: list[Source] = [*_files_in(Path(word), output, complain)] if os.path.isdir(word) else [Path(word)]
        elif Address.is_one(word):
            found = [Address(word)]
        elif word.isdecimal():
            found = [int(word)]
        else:
            matches = map(Path, sorted(glob.glob(word, recursive=True)))
            found = [path for path in matches if _is_media(path.name) and path.is_file()]
        if not found:
            complain(
                f"{word} names no picture or video. Give a file, a folder, a glob, a camera's index or an address."
            )
        sources += found
    sources = list(dict.fromkeys(sources))
    for source in (source for source in sources[:-1] if isinstance(source, Address)):
        raise UserError(f"{source} may never end, so what follows it would not be read. Run the command for each.")
    return sources


def read_frames(sources: Sequence[Source], complain: Callable[[str], None], every: int = 1) -> Iterator[Frame]:
    """Each picture and page, and one in `every` frames. A bad file goes to `complain`, and the rest follow."""
    for are_long, group in groupby(sources, may_have_several_frames):
        alike = list(group)
        frames = _frames(alike, every) if are_long else read_ahead(_picture, alike, READ_AHEAD)
        for frame in frames:
            if isinstance(frame, Frame):
                yield frame
            else:
                complain(frame)


def _files_in(folder: Path, output: Path | None, complain: Callable[[str], None]) -> Iterator[Path]:
    """Links are followed, except back up. A folder is listed once, under its own name if that is among them."""

    def unlisted(error: OSError) -> None:
        complain(f"{error.filename} cannot be listed: {error.strerror}. Make it readable.")

    seen = {*folder.resolve().parents, *([output.resolve()] if output else [])} - {folder.resolve()}
    tops = [folder]
    for top in tops:
        for parent, folders, names in os.walk(top, onerror=unlisted):
            real = Path(parent).resolve()
            if real in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if name[0] != ".")
            tops += [Path(parent, name) for name in folders if Path(parent, name).is_symlink()]
            yield from (Path(parent, name) for name in sorted(names) if _is_media(name))


def _is_media(name: str) -> bool:
    suffix = os.path.splitext(name)[1].lower()
    return name[0] != "." and (suffix in IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES)


def _picture(source: Source) -> Frame | str:
    try:
        return Frame(source, read_image(str(source)))
    except UserError as error:
        return str(error)


def _frames(sources: Sequence[Source], every: int) -> Iterator[Frame | str]:
    for source in sources:
        try:
            if isinstance(source, int):
                yield from islice(_camera(source), 0, None, every)
            elif isinstance(source, Address):
                yield from _stream(source, every)
            else:
                yield from _pages(source) if source.suffix.lower() in TIFF_SUFFIXES else _video(source, every)
        except UserError as error:
            yield str(error)


def _pages(path: Path) -> Iterator[Frame]:
    """A lone page is a picture like any other, and has no number."""
    pages = read_pages(path)
    first = next(pages)
    try:
        second = list(islice(pages, 1))
    except UserError:
        yield Frame(path, first, 0)
        raise
    for number, image in enumerate(chain([first], second, pages)):
        yield Frame(path, image, number if second else None)


def _video(path: Path, every: int) -> Iterator[Frame]:
    from .video import read_video  # pictures do without FFmpeg

    for taken, (image, seconds, duration) in enumerate(read_video(path, every)):
        yield Frame(path, image, taken * every, seconds, duration)


def _stream(address: Address, every: int) -> Iterator[Frame]:
    from .streams import read_stream

    for number, (image, seconds, duration), is_live in read_stream(address, every):
        yield Frame(address, image, number, seconds, duration, is_live)


def _camera(index: int) -> Iterator[Frame]:
    """Frames are timed as they are taken, since a camera drops those that the detector has no time for."""
    capture, start = cv2.VideoCapture(index), None
    try:
        for number in count():
            is_read, image = capture.read()
            if not is_read:
                break
            now = time.monotonic()
            start = start or now
            yield Frame(index, image, number, now - start, is_live=True)
    finally:
        capture.release()
    if not number:
        raise UserError(f"Camera {index} gives no frames. Connect it, or close the program that is using it.")
