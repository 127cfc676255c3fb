import pytest

from hsd.data.checks.copy_names import Series, named_copies, numbered_neighbours

HASH, UUID = "0123456789abcdef" * 2, "1b4e28ba-2fa1-11d2-883f-0016d3cca427"


@pytest.mark.parametrize(
    "paths",
    [
        [f"train/cat_jpg.rf.{HASH}.jpg", f"valid/cat_jpg.rf.{HASH[::-1]}.jpg", "raw/cat.JPG"],
        [f"a_png_jpg.rf.{HASH}.jpg", f"a_png.rf.{HASH}.jpg"],
        [f"pets_original_cat.jpg_{UUID}.jpg", f"pets_original_cat.jpg_{UUID[::-1]}.jpg"],
        ["cat.jpg", "cat - Copy.jpg", "cat - Copy (2).jpg", "cat copy 2.png", "Copy of cat.jpg"],
        ["IMG_7_aug1.jpg", "IMG_7_aug_2.jpg", "aug_0_IMG_7.jpg", "more/IMG_7_flipped_rot90.jpg"],
    ],
    ids=["Roboflow", "exported twice", "Augmentor", "file managers", "scripts"],
)
def test_copies_of_one_photo(paths):
    assert named_copies([*paths, "IMG_8_aug1.jpg", "dog.jpg"])[0] == list(range(len(paths)))


@pytest.mark.parametrize(
    "paths",
    [
        ["train/1.jpg", "val/1.jpg"],
        ["cat (1).jpg", "cat (2).jpg", "cat.jpg"],
        ["cat_aug_1.jpg", "cat_aug_2.jpg"],
        ["mirror_1.jpg", "mirror_2.jpg", "1.jpg", "2.jpg"],
        ["leaf_rot_1.jpg", "leaf_rot_2.jpg", "carrot.jpg", "car.jpg"],
        [f"IMG_1_jpg.rf.{HASH}.jpg", f"IMG_2_jpg.rf.{HASH}.jpg"],
        ["a/1.jpg", "b/1.jpg", "c/1_flip.jpg"],
    ],
)
def test_names_that_are_only_alike(paths):
    assert [group for group in named_copies(paths) if len(group) > 1] == []


@pytest.mark.parametrize(
    ("name", "series"),
    [
        (f"road_mp4-{{}}_jpg.rf.{HASH}.jpg", Series.CLIP),
        ("road.mp4#t={}.433333.jpg", Series.CLIP),
        ("road_frame_{}.png", Series.CLIP),
        ("video2_{}.jpg", Series.CLIP),
        ("frame_{}.PNG", Series.FRAMES),
        ("IMG_{}.jpg", Series.OTHER),
        ("covid19_{}.jpg", Series.OTHER),
    ],
)
def test_a_series_is_in_the_order_of_its_numbers(name, series):
    found = numbered_neighbours([*map(name.format, (10, 9, 100)), "other_mp4-11.jpg"])
    assert {kind: pairs for kind, pairs in found.items() if pairs} == {series: [(1, 0), (0, 2)]}
