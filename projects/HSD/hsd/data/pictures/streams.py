"""Video over RTSP and HTTP. A live stream is followed at its own pace, through any cut."""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, suppress

import av
from av.container import InputContainer

from ...errors import UserError
from .addresses import Address
from .images import MAX_PIXELS
from .video import TimedImage, displayed, timed

logger = logging.getLogger(__name__)

_TCP = {"rtsp_transport": "tcp"}  # over UDP, lost packets smear the picture
_VERIFIED = {"tls_verify": "1"}
# Each one's own options.
SCHEMES = {"rtsp": _TCP, "rtsps": _TCP | _VERIFIED, "http": {}, "https": _VERIFIED}
OPEN_SECONDS, SILENT_SECONDS = 15.0, 5.0
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.1, 5.0
_OPTIONS = {
    # No local files, and no playlists, which could make FFmpeg fetch whatever they list.
    "protocol_whitelist": "http,https,httpproxy,tcp,tls,rtp",
    "format_whitelist": "rtsp,mpjpeg,mjpeg,mpegts,flv,mov,matroska,avi,h264,hevc,image2,jpeg_pipe,png_pipe",
    "analyzeduration": "500000",  # microseconds; FFmpeg would watch for five seconds before the first frame
}


def read_stream(address: Address, every: int = 1) -> Iterator[tuple[int, TimedImage, bool]]:
    """One in `every` frames with its number, and whether it is live. A recording gives them all, and then ends."""
    if address.scheme not in SCHEMES:
        raise UserError(f"{address} is not a kind of stream that HSD reads. Those are {', '.join(SCHEMES)}.")
    try:
        connection = _connect(address)
        if _is_recording(connection):
            with connection:
                for taken, shown in enumerate(timed(_decode(connection, is_live=False), every)):
                    yield taken * every, shown, False
        else:
            with closing(_Follower(address, connection, every).frames()) as frames:
                for number, seconds, frame in frames:
                    yield number, TimedImage(displayed(frame), seconds, 0.0), True
        return
    except (av.FFmpegError, OSError) as error:
        cause = _cause(error)
    # Raised out here, it has no link to FFmpeg's error, which quotes the whole address.
    raise UserError(f"{address} cannot be read: {cause}. Check the address, its password, and that it sends video.")


class _Follower:
    """A thread takes frames as they come and keeps only the newest, so that a slow reader never falls behind.

    That thread alone closes the connection, since it may be reading from it at any time.
    """

    def __init__(self, address: Address, connection: InputContainer, every: int) -> None:
        self.address, self.every = address, every
        self.newest: deque[tuple[int, float, av.VideoFrame] | BaseException] = deque(maxlen=1)
        self.arrival, self.stopped = threading.Condition(), threading.Event()
        self.thread = threading.Thread(target=self._receive, args=(connection,), name="hsd-stream", daemon=True)

    def frames(self) -> Generator[tuple[int, float, av.VideoFrame]]:
        """Each with its number among all that were received, and the seconds since the first of those."""
        self.thread.start()
        try:
            while True:
                with self.arrival:
                    self.arrival.wait_for(lambda: self.newest)
                    item = self.newest.pop()
                if isinstance(item, BaseException):
                    raise item
                yield item
        finally:
            self.stopped.set()
            if not sys.is_finalizing():  # the thread would never answer
                self.thread.join()

    def _receive(self, connection: InputContainer) -> None:
        start = None
        try:
            for number, frame in enumerate(self._through_cuts(connection)):
                now = time.monotonic()
                start = start or now
                if number % self.every == 0:
                    self._hand_over((number, now - start, frame))
        except BaseException as error:  # or the reader would wait for ever
            self._hand_over(error)

    def _hand_over(self, item: tuple[int, float, av.VideoFrame] | BaseException) -> None:
        with self.arrival:
            self.newest.append(item)
            self.arrival.notify()

    def _through_cuts(self, first: InputContainer) -> Iterator[av.VideoFrame]:
        connections, pause = [first], 0.0
        while not self.stopped.wait(pause):
            cause = "it has ended"
            try:
                with connections.pop() if connections else _connect(self.address) as connection:
                    for frame in _decode(connection, is_live=True):
                        if self.stopped.is_set():
                            return
                        if pause:
                            logger.warning("%s is back.", self.address)
                            pause = 0.0
                        yield frame
            except (av.FFmpegError, OSError) as error:
                cause = _cause(error)
            if not pause:
                logger.warning("%s is cut: %s. Connecting again.", self.address, cause)
            pause = min(2 * pause or FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS)


def _connect(address: Address) -> InputContainer:
    url = f"{address.scheme}://{address.url.partition('://')[2].strip()}"
    options = _OPTIONS | SCHEMES[address.scheme]
    connection = av.open(url, container_options=options, timeout=(OPEN_SECONDS, SILENT_SECONDS))
    if not any(video.codec_context for video in connection.streams.video):
        connection.close()
        raise OSError(0, "it holds no video that can be decoded")
    return connection


def _is_recording(connection: InputContainer) -> bool:
    has_length = bool(connection.duration) or (connection.size or 0) > 0
    return has_length and connection.format.name != "mpjpeg"  # for which a camera may make up a length


def _decode(connection: InputContainer, is_live: bool) -> Iterator[av.VideoFrame]:
    video = next(video for video in connection.streams.video if video.codec_context)
    video.codec_context.options["max_pixels"] = str(MAX_PIXELS)
    for packet in connection.demux(video):
        # A live stream is joined between two key frames, and heals at the next.
        with suppress(*[av.InvalidDataError] * is_live):
            yield from video.decode(packet)


def _cause(error: av.FFmpegError | OSError) -> str:
    return "it does not answer" if isinstance(error, av.ExitError) else str(error.strerror)
