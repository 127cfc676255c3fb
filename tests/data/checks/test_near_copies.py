"""Near-copies stay on one side of a split that is made, and are reported across one that is given."""

import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest

from hsd.data.checks.likeness import SIDE, outlines, turn
from hsd.data.checks.neighbours import spanning_pairs
from hsd.data.checks.repairs import inspect_images
from hsd.data.checks.splitting import carve_by_identical_files, carve_validation, duplicate_problems
from hsd.data.labels import make_entry

CHANGES = {
    "saved again": lambda image: cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 30])[1], 1),
    "resized": lambda image: cv2.resize(image, (416, 416)),
    "mirrored": lambda image: image[:, ::-1],
    "turned": np.rot90,
    "darkened": lambda image: image // 3,
    "brightened": lambda image: cv2.convertScaleAbs(image, alpha=1.15, beta=15),
    "grey": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY),
    "shifted": lambda image: np.roll(image, (2, 5), (0, 1)),
    "cropped": lambda image: image[4:-4, 6:-6],
}


def view(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (9, 12, 3), np.uint8)
    return cv2.resize(coarse, (160, 120), interpolation=cv2.INTER_CUBIC)


def watched(seed, x, y):
    """A fixed camera's view with one small object, and its box."""
    image = view(seed)
    image[y : y + 12, x : x + 12] = 255
    return image, (x, y, x + 12, y + 12)


def unnamed(*key):
    return f"{zlib.crc32(repr(key).encode()):x}x"


@pytest.fixture
def entry(tmp_path):
    """Save a picture. Its entry's `source` is the group that it belongs to."""

    def save(name, group, image, box=(10, 10, 50, 50), label=0):
        made = make_entry(name, str(group), [box], [label])
        made.path = str(tmp_path / f"{name}.jpg")
        cv2.imwrite(made.path, np.ascontiguousarray(image))
        assert not inspect_images([made])
        return made

    return save


def assert_apart(pool, least, most):
    train, val = carve_validation(pool)
    assert least <= len(val) <= most and len(train) + len(val) == len(pool)
    assert not {entry.source for entry in train} & {entry.source for entry in val}
    assert set(carve_validation(pool[::-1])[1]) == set(val)


def reported(train, val):
    problems = duplicate_problems({"train": train, "val": val})
    assert {problem.kind for problem in problems} <= {"near-copy in two splits"}
    return {Path(problem.file).stem: problem.message for problem in problems}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_is_found_by_its_content(entry, change):
    originals = [entry(unnamed(n), n, view(n)) for n in range(20)]
    copies = [entry(unnamed(n, change), n, CHANGES[change](view(n))) for n in range(20)]
    assert_apart(originals + copies, 8, 8)
    found = reported(originals[:15], copies[10:])
    assert found.keys() == {copy.name for copy in copies[10:15]}
    assert originals[10].path in found[copies[10].name]


@pytest.mark.parametrize("name", ["p{}_jpg.rf.{:032x}", "clip{}_{:05}"])
def test_names_count_where_the_content_has_changed_too_much(entry, name):
    pool = [entry(name.format(group, n), group, view(3 * group + n)) for group in range(10) for n in range(3)]
    assert_apart(pool, 6, 6)
    assert list(reported(pool[:4], pool[4:5])) == [pool[4].name]


@pytest.mark.parametrize("lengths", [[12] * 8, [30] * 3, [36, 24], [40, 5, 5, 5, 5, 5]], ids=str)
def test_the_frames_of_a_clip_stay_together(entry, lengths):
    frames = [(clip, n) for clip, length in enumerate(lengths) for n in range(length)]
    pool = [entry(unnamed(clip, n), clip, np.roll(view(clip), 3 * n, axis=1)) for clip, n in frames]
    assert_apart(pool, len(pool) // 10, len(pool) // 2)


def test_a_fixed_camera_gets_a_usable_split_that_keeps_its_copies_together(entry):
    places = [(x, y) for x in range(5, 145, 14) for y in range(5, 105, 20)]
    pool = [entry(unnamed(place), place, *watched(0, *place)) for place in places]
    assert reported(pool[::2], pool[1::2]) == {}
    for place in places[:25]:
        image, box = watched(0, *place)
        pool.append(entry(unnamed(place, "copy"), place, image // 2, box))
    assert_apart(pool, 12, 22)
    assert len(reported(pool[:50], pool[50:])) == 25


@pytest.mark.parametrize("name", ["frame_{:04}", "{}"])
def test_a_single_clip_is_cut_into_stretches_of_time(entry, name):
    pool = [entry(name.format(n), n, *watched(0, 7 * (n % 20), 20 * (n // 20))) for n in range(100)]
    val = {int(entry.source) for entry in carve_validation(pool)[1]}
    assert 15 <= len(val) <= 30 and sum(n + 1 not in val for n in val) <= 4


def test_a_class_that_has_one_clip_is_still_learnt_and_scored(entry):
    frames = [(clip, n) for clip in range(3) for n in range(20)]
    pool = [entry(f"clip{clip}_{n}", clip, np.roll(view(clip), n, axis=1), label=clip) for clip, n in frames]
    train, val = carve_validation(pool)
    assert 6 <= len(val) <= 18 and {entry.source for entry in train} == {"0", "1", "2"}


def test_plain_pictures_and_shared_black_bars_link_nothing(entry):
    pool = [entry(f"bars{n}", n, cv2.copyMakeBorder(view(n)[:70], 45, 45, 0, 0, 0)) for n in range(30)]
    pool += [entry(f"plain{n}", n, np.full((120, 160), 20 * n, np.uint8)) for n in range(10)]
    assert reported(pool[::2], pool[1::2]) == {}
    assert carve_validation(pool) == carve_by_identical_files(pool)


def test_the_split_by_identical_files_is_that_of_version_0_5():
    pool = [make_entry(str(n), "", [(0, 0, 9, 9)] * (n % 3), [n % 7] * (n % 3)) for n in range(40)]
    for number, made in enumerate(pool):
        made.path, made.fingerprint = made.name, number
    assert [int(entry.name) for entry in carve_by_identical_files(pool)[1]] == [4, 8, 9, 10, 13, 17, 29, 39]


def test_copies_are_found_among_more_pictures_than_are_held_together():
    small = np.stack([cv2.resize(view(n)[..., 0], (SIDE, SIDE), interpolation=cv2.INTER_AREA) for n in range(1000)])
    copies = [turn(small[n : n + 1], n % 8) // 2 for n in range(200)]
    pairs = spanning_pairs(outlines(np.concatenate([small, *copies])))
    assert {(n, 1000 + n) for n in range(200)} <= {(first, second) for first, second, _ in pairs.tolist()}
