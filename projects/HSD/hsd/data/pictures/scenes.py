"""Generated scenes of overlapping shapes on a cluttered ground, for the demo and the tests."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

# Each class's outline as radii at equal angles. Colour tells nothing about the class.
OUTLINES = {
    "disc": [1.0] * 32,
    "triangle": [1.0] * 3,
    "square": [1.0] * 4,
    "star": [1.0, 0.45] * 5,
    "cross": [1.0, 1.0, 0.4] * 4,
}
MAX_HIDDEN_SHARE = 0.4


def write_scenes(
    folder: Path,
    counts: Mapping[str, int],
    size: tuple[int, int] = (240, 320),
    objects: tuple[int, int] = (3, 9),
    radii: tuple[float, float] = (14, 48),
    seed: int = 0,
) -> None:
    """Write a COCO data set with a sub-folder of `counts[split]` scenes for each split.

    Args:
        size: each scene's height and width.
        objects, radii: the ranges of the number of objects in a scene, and of their radius in pixels.
    """
    rng = np.random.default_rng(seed)
    for split, count in counts.items():
        (folder / split).mkdir(parents=True)
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for image_id in range(count):
            image, labels = draw_scene(rng, size, int(rng.integers(*objects, endpoint=True)), radii)
            name = f"{split}-{image_id:05}.jpg"
            (folder / split / name).write_bytes(cv2.imencode(".jpg", image)[1].tobytes())
            images.append({"id": image_id, "file_name": name, "height": size[0], "width": size[1]})
            for category, box in labels:
                annotations.append({"id": len(annotations), "image_id": image_id, "category_id": category, "bbox": box})
        categories = [{"id": index, "name": name} for index, name in enumerate(OUTLINES)]
        labels_file = {"images": images, "annotations": annotations, "categories": categories}
        (folder / split / "_annotations.coco.json").write_text(json.dumps(labels_file))


def draw_scene(
    rng: Generator, size: tuple[int, int], objects: int, radii: tuple[float, float]
) -> tuple[np.ndarray, list[tuple[int, list[int]]]]:
    """An (H, W, 3) scene, and each object's class and box as x, y, width, height."""
    extent = np.array(size[::-1])
    image = cv2.resize(rng.integers(40, 216, (5, 5, 3), np.uint8), size[::-1], interpolation=cv2.INTER_CUBIC)
    for _ in range(25):
        stroke = (rng.random((3, 2)) * extent).astype(np.int32)
        cv2.polylines(image, [stroke], False, _colour(rng), int(rng.integers(1, 3)), cv2.LINE_AA)

    labels: list[tuple[int, list[int]]] = []
    for _ in range(objects):
        category = int(rng.integers(len(OUTLINES)))
        outline = np.array(list(OUTLINES.values())[category])
        angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, len(outline), endpoint=False)
        radius = np.exp(rng.uniform(*np.log(radii)))
        points = outline[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(0.75, 1, 2)
        polygon = (points * radius + rng.uniform(radius, extent - radius - 1)).astype(np.int32)
        box = list(cv2.boundingRect(polygon))
        if all(_hidden_share(earlier, box) <= MAX_HIDDEN_SHARE for _, earlier in labels):
            cv2.fillPoly(image, [polygon], _colour(rng), cv2.LINE_AA)
            cv2.polylines(image, [polygon], True, _colour(rng), 1, cv2.LINE_AA)
            labels.append((category, box))
    return (image + rng.normal(0, 6, image.shape)).clip(0, 255).astype(np.uint8), labels


def _hidden_share(below: list[int], above: list[int]) -> float:
    sides = [min(below[i] + below[i + 2], above[i] + above[i + 2]) - max(below[i], above[i]) for i in (0, 1)]
    return max(sides[0], 0) * max(sides[1], 0) / (below[2] * below[3])


def _colour(rng: Generator) -> list[int]:
    return rng.integers(0, 256, 3).tolist()
