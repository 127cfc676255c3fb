"""Predictions as a data set that `--data` and labelling tools read: the pictures, and labels to correct."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import cv2
import yaml

from ..data import IMAGE_SUFFIXES
from ..detections import Detections
from ..files import FreeNames
from .sources import Frame
from .writers import Writer


class LabelWriter(Writer):
    """Fills a new folder with images/ and the labels of one format."""

    def __init__(self, folder: Path, class_names: Sequence[str]) -> None:
        self.folder, self.class_names = folder, class_names
        self.images = FreeNames(folder / "images")

    def write(self, frame: Frame, found: Detections) -> None:
        stem = frame.stem if frame.number is None else f"{frame.stem}-{frame.number:06}"
        source = Path(str(frame.source))
        is_copied = frame.number is None and source.suffix.lower() in IMAGE_SUFFIXES
        # Labels are paired with images by stem, so a.jpg and a.png must not both keep theirs.
        suffixes = [source.suffix.lower() if is_copied else ".jpg", *IMAGE_SUFFIXES]
        path = self.images.take(stem, *suffixes)
        if is_copied:
            shutil.copyfile(source, path)
        else:
            path.write_bytes(cv2.imencode(".jpg", frame.image)[1].tobytes())
        self.write_labels(path, frame.image.shape[1], frame.image.shape[0], found)

    def write_labels(self, image: Path, width: int, height: int, found: Detections) -> None:
        raise NotImplementedError

    def _label_file(self, folder: str, image: Path, suffix: str) -> Path:
        (self.folder / folder).mkdir(exist_ok=True)
        return self.folder / folder / f"{image.stem}{suffix}"


class VocWriter(LabelWriter):
    def write_labels(self, image: Path, width: int, height: int, found: Detections) -> None:
        root = Element("annotation")
        _add_fields(root, filename=image.name)
        _add_fields(SubElement(root, "size"), width=width, height=height, depth=3)
        for name, (x1, y1, x2, y2) in zip(found.names, found.boxes.tolist(), strict=True):
            item = SubElement(root, "object")
            _add_fields(item, name=name, pose="Unspecified", truncated=0, difficult=0)
            corners = {"xmin": x1, "ymin": y1, "xmax": x2, "ymax": y2}
            _add_fields(SubElement(item, "bndbox"), **{tag: round(value, 2) for tag, value in corners.items()})
        indent(root)
        ElementTree(root).write(self._label_file("Annotations", image, ".xml"), encoding="utf-8")


class YoloWriter(LabelWriter):
    def write_labels(self, image: Path, width: int, height: int, found: Detections) -> None:
        boxes = found.boxes / [width, height, width, height]
        lines = [
            f"{index} {(x1 + x2) / 2:.6f} {(y1 + y2) / 2:.6f} {x2 - x1:.6f} {y2 - y1:.6f}\n"
            for index, (x1, y1, x2, y2) in zip(found.classes, boxes, strict=True)
        ]
        self._label_file("labels", image, ".txt").write_text("".join(lines))

    def close(self) -> None:
        description = {"train": "images", "names": dict(enumerate(self.class_names))}
        (self.folder / "data.yaml").write_text(yaml.safe_dump(description, allow_unicode=True), "utf-8")


class CocoWriter(LabelWriter):
    """The two lists grow on disk, not in memory."""

    def __init__(self, folder: Path, class_names: Sequence[str]) -> None:
        super().__init__(folder, class_names)
        self.sections = {name: tempfile.TemporaryFile("w+", dir=folder) for name in ("images", "annotations")}  # noqa: SIM115
        self.counts = dict.fromkeys(self.sections, 0)

    def write_labels(self, image: Path, width: int, height: int, found: Detections) -> None:
        image_id = self._append("images", file_name=image.name, width=width, height=height)
        for index, (x1, y1, x2, y2) in zip(found.classes.tolist(), found.boxes.tolist(), strict=True):
            box = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
            area = round(box[2] * box[3], 2)
            self._append("annotations", image_id=image_id, category_id=index + 1, bbox=box, area=area, iscrowd=0)

    def _append(self, section: str, **fields: object) -> int:
        separator = ",\n" if self.counts[section] else ""
        self.counts[section] += 1
        self.sections[section].write(separator + json.dumps({"id": self.counts[section], **fields}))
        return self.counts[section]

    def close(self) -> None:
        categories = [{"id": index, "name": name} for index, name in enumerate(self.class_names, start=1)]
        with (self.folder / "annotations.json").open("w") as stream:
            stream.write(f'{{"info": {{"description": "model-labelled"}}, "categories": {json.dumps(categories)}')
            for name, section in self.sections.items():
                stream.write(f',\n"{name}": [\n')
                with section:
                    section.seek(0)
                    shutil.copyfileobj(section, stream)
                stream.write("]")
            stream.write("}\n")


LABEL_WRITERS: dict[str, type[LabelWriter]] = {"coco": CocoWriter, "voc": VocWriter, "yolo": YoloWriter}


def _add_fields(parent: Element, **fields: object) -> None:
    for tag, value in fields.items():
        SubElement(parent, tag).text = str(value)
