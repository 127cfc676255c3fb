"""Each tool's own shapes and habits."""

import base64
import json

import pytest

from hsd.data import load_split, read_image


def boxes(data, image="a.jpg"):
    return data.contents(load_split(data.root, "all"))[image]


def problems(data):
    return data.kinds(load_split(data.root, "all"))


def labelme(data, *shapes, **fields):
    keys = ("label", "shape_type", "points", "group_id")
    document = {"shapes": [dict(zip(keys, shape, strict=False)) for shape in shapes], "imagePath": "a.jpg"} | fields
    data.write("a.json", json.dumps(document, sort_keys=True))


def cvat(data, body, meta=""):
    data.write(
        "annotations.xml", f"<annotations><version>1.1</version><meta><task>{meta}</task></meta>{body}</annotations>"
    )


def studio(data, *annotations, url="/data/upload/1/0a1b2c3d-a.jpg"):
    size = {"original_width": 64, "original_height": 32, "from_name": "label"}
    written = [
        {**fields, "result": [{"id": "r", "value": value} | size for value in values]} for values, fields in annotations
    ]
    data.write("export.json", json.dumps([{"data": {"image": url}, "annotations": written}]))


def via(data, *regions):
    written = [{"shape_attributes": shape, "region_attributes": values} for shape, values in regions]
    data.write("via.json", json.dumps({"a.jpg1": {"filename": "a.jpg", "size": 1, "regions": written}}))


@pytest.fixture(autouse=True)
def picture(data):
    data.images(".", ["a.jpg"])


def test_labelme_shapes(data):
    labelme(
        data,
        ("ball", "circle", [[20, 16], [23, 20]]),
        ("car", "polygon", [[1, 5], [4, 2], [6, 9]], 0),
        ("car", "polygon", [[30, 5], [34, 3], [36, 8]], 0),
        ("car", None, [[40, 5], [44, 3], [46, 8]]),
        ("nose", "point", [[5, 5]]),
        ("__ignore__", "polygon", [[1, 1], [9, 1], [9, 9]]),
    )
    assert boxes(data) == [("ball", 15, 11, 25, 21), ("car", 1, 2, 36, 9), ("car", 40, 3, 46, 8)]
    assert problems(data) == ["shape with no box"] * 2


def test_a_renamed_labelme_file_goes_with_its_namesake(data):
    data.images(".", ["old.jpg"])
    labelme(data, ("cat", "rectangle", [[1, 2], [3, 4]]), imagePath="old.jpg")
    assert boxes(data) == [("cat", 1, 2, 3, 4)]


def test_labelmes_own_copy_stands_in_for_a_missing_picture(data, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    pixels = read_image(data / "a.jpg")
    labelme(
        data, ("cat", "rectangle", [[1, 2], [3, 4]]), imageData=base64.b64encode((data / "a.jpg").read_bytes()).decode()
    )
    (data / "a.jpg").unlink()
    (record,) = load_split(data.root, "all").splits["all"]
    assert (read_image(record.path) == pixels).all()
    assert [path.name for path in data.root.iterdir()] == ["a.json"]


def test_labelmes_size_limit_does_not_count_the_picture(data):
    labelme(data, ("cat", "rectangle", [[1, 2], [3, 4]]), imageData="A" * (17 << 20))
    assert boxes(data) == [("cat", 1, 2, 3, 4)]
    labelme(data, ("cat", "rectangle", [[1, 2], [3, 4]]), version="A" * (17 << 20))
    assert "a.json is over 16 MB" in data.refusal()


def test_cvat_shapes(data):
    labels = "".join(
        f"<label><name>{name}</name><type>{kind}</type></label>" for name, kind in ("zy", "ay", ("p", "points"))
    )
    shapes = """
        <box label="a" xtl="10" ytl="12" xbr="30" ybr="20" rotation="90.00"/>
        <ellipse label="a" cx="40" cy="16" rx="8" ry="4" rotation="270"/>
        <polygon label="z" points="1.0,5.0;4.0,2.0;6.0,9.0"/>
        <mask label="z" rle="0, 12" left="50" top="1" width="4" height="3"/>
        <points label="p" points="3,3"/><tag label="day"/>"""
    cvat(data, f'<image id="0" name="a.jpg" width="64" height="32">{shapes}</image>', f"<labels>{labels}</labels>")
    assert boxes(data) == [("a", 16, 6, 24, 26), ("a", 36, 8, 44, 24), ("z", 1, 2, 6, 9), ("z", 50, 1, 54, 4)]
    assert (data.load().class_names, problems(data)) == (["z", "a"], ["shape with no box"])


def test_a_cvat_projects_subsets_are_its_splits(data):
    image = '<image name="1.jpg" subset="{}"><box label="a" xtl="1" ytl="2" xbr="3" ybr="4"/></image>'
    subsets = {"train": "default", "val": "Validation", "test": "Test"}
    cvat(data, "".join(map(image.format, subsets.values())))
    for subset in subsets.values():
        data.images(f"images/{subset}", ["1.jpg"])
    found = {split: [record.path for record in records] for split, records in data.load().splits.items()}
    assert found == {split: [str(data / f"images/{subset}/1.jpg")] for split, subset in subsets.items()}


def test_cvat_tracks_label_their_frames(data):
    data.images("images", [f"frame_00000{n}.PNG" for n in range(3)])
    shapes = "".join(f'<box frame="{n}" outside="{n}" xtl="1" ytl="2" xbr="3" ybr="4"/>' for n in range(2))
    cvat(data, f'<track id="0" label="car">{shapes}</track>')
    expected = {"frame_000000.PNG": [("car", 1, 2, 3, 4)], "frame_000001.PNG": [], "frame_000002.PNG": []}
    assert data.contents(load_split(data.root, "all")) == expected


def test_cvat_entities_are_refused(data):
    data.write(
        "annotations.xml",
        '<!DOCTYPE a [<!ENTITY x "y">]><annotations><image name="&x;"/></annotations>'.encode("utf-16"),
    )
    assert "entities" in data.refusal()


SQUARE = {"x": 25, "y": 25, "width": 25, "height": 50}


@pytest.mark.parametrize(
    ("values", "box"),
    [
        ([SQUARE | {"width": 12.5, "height": 25, "rotation": 90, "rectanglelabels": ["cat"]}], (8, 8, 16, 16)),
        ([SQUARE | {"height": 12.5, "rotation": 90, "rectanglelabels": ["cat"]}], (12, 8, 16, 24)),
        ([{"x": 50, "y": 50, "radiusX": 12.5, "radiusY": 12.5, "ellipselabels": ["cat"]}], (24, 12, 40, 20)),
        ([{"points": [[25, 25], [50, 50], [25, 75]], "polygonlabels": ["cat"]}], (16, 8, 32, 24)),
        ([SQUARE, SQUARE | {"labels": ["cat"]}, SQUARE | {"choices": ["blurred"]}], (16, 8, 32, 24)),
        ([SQUARE, SQUARE | {"choices": ["cat"]}, {"choices": ["night"]}], (16, 8, 32, 24)),
    ],
)
def test_label_studio_regions(data, values, box):
    studio(data, (values, {}))
    assert boxes(data) == [("cat", *box)]


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [({}, {}, "new"), ({"ground_truth": True}, {}, "old"), ({}, {"was_cancelled": True}, "old")],
)
def test_one_of_a_tasks_annotations_is_used(data, first, second, name):
    studio(data, ([SQUARE | {"labels": ["old"]}], first), ([SQUARE | {"labels": ["new"]}], second))
    assert boxes(data) == [(name, 16, 8, 32, 24)]


