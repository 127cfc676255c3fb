"""Deep pixels and transparency, from arrays and from every kind of file that holds them."""

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from hsd.data import read_image
from hsd.data.pictures.tones import as_bgr
from hsd.errors import UserError

THING = np.s_[20:50, 30:70]
RANGES = [
    (7950, 8150, "uint16"),
    (29500, 30900, "uint16"),
    (64000, 65000, "uint16"),
    (20000, 36000, "uint16"),
    (300, 3500, "uint16"),
    (60, 900, "uint16"),
    (20, 60, "uint16"),
    (-1000, 400, "int16"),
    (100_000, 900_000, "uint32"),
    (0.1, 0.8, "float16"),
    (0.5, 0.51, "float32"),
    (21.3, 36.6, "float32"),
    (-40, -12, "float32"),
    (1e-9, 5e-9, "float64"),
]


def scene(background, thing, dtype, place=THING):
    values = background + np.random.default_rng(0).random((90, 120)) * (thing - background) / 20
    values[place] += thing - background
    return values.astype(dtype)


def contrast(image, place=THING):
    return image[place].mean() - image[60:].mean()


def photo(darkest=0, lightest=255):
    coarse = np.random.default_rng(0).integers(darkest, lightest + 1, (6, 8, 3), np.uint8)
    return cv2.resize(coarse, (120, 90))


@pytest.mark.parametrize(("background", "thing", "dtype"), RANGES)
def test_contrast_is_kept_alike_from_a_file_and_an_array(tmp_path, background, thing, dtype):
    pixels = scene(background, thing, dtype)
    tifffile.imwrite(tmp_path / "a.tif", pixels, compression="lzw")
    assert contrast(as_bgr(pixels)) > 85
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), as_bgr(pixels))


@pytest.mark.parametrize("name", ["grey.png", "grey.pgm", "colour.png", "colour.ppm", "colour.tif"])
def test_twelve_bits_in_every_format(tmp_path, name):
    pixels = photo().astype(np.uint16) * 16 if "colour" in name else scene(300, 3500, np.uint16)
    cv2.imwrite(tmp_path / name, pixels)
    assert np.ptp(as_bgr(pixels)) == 255
    np.testing.assert_array_equal(read_image(tmp_path / name), as_bgr(pixels))


@pytest.mark.parametrize("flaw", [np.s_[5, 5], np.s_[:, 100], np.s_[3:6, 3:6]], ids=["pixel", "column", "cluster"])
@pytest.mark.parametrize("value", [0, 65535, 1e30, np.nan, np.inf])
def test_hot_and_dead_pixels_do_no_harm(flaw, value):
    pixels = scene(7950, 8150, np.float32)
    pixels[flaw] = value
    assert contrast(as_bgr(pixels)) > 110


@pytest.mark.parametrize("noise", [0, 10])
def test_a_tiny_warm_thing_is_not_taken_for_a_flaw(noise):
    pixels, place = 8000 + np.random.default_rng(0).integers(0, noise + 1, (480, 640)), np.s_[20:25, 30:35]
    pixels[place] += 200
    assert contrast(as_bgr(pixels.astype(np.uint16)), place) > 150


@pytest.mark.parametrize("tones", [(0, 255), (120, 160), (0, 20)])
def test_a_deep_copy_equals_its_8_bit_twin(tones):
    twin = photo(*tones)
    for deep in (twin.astype(np.uint16) * 257, twin.astype(np.float32), twin / 255):
        np.testing.assert_array_equal(as_bgr(deep), twin)


def test_a_picture_that_uses_all_16_bits_is_its_top_8():
    twin = photo(20, 240)
    low_bits = np.random.default_rng(0).integers(0, 250, twin.shape, np.uint16)
    np.testing.assert_array_equal(as_bgr(twin.astype(np.uint16) << 8 | low_bits), twin)


def test_a_float_copy_of_counts_gives_what_the_counts_give():
    counts = scene(7950, 8150, np.uint16)
    np.testing.assert_array_equal(as_bgr(counts.astype(np.float32)), as_bgr(counts))


def test_the_stretch_fades_without_a_jump():
    ramp = np.tile(np.linspace(0, 1, 200), (9, 1))
    spans = [np.ptp(as_bgr((5000 + ramp * span).astype(np.uint16))) for span in range(5000, 40000, 100)]
    assert np.abs(np.diff(np.array(spans, int))).max() < 12


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_a_plain_picture_stays_plain(value):
    assert np.ptp(as_bgr(np.full((1, 2), value))) == 0


@pytest.mark.parametrize("array", [np.zeros((3, 9, 9)), np.zeros((0, 9, 3)), np.zeros(9), np.full((9, 9), "a")])
def test_an_array_that_is_no_picture_is_refused(array):
    with pytest.raises(UserError, match="height x width"):
        as_bgr(array)


@pytest.mark.parametrize("suffix", [".png", ".webp", ".tif", ".avif"])
def test_transparency_is_shown_on_white(tmp_path, suffix):
    rgba = np.dstack([photo(), np.tile(np.linspace(0, 255, 120).astype(np.uint8), (90, 1))])
    path = tmp_path / f"a{suffix}"
    if suffix == ".avif":
        path.write_bytes(imagecodecs.avif_encode(rgba, level=100, speed=10))
    else:
        Image.fromarray(rgba).save(path, lossless=True)
    shown = Image.alpha_composite(Image.new("RGBA", (120, 90), "white"), Image.fromarray(rgba))
    np.testing.assert_allclose(read_image(path), np.asarray(shown, float)[..., 2::-1], atol=1)


@pytest.mark.parametrize("kind", ["LA", "palette", "colour key", "deep"])
@pytest.mark.parametrize("ink", [0, 255])
def test_ink_on_transparency_stands_out(tmp_path, kind, ink):
    drawn, path = np.zeros((90, 120), np.uint8), tmp_path / "a.png"
    drawn[THING] = 1
    if kind == "LA":
        Image.fromarray(np.dstack([np.full_like(drawn, ink), drawn * 255])).save(path)
    elif kind == "palette":
        image = Image.fromarray(drawn)
        image.putpalette([ink] * 6)
        image.save(path, transparency=0)
    elif kind == "colour key":
        Image.fromarray(np.where(drawn, ink, 99).astype(np.uint8)).save(path, transparency=99)
    else:
        cv2.imwrite(path, np.dstack([np.full_like(drawn, ink)] * 3 + [drawn * 255]).astype(np.uint16) * 257)
    assert contrast(read_image(path)) == (255 if ink else -255)
