import socket
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from hsd.data.pictures.tones import as_bgr
from hsd.data.pictures.video import TimedImage, read_video, write_video
from hsd.errors import UserError

VIEW = cv2.resize(np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8), (96, 64))
STEADY, UNEVEN = list(range(30)), [*range(20), *range(20, 120, 10)]
KINDS = {
    "a.mp4": ("libx264", "aac", {"movflags": "faststart"}),
    "a.mov": ("mpeg4", "aac", {}),
    "a.mkv": ("libx264", "aac", {}),
    "a.webm": ("libvpx", "libopus", {}),
    "a.avi": ("mpeg4", "mp2", {}),
    "a.wmv": ("wmv2", "mp2", {}),
}


def record(path, ticks=STEADY, sound_seconds=0, last_ticks=1, degrees=0):
    """A tick is a thirtieth of a second."""
    codec, sound_codec, options = KINDS[f"a{path.suffix}"]
    with av.open(path, "w", options=options) as file:
        video = file.add_stream(codec, rate=30, width=96, height=64)
        video.set_display_rotation(degrees)
        sound = file.add_stream(sound_codec, rate=48000, layout="mono") if sound_seconds else None
        packets = []
        for number, tick in enumerate(ticks):
            frame = av.VideoFrame.from_ndarray(np.roll(VIEW, 5 * number, axis=0), "bgr24")
            frame.pts, frame.time_base = tick, Fraction(1, 30)
            packets += video.encode(frame)
        packets += video.encode()
        packets[-1].duration = last_ticks
        file.mux(packets)
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 48000 * sound_seconds), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 48000, 0
            file.mux(sound.encode(silence) + sound.encode())
    return path


def times(path):
    return [timed.seconds for timed in read_video(path)]


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize(
    "options", [{"ticks": UNEVEN}, {"sound_seconds": 3}, {"last_ticks": 150}], ids=["uneven", "long sound", "held"]
)
def test_a_whole_video_gives_its_frames_own_times(tmp_path, name, options):
    expected = np.array(options.get("ticks", STEADY)) / 30
    np.testing.assert_allclose(times(record(tmp_path / name, **options)), expected, atol=0.002)


@pytest.mark.parametrize(("name", "first", "count"), [("a.mp4", -12, 18), ("a.mkv", 300, 30)])
def test_a_trimmed_video_starts_at_zero(tmp_path, name, first, count):
    path = record(tmp_path / name, range(first, first + 30))
    np.testing.assert_allclose(times(path), np.arange(count) / 30, atol=0.002)


@pytest.mark.parametrize("name", KINDS)
def test_a_video_that_is_cut_short_is_named(tmp_path, name):
    path = record(tmp_path / name)
    whole = path.read_bytes()
    for share in (0, 0.1, 0.5, 0.8, 0.95):
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(UserError, match=f"{name}.*Copy it again"):
            times(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_an_unfinished_download_gives_what_it_has_and_is_named(tmp_path, name):
    path, read = record(tmp_path / name), []
    whole = path.read_bytes()
    path.write_bytes(whole[:-1100] + bytes(1100))
    with pytest.raises(UserError, match=name):
        read += read_video(path)
    assert 0 < len(read) < 30


@pytest.mark.parametrize("name", KINDS)
def test_bytes_after_the_end_do_no_harm(tmp_path, name):
    path = record(tmp_path / name)
    path.write_bytes(path.read_bytes() + b"a camera's own notes")
    assert len(times(path)) == 30


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_a_phones_video_is_upright_as_in_opencv(tmp_path, degrees):
    path = record(tmp_path / "a.mp4", degrees=degrees)
    assert np.abs(next(read_video(path)).image - cv2.VideoCapture(str(path)).read()[1].astype(float)).mean() < 3


def test_a_thermal_video_is_treated_like_its_pictures(tmp_path):
    counts = VIEW[..., 0].astype(np.uint16) + 7900
    with av.open(tmp_path / "a.mkv", "w") as file:
        video = file.add_stream("ffv1", rate=9, width=96, height=64, pix_fmt="gray16le")
        file.mux(video.encode(av.VideoFrame.from_ndarray(counts, "gray16le")) + video.encode())
    np.testing.assert_array_equal(next(read_video(tmp_path / "a.mkv")).image, as_bgr(counts))


def test_a_written_video_keeps_the_times_and_an_odd_size(tmp_path):
    image = np.ascontiguousarray(VIEW[:63, :95])
    with write_video(tmp_path / "out.mp4", 95, 63) as add:
        for tick in UNEVEN:
            add(TimedImage(image, tick / 30, 0.5))
    read = list(read_video(tmp_path / "out.mp4"))
    np.testing.assert_allclose([timed.seconds for timed in read], np.array(UNEVEN) / 30, atol=1e-4)
    assert read[-1].duration == 0.5 and np.abs(read[-1].image - image.astype(float)).mean() < 12


@pytest.mark.parametrize("name", ["concat:a.mp4", "take %d #1 é.mp4"])
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    record(tmp_path / "a.mp4").rename(name)
    assert len(times(Path(name))) == 30


@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://{}:{}/a.ts\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile http://{}:{}/a.mp4\n",
    ],
)
@pytest.mark.parametrize("name", ["a.mp4", "a.m3u8"])
def test_a_playlist_is_not_followed(tmp_path, text, name):
    with socket.create_server(("127.0.0.1", 0)) as server:
        (tmp_path / name).write_text(text.format(*server.getsockname()))
        with pytest.raises(UserError, match=name):
            times(tmp_path / name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
