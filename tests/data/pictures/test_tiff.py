import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from hsd.data import read_image
from hsd.data.pictures.images import read_pages
from hsd.errors import UserError

RGB = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
DEEP = RGB.astype(np.uint16) * 257


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (DEEP, {"byteorder": ">", "bigtiff": True}),
        (DEEP, {"tile": (16, 16), "compression": "zlib"}),
        (DEEP.transpose(2, 0, 1), {"planarconfig": "separate"}),
        (DEEP, {"photometric": "minisblack", "planarconfig": "contig"}),
        (np.dstack([DEEP, DEEP[..., 0]]), {"extrasamples": ["unspecified"]}),
        (RGB / 255, {"compression": "lzw", "predictor": True}),
    ],
    ids=["big", "tiled", "planes", "bands", "infrared", "floats"],
)
def test_every_layout_of_deep_colour(tmp_path, pixels, options):
    tifffile.imwrite(tmp_path / "a.tif", pixels, **{"photometric": "rgb"} | options)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), RGB[..., ::-1])


def test_zero_may_be_white(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DEEP[..., 0], photometric="miniswhite")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif")[..., 0], 255 - RGB[..., 0])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_page_is_turned(tmp_path, orientation):
    tifffile.imwrite(tmp_path / "a.tif", DEEP, extratags=[(0x0112, "H", 1, orientation)])
    stored = Image.fromarray(RGB)
    stored.getexif()[0x0112] = orientation
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif")[..., ::-1], ImageOps.exif_transpose(stored))


def test_pages_may_differ_and_previews_are_not_pages(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(DEEP)
        file.write(RGB[::2, ::2], subfiletype=1)
        file.write(RGB[:9], compression="lzw")
        file.write(RGB[..., 0] > 127, photometric="minisblack")
        file.write(RGB[:, :7])
    expected = [RGB, RGB[:9], (RGB[..., [0, 0, 0]] > 127) * 255, RGB[:, :7]]
    np.testing.assert_equal([page[..., ::-1] for page in read_pages(tmp_path / "a.tif")], expected)


@pytest.mark.parametrize("pixels", [RGB, DEEP[..., 0]], ids=["bytes", "deep"])
@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_a_file_cut_on_any_page_is_named(tmp_path, pixels, compression):
    page, path = Image.fromarray(pixels), tmp_path / "cut.tif"
    page.save(path, save_all=True, append_images=[page] * 2, compression=compression)
    whole = path.read_bytes()
    for length in range(0, len(whole) - 100, 97):
        path.write_bytes(whole[:length])
        with pytest.raises(UserError, match=r"cut\.tif cannot be read"):
            list(read_pages(path))


def test_a_later_page_past_the_limit_is_refused(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(DEEP)
        file.write(DEEP)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages[1].tags[tag].overwrite(20_000)
    with pytest.raises(UserError, match="200 megapixels"):
        list(read_pages(tmp_path / "a.tif"))
