"""Whether objects have a way up. Cells under a microscope have none, and chess pieces, digits and people do."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import cv2
import numpy as np

from ..records import Sample

PATCH_SIDE, CELLS = 32, 4
OBJECTS_PER_PICTURE = 4


def orientation(samples: Iterable[Sample]) -> float:
    """How far objects of one class agree on what a quarter turn does to their edges, in the class that agrees most.

    It is near 1 if they all stand alike, and 0 if they lie at any angle.
    """
    patches: dict[int, list[np.ndarray]] = defaultdict(list)
    for sample in samples:
        for category in np.unique(sample.classes):
            boxes = sample.boxes[sample.classes == category][:OBJECTS_PER_PICTURE]
            patches[category] += [_square_patch(sample.image, box) for box in boxes]
    return max([0.0, *(_agreement(np.stack(own)) for own in patches.values() if len(own) > 1)])


def _agreement(patches: np.ndarray) -> float:
    """The mean cosine between the (N, side, side, 3) patches' changes, less what N objects may reach by chance."""
    changes = _edges(np.rot90(patches, axes=(1, 2))) - _edges(patches)
    changes /= np.linalg.norm(changes, axis=1, keepdims=True) + 1e-9
    return float((changes @ changes.T)[np.triu_indices(len(changes), 1)].mean()) - 1 / len(changes)


def _square_patch(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Square, so that a tall object still looks tall."""
    side = max(round(float((box[2:] - box[:2]).max())), 2)
    patch = cv2.getRectSubPix(image, (side, side), ((box[:2] + box[2:] - 1) / 2).tolist())
    return cv2.resize(patch, (PATCH_SIDE + 2, PATCH_SIDE + 2), interpolation=cv2.INTER_AREA).astype(np.float32)


def _edges(patches: np.ndarray) -> np.ndarray:
    """(N, side, side, 3) patches to (N, F): in each cell of a grid, the strength of edges in four directions."""
    across, down = patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2], patches[:, 2:, 1:-1] - patches[:, :-2, 1:-1]
    strengths = np.abs([across, down, (across + down) / 2**0.5, (across - down) / 2**0.5]).sum(axis=-1)
    cells = strengths.reshape(4, len(patches), CELLS, -1, CELLS, PATCH_SIDE // CELLS).mean(axis=(3, 5))
    return np.sqrt(cells).swapaxes(0, 1).reshape(len(patches), -1)
