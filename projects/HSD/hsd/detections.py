"""What a detector finds in one image."""

from __future__ import annotations

import io
import weakref
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import UserError

if TYPE_CHECKING:
    import supervision
    from detectron2.structures import Instances
    from PIL import Image

    from .data.pictures.given import Picture

# The least score to report where no validation split has shown a better one.
DEFAULT_THRESHOLD = 0.3
# A notebook stores what it shows, so a larger picture is shrunk to this many pixels a side.
SHOWN_SIDE = 1280


class Names(list[str]):
    """A list that gives a mask when it is compared with one name, as a NumPy array does."""

    def __eq__(self, other: object) -> Any:
        if isinstance(other, str):
            return np.array([name == other for name in self], bool)
        return super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return ~(self == other) if isinstance(other, str) else super().__ne__(other)


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects found in one image, best first.

    Attributes:
        boxes: (D, 4) x1, y1, x2, y2 in the image's own pixels.
        scores: (D,) from 0 to 1.
        classes: (D,) indices into `class_names`.
        class_names: every class that the detector knows.
        tracks: (D,) each object's number, if it was tracked.
        source: the file, camera or stream that the image came from.
        frame, seconds: its place in a video.
        picture: the image's path, or a weak reference to it.
    """

    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    class_names: Sequence[str]
    _: KW_ONLY
    tracks: np.ndarray | None = None
    source: str | None = None
    frame: int | None = None
    seconds: float | None = None
    picture: str | weakref.ref | None = field(default=None, repr=False)

    @classmethod
    def none(cls, class_names: Sequence[str]) -> Detections:
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, int), class_names)

    @property
    def names(self) -> Names:
        """The class name of each detection. `found[found.names == "cat"]` selects one class."""
        return Names(self.class_names[index] for index in self.classes)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, keep: np.ndarray | slice) -> Detections:
        """The detections that a mask, an array of indices or a slice selects."""
        if isinstance(keep, bool):  # NumPy would take it for all or nothing
            raise TypeError(f"Detections are selected by a mask with an entry for each, not by {keep}.")
        tracks = None if self.tracks is None else self.tracks[keep]
        return replace(
            self, boxes=self.boxes[keep], scores=self.scores[keep], classes=self.classes[keep], tracks=tracks
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"picture": self.picture if isinstance(self.picture, str) else None}

    @property
    def image(self) -> np.ndarray:
        """(H, W, 3) BGR, as the detector saw it."""
        return self._image(None)

    def to_json(self) -> list[dict[str, Any]]:
        items = [
            {"box": [round(value, 3) for value in box], "score": round(score, 6), "name": name}
            for box, score, name in zip(self.boxes.tolist(), self.scores.tolist(), self.names, strict=True)
        ]
        if self.tracks is None:
            return items
        return [item | {"track": track} for item, track in zip(items, self.tracks.tolist(), strict=True)]

    def draw(self, picture: Picture | None = None) -> Image.Image:
        """A copy of the picture with the boxes and their labels."""
        from .data.pictures.drawing import draw_detections
        from .data.pictures.given import to_pillow

        return to_pillow(draw_detections(self._image(picture), self))

    def crops(self, picture: Picture | None = None) -> list[Image.Image]:
        """Every pixel that each box touches."""
        from .data.pictures.given import to_pillow

        image = self._image(picture)
        extent = np.array(image.shape[1::-1])
        starts = np.floor(self.boxes[:, :2]).clip(0, extent - 1).astype(int)
        ends = np.ceil(self.boxes[:, 2:]).clip(starts + 1, extent).astype(int)
        return [to_pillow(image[y1:y2, x1:x2]) for x1, y1, x2, y2 in np.hstack([starts, ends])]

    def to_supervision(self) -> supervision.Detections:
        if not find_spec("supervision"):
            raise UserError("This needs one more package: pip install supervision")
        import supervision

        return supervision.Detections(
            xyxy=self.boxes.copy(),
            confidence=self.scores.copy(),
            class_id=self.classes.copy(),
            tracker_id=None if self.tracks is None else self.tracks.copy(),
            data={"class_name": np.array(self.names, str)},
        )

    def to_detectron2(self, picture: Picture | None = None) -> Instances:
        """As `DefaultPredictor` gives them. `Instances` needs the picture's size."""
        from .compatibility import require_detectron2

        require_detectron2()
        from detectron2.structures import Boxes, Instances
        from torch import tensor

        fields = {"scores": tensor(self.scores), "pred_classes": tensor(self.classes)}
        return Instances(self._image(picture).shape[:2], pred_boxes=Boxes(tensor(self.boxes)), **fields)

    def _repr_jpeg_(self) -> bytes | None:
        """What a notebook shows. Without the picture, it falls back on text."""
        try:
            drawn = self.draw()
        except UserError:
            return None
        drawn.thumbnail((SHOWN_SIDE, SHOWN_SIDE))
        drawn.save(jpeg := io.BytesIO(), "JPEG", quality=90)
        return jpeg.getvalue()

    def _image(self, picture: Picture | None) -> np.ndarray:
        from .data.pictures.given import as_image

        if picture is None:
            picture = self.picture() if isinstance(self.picture, weakref.ref) else self.picture
        if picture is None:
            raise UserError("These detections do not hold their picture. Pass it, as in found.draw(picture).")
        return as_image(picture)
