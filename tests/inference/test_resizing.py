"""The default models keep objects' shape and scale in a picture of any shape; the papers' models stretch it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

import hsd
from hsd.data import load_split
from hsd.data.augmentation.recipes import Augmentation
from hsd.data.augmentation.samples import TrainingSamples
from hsd.data.records import Sample
from hsd.inference.model_file import read_model_file
from hsd.resizing import PADDING, Resizing


def warped(model, image, **settings):
    stored = read_model_file(model)
    stored.architecture = replace(stored.architecture, **settings)
    return stored.build_network().warp(torch.from_numpy(image).permute(2, 0, 1)[None])[0].permute(1, 2, 0).numpy()


def noise(*size):
    return np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)


def test_a_fitted_picture_fills_one_side_and_keeps_its_shape_to_a_pixel():
    heights, widths = np.exp(np.random.default_rng(0).uniform(0, 10, (2, 1000))).astype(int)
    fitted = np.array(Resizing((96, 128), keep_aspect=True).fitted(heights, widths, np.minimum))
    exact = np.minimum(96 / heights, 128 / widths) * [heights, widths]
    assert (fitted >= 1).all() and ((fitted - exact).round(6) >= 0).all() and (fitted - exact < 1).all()


@pytest.mark.parametrize(("size", "fitted"), [((120, 60), (96, 48)), ((40, 160), (32, 128)), ((1, 200), (1, 128))])
def test_prediction_pads_a_picture_as_training_does(model, size, fitted):
    image = noise(*size)
    expected = np.full((96, 128, 3), PADDING)
    expected[: fitted[0], : fitted[1]] = cv2.resize(image, fitted[::-1])
    np.testing.assert_allclose(warped(model, image, antialias=False), expected, atol=1)
    if min(size) > 1:
        augmentation = Augmentation(recipe="none", size=(96, 128), flip="none", fill=(PADDING,) * 3, keep_aspect=True)
        sample = augmentation(image, np.zeros((0, 4)), np.array(size), np.random.default_rng(0))[0]
        assert np.abs(sample - expected).mean() < 1


def test_a_large_picture_is_as_grainy_in_prediction_as_in_training(model, scenes, tmp_path):
    image = noise(699, 932)
    cv2.imwrite(str(tmp_path / "noise.png"), image)
    record = replace(load_split(scenes).splits["val"][0], path=str(tmp_path / "noise.png"), height=699, width=932)
    trained_on = (
        TrainingSamples([record], Augmentation(recipe="none", size=(96, 128)), seed=0, cache_bytes=0).draw(0).image
    )
    assert read_model_file(model).architecture.antialias
    assert warped(model, image).std() == pytest.approx(trained_on.std(), rel=0.3)
    assert warped(model, image, antialias=False).std() > 1.4 * trained_on.std()


@pytest.mark.parametrize(("antialias", "size"), [(True, (192, 200)), (True, (50, 60)), (False, (701, 333))])
def test_stretching_is_one_bilinear_resize(model, antialias, size):
    stretched = warped(model, noise(*size), antialias=antialias, keep_aspect=False)
    np.testing.assert_allclose(stretched, cv2.resize(noise(*size), (128, 96)), atol=1)


@pytest.mark.parametrize("size", [(300, 100), (80, 400)])
@pytest.mark.parametrize("tile", [0, 150])
@pytest.mark.parametrize("recipe", ["ssd", "jitter", "none"])
def test_a_square_stays_square_in_training_and_its_box_follows_it(recipe, tile, size):
    augmentation = Augmentation(recipe=recipe, size=(96, 128), fill=(0, 0, 0), tile=tile, keep_aspect=True)
    image, corner = np.zeros((*size, 3), np.uint8), np.array(size[::-1]) // 2 - 25
    image[corner[1] : corner[1] + 50, corner[0] : corner[0] + 50] = 255
    box = np.concatenate([corner, corner + 50])[None] / np.tile(size[::-1], 2)
    aspects = []
    for rng in map(np.random.default_rng, range(40)):
        sample, boxes, _ = augmentation(image, box, np.array(size), rng)
        for found in boxes:
            rows, columns = np.nonzero(sample[..., 0] > 0.6 * sample.max())
            np.testing.assert_allclose(found, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1.5)
            aspects.append((found[2] - found[0]) / (found[3] - found[1]))
    assert len(aspects) > 15 and np.mean(np.abs(np.log(aspects)) < 0.1) > 0.45  # the others are cut by a border


def test_some_samples_show_only_a_band_with_its_boxes():
    image = np.zeros((96, 128, 3), np.uint8)
    image[50:70, 80:100] = 255
    whole = Sample("", image, np.array([[80.0, 50, 100, 70]]), np.array([3]))
    augmentation = Augmentation(recipe="jitter", size=(96, 128), keep_aspect=True)
    samples = [augmentation.narrowed(whole, np.random.default_rng(seed)) for seed in range(300)]
    narrowed = [sample for sample in samples if sample is not whole]
    assert 25 < len(narrowed) < 65
    for sample in narrowed:
        rows, columns = np.nonzero(sample.image[..., 0] == 255)
        assert sample.boxes.tolist() == [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]
        assert (sample.image[-1, -1] == PADDING).all() and sample.classes.tolist() == [3]


@pytest.mark.parametrize("crop", ["portrait", "strip"])
@pytest.mark.parametrize("runtime", ["pytorch", "onnxruntime", "openvino"])
def test_what_is_found_in_a_picture_is_found_in_a_crop(runtime, crop, model, exported, scenes):
    detector = hsd.load(model) if runtime == "pytorch" else hsd.load(exported, runtime=runtime)
    overlaps = []
    for path in sorted((scenes / "train").glob("*.jpg"))[:40]:
        image = cv2.imread(str(path))
        box = detector(image, 0).boxes[0]
        x, y = ((box[:2] + box[2:]) / 2 - 34).clip(0, [102, 52]).astype(int) * [crop == "portrait", crop == "strip"]
        found = detector(image[:, x : x + 68] if crop == "portrait" else image[y : y + 68], 0)[:3]
        overlaps.append(box_iou(torch.tensor(found.boxes), torch.tensor(box - [x, y, x, y])[None].float()).max())
    assert np.mean(np.array(overlaps) > 0.7) >= 0.9


def test_a_panorama_gets_advice_once_and_a_strip_none(model, caplog):
    detector = hsd.load(model)
    detector(noise(20, 170))
    assert not caplog.text
    detector([noise(300, 20000)] * 2)
    assert caplog.text.count("INPUT.TILE") == 1
