import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from hsd.data import read_image
from hsd.data.pictures.drawing import class_colour, draw_boxes
from hsd.data.pictures.images import probe_image
from hsd.errors import UserError


@pytest.fixture
def picture():
    """Four flat colours, which survive JPEG and a palette."""
    colours = np.array([[(204, 51, 0), (0, 153, 51)], [(51, 51, 204), (255, 255, 102)]], np.uint8)
    return Image.fromarray(colours.repeat(16, 0).repeat(32, 1))


def assert_shows(path, expected):
    pixels = read_image(path)
    assert (pixels.dtype, pixels.shape) == (np.uint8, (expected.height, expected.width, 3))
    assert np.abs(pixels[..., ::-1] - np.asarray(expected.convert("RGB"), float)).mean() < 3
    assert probe_image(str(path))[:2] == expected.size


@pytest.mark.parametrize(
    "kind", ["L.jpg", "CMYK.jpg", "L.png", "LA.png", "1.png", "P.png", "RGBA.png", "RGB.bmp", "RGB.webp", "CMYK.tif"]
)
def test_every_mode_gives_the_same_bgr(tmp_path, picture, kind):
    converted = picture.convert(kind.partition(".")[0])
    converted.save(tmp_path / kind, quality=100) if kind[-3:] != "tif" else converted.save(tmp_path / kind)
    assert_shows(tmp_path / kind, converted)


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_16_bit_images_keep_their_tones(tmp_path, picture, mode, suffix):
    pixels = np.asarray(picture.convert(mode), np.uint16) * 257
    cv2.imwrite(tmp_path / f"deep{suffix}", pixels[..., ::-1] if mode == "RGB" else pixels)
    assert_shows(tmp_path / f"deep{suffix}", picture.convert(mode))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_exif_rotation_is_applied(tmp_path, picture, orientation, suffix):
    picture.getexif()[0x0112] = orientation
    picture.save(tmp_path / f"a{suffix}", exif=picture.getexif(), **({} if suffix == ".tif" else {"quality": 100}))
    assert_shows(tmp_path / f"a{suffix}", ImageOps.exif_transpose(picture))


def test_boxes_refer_to_the_picture_as_displayed(data, format_name, picture):
    data.simple(format_name, data.labels())
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save(data / "images/0.jpg", exif=exif)
    dataset = data.load()
    assert (data.contents(dataset), dataset.problems) == (data.labels(), [])


def test_a_wrong_extension_or_trailing_bytes_do_no_harm(tmp_path, picture):
    picture.save(tmp_path / "png.jpg", "PNG")
    assert_shows(tmp_path / "png.jpg", picture)
    picture.save(tmp_path / "phone.jpg", quality=100)
    (tmp_path / "phone.jpg").write_bytes((tmp_path / "phone.jpg").read_bytes() + b"trailer")
    assert_shows(tmp_path / "phone.jpg", picture)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".webp", ".tif"])
def test_a_file_cut_anywhere_is_an_error_for_both_probe_and_reader(data, suffix):
    data.images(".", [f"whole{suffix}"])
    whole = (data / f"whole{suffix}").read_bytes()
    for length in np.linspace(0, len(whole) - 100, 25, dtype=int):
        path = data.write(f"cut{suffix}", whole[:length])
        for function in (read_image, probe_image):
            with pytest.raises(UserError, match=r"cut.* cannot be read"):
                function(str(path))


@pytest.mark.parametrize("side", [15_000, 60_000])
@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_an_image_past_the_limit_is_refused_from_its_header(data, suffix, side):
    data.simple("voc", {f"huge{suffix}": [("cat", 1, 1, 9, 9)]})
    image = bytearray((data / f"images/huge{suffix}").read_bytes())
    if suffix == ".jpg":
        struct.pack_into(">HH", image, image.index(b"\xff\xc0") + 5, side, side)
    else:
        struct.pack_into(">II", image, 16, side, side)
        struct.pack_into(">I", image, 29, zlib.crc32(image[12:29]))
    path = data.write(f"images/huge{suffix}", bytes(image))
    assert "200 megapixels" in data.refusal()
    with pytest.raises(UserError, match="200 megapixels"):
        read_image(path)


def test_boxes_are_drawn_on_a_copy():
    image = np.zeros((100, 200, 3), np.uint8)
    drawn = draw_boxes(image, np.array([[50.0, 40, 150, 90], [190, -20, 900, 9]]), ["cat", "long " * 50], [3, 0])
    assert not image.any()
    assert tuple(drawn[90, 100]) == class_colour(3) and not drawn[70, 100].any()


def test_letters_beyond_ascii_are_drawn_as_themselves():
    blank, box = np.zeros((60, 90, 3), np.uint8), np.array([[5, 30, 80, 55]])
    # A font that lacked them would draw the same empty box for each.
    assert len({draw_boxes(blank, box, [letter], [0]).tobytes() for letter in "жщλאب?"}) == 6