def test_a_task_that_nobody_labelled_is_not_background(data):
    data.simple("label_studio", data.labels())
    tasks = json.loads((data / "labels/project-3.json").read_text())
    tasks[0] |= {"annotations": [], "predictions": tasks[0]["annotations"]}
    data.write("labels/project-3.json", json.dumps(tasks))
    dataset = load_split(data.root, "all")
    assert (len(data.contents(dataset)), data.kinds(dataset)) == (4, ["image without labels"])


@pytest.mark.parametrize(
    "url",
    [
        "/data/upload/1/0a1b2c3d-my_cat_1.jpg",
        "/data/local-files/?d=pets%5Cmy%20cat%20%281%29.jpg",
        "https://example.org/pets/my%20cat%20(1).jpg?signature=a/b.c",
        "/tasks/1/presign/?fileuri=" + base64.urlsafe_b64encode(b"s3://pets/my cat (1).jpg").decode(),
    ],
)
def test_label_studio_addresses(data, url):
    data.images("photos", ["my cat (1).jpg"])
    studio(data, ([SQUARE | {"labels": ["cat"]}], {}), url=url)
    assert boxes(data, "my cat (1).jpg") == [("cat", 16, 8, 32, 24)]


def test_brush_masks_are_named(data):
    studio(data, ([{"format": "rle", "rle": [0, 1], "brushlabels": ["cat"]}], {}))
    assert "has brush masks" in data.refusal()


RECT = {"name": "rect", "x": 1, "y": 2, "width": 3, "height": 4}


def test_via_shapes_with_no_attribute_are_one_class(data):
    shapes = [
        {"name": "circle", "cx": 10, "cy": 10, "r": 5},
        {"name": "ellipse", "cx": 40, "cy": 16, "rx": 8, "ry": 4, "theta": 1.5707963268},
        {"name": "polygon", "all_points_x": [1, 4, 6], "all_points_y": [5, 2, 9]},
        {"name": "polyline", "all_points_x": [20, 30, 30, 20, 20], "all_points_y": [1, 1, 9, 9, 2]},
        {"name": "polyline", "all_points_x": [1, 9], "all_points_y": [1, 9]},
    ]
    via(data, *((shape, {}) for shape in shapes))
    assert [box[1:] for box in boxes(data)] == [(5, 5, 15, 15), (36, 8, 44, 24), (1, 2, 6, 9), (20, 1, 30, 9)]
    assert (data.load().class_names, problems(data)) == (["object"], ["shape with no box"])


@pytest.mark.parametrize(
    "attributes",
    [
        {"pet": {"cat": True, "dog": False}},
        {"pet": "cat\n", "hidden": "no", "note": ""},
        {"name": "Tom", "Class": "cat"},
        {"type": "cat", "colour": "black"},
    ],
)
def test_vias_class_attribute(data, attributes):
    via(data, (RECT, attributes))
    assert boxes(data) == [("cat", 1, 2, 4, 6)]


def test_via_attributes_that_leave_the_class_unclear_are_refused(data):
    via(data, (RECT, {"pet": "cat", "colour": "black"}))
    assert "'colour', 'pet'" in data.refusal()
    via(data, (RECT, {"pet": "cat"}), (RECT, {"pet": ""}))
    assert "a shape with no class in a.jpg" in data.refusal()
