"""Untidy files give the same result as clean ones."""

import unicodedata

import pytest

RESAVED = {
    "byte-order mark": lambda text: b"\xef\xbb\xbf" + text,
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "blank lines": lambda text: b"\n" + text.replace(b"\n", b"\n\n") + b"\n \n",
    "spacing": lambda text: text.replace(b" ", b" \t").replace(b"\n", b"  \n"),
}


def assert_clean(data, labels):
    dataset = data.load()
    assert data.contents(dataset) == labels
    assert dataset.problems == []
    return dataset


@pytest.mark.parametrize("resave", RESAVED)
def test_resaved_text(data, format_name, resave):
    data.simple(format_name, data.labels())
    for path in data.root.rglob("*"):
        if path.suffix in (".json", ".xml", ".txt"):
            path.write_bytes(RESAVED[resave](path.read_bytes()))
    assert_clean(data, data.labels())


def test_awkward_names(data, format_name):
    files = ["a b.jpg", "v1.2.final.jpg", "#7.jpg", "été.jpg", "LOUD.JPG", "test.jpeg", "猫.png"]
    names = ("traffic light", "piéton #1")
    labels = {name: [(names[0], 4, 2, 20, 18), (names[1], 8, 8, 16, 16)] for name in files}
    data.simple(format_name, labels, names=names)
    assert_clean(data, labels)


def test_a_class_is_one_class_however_its_spaces_and_accents_are_typed(data):
    data.simple("voc", {f"{n}.jpg": [("été chaud", 1, 1, 9, 9)] for n in range(5)})
    data.edit("labels/1.xml", "été chaud", "e\u0301te\u0301\u00a0chaud")
    assert data.load().class_names == ["été chaud"]


def test_image_names_match_across_case_and_composition(data, format_name):
    data.simple(format_name, data.labels("é"))
    for path in list(data.root.glob("images/*")):
        path.rename(path.with_name(unicodedata.normalize("NFD", path.name.upper())))
    assert data.load().problems == []


def test_litter(data, format_name):
    data.simple(format_name, data.labels())
    for folder in ("images", "labels", "."):
        for name in (".DS_Store", "Thumbs.db", "desktop.ini", "._0.jpg", "._0.xml", "._0.txt", "._labels.json"):
            data.write(f"{folder}/{name}", b"\x00\x05\x16\x07")
        data.write(f"{folder}/README.txt", "Exported on Tuesday")
        data.write(f"{folder}/notes.json", '{"categories": [{"id": 0, "name": "cat"}]}')
    data.write("labels/project.xml", "<project/>")
    data.write("labels/0.xml~", "<annotation>")
    data.write("labels.cache", b"\x93NUMPY")
    data.simple(format_name, data.labels(), "__MACOSX")
    data.simple(format_name, data.labels(), ".ipynb_checkpoints")
    assert_clean(data, data.labels())


def renumber(spell):
    def change(file):
        for section, keys in (("images", ["id"]), ("categories", ["id"]), ("annotations", ["image_id", "category_id"])):
            for item in file[section]:
                item.update({key: spell(item[key]) for key in keys})

    return change


def each(section, update):
    return lambda file: [item.update(update(item)) for item in file[section]]


def polygon_only(item):
    x, y, w, h = item["bbox"]
    return {"bbox": [], "segmentation": [[x, y, x + w, y, x + w, y + h]]}


COCO_CHANGES = {
    "string ids": renumber(lambda number: f"id-{number}"),
    "ids from 0": renumber(lambda number: number - 1),
    "ids with gaps": renumber(lambda number: number * 9),
    "ids of mixed types": each(
        "annotations", lambda a: {"image_id": str(a["image_id"]), "category_id": a["category_id"] / 1}
    ),
    "repeated annotation ids": each("annotations", lambda a: {"id": 1}),
    "numbers as strings": each(
        "annotations", lambda a: {"bbox": list(map(str, a["bbox"])), "iscrowd": "0", "area": "9"}
    ),
    "sizes as floats and strings": each("images", lambda image: {"width": "64", "height": 32.0}),
    "no sizes": each("images", lambda image: {"width": None, "height": 0}),
    "empty segmentation": each("annotations", lambda a: {"segmentation": [[]]}),
    "polygon only": each("annotations", polygon_only),
    "categories out of order": lambda file: file["categories"].reverse(),
}


