"""Training augmentation. However many geometric steps a recipe has, they come down to one window and one warp.

A window is x1, y1, x2, y2 in a frame where the image spans 0 to 1; it may reach outside the image.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from numpy.random import Generator

from ...ops.boxes import pairwise_iou
from ...resizing import PADDING, Resizing
from ...settings import SHARE, numbers, one_of, setting
from ..records import Sample
from .mosaic import aim_part

RECIPES = ("ssd", "jitter", "none")
FLIP_AXES = {"none": None, "horizontal": 0, "vertical": 1}

WHOLE_IMAGE = np.array([0.0, 0.0, 1.0, 1.0])
AIMED_TILE_SHARE = 0.8
# The share of samples that show only a band, and the least and greatest share of the input that a band covers.
NARROWED_SHARE, NARROWED_TO = 0.15, (0.15, 0.7)
SSD_MIN_IOUS = (None, 0.1, 0.3, 0.5, 0.7, 0.9, 0.0)
SSD_MIN_CROP, SSD_MAX_CANVAS, SSD_TRIES = 0.3, 4.0, 50
# A run's final phase has no mosaics, since batch norms must learn the statistics of what they will be shown. Unwarped
# pictures are soon learnt by heart, so with those it is shorter.
FINAL_PHASE_FROM, UNWARPED_PHASE_FROM = 0.85, 0.95


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Turns a picture and its boxes into a training sample.

    Attributes:
        size: the sample's height and width.
        keep_aspect: a picture keeps its shape, and leaves the right or the bottom of the sample empty.
        tile: if not 0, a sample is made from a square of this many pixels in the picture, not from all of it.
        fill: the BGR colour outside the picture.
        warps: if false, the recipe keeps its changes of colour and its mirroring, but neither zooms nor shifts.
    """

    size: tuple[int, ...]
    keep_aspect: bool = False
    tile: int = 0
    fill: tuple[float, ...] = (104, 117, 123)
    warps: bool = True
    recipe: str = setting(
        "INPUT.AUGMENTATION",
        "ssd",
        "SSD's colour jitter, canvas and crop; `jitter`, a mild zoom, shift and change of light; or `none`",
        one_of(RECIPES),
    )
    zoom: Sequence[float] = setting("INPUT.ZOOM", [0.8, 1.25], "the range of `jitter`", numbers(2))
    stretch: float = setting(
        "INPUT.STRETCH", 0.05, "`jitter` scales the width and the height apart, each by up to about this share", SHARE
    )
    flip: str = setting("INPUT.RANDOM_FLIP", "horizontal", "or `vertical`, or `none`", one_of(FLIP_AXES))
    mosaic_after: int = setting(
        "INPUT.MOSAIC_AFTER", -1, "after this many epochs, three samples in four are mosaics; -1 for never"
    )
    mosaic_rotation: bool = setting("INPUT.MOSAIC_TURNS", False, "rotate the parts of a mosaic by right angles")
    final_unwarped: bool = setting("INPUT.END_UNWARPED", False, "the last 5% of a run neither zooms nor shifts")

    def at(self, progress: float) -> Augmentation:
        """What applies when this share of a run is done."""
        if progress < (UNWARPED_PHASE_FROM if self.final_unwarped else FINAL_PHASE_FROM):
            return self
        return replace(self, mosaic_after=-1, warps=not self.final_unwarped)

    def useful_sizes(self, sizes: np.ndarray) -> np.ndarray:
        """For pictures of (..., 2) heights and widths, those beyond which they hold more detail than samples show."""
        # The margin keeps a picture that is resampled twice as sharp as one that prediction resamples once.
        factor = 1 / SSD_MIN_CROP if self.recipe == "ssd" else 1.5 * self.zoom[1]
        shares = self._tile_shares(sizes)
        return np.minimum(sizes, (self._fitted(sizes * shares) * factor / shares).round().astype(int))

    def __call__(
        self,
        image: np.ndarray,
        boxes: np.ndarray,
        full_size: np.ndarray,
        rng: Generator,
        part: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Augment an (H, W, 3) BGR image, shrunk from `full_size`, whose (G, 4) boxes run from 0 to 1.

        With `part`, a width and a height, only that much of the sample is drawn, for a mosaic.

        Returns:
            The sample, the boxes whose centres it shows, in its pixels, and the (G,) mask of those boxes.
        """
        if self.tile:
            image, boxes = _random_tile(image, boxes, self._tile_shares(full_size)[::-1], rng)
        is_in_view = _centres_inside(boxes, WHOLE_IMAGE[None])[0]
        boxes = boxes.clip(0, 1)
        if self.recipe == "ssd":
            image = _ssd_colours(image, rng)
        window = self._window(boxes[is_in_view], rng)

        extent, sides = np.array(self.size[::-1]), window[2:] - window[:2]
        # SSD's crops have any shape, whereas the slight stretch of "jitter" is meant.
        frame = self._fitted(full_size * self._tile_shares(full_size) * (sides[::-1] if self.recipe == "ssd" else 1))
        frame = frame[::-1]
        scale = frame / sides
        shift = -window[:2] * scale
        axis = FLIP_AXES[self.flip]
        if axis is not None and rng.random() < 0.5:
            scale[axis], shift[axis] = -scale[axis], frame[axis] - shift[axis]
        if part is not None:
            factor, corner = aim_part(_moved(boxes[is_in_view], scale, shift), frame, part, rng)
            scale, shift, extent = factor * scale, factor * shift - corner, part

        sample, boxes = self._warp(image, scale, shift, extent), _moved(boxes, scale, shift)
        if self.recipe == "jitter":
            white_balance = rng.uniform(0.9, 1.1, 3)
            sample = _relight(sample, rng.uniform(0.8, 1.2) * white_balance, rng.uniform(-16, 16))
        shown = is_in_view & _centres_inside(boxes, WHOLE_IMAGE[None] * np.tile(extent, 2))[0]
        return sample, boxes[shown].clip(0, np.tile(extent, 2)), shown

    def narrowed(self, sample: Sample, rng: Generator) -> Sample:
        """Now and then, only a band of a sample, padded as a picture of that shape would be.

        A network that has seen only full inputs gives lower scores to everything in a padded one.
        """
        if not self.keep_aspect or self.recipe == "none" or rng.random() >= NARROWED_SHARE:
            return sample
        extent, axis = np.array(self.size[::-1]), rng.integers(2)
        sides = extent.copy()
        sides[axis] *= rng.uniform(*NARROWED_TO)
        centres = (sample.boxes[:, :2] + sample.boxes[:, 2:]) / 2
        target = rng.choice(centres) if len(centres) else rng.random(2) * extent
        corner = (target - rng.uniform(0.2, 0.8) * sides).clip(0, extent - sides).astype(int)
        (x, y), (width, height) = corner, sides
        image = np.full_like(sample.image, PADDING)
        image[:height, :width] = sample.image[y : y + height, x : x + width]
        shown = _centres_inside(sample.boxes, np.concatenate([corner, corner + sides])[None])[0]
        boxes = (sample.boxes[shown] - np.tile(corner, 2)).clip(0, np.tile(sides, 2))
        return Sample(sample.path, image, boxes, sample.classes[shown])

    def _fitted(self, views: np.ndarray) -> np.ndarray:
        """(..., 2) heights and widths to those that they have in a sample."""
        heights, widths = np.moveaxis(views.round().clip(min=1), -1, 0)
        return np.stack(Resizing(self.size, self.keep_aspect).fitted(heights, widths, np.minimum), axis=-1)

    def _tile_shares(self, sizes: np.ndarray) -> np.ndarray:
        return np.minimum(self.tile / sizes, 1) if self.tile else np.ones(2)

    def _warp(self, image: np.ndarray, scale: np.ndarray, shift: np.ndarray, extent: np.ndarray) -> np.ndarray:
        per_pixel = scale / image.shape[1::-1]
        # OpenCV counts from the centre of the first pixel, and boxes from its corner.
        matrix = np.column_stack([np.diag(per_pixel), shift + (per_pixel - 1) / 2])
        return cv2.warpAffine(image, matrix, extent.tolist(), flags=cv2.INTER_LINEAR, borderValue=self.fill)

    def _window(self, boxes: np.ndarray, rng: Generator) -> np.ndarray:
        if self.recipe == "none" or not self.warps:
            return WHOLE_IMAGE
        if self.recipe == "ssd":
            return ssd_window(boxes, rng)
        zoom = np.exp(rng.uniform(*np.log(self.zoom)) + rng.uniform(-self.stretch, self.stretch, 2))
        sides = 1 / zoom
        centre = 0.5 + rng.uniform(-1, 1, 2) * (np.abs(1 - sides) / 2 + 0.05)
        return np.concatenate([centre - sides / 2, centre + sides / 2])


def _moved(boxes: np.ndarray, scale: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return np.sort(boxes.reshape(-1, 2, 2) * scale + shift, axis=1).reshape(-1, 4)


def _random_tile(
    image: np.ndarray, boxes: np.ndarray, shares: np.ndarray, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A view of the given shares of the image's width and height, and the boxes in its frame."""
    # Most tiles of a large picture are empty, and teach little.
    is_aimed = len(boxes) and rng.random() < AIMED_TILE_SHARE
    target = rng.choice(boxes).reshape(2, 2).mean(axis=0) if is_aimed else rng.random(2)
    extent = np.array(image.shape[1::-1])
    sides = np.maximum((shares * extent).round(), 1)
    corner = (target * extent - rng.random(2) * sides).clip(0, extent - sides).round()
    (x1, y1), (x2, y2) = corner.astype(int), (corner + sides).astype(int)
    return image[y1:y2, x1:x2], ((boxes.reshape(-1, 2, 2) * extent - corner) / sides).reshape(-1, 4)


def ssd_window(boxes: np.ndarray, rng: Generator) -> np.ndarray:
    """Half the time a larger canvas, then a crop of it in which one box reaches a drawn IoU."""
    side = rng.uniform(1, SSD_MAX_CANVAS) if rng.random() < 0.5 else 1.0
    origin = -rng.random(2) * (side - 1)
    while (min_iou := SSD_MIN_IOUS[rng.integers(len(SSD_MIN_IOUS))]) is not None:
        sides = rng.uniform(SSD_MIN_CROP, 1, (SSD_TRIES, 2)) * side
        corners = origin + rng.random((SSD_TRIES, 2)) * (side - sides)
        crops = np.hstack([corners, corners + sides])
        is_good = sides.max(axis=1) <= 2 * sides.min(axis=1)
        if len(boxes):
            is_good &= ((_overlaps(crops, boxes) >= min_iou) & _centres_inside(boxes, crops)).any(axis=1)
        if is_good.any():
            return crops[is_good.argmax()]
    return np.concatenate([origin, origin + side])


def _overlaps(windows: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    return pairwise_iou(torch.from_numpy(windows), torch.from_numpy(boxes)).numpy()


def _centres_inside(boxes: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """(windows, G): whether each window holds each box's centre."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    return ((centres > windows[:, None, :2]) & (centres < windows[:, None, 2:])).all(axis=-1)


def _ssd_colours(image: np.ndarray, rng: Generator) -> np.ndarray:
    drawn = rng.uniform([-32, 0.5, 0.5, -18], [32, 1.5, 1.5, 18])
    brightness, contrast, saturation, hue = np.where(rng.random(4) < 0.5, drawn, [0, 1, 1, 0])
    image = _relight(image, contrast, brightness * contrast)
    if saturation == 1 and hue == 0:
        return image
    levels = np.arange(256)
    # OpenCV stores a hue as half its angle in degrees.
    table = np.dstack([np.round(levels + hue / 2) % 180, (levels * saturation).clip(0, 255), levels])
    return cv2.cvtColor(cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2HSV), table.astype(np.uint8)), cv2.COLOR_HSV2BGR)


def _relight(image: np.ndarray, gain: float | np.ndarray, offset: float) -> np.ndarray:
    """`gain` is one number, or one for each channel."""
    table = np.arange(256).reshape(1, -1, 1) * gain + offset
    return cv2.LUT(image, table.round().clip(0, 255).astype(np.uint8))
