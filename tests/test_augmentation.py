"""Augmentation keeps boxes on their objects, and samples are reproducible."""

import os
import shutil

import numpy as np
import pytest

from hsd.data import load_dataset
from hsd.data.augmentation import Augmentation, ssd_window
from hsd.data.mosaic import mosaic
from hsd.data.records import Sample
from hsd.data.samples import TrainingSamples


@pytest.mark.parametrize("tile", [0, 150])
@pytest.mark.parametrize("flip", ["horizontal", "vertical"])
@pytest.mark.parametrize("recipe", ["ssd", "jitter", "none"])
def test_a_box_follows_its_object(recipe, flip, tile):
    augmentation = Augmentation(recipe, (96, 128), flip=flip, fill=(0, 0, 0), tile=tile)
    checked = 0
    for rng in map(np.random.default_rng, range(40)):
        x, y, width, height = rng.integers([0, 0, 40, 40], [200, 100, 100, 100])
        image = np.zeros((200, 300, 3), np.uint8)
        image[y : y + height, x : x + width] = 255
        box = np.array([[x, y, x + width, y + height]]) / [300, 200, 300, 200]
        sample, boxes, shown = augmentation(image, box, np.array([200, 300]), rng)
        assert sample.shape == (96, 128, 3) and len(boxes) == shown.sum()
        if len(boxes):
            rows, columns = np.nonzero(sample[..., 0] > 0.6 * sample.max())
            np.testing.assert_allclose(
                boxes[0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1.2
            )
            checked += 1
    assert checked > 15


def test_ssds_crop_needs_only_one_box_to_fit():
    # No crop can reach any IoU with both of these, nor hold both centres unless it is nearly the whole image.
    boxes = np.array([[0, 0, 0.4, 0.4], [0.98, 0.98, 1, 1]])
    windows = np.array([ssd_window(boxes, np.random.default_rng(seed)) for seed in range(300)])
    sides = windows[:, 2:] - windows[:, :2]
    assert (sides.max(axis=1) < 0.6).sum() > 15 and (sides.min(axis=1) > 1.5).any()
    assert sides.min() >= 0.3 and sides.max() <= 4 and (sides.max(axis=1) <= 2 * sides.min(axis=1)).all()


def samples_of(folder, cache_bytes=2**30, seed=0, **options):
    return TrainingSamples(
        load_dataset(folder).splits["train"], Augmentation("jitter", (64, 64), **options), seed, cache_bytes
    )


def test_a_sample_depends_only_on_the_seed_and_its_number(scenes):
    cached, uncached = samples_of(scenes), samples_of(scenes, cache_bytes=0)
    two_epochs = [cached[number] for number in range(200)]
    for number in (150, 3, 199):
        np.testing.assert_equal(uncached[number], two_epochs[number])
    first, second = ([sample.path for sample in two_epochs[start : start + 100]] for start in (0, 100))
    assert len(set(first)) == 100 and sorted(first) == sorted(second) and first != second
    assert [samples_of(scenes, seed=1)[number].path for number in range(3)] != first[:3]


def test_an_image_that_goes_bad_during_a_run_is_passed_over(scenes, tmp_path, caplog):
    samples = samples_of(shutil.copytree(scenes, tmp_path / "scenes"), cache_bytes=0)
    lost = samples[0].path
    os.unlink(lost)
    assert samples[0].path != lost and lost in caplog.text


@pytest.mark.parametrize("seed", range(10))
def test_a_mosaics_boxes_lie_on_their_own_objects(seed):
    rng, samples = np.random.default_rng(seed), []
    for index in range(4):
        x, y, width, height = rng.integers([0, 0, 8, 8], [90, 60, 38, 36])
        image = np.zeros((96, 128, 3), np.uint8)
        image[y : y + height, x : x + width] = index + 1
        samples.append(Sample("", image, np.array([[x, y, x + width, y + height]], float), np.array([index])))
    result = mosaic(samples, rng)
    assert len(result.boxes) >= 3
    for box, index in zip(result.boxes, result.classes, strict=True):
        rows, columns = np.nonzero(result.image[..., 0] == index + 1)
        assert box.tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def test_mosaics_start_at_their_epoch(scenes):
    plain, mixed = samples_of(scenes), samples_of(scenes, mosaic_after=1)
    is_changed = [not np.array_equal(plain[number].image, mixed[number].image) for number in range(200)]
    assert not any(is_changed[:100]) and 35 < sum(is_changed) < 65
