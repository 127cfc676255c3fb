"""A writer of small labelled folders, in every format."""

import json
import zlib

import numpy as np
import pytest
from PIL import Image

from hsd.data import load_dataset
from hsd.errors import UserError
from tool_files import TOOL_FILES


class Folder:
    """Labels are given as {image name: [(class, x1, y1, x2, y2), ...]}. Images are 64 x 32, and all differ."""

    WIDTH, HEIGHT = 64, 32
    NAMES = ("cat", "dog")

    def __init__(self, root):
        self.root = root

    def __truediv__(self, path):
        return self.root / path

    @staticmethod
    def labels(prefix="", count=5):
        return {f"{prefix}{n}.jpg": [("cat", 4 + n % 8, 2, 20, 18), ("dog", 32, 8, 60, 30)] for n in range(count)}

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def edit(self, path, old, new):
        text = (self.root / path).read_text("utf-8")
        assert old in text
        self.write(path, text.replace(old, new))

    def images(self, folder, names, **options):
        for name in names:
            random = np.random.default_rng(zlib.crc32(f"{folder}/{name}".encode()))
            pixels = random.integers(0, 256, (self.HEIGHT, self.WIDTH, 3), np.uint8)
            Image.fromarray(pixels).save(self.write(f"{folder}/{name}", b""), **options)

    def coco(self, path, labels, names=NAMES, change=None):
        boxes = [(number, box) for number, boxes in enumerate(labels.values(), 1) for box in boxes]
        document = {
            "images": [
                {"id": number, "file_name": name, "width": self.WIDTH, "height": self.HEIGHT}
                for number, name in enumerate(labels, 1)
            ],
            "annotations": [
                {"id": n, "image_id": image, "category_id": names.index(name) + 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
                for n, (image, (name, x1, y1, x2, y2)) in enumerate(boxes, 1)
            ],
            "categories": [{"id": number, "name": name} for number, name in enumerate(names, 1)],
        }
        if change:
            change(document)
        return self.write(path, json.dumps(document, indent=1, ensure_ascii=False))

    def voc(self, folder, labels):
        size = f"<size><width>{self.WIDTH}</width><height>{self.HEIGHT}</height></size>"
        for image, boxes in labels.items():
            objects = "".join(
                f"<object><name>{name}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
                f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
                for name, x1, y1, x2, y2 in boxes
            )
            text = f"<annotation>\n<filename>{image}</filename>\n{size}\n{objects}</annotation>\n"
            self.write(f"{folder}/{image.rpartition('.')[0]}.xml", text)

    def yolo(self, folder, labels, names=NAMES):
        w, h = self.WIDTH, self.HEIGHT
        for image, boxes in labels.items():
            lines = (
                f"{names.index(name)} {(x1 + x2) / 2 / w} {(y1 + y2) / 2 / h} {(x2 - x1) / w} {(y2 - y1) / h}\n"
                for name, x1, y1, x2, y2 in boxes
            )
            self.write(f"{folder}/{image.rpartition('.')[0]}.txt", "".join(lines))

    def simple(self, format_name, labels, folder=".", names=NAMES):
        """`images/` and `labels/` in one folder."""
        self.images(f"{folder}/images", labels)
        if format_name == "coco":
            self.coco(f"{folder}/labels/labels.json", labels, names)
        elif format_name in TOOL_FILES:
            for name, text in TOOL_FILES[format_name](labels, self.WIDTH, self.HEIGHT).items():
                self.write(f"{folder}/labels/{name}", text)
        elif format_name == "voc":
            self.voc(f"{folder}/labels", labels)
        else:
            self.yolo(f"{folder}/labels", labels, names)
            self.write(f"{folder}/classes.txt", "\n".join(names))

    def load(self, path=".", **options):
        return load_dataset(self.root / path, **options)

    def refusal(self, path=".", **options):
        with pytest.raises(UserError) as caught:
            self.load(path, **options)
        return str(caught.value)

    @staticmethod
    def contents(dataset, *splits):
        """The labels of some splits, or of all, in the form in which they were given."""
        return {
            record.name: [
                (dataset.class_names[index], *box)
                for index, box in zip(record.classes, record.boxes.round(6).tolist(), strict=True)
            ]
            for split in splits or dataset.splits
            for record in dataset.splits[split]
        }

    @staticmethod
    def kinds(dataset):
        return [problem.kind for problem in dataset.problems]


@pytest.fixture
def data(tmp_path):
    (tmp_path / "home/data").mkdir(parents=True)
    return Folder(tmp_path / "home/data")


@pytest.fixture(params=["coco", "voc", "yolo"])
def format_name(request):
    return request.param


@pytest.fixture(params=TOOL_FILES)
def tool_name(request):
    return request.param
