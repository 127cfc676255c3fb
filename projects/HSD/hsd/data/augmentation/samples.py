"""The endless, reproducible sequence of training samples."""

from __future__ import annotations

import logging
import mmap
import os
from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from ...errors import UserError
from ..pictures.images import read_image
from ..records import Record, Sample
from .mosaic import PARTS, mosaic
from .recipes import Augmentation

logger = logging.getLogger(__name__)

MAX_UNREADABLE_IN_A_ROW = 20
MOSAIC_SHARE = 0.75


class TrainingSamples:
    """Sample n depends on the seed, n and the phase of the run, so neither resuming nor workers change it.

    Forked workers share all of this: the labels are flat arrays, which reference counting never writes to, and each
    picture is decoded and shrunk once into shared memory, until `cache_bytes` is spent.
    """

    def __init__(
        self,
        records: Sequence[Record],
        augmentation: Augmentation,
        seed: int,
        cache_bytes: int,
        repeats: np.ndarray | None = None,
    ) -> None:
        """`repeats` is how often, on average, each record comes in an epoch: by default, once."""
        self.repeats = np.ones(len(records)) if repeats is None else repeats
        self.epoch_length = round(self.repeats.sum())
        self.augmentation = augmentation
        self.seed = seed
        self.paths = np.array([os.fsencode(record.path or "") for record in records])
        self.sizes = sizes = np.array([(record.height, record.width) for record in records])
        # A crowd's box is not an object's.
        boxes = [record.boxes[~record.crowd] for record in records]
        counts = [len(image_boxes) for image_boxes in boxes]
        self.first_box = np.cumsum([0, *counts])
        self.boxes = np.concatenate(boxes) / np.repeat(sizes[:, [1, 0, 1, 0]], counts, axis=0)
        self.classes = np.concatenate([record.classes[~record.crowd] for record in records])

        self.shrunk_sizes = augmentation.useful_sizes(sizes)
        self.first_byte = np.cumsum([0, *(self.shrunk_sizes.prod(axis=1) * 3)])
        self.pixels = _shared_bytes(min(cache_bytes, int(self.first_byte[-1])))
        self.is_cached = _shared_bytes(len(records))
        self.epoch, self.order = -1, np.zeros(0, int)

    def draw(self, number: int, progress: float = 0.0) -> Sample:
        """`progress` is the share of the run that is done."""
        augmentation = self.augmentation.at(progress)
        epoch, place = divmod(number, self.epoch_length)
        if epoch != self.epoch:
            self.epoch, self.order = epoch, self._order_of(epoch)
        rng = np.random.default_rng([self.seed, 1, number])
        if rng.random() < MOSAIC_SHARE and 0 <= augmentation.mosaic_after <= epoch:
            places = [place, *rng.integers(self.epoch_length, size=PARTS - 1)]
            views = [partial(self._augmented, augmentation, own, rng) for own in places]
            sample = mosaic(views, augmentation.size, augmentation.mosaic_rotation, rng)
        else:
            sample = self._augmented(augmentation, place, rng)
        return augmentation.narrowed(sample, rng)

    def _order_of(self, epoch: int) -> np.ndarray:
        """Evenly spaced draws round each record's repeats up or down, and give every epoch the same length."""
        rng = np.random.default_rng([self.seed, 0, epoch])
        places, ends = rng.permutation(self.epoch_length), self.repeats.cumsum()
        return np.searchsorted(ends, (places + rng.random()) * (ends[-1] / self.epoch_length), side="right")

    def _augmented(
        self, augmentation: Augmentation, place: int, rng: Generator, part: np.ndarray | None = None
    ) -> Sample:
        index, image = self._first_readable(place)
        labels = slice(*self.first_box[index : index + 2])
        image, boxes, shown = augmentation(image, self.boxes[labels], self.sizes[index], rng, part)
        return Sample(os.fsdecode(self.paths[index]), image, boxes, self.classes[labels][shown])

    def _first_readable(self, place: int) -> tuple[int, np.ndarray]:
        """A file that goes bad during a long run must not end it."""
        for index in self.order.take(range(place, place + MAX_UNREADABLE_IN_A_ROW), mode="wrap"):
            try:
                return index, self._picture(index)
            except UserError as error:
                logger.warning("Training goes on without an image: %s", error)
        raise UserError("The training images can no longer be read. Restore them, then go on with --resume.")

    def _picture(self, index: int) -> np.ndarray:
        height, width = self.shrunk_sizes[index]
        start, end = self.first_byte[index : index + 2]
        if self.is_cached[index]:
            return self.pixels[start:end].reshape(height, width, 3)
        # Bilinear, like the first step of an antialiased prediction, so that both see the same noise.
        image = cv2.resize(read_image(os.fsdecode(self.paths[index])), (width, height), interpolation=cv2.INTER_LINEAR)
        if end <= len(self.pixels):
            self.pixels[start:end] = image.ravel()
            self.is_cached[index] = True
        return image


def _shared_bytes(count: int) -> np.ndarray:
    """Zeros that forked processes share, and that take no memory until they are written."""
    return np.frombuffer(mmap.mmap(-1, max(count, 1)), np.uint8)
