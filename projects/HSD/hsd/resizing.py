"""Where a picture lands in a network's input. Training, PyTorch, the exported graph and OpenCV all ask here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np

# The grey to the right of a picture, or below it, that does not fill the input.
PADDING = 114


class Resizing(NamedTuple):
    """Sizes are heights and widths. They may be integers, arrays or symbols, given a `minimum` that takes those.

    Attributes:
        size: of the input.
        keep_aspect: a picture keeps its shape, in the input's top left corner. Otherwise it is stretched over it.
        antialias: a large picture is resized in two steps.
    """

    size: Sequence[int]
    keep_aspect: bool = False
    antialias: bool = False

    @property
    def first_size(self) -> tuple[int, int]:
        """With `antialias`, the most that the first step leaves."""
        return 2 * self.size[0], 2 * self.size[1]

    def fitted(self, height: Any, width: Any, minimum: Callable[[Any, Any], Any] = min) -> tuple[Any, Any]:
        """The size that a picture ends at. Rounding up leaves the thinnest one a pixel."""
        rows, columns = self.size
        if not self.keep_aspect:
            return rows, columns
        return (
            minimum((height * columns + width - 1) // width, rows),
            minimum((width * rows + height - 1) // height, columns),
        )

    def steps(self, height: Any, width: Any, minimum: Callable[[Any, Any], Any] = min) -> list[tuple[Any, Any]]:
        """The size after each bilinear resize."""
        fitted = self.fitted(height, width, minimum)
        first = minimum(height, 2 * fitted[0]), minimum(width, 2 * fitted[1])
        return [first, fitted] if self.antialias else [fitted]

    def in_bytes(self, image: np.ndarray) -> np.ndarray:
        """An (H, W, 3) picture as the input, by OpenCV.

        That rounds the pixels, as bfloat16 does anyway, and saves converting the whole picture to floats.
        """
        import cv2  # `hsd --help` reads this module

        for size in self.steps(*image.shape[:2]):
            if size != image.shape[:2]:
                image = cv2.resize(image, size[::-1], interpolation=cv2.INTER_LINEAR)
        rows, columns = self.size[0] - size[0], self.size[1] - size[1]
        return cv2.copyMakeBorder(image, 0, rows, 0, columns, cv2.BORDER_CONSTANT, value=[PADDING] * 3)
