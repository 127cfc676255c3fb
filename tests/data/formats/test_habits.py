"""What tools put into COCO, VOC and YOLO files besides plain boxes."""

from urllib.parse import quote

import pytest

from hsd.data import load_split

UPRIGHT, TURNED = ("cat", 10, 12, 30, 20), ("cat", 16, 6, 24, 26)
CORNERS = "<bndbox><xmin>10</xmin><ymin>12</ymin><xmax>30</xmax><ymax>20</ymax></bndbox>"
ROTATION = "<attributes><attribute><name>rotation</name><value>{}</value></attribute></attributes>"


def everything(data, path=".", **options):
    return data.contents(load_split(data / path, "all", **options))


@pytest.mark.parametrize(
    ("rotation", "box"),
    [
        (90.0, TURNED),
        ("270", TURNED),
        (180, UPRIGHT),
        ("left", UPRIGHT),
        (30, ("cat", 9.339746, 7.535898, 30.660254, 24.464102)),
    ],
)
def test_cvats_rotation_gives_the_bounds(data, rotation, box):
    data.simple("voc", {"a.jpg": [UPRIGHT]})
    data.edit("labels/a.xml", "</bndbox>", "</bndbox>" + ROTATION.format(rotation))
    data.coco(
        "a.json",
        {"a.jpg": [UPRIGHT]},
        change=lambda file: file["annotations"][0].update(attributes={"rotation": rotation}),
    )
    assert everything(data, "labels") == everything(data, "a.json") == {"a.jpg": [box]}


@pytest.mark.parametrize(
    "shape",
    [
        "<robndbox><cx>20</cx><cy>16</cy><w>20</w><h>8</h><angle>1.5707963268</angle></robndbox>",
        "<polygon><pt><x>16</x><y>6</y></pt><pt><x>24</x><y>9</y></pt><pt><x>20</x><y>26</y></pt></polygon>",
    ],
)
def test_other_shapes_in_xml(data, shape):
    data.simple("voc", {"a.jpg": [UPRIGHT]})
    data.edit("labels/a.xml", CORNERS, shape)
    assert everything(data) == {"a.jpg": [TURNED]}


@pytest.mark.parametrize("encoding", ["GBK", "Shift_JIS", "Big5", "EUC-KR", "UTF-16"])
@pytest.mark.parametrize("format_name", ["voc", "cvat"])
def test_xml_is_read_in_the_encoding_that_it_declares(data, format_name, encoding):
    labels = {"a.jpg": [("人", 1, 2, 3, 4)]}
    data.simple(format_name, labels)
    (path,) = data.root.glob("labels/*")
    body = path.read_text("utf-8").rpartition("?>")[2]
    path.write_bytes(f'<?xml version="1.0" encoding="{encoding}"?>{body}'.encode(encoding))
    assert everything(data) == labels


@pytest.mark.parametrize(
    "keypoints", ["0.4 0.4 2 0.6 0.6 2", "0.4 0.4 1 0 0 0", "0.4 0.4 2", "0.3 0.3 1.0 0.4 0.4 1.0 0.7 0.7 0.0"]
)
def test_keypoints_are_known_without_kpt_shape(data, keypoints):
    data.simple("yolo", {"a.jpg": []})
    data.write("labels/a.txt", f"0 0.5 0.5 0.5 0.5 {keypoints}")
    assert everything(data) == {"a.jpg": [("cat", 16, 8, 48, 24)]}


def test_rows_that_may_be_keypoints_or_polygons_are_refused_until_the_yaml_says(data):
    data.simple("yolo", {"a.jpg": []})
    data.write("labels/a.txt", "0 0.5 0.5 0.5 0.5 0.375 0.375 0.625 0.625")
    assert "`kpt_shape: [2, 2]`, or `task: segment`" in data.refusal()
    data.write("data.yaml", "names: [cat]\ntask: segment")
    assert everything(data) == {"a.jpg": [("cat", 24, 12, 40, 20)]}


@pytest.mark.parametrize(
    "polygon", ["0.25 0.25 0.75 0.25 0.75 0.75 0.25 0.75", "0.25 0.25 0.5 0.3 0.75 0.25 0.6 0.75 0.3 0.6"]
)
def test_polygons_are_not_taken_for_keypoints(data, polygon):
    data.simple("yolo", {"a.jpg": []})
    data.write("labels/a.txt", f"0 {polygon}")
    assert everything(data) == {"a.jpg": [("cat", 16, 8, 48, 24)]}


def test_a_repeated_row_counts_once(data, format_name):
    labels = {"a.jpg": [UPRIGHT, ("dog", *UPRIGHT[1:])]}
    data.simple(format_name, {"a.jpg": labels["a.jpg"] * 2})
    if format_name == "coco":
        data.coco("labels/labels.json", labels, change=lambda file: file.update(annotations=file["annotations"] * 2))
    assert everything(data) == labels
    assert len(everything(data, as_written=True)["a.jpg"]) == (2 if format_name == "yolo" else 4)


@pytest.mark.parametrize(
    ("path", "text"),
    [("labels/classes.txt", "dog\ncat"), ("obj.names", "dog\ncat"), ("data.yaml", "train: images\nnames: [dog, cat]")],
)
def test_class_lists_that_disagree_are_refused_until_one_is_chosen(data, path, text):
    data.simple("yolo", data.labels())
    data.write(path, text)
    message = data.refusal()
    assert f"{data / path} calls class 0 'dog', but {data / 'classes.txt'} calls it 'cat'" in message
    assert data.load(path).class_names == ["dog", "cat"]
    assert data.load("classes.txt").class_names == ["cat", "dog"]


def test_a_yaml_that_only_renames_is_used_and_reported(data):
    data.simple("yolo", data.labels())
    data.write("data.yaml", "names: [Cat, hound]")
    dataset = data.load()
    assert (dataset.class_names, data.kinds(dataset)) == (["Cat", "hound"], ["class lists disagree"])


def test_a_class_list_that_only_stops_earlier_agrees(data):
    data.simple("yolo", data.labels())
    data.write("labels/classes.txt", "cat\ndog\nbird")
    assert data.load().class_names == ["cat", "dog", "bird"]


def test_percent_encoded_names(data):
    images = ["site one/a é.jpg", "site two/a é.jpg", "site one/50%25.jpg"]
    data.images("images", images)
    data.coco("labels.json", {name: [UPRIGHT] for name in (*map(quote, images[:2]), images[2])})
    paths = [record.path for record in load_split(data.root, "all").splits["all"]]
    assert paths == [str(data / "images" / image) for image in images]


def test_two_uploads_of_one_name_do_not_share_a_picture(data):
    data.images("images", ["a.jpg", "b.jpg"])
    data.coco("labels.json", {name: [UPRIGHT] for name in ("0a0a0a0a-a.jpg", "1b1b1b1b-a.jpg", "2c2c2c2c-b.jpg")})
    assert [bool(record.path) for record in load_split(data.root, "all").splits["all"]] == [False, False, True]
