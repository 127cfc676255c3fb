"""Small labels and detections for the evaluation tests."""

import numpy as np

from hsd.data.records import Dataset, Record
from hsd.detections import Detections


def record(boxes=(), classes=None, *, crowd=(), difficult=(), name="a.jpg", path="a.jpg", image_id=None):
    """`crowd` and `difficult` list the positions of such boxes."""
    boxes = np.array(boxes, dtype=float).reshape(-1, 4)
    positions = np.arange(len(boxes))
    classes = np.zeros(len(boxes), dtype=np.int64) if classes is None else np.array(classes, dtype=np.int64)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    flags = np.isin(positions, crowd), np.isin(positions, difficult)
    return Record(name, path, 640, 480, boxes, classes, *flags, areas, image_id)


def dataset(*records, names=("cat",), ids=None):
    return Dataset(list(names), {"val": list(records)}, category_ids=ids or {})


def found(boxes=(), scores=None, classes=None, names=("cat",)):
    boxes = np.array(boxes, dtype=float).reshape(-1, 4)
    scores = np.full(len(boxes), 0.9) if scores is None else np.array(scores, dtype=float)
    classes = np.zeros(len(boxes), dtype=np.int64) if classes is None else np.array(classes, dtype=np.int64)
    return Detections(boxes, scores, classes, names)


def grid(count):
    """Boxes of 20 x 20 that do not touch."""
    corners = 30.0 * np.array([divmod(index, 20)[::-1] for index in range(count)]).reshape(-1, 2)
    return np.hstack([corners, corners + 20])


def noisy_scenes(seed, images=12, names=("cat", "dog", "bird"), decimals=9):
    """Overlapping objects, and detections that shift, repeat, misname and miss them."""
    random = np.random.default_rng(seed)
    records, detections = [], []
    for image_id in random.permutation(images).tolist():
        count = random.integers(1, 9)
        corners = random.integers(0, 200, (count, 2))
        boxes = np.hstack([corners, corners + random.integers(15, 160, (count, 2))])
        classes = random.integers(len(names), size=count)
        crowd = np.flatnonzero(random.random(count) < 0.1)
        records.append(record(boxes, classes, crowd=crowd, name=f"{image_id}.jpg", image_id=image_id))
        picks = random.integers(count, size=random.integers(0, 16))
        named = np.where(random.random(len(picks)) < 0.2, random.integers(len(names), size=len(picks)), classes[picks])
        scores = random.uniform(0.1, 1, len(picks)).round(decimals)
        detections.append(found(boxes[picks] + random.integers(-7, 8, (len(picks), 4)), scores, named, names))
    return dataset(*records, names=names, ids={name: 5 * index for index, name in enumerate(names)}), detections
