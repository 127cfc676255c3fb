"""Public data sets, against the counts that their publishers give and against pycocotools."""

import numpy as np
import pytest
from pycocotools.coco import COCO

from hsd.data import load_dataset, load_split
from hsd.data.formats.standard import COCO_CLASS_NAMES
from hsd.errors import UserError


@pytest.mark.parametrize(
    ("name", "images", "boxes", "classes", "kinds"),
    [
        ("bccd", [205, 87, 72], 4886, 3, {"unusable box", "near-copy in two splits"}),
        ("chess", [202, 58, 29], 2870, 13, {"rare class", "near-copy in two splits"}),
        ("raccoon", [160, 40], 217, 1, {"duplicate image"}),
        ("coco100", [50, 50], 852, 80, {"rare class"}),
    ],
)
def test_counts_and_known_faults(shared, name, images, boxes, classes, kinds):
    dataset = load_dataset(shared / "data" / name)
    assert [len(records) for records in dataset.splits.values()] == images
    assert sum(len(record.boxes) for records in dataset.splits.values() for record in records) == boxes
    assert (len(dataset.class_names), {problem.kind for problem in dataset.problems}) == (classes, kinds)


def test_five_encodings_give_the_same_boxes(shared, data):
    def boxes(folder):
        labels = data.contents(load_split(shared / "data/voc100" / folder, "all"))
        return sorted((image, name, *np.round(box, 1)) for image in labels for name, *box in labels[image])

    reference = boxes("pascalvoc_format")
    assert len(reference) == 273
    for folder in ("imagenet_format", "coco_format_v1", "coco_format_v2/instances_v2.json", "yolo_format"):
        assert boxes(folder) == reference
    with pytest.raises(UserError, match="5 ways"):
        load_dataset(shared / "data/voc100")


def test_coco_as_written_is_what_pycocotools_reads(shared):
    path = shared / "data/coco100/annotations/instances_val2017.json"
    dataset, reference = load_split(path, as_written=True), COCO(path)
    assert tuple(dataset.class_names) == COCO_CLASS_NAMES
    assert len(dataset.splits["val"]) == len(reference.imgs)
    for record in dataset.splits["val"]:
        expected = reference.imgToAnns[record.image_id]
        assert record.boxes.tolist() == [[x, y, x + w, y + h] for x, y, w, h in (item["bbox"] for item in expected)]
        assert record.areas.tolist() == [item["area"] for item in expected]
        assert record.crowd.tolist() == [item["iscrowd"] for item in expected]
        assert [dataset.category_ids[dataset.class_names[index]] for index in record.classes] == [
            item["category_id"] for item in expected
        ]
