import itertools
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import closing

import av
import numpy as np
import pytest

from cameras import LOGIN, camera
from hsd import UserError
from hsd.data.pictures.addresses import Address
from hsd.data.pictures.sources import find_sources, read_frames
from hsd.data.pictures.streams import read_stream
from tiny import start, write_video

DARK, LIGHT = 40, 200


def view(level, until=None):
    """Grey frames, until the event is set or the reader leaves."""
    while not (until and until.is_set()):
        yield np.full((48, 64, 3), level, np.uint8)
        time.sleep(0.002)


def frames_of(address, every=1, complain=pytest.fail):
    return closing(read_frames(find_sources([address], None, pytest.fail), complain, every))


def is_light(frame):
    return frame.image.mean() > (DARK + LIGHT) / 2


@pytest.mark.parametrize("kind", ["http", "rtsp"])
def test_a_stream_is_followed_through_a_cut(kind, caplog):
    cut = threading.Event()
    with camera(kind, [view(DARK, cut), [], view(LIGHT)]) as address, frames_of(address, every=2) as frames:
        seen = [next(frames)]
        cut.set()
        while not is_light(seen[-1]):
            seen.append(next(frames))
    assert not is_light(seen[0]) and all(frame.is_live and frame.number % 2 == 0 for frame in seen)
    assert all(a.number < b.number and a.seconds < b.seconds for a, b in itertools.pairwise(seen))
    assert caplog.text.count("is cut") == caplog.text.count("is back") == 1
    assert "hunter2" not in caplog.text + repr(seen[0]) + str(seen[0].source)
    assert "hsd-stream" not in [thread.name for thread in threading.enumerate()]


def test_a_stream_that_falls_silent_counts_as_cut(monkeypatch, caplog):
    monkeypatch.setattr("hsd.data.pictures.streams.SILENT_SECONDS", 0.3)
    hush, end = threading.Event(), threading.Event()

    def stalling():
        yield from view(DARK, hush)
        end.wait(60)

    with camera("http", [stalling(), view(LIGHT)]) as address, frames_of(address) as frames:
        next(frames)
        hush.set()
        next(filter(is_light, frames))
        end.set()
    assert "does not answer" in caplog.text


def test_a_slow_reader_gets_the_newest_frame():
    first_is_read, all_are_taken = threading.Event(), threading.Event()

    def second():  # it is asked for only once all of the first has been received
        all_are_taken.set()
        yield from view(LIGHT)

    first = itertools.chain(view(DARK, first_is_read), itertools.islice(view(LIGHT), 20))
    with camera("http", [first, second()]) as address, frames_of(address) as frames:
        before = next(frames)
        first_is_read.set()
        assert all_are_taken.wait(60)
        after = next(frames)
    assert not is_light(before) and is_light(after) and after.number >= before.number + 19


def test_a_recording_gives_every_frame_and_ends(pictures, tmp_path):
    write_video(tmp_path / "clip.mkv", pictures)
    with camera("http", [(tmp_path / "clip.mkv").read_bytes()]) as address, frames_of(address, every=3) as frames:
        assert [(frame.number, frame.seconds) for frame in frames] == [(0, 0), (3, 0.3), (6, 0.6), (9, 0.9)]
    with camera("http", [pictures[0].read_bytes()]) as address, frames_of(address) as frames:
        assert [frame.image.shape for frame in frames] == [(120, 170, 3)]


@pytest.mark.parametrize("kind", ["http", "rtsp"])
def test_a_wrong_password_is_named_and_not_shown(kind):
    with camera(kind, []) as address, pytest.raises(UserError, match="401") as refusal:
        next(read_stream(Address(address.replace(LOGIN, "admin:hunter3"))))
    assert "hunter" not in "".join(traceback.format_exception(refusal.value)[-1:]) and not refusal.value.__context__


def test_a_playlist_is_not_followed(pictures, tmp_path):
    write_video(tmp_path / "clip.mkv", pictures)
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nclip.mkv\n#EXT-X-ENDLIST\n"
    sessions = iter([playlist, (tmp_path / "clip.mkv").read_bytes()])
    with camera("http", sessions) as address, pytest.raises(UserError, match="cannot be read"):
        next(read_stream(Address(address.partition("?")[0] + ".m3u8")))
    assert next(sessions)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://admin:se@cret@camera.example:554/1", "rtsp://camera.example:554"),
        ("RTSP://camera.example/user=admin&password=secret", "rtsp://camera.example"),
        ("rtsp://admin:se/cret@camera.example/1", "rtsp://..."),
        ("http://camera.example?password=s@ecret", "http://..."),
        ("http://[::1]:80/secret", "http://[::1]:80"),
    ],
)
def test_an_address_shows_only_its_host(url, shown):
    assert str(Address(url)) == shown and "cret" not in repr(Address(url))


def test_other_schemes_and_sources_after_a_stream_are_refused(pictures):
    with pytest.raises(UserError, match="not a kind of stream"):
        next(read_stream(Address(pictures[0].as_uri())))
    with camera("http", []) as address, pytest.raises(UserError, match="may never end"):
        find_sources([address, str(pictures[0])], None, pytest.fail)


@pytest.mark.slow
def test_a_signal_ends_the_command_with_whole_files_and_no_password(model, tmp_path):
    with camera("rtsp", [view(DARK)]) as address:
        words = ["predict", "--model", str(model), address, "--json", "--output", str(tmp_path)]
        process = start([*words, "--format", "drawn,jsonl,csv,yolo"], stdout=subprocess.PIPE)
        lines = [process.stdout.readline() for _ in range(5)]
        process.send_signal(signal.SIGTERM)
        printed = "".join([*lines, *process.communicate(timeout=60)])
    assert process.returncode == 130 and " images" in printed and "hunter2" not in printed
    assert not any(b"hunter2" in bytes(path) + path.read_bytes() for path in tmp_path.rglob("*.*"))
    with av.open(tmp_path / "stream.mp4") as video:
        assert len(list(video.decode())) >= 5


@pytest.mark.slow
def test_a_program_may_end_with_its_stream_open():
    program = "import sys; from hsd.data.pictures.streams import *; s = read_stream(Address(sys.argv[1])); next(s)"
    with camera("http", [view(DARK)]) as address:
        result = subprocess.run([sys.executable, "-c", program, address], capture_output=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, b"")
