"""Predictions as a data set that `--data` and labelling tools read: the pictures, and labels to correct."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import cv2
import yaml

from ..data import IMAGE_SUFFIXES
from ..detections import Detections
from ..errors import UserError
from ..files import FreeNames, write_result, write_whole, writing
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
        write_result(path, source.read_bytes() if is_copied else cv2.imencode(".jpg", frame.image)[1].tobytes())
        try:
            self.write_labels(path, frame.image.shape[1], frame.image.shape[0], found)
        except UserError:
            path.unlink()  # without its labels, it would be read as background
            raise

    def write_labels(self, image: Path, width: int, height: int, found: Detections) -> None:
        raise NotImplementedError

    def _label_file(self, folder: str, image: Path, suffix: str) -> Path:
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
        write_result(self._label_file("Annotations", image, ".xml"), tostring(root, "utf-8"))


class YoloWriter(LabelWriter):
    def write_labels(self, image: Path, width: int, height: int, found: Detections) -> None:
        boxes = found.boxes / [width, height, width, height]
        lines = [
            f"{index} {(x1 + x2) / 2:.6f} {(y1 + y2) / 2:.6f} {x2 - x1:.6f} {y2 - y1:.6f}\n"
            for index, (x1, y1, x2, y2) in zip(found.classes, boxes, strict=True)
        ]
        write_result(self._label_file("labels", image, ".txt"), "".join(lines).encode())

    def close(self) -> None:
        description = {"train": "images", "names": dict(enumerate(self.class_names))}
        write_result(self.folder / "data.yaml", yaml.safe_dump(description, allow_unicode=True).encode())


class CocoWriter(LabelWriter):
    """The two lists grow on disk, not in memory."""

    def __init__(self, folder: Path, class_names: Sequence[str]) -> None:
        super().__init__(folder, class_names)
        self.path = folder / "annotations.json"
        self.sections = {name: tempfile.TemporaryFile(dir=folder) for name in ("images", "annotations")}  # noqa: SIM115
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
        with writing(self.path):
            self.sections[section].write((separator + json.dumps({"id": self.counts[section], **fields})).encode())
        return self.counts[section]

    def close(self) -> None:
        categories = [{"id": index, "name": name} for index, name in enumerate(self.class_names, start=1)]
        with write_whole(self.path) as stream:
            stream.write(
                f'{{"info": {{"description": "model-labelled"}}, "categories": {json.dumps(categories)}'.encode()
            )
            for name, section in self.sections.items():
                stream.write(f',\n"{name}": [\n'.encode())
                with section:
                    section.seek(0)
                    shutil.copyfileobj(section, stream)
                stream.write(b"]")
            stream.write(b"}\n")


LABEL_WRITERS: dict[str, type[LabelWriter]] = {"coco": CocoWriter, "voc": VocWriter, "yolo": YoloWriter}


def _add_fields(parent: Element, **fields: object) -> None:
    for tag, value in fields.items():
        SubElement(parent, tag).text = str(value)
