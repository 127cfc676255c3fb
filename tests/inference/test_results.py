"""What a program may give a detector, and do with the result."""

import io
import pickle

import cv2
import numpy as np
import pytest
from PIL import Image

import hsd
from blobs import blob_detector
from hsd.data import read_image
from hsd.data.pictures.drawing import class_colour
from hsd.data.pictures.given import as_image

BLUE = (0, 0, 255)


@pytest.fixture
def picture():
    """Its blue rectangle is a blob only where the channels are in BGR order."""
    picture = Image.new("RGB", (120, 80))
    picture.paste(BLUE, (30, 40, 70, 60))
    return picture


@pytest.mark.parametrize(
    ("mode", "suffix"), [("RGB", ".jpg"), ("RGBA", ".png"), ("P", ".png"), ("I;16", ".png"), ("RGB", ".tif")]
)
def test_a_pil_picture_is_read_as_its_file_is(mode, suffix, tmp_path):
    noise, exif = np.random.default_rng(0).integers(256, size=(30, 40, 4), dtype=np.uint8), Image.Exif()
    picture = (
        Image.fromarray(noise[..., 0] + np.uint16(8000)) if mode == "I;16" else Image.fromarray(noise).convert(mode)
    )
    exif[0x0112] = 6
    picture.save(path := tmp_path / f"a{suffix}", exif=exif)
    with Image.open(path) as opened:
        np.testing.assert_allclose(as_image(opened), read_image(path), atol=4)
    assert read_image(path).shape == (40, 30, 3)


def test_a_cut_pil_picture_and_an_address_are_refused(picture):
    picture.save(file := io.BytesIO(), "BMP")
    with pytest.raises(hsd.UserError, match="truncated"):
        blob_detector()(Image.open(io.BytesIO(file.getvalue()[:999])))
    with pytest.raises(hsd.UserError, match=r"^rtsp://camera\.example is an address"):
        blob_detector()("rtsp://admin:secret@camera.example/1")


@pytest.mark.parametrize("kind", ["pil", "array", "path", "folder"])
def test_a_result_draws_crops_and_shows_itself(kind, picture, tmp_path):
    picture.save(path := tmp_path / "a.png")
    detector = blob_detector()
    if kind == "folder":
        (found,) = detector.stream(tmp_path)
    else:
        found = detector({"pil": picture.copy, "array": lambda: cv2.imread(str(path)), "path": lambda: path}[kind]())
    found = found[found.names == "large"]
    drawn, (crop,) = found.draw(), found.crops()
    assert drawn.getpixel((50, 50)) == BLUE and drawn.getpixel((50, 60)) == class_colour(1)[::-1]
    assert crop.getcolors() == [(40 * 20, BLUE)]
    assert Image.open(io.BytesIO(found._repr_jpeg_())).size == picture.size


def test_a_result_is_pickled_without_its_picture(picture):
    found = pickle.loads(pickle.dumps(blob_detector()(picture)))
    assert found.names == ["large"] and found._repr_jpeg_() is None and found.draw(picture).size == picture.size


def test_supervisions_type(picture):
    *_, found = blob_detector().stream([picture] * 3, track=True)
    theirs = found.to_supervision()
    assert theirs.xyxy.tolist() == [[30, 40, 70, 60]] and theirs["class_name"].tolist() == ["large"]
    assert (theirs.confidence[0], theirs.class_id[0], theirs.tracker_id[0]) == (0.9, 1, 1)
    assert found[:0].to_supervision().is_empty()


@pytest.mark.detectron2
def test_detectron2s_type(picture):
    theirs = blob_detector()(picture).to_detectron2()
    assert theirs.image_size == (80, 120) and theirs.pred_boxes.tensor.tolist() == [[30, 40, 70, 60]]
    assert (theirs.scores.tolist(), theirs.pred_classes.tolist()) == ([0.9], [1])
