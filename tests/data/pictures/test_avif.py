import cv2
import imagecodecs
import numpy as np
import pytest

from hsd.data import read_image
from hsd.data.pictures.images import probe_image
from hsd.errors import UserError

RGB = cv2.resize(np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8), (48, 32))


@pytest.mark.parametrize("bits", [8, 10, 12])
@pytest.mark.parametrize("pixels", [RGB, RGB[..., 0].copy()], ids=["colour", "grey"])
def test_every_depth(tmp_path, pixels, bits):
    stored = pixels if bits == 8 else pixels.astype(np.uint16) << (bits - 8)
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(stored, level=100, speed=10, bitspersample=bits))
    expected = np.broadcast_to(np.atleast_3d(pixels), RGB.shape)[..., ::-1]
    np.testing.assert_allclose(read_image(tmp_path / "a.avif"), expected.astype(float), atol=1)
    assert probe_image(str(tmp_path / "a.avif"))[:2] == (48, 32)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirror", [None, 0, 1])
def test_it_is_turned_and_then_mirrored(tmp_path, turns, mirror):
    boxes = b"\0\0\0\x09irot" + bytes([turns]) + (b"" if mirror is None else b"\0\0\0\x09imir" + bytes([mirror]))
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(RGB, level=100, speed=10) + boxes)
    turned = np.rot90(RGB[..., ::-1], turns)
    np.testing.assert_array_equal(
        read_image(tmp_path / "a.avif"), turned if mirror is None else np.flip(turned, mirror)
    )


def test_a_cut_file_is_named(tmp_path):
    whole = imagecodecs.avif_encode(RGB, speed=10)
    for length in range(0, len(whole), 41):
        (tmp_path / "cut.avif").write_bytes(whole[:length])
        with pytest.raises(UserError, match=r"cut\.avif cannot be read"):
            probe_image(str(tmp_path / "cut.avif"))