@pytest.mark.parametrize("change", COCO_CHANGES)
def test_coco_spellings(data, change):
    data.images("images", data.labels())
    data.coco("labels.json", data.labels(), change=COCO_CHANGES[change])
    dataset = assert_clean(data, data.labels())
    assert dataset.class_names == ["cat", "dog"]
    assert not any(record.crowd.any() for record in dataset.splits["train"])


@pytest.mark.parametrize("prefix", ["images\\", "C:\\Users\\ann\\pets\\", "/home/ann/pets/", "../images/"])
def test_coco_paths_from_another_machine(data, prefix):
    data.images("images", data.labels())
    data.coco("labels.json", data.labels(prefix))
    assert_clean(data, data.labels(prefix))


def test_crowds_areas_and_ids_are_kept(data):
    data.images("images", data.labels())
    data.coco("labels.json", data.labels(), change=lambda file: file["annotations"][0].update(iscrowd=1, area=7.5))
    dataset = data.load()
    (record,) = (record for split in dataset.splits.values() for record in split if record.image_id == 1)
    assert (record.crowd.tolist(), record.areas.tolist()) == ([True, False], [7.5, 28 * 22])
    assert dataset.category_ids == {"cat": 1, "dog": 2}


PART = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<filename>1.jpg</filename>", "<filename>old.jpg</filename><path>C:\\old\\old.jpg</path>"),
        ("<filename>1.jpg", "<filename>2.jpg"),
        ("<filename>1.jpg</filename>", ""),
        ("<width>64</width><height>32</height>", "<width>0</width><height>0</height>"),
        ("<xmax>20<", "<xmax> 20.0 <"),
        ("</annotation>", "<object/></annotation>"),
        ("<object>", f"<object>{PART}"),
        ("<name>cat", "<name>\n  cat "),
        ("bndbox>", "BndBox>"),
        ("<annotation>", '<?xml version="1.0"?><annotation xmlns="urn:labels" verified="yes">'),
    ],
)
def test_voc_spellings(data, old, new):
    data.simple("voc", data.labels())
    data.edit("labels/1.xml", old, new)
    assert_clean(data, data.labels())


def test_a_renamed_xml_finds_its_image_by_the_name_inside(data):
    data.simple("voc", data.labels())
    (data / "labels/1.xml").rename(data / "labels/first.xml")
    assert_clean(data, data.labels())


def test_difficult_objects_are_marked(data):
    data.simple("voc", data.labels(count=1))
    data.edit("labels/0.xml", "<name>dog</name>", "<name>dog</name><difficult>1</difficult>")
    assert data.load().splits["train"][0].difficult.tolist() == [False, True]


@pytest.mark.parametrize(
    ("line", "config"),
    [
        ("1.0 0.5 0.5 5e-1 .5", ""),
        ("1 0.25 0.5 0.5 0.25 0.75 0.75", ""),
        ("1 .5 .5 .5 .5 .1 .1 2 .9 .9 2", "kpt_shape: [2, 3]"),
    ],
)
def test_yolo_floats_polygons_and_keypoints_give_the_box(data, line, config):
    data.simple("yolo", data.labels())
    data.write("data.yaml", f"names: [no, 007]\n{config}")
    data.write("labels/0.txt", line)
    assert data.contents(data.load())["0.jpg"] == [("007", 16, 8, 48, 24)]


@pytest.mark.parametrize("val_names", [("dog", "cat"), ("dog",)])
def test_splits_match_their_classes_by_name(data, format_name, val_names):
    val = {"v.jpg": [("dog", 1, 2, 30, 20)]}
    data.simple(format_name, data.labels(), "train")
    data.simple(format_name, val, "valid", val_names)
    assert assert_clean(data, data.labels() | val).class_names == ["cat", "dog"]


@pytest.mark.parametrize("parent", ["pets", "cat"])
def test_only_an_unused_parent_category_is_dropped(data, parent):
    def add_parent(file):
        each("categories", lambda category: {"supercategory": parent})(file)
        file["categories"].insert(0, {"id": 0, "name": parent, "supercategory": "none"})

    for split in ("train", "valid"):
        data.images(split, data.labels())
        data.coco(f"{split}/_annotations.coco.json", data.labels(), ("dog", "cat", "unseen"), add_parent)
    assert data.load().category_ids == {"dog": 1, "cat": 2, "unseen": 3}
    assert data.load().class_names == ["dog", "cat", "unseen"]


def test_an_image_with_no_objects_is_background(data, format_name):
    labels = data.labels() | {"empty.jpg": []}
    data.simple(format_name, labels, "train")
    data.simple(format_name, data.labels(), "val")
    assert data.contents(data.load(), "train") == labels
