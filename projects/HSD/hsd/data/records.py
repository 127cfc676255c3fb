"""The one record type that every reader gives, and the data set made of them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

# The mark on labels that a model made, in every format that HSD writes.
MODEL_LABELLED = "model-labelled"


@dataclass(slots=True, eq=False)
class Record:
    """One image and its labels.

    Attributes:
        name: the image's file name as the labels give it; detections are matched by it.
        path: where the image is, or None if it is missing or cannot be decoded.
        width, height: of the picture as displayed.
        boxes: (G, 4) float64 x1, y1, x2, y2 in pixels.
        classes: (G,) int64 indices into the data set's `class_names`.
        crowd, difficult: (G,) bool.
        areas: (G,) float64; the labels' own where they give one, since COCO's size ranges use it.
        image_id: the labels' own id, where the format has one.
        fingerprint: equal for identical image files; see `Probe`.
        thumbnail: a few grey pixels by which near-copies are found; empty until they are first looked for.
        is_model_labelled: whether its labels are marked as a model's, which no person has checked.
    """

    name: str
    path: str | None
    width: int
    height: int
    boxes: np.ndarray
    classes: np.ndarray
    crowd: np.ndarray
    difficult: np.ndarray
    areas: np.ndarray
    image_id: int | str | None = None
    fingerprint: int = field(default=0, kw_only=True)
    thumbnail: bytes = field(default=b"", kw_only=True, repr=False)
    is_model_labelled: bool = field(default=False, kw_only=True)


class Sample(NamedTuple):
    """A record's picture after augmentation."""

    path: str
    image: np.ndarray  # (H, W, 3) BGR
    boxes: np.ndarray  # (G, 4) in its pixels
    classes: np.ndarray  # (G,)


@dataclass(frozen=True, slots=True)
class Problem:
    """Something that was repaired, left out or only noticed. Problems of one `kind` are reported together."""

    kind: str
    file: str
    message: str


@dataclass
class Dataset:
    """Labelled images in splits called train, val and test.

    Attributes:
        category_ids: the labels' own id for each class name, where the format has ids.
        val_is_test: what stands in for validation is a test split, so nothing may be chosen on it.
    """

    class_names: list[str]
    splits: dict[str, list[Record]]
    problems: list[Problem] = field(default_factory=list)
    category_ids: dict[str, int | str] = field(default_factory=dict)
    val_is_test: bool = False
