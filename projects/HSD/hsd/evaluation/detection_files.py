"""Files of detections: `hsd predict`'s JSON lines, COCO results, and COCO data sets with scores."""

from __future__ import annotations

import json
import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..data.layout.text import class_name, label_id, read_text
from ..data.records import Dataset, Record
from ..detections import Detections
from ..errors import UserError
from .alignment import list_some, require_shared_classes
from .image_names import locate_images

logger = logging.getLogger(__name__)

Row = tuple[str, list[float]]  # a class name, and x1, y1, x2, y2, score
RowsByImage = dict[str, list[Row]]
FORMATS = "Give the output of `hsd predict --json`, a COCO results file, or a COCO data set with scores."
NOT_SPACE = re.compile(r"\S")


def read_detections(path: str | Path, dataset: Dataset, split: str) -> list[Detections]:
    """Read one `Detections` for each record of the split; it is empty for an image that the file does not mention."""
    records, text = dataset.splits[split], read_text(str(path))
    if not text.strip():
        raise UserError(f"{path} is empty, as a failed run leaves it. {FORMATS} For no detections, write [].")
    try:
        rows, located = _parse(text, dataset, records)
        class_names = list(dict.fromkeys(name for image in located for name, _ in rows[image]))
        if class_names:
            require_shared_classes(class_names, dataset)
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}. {FORMATS}") from error
    except KeyError as error:
        raise UserError(f"{path}: an entry has no {error}. {FORMATS}") from error
    except TypeError as error:
        raise UserError(f"{path} is not laid out as a file of detections. {FORMATS}") from error
    except ValueError as error:
        raise UserError(f"{path}: {str(error).rstrip('.')}.") from error

    if strangers := [image for image in rows if image not in located]:
        examples = list_some(strangers, 3)
        if not located:
            raise UserError(
                f"{path}: none of its images ({examples}) is in the {split} split "
                f"({list_some((record.name for record in records), 3)}). Check --data and --split."
            )
        logger.warning(
            "%s: %d images are not in the %s split and are left out: %s", path, len(strangers), split, examples
        )

    class_names = list(dict.fromkeys(dataset.class_names + class_names))
    position = {name: index for index, name in enumerate(class_names)}
    rows_by_record = {index: rows[image] for image, index in located.items()}
    return [_detections(rows_by_record.get(index, []), class_names, position) for index in range(len(records))]


def _detections(rows: list[Row], class_names: list[str], position: dict[str, int]) -> Detections:
    values = np.array([numbers for _, numbers in rows]).reshape(-1, 5)
    classes = np.array([position[name] for name, _ in rows], dtype=np.int64)
    return Detections(values[:, :4], values[:, 4], classes, class_names)[np.argsort(-values[:, 4], kind="stable")]


def _parse(text: str, dataset: Dataset, records: list[Record]) -> tuple[RowsByImage, dict[str, int]]:
    """The file's detections under its own key for each image, and the record that each key means."""
    entries = [entry for value in _json_values(text) for entry in (value if isinstance(value, list) else [value])]
    if not entries:
        return {}, {}
    if "annotations" in entries[0] and len(entries) == 1:
        rows = _from_coco_dataset(entries[0])
    elif "image_id" in entries[0]:
        ids = {_id(record.image_id): index for index, record in enumerate(records) if record.image_id is not None}
        rows = _from_coco_results(entries, dataset)
        return rows, {image: ids[image] for image in rows if image in ids}
    else:
        rows = _from_lines(entries)
    return rows, locate_images(rows, records)


def _json_values(text: str) -> Iterator[Any]:
    """Each JSON value in `text`, be it one document or one a line."""
    decoder = json.JSONDecoder()
    end = 0
    while word := NOT_SPACE.search(text, end):
        value, end = decoder.raw_decode(text, word.start())
        yield value


def _from_lines(lines: list[Any]) -> RowsByImage:
    rows: RowsByImage = {}
    for line in lines:
        image = str(line["image"])
        if image in rows:
            raise ValueError(f"{image!r} is listed twice. Keep one line for each image")
        rows[image] = [(class_name(found["name"]), _numbers(found, "box")) for found in line["detections"]]
    return rows


def _from_coco_results(results: list[Any], dataset: Dataset) -> RowsByImage:
    if not dataset.category_ids:
        raise ValueError(
            "COCO results give images and classes by id, but these labels have no ids, or lost them when folders or "
            "classes were merged. Give the COCO labels that the results were made for as --data, or detections that "
            "carry names"
        )
    names = {_id(category): name for name, category in dataset.category_ids.items()}
    if unknown := sorted({_id(result["category_id"]) for result in results} - names.keys()):
        logger.warning(
            "The labels have no category with id %s. If the detector numbers its classes differently from the labels, "
            "the scores mean nothing: write the labels' own ids.",
            list_some(unknown),
        )
    return _from_coco(results, names | {category: f"category {category}" for category in unknown})


def _from_coco_dataset(document: Any) -> RowsByImage:
    files = {_id(image["id"]): str(image["file_name"]) for image in document["images"]}
    names = {_id(category["id"]): class_name(category["name"]) for category in document["categories"]}
    for key, listed in (("image_id", files), ("category_id", names)):
        if unknown := sorted({_id(found[key]) for found in document["annotations"]} - listed.keys()):
            raise ValueError(f"its annotations use {key} {list_some(unknown)}, which it does not list. Add them")
    rows: RowsByImage = {file: [] for file in files.values()}
    for image, own in _from_coco(document["annotations"], names).items():
        rows[files[image]] += own
    return rows


def _from_coco(annotations: list[Any], names: dict[str, str]) -> RowsByImage:
    rows: RowsByImage = defaultdict(list)
    for found in annotations:
        x, y, width, height, score = _numbers(found, "bbox")
        rows[_id(found["image_id"])].append((names[_id(found["category_id"])], [x, y, x + width, y + height, score]))
    return rows


def _numbers(found: Any, box_key: str) -> list[float]:
    """The four numbers of a detection's box, and its score."""
    box, score = found[box_key], found["score"]
    try:
        numbers = [float(value) for value in (*box, score)]
    except (TypeError, ValueError, OverflowError):
        numbers = []
    if len(numbers) != 5 or not all(map(math.isfinite, numbers)):
        raise ValueError(
            f"a detection has {box_key} {box!r:.80} and score {score!r:.20}. Give finite numbers: four, and one"
        )
    return numbers


def _id(value: Any) -> str:
    """As text, like the names by which other files give their images."""
    return str(label_id(value))
