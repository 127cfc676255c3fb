"""Video files, read and written by their frames' own times."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from ...cores import usable_cores
from ...errors import UserError
from ...files import write_whole
from .containers import is_cut_short
from .images import MAX_PIXELS
from .tones import as_bgr

# A playlist under a video's name could otherwise make FFmpeg fetch what it lists.
_LOCAL_ONLY = {"protocol_whitelist": "file"}
# Where a container has no times of display, as AVI has none, those that FFmpeg would make up are out of order.
_STORED_TIMES = {"fflags": "-genpts"}
_USUAL_FRAME_SECONDS = 1 / 25
# The usual frame rates are whole numbers of these ticks, and MPEG-4 allows few more.
_TICKS_A_SECOND = 60_000
# A fixed quantiser gives the same quality at any size and rate.
_ENCODER_OPTIONS = {"qmin": "3", "qmax": "3"}


class TimedImage(NamedTuple):
    image: np.ndarray  # (H, W, 3) BGR
    seconds: float  # after the first frame
    duration: float


def read_video(path: Path, every: int = 1) -> Iterator[TimedImage]:
    """One in `every` frames that can be decoded, as displayed. A UserError follows if the file is damaged or cut."""
    try:
        with av.open(path, options=_LOCAL_ONLY, container_options=_STORED_TIMES) as file:
            yield from timed(_decode(file, path), every)
    except (av.FFmpegError, OSError) as error:
        raise UserError(f"{path} cannot be read as a video: {error.strerror}. Copy it again, or remove it.") from error


@contextmanager
def write_video(path: Path, width: int, height: int) -> Iterator[Callable[[TimedImage], None]]:
    """Yield a function that adds a frame to an MP4 file, which appears once it is whole."""
    tick, last = Fraction(1, _TICKS_A_SECOND), -1

    def add(shown: TimedImage) -> None:
        nonlocal last
        frame = av.VideoFrame.from_ndarray(shown.image, "bgr24")
        last = max(round(shown.seconds / tick), last + 1)
        frame.pts, frame.time_base = last, tick
        for packet in video.encode(frame):
            packet.duration = max(1, round(shown.duration / tick))  # no later frame tells the last one's
            file.mux(packet)

    try:
        with write_whole(path, durable=False) as stream, av.open(stream, "w", "mp4") as file:
            video = file.add_stream("mpeg4", options=_ENCODER_OPTIONS, width=width, height=height, time_base=tick)
            yield add
            file.mux(video.encode())
    except av.FFmpegError as error:
        raise UserError(f"{path} could not be written: {error.strerror}. Choose a --format without drawn.") from error


def _decode(file: InputContainer, path: Path) -> Iterator[av.VideoFrame]:
    video = file.streams.best("video")
    if not isinstance(video, av.VideoStream) or video.codec_context is None:
        raise UserError(f"{path} holds no video that can be decoded. Convert it to MP4, or remove it.")
    video.codec_context.options["max_pixels"] = str(MAX_PIXELS)
    video.codec_context.thread_type, video.codec_context.thread_count = "AUTO", usable_cores()
    count, is_damaged, ends_in_part = 0, False, False
    for packet in file.demux(video):
        try:
            frames = video.decode(packet)
        except av.InvalidDataError:
            is_damaged |= count > 0  # a trimmed video may start with packets that need what was cut off
            continue
        for frame in frames:
            count, ends_in_part = count + 1, frame.is_corrupt or bool(frame.decode_error_flags)
            yield frame
    if not count:
        raise UserError(f"{path} gives no frames: it is damaged, or not a video. Copy it again, or remove it.")
    if ends_in_part or is_cut_short(path):
        raise UserError(f"{path} is cut short: it ends after {count} frames, in the middle of its data. Copy it again.")
    if is_damaged:
        raise UserError(f"{path} is damaged, and only {count} of its frames could be decoded. Copy it again.")


def timed(frames: Iterator[av.VideoFrame], every: int) -> Iterator[TimedImage]:
    origin, seconds, duration = None, 0.0, 0.0
    for number, frame in enumerate(frames):
        follows = seconds + duration
        if frame.best_effort_timestamp is None:
            seconds = follows
        else:
            stamp = float(frame.best_effort_timestamp * frame.time_base)
            if origin is None or stamp - origin < seconds:  # in recordings that were joined, the clock starts again
                origin = stamp - follows
            seconds = stamp - origin
        duration = float(frame.duration * frame.time_base) or _USUAL_FRAME_SECONDS
        if number % every == 0:
            yield TimedImage(displayed(frame), seconds, duration)


def displayed(frame: av.VideoFrame) -> np.ndarray:
    """(H, W, 3) BGR, upright. Deep grey and RGB are a sensor's values, like a picture's; YUV is made to be shown."""
    parts = frame.format.components
    if parts[0].bits > 8 and len(parts) == 1:
        pixels = frame.to_ndarray(format="gray16le")
    elif parts[0].bits > 8 and frame.format.is_rgb:
        pixels = frame.to_ndarray(format="rgb48le")[..., ::-1]
    else:
        pixels = frame.to_ndarray(format="bgra" if parts[-1].is_alpha else "bgr24")
    return np.ascontiguousarray(np.rot90(as_bgr(pixels), round(frame.rotation / 90)))
