"""Augmentation keeps boxes on their objects, and samples are reproducible."""

import os
import shutil

import numpy as np
import pytest

from hsd.data import load_dataset
from hsd.data.augmentation.mosaic import aim_part, mosaic
from hsd.data.augmentation.recipes import Augmentation, ssd_window
from hsd.data.augmentation.samples import TrainingSamples
from hsd.data.records import Sample
from hsd.engine.config import load_config
from hsd.engine.training.clock import Clock
from hsd.engine.training.loader import TrainingLoader
from tiny import options

COLOURS = np.array([(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)])


@pytest.mark.parametrize("tile", [0, 150])
@pytest.mark.parametrize("flip", ["horizontal", "vertical"])
@pytest.mark.parametrize("recipe", ["ssd", "jitter", "none"])
def test_a_box_follows_its_object(recipe, flip, tile):
    augmentation = Augmentation(recipe=recipe, size=(96, 128), flip=flip, fill=(0, 0, 0), tile=tile)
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
        load_dataset(folder).splits["train"], Augmentation(recipe="jitter", size=(64, 64), **options), seed, cache_bytes
    )


def test_a_sample_depends_only_on_the_seed_and_its_number(scenes):
    cached, uncached = samples_of(scenes), samples_of(scenes, cache_bytes=0)
    two_epochs = [cached.draw(number) for number in range(200)]
    for number in (150, 3, 199):
        np.testing.assert_equal(uncached.draw(number), two_epochs[number])
    first, second = ([sample.path for sample in two_epochs[start : start + 100]] for start in (0, 100))
    assert len(set(first)) == 100 and sorted(first) == sorted(second) and first != second
    assert [samples_of(scenes, seed=1).draw(number).path for number in range(3)] != first[:3]


def test_an_image_that_goes_bad_during_a_run_is_passed_over(scenes, tmp_path, caplog):
    samples = samples_of(shutil.copytree(scenes, tmp_path / "scenes"), cache_bytes=0)
    lost = samples.draw(0).path
    os.unlink(lost)
    assert samples.draw(0).path != lost and lost in caplog.text


def view_of_one_object(index, rng, least, most):
    """Draws parts of a picture whose one object has the colour that `index` names."""
    width, height = rng.integers(least, most, 2)
    x, y = rng.integers([256 - width, 192 - height])
    image = np.zeros((192, 256, 3), np.uint8)
    image[y : y + height, x : x + width] = COLOURS[index]
    box = np.array([[x, y, x + width, y + height]]) / [256, 192, 256, 192]

    def view(part):
        sample, boxes, shown = Augmentation(recipe="none", size=(96, 128), fill=(0, 0, 0))(
            image, box, image.shape[:2], rng, part
        )
        return Sample("", sample, boxes, np.array([index])[shown])

    return view


@pytest.mark.parametrize("turn", [False, True])
@pytest.mark.parametrize(("least", "most"), [(16, 70), (120, 190)])
def test_a_mosaics_boxes_lie_on_their_own_objects(least, most, turn):
    for rng in map(np.random.default_rng, range(20)):
        result = mosaic([view_of_one_object(index, rng, least, most) for index in range(4)], (96, 128), turn, rng)
        assert result.classes.tolist() == [0, 1, 2, 3]
        for box, colour in zip(result.boxes, COLOURS, strict=True):
            rows, columns = np.nonzero(((result.image > 127) == (colour > 0)).all(axis=-1))
            np.testing.assert_allclose(box, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1)


def test_a_mosaic_shrinks_only_objects_that_would_not_fit():
    rng, frame, part = np.random.default_rng(0), np.array([400, 300]), np.array([200, 150])
    factors = [aim_part(np.array([[0, 0, side, side]]), frame, part, rng)[0] for side in (50, 150, 300)]
    assert factors == pytest.approx([1, 0.7, 0.5])  # at half its size, the whole picture fits


@pytest.mark.parametrize(("turn", "directions"), [(False, 1), (True, 4)])
def test_a_mosaic_rotates_its_parts_only_if_asked(turn, directions):
    def marked_corner(part):
        return Sample("", np.zeros((*part[::-1], 3), np.uint8), np.array([[0.0, 0, 2, 2]]), np.array([0]))

    first_boxes = [mosaic([marked_corner] * 4, (96, 128), turn, np.random.default_rng(n)).boxes[0] for n in range(30)]
    assert len({tuple(box[:2] == 0) for box in first_boxes}) == directions


def test_mosaics_start_at_their_epoch(scenes):
    plain, mixed = samples_of(scenes), samples_of(scenes, mosaic_after=1)
    is_changed = [not np.array_equal(plain.draw(number).image, mixed.draw(number).image) for number in range(200)]
    assert not any(is_changed[:100]) and 60 < sum(is_changed) < 90


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(("first_step", "seconds", "is_late"), [(0, 0, False), (96, 0, True), (0, 58, True)])
def test_a_run_ends_on_whole_pictures(first_step, seconds, is_late, workers, scenes):
    def first_images(mosaic_after):
        changes = {"SOLVER.MAX_ITER": 100, "SOLVER.MINUTES": 1, "SEED": 0, "DATALOADER.NUM_WORKERS": workers}
        cfg = load_config("HSD-N", options(changes | {"INPUT.MOSAIC_AFTER": mosaic_after}))
        with Clock(cfg.SOLVER.MAX_ITER, cfg.SOLVER.MINUTES, first_step, seconds=seconds).running():
            batches = iter(TrainingLoader(cfg, load_dataset(scenes).splits["train"]))
        return np.stack([item["image"] for _ in range(3) for item in next(batches)])

    assert np.array_equal(first_images(0), first_images(-1)) == is_late


@pytest.mark.parametrize("recipe", ["jitter", "ssd"])
@pytest.mark.parametrize(
    ("final_unwarped", "progress", "is_still"), [(True, 0.94, False), (True, 0.96, True), (False, 0.96, False)]
)
def test_an_unwarped_final_phase_leaves_the_boxes_where_they_are(final_unwarped, progress, is_still, recipe, scenes):
    records = {str(record.path): record for record in load_dataset(scenes).splits["train"]}
    augmentation = Augmentation(
        recipe=recipe, size=(64, 64), flip="none", mosaic_after=0, final_unwarped=final_unwarped
    )
    samples = TrainingSamples(list(records.values()), augmentation, seed=0, cache_bytes=0)

    def is_unmoved(sample):
        record = records[sample.path]
        boxes = record.boxes * 64 / ([record.width, record.height] * 2)
        return boxes.shape == sample.boxes.shape and np.allclose(boxes, sample.boxes, atol=1e-3)

    assert all(is_unmoved(samples.draw(number, progress)) for number in range(30)) == is_still


@pytest.mark.parametrize("stretch", [0, 0.3])
def test_stretch_bounds_the_change_of_an_objects_shape(stretch):
    augmentation, rng = Augmentation(recipe="jitter", size=(64, 64), stretch=stretch), np.random.default_rng(0)
    image, square = np.zeros((64, 64, 3), np.uint8), np.array([[0.45, 0.45, 0.55, 0.55]])
    boxes = np.concatenate([augmentation(image, square, np.array([64, 64]), rng)[1] for _ in range(200)])
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    assert np.abs(np.log(widths / heights)).max() == pytest.approx(2 * stretch, abs=0.1)
