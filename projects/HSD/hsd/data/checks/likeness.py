"""How alike two pictures look, whatever their size, compression, brightness or orientation.

N is the number of pictures, P that of pairs, and S the side of a thumbnail.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import batched, chain

import numpy as np

from ...cores import read_ahead, usable_cores
from ...errors import UserError
from ..pictures.images import read_grey
from ..records import Record

SIDE = 24
ORIENTATIONS = 8

_FREQUENCIES = 8
_BATCH = 1024
_FILES_A_TASK = 32
# In a thumbnail's pixels: detail is what lies between the first two scales, and contrast is evened out over the third.
_FINE, _COARSE, _NEARBY = 0.8, 2.5, 2.5
# Detail weaker than this share of a picture's own, or than this many grey levels, is not amplified: it may be noise.
_WEAK_SHARE, _WEAK_LEVELS = 0.25, 0.25


def thumbnails(records: Sequence[Record]) -> np.ndarray:
    """(N, S, S) uint8. A picture is decoded for it only once."""
    missing = [record for record in records if not record.thumbnail]
    made = read_ahead(lambda some: [*map(_thumbnail, some)], batched(missing, _FILES_A_TASK), 2 * usable_cores())
    for record, thumbnail in zip(missing, chain.from_iterable(made), strict=True):
        record.thumbnail = thumbnail
    return np.frombuffer(b"".join(record.thumbnail for record in records), np.uint8).reshape(-1, SIDE, SIDE)


def outlines(small: np.ndarray) -> np.ndarray:
    """(N, S, S) thumbnails to (N, F, F) of their lowest frequencies, of length 1; or 0, where there is no detail."""
    waves = np.cos(np.outer(np.arange(_FREQUENCIES), np.arange(SIDE) + 0.5) * np.pi / SIDE).astype(np.float32)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    return np.concatenate([_unit(waves @ _detail(small[part]) @ waves.T) for part in _parts(len(small))])


def turn_outlines(outlines: np.ndarray, orientation: int) -> np.ndarray:
    """The (N, F, F) outlines that `turn` would give: a mirror changes the sign of the odd frequencies."""
    signs = np.resize(np.array([1, -1], np.float32), _FREQUENCIES)
    mirrored = outlines * (signs if orientation & 1 else 1) * (signs[:, None] if orientation & 2 else 1)
    return mirrored.swapaxes(1, 2) if orientation & 4 else mirrored


def turn(small: np.ndarray, orientation: int) -> np.ndarray:
    """(N, S, S). The bits of `orientation` mirror left to right, mirror top to bottom, and then swap the axes."""
    mirrored = small[:, :: -1 if orientation & 2 else 1, :: -1 if orientation & 1 else 1]
    return mirrored.swapaxes(1, 2) if orientation & 4 else mirrored


def differences(small: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """(P,) the share of two thumbnails' detail that differs once a slight shift, zoom or tilt is undone.

    It runs from 0, for the same scene, to about 1 for unrelated ones.

    Args:
        pairs: (P, 3) the first thumbnail, the second, and the orientation in which the second is taken.
    """
    shares = np.ones(len(pairs), np.float32)
    for orientation in range(ORIENTATIONS):
        rows = np.flatnonzero(pairs[:, 2] == orientation)
        for own in (rows[part] for part in _parts(len(rows))):
            first = _unit(_detail(small[pairs[own, 0]]))
            second = _unit(_detail(turn(small[pairs[own, 1]], orientation)))
            has_detail = first.any(axis=(1, 2)) & second.any(axis=(1, 2))
            shares[own] = np.where(has_detail, _unexplained(first, second), 1)
    return shares


def _thumbnail(record: Record) -> bytes:
    import cv2

    try:
        grey = read_grey(str(record.path), 2 * SIDE)
    except UserError:  # training and evaluation name a picture that fails only when it is decoded
        return bytes(SIDE * SIDE)
    return cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA).tobytes()


def _parts(count: int) -> list[slice]:
    return [slice(start, start + _BATCH) for start in range(0, count, _BATCH)]


def _detail(small: np.ndarray) -> np.ndarray:
    """(N, S, S) edges and blobs, about as strong everywhere, so that no one bold shape decides."""
    grey = small.astype(np.float32)
    # What runs right across, such as a horizon or a black bar, is shared by many unrelated pictures.
    grey -= grey.mean(axis=1, keepdims=True)
    grey -= grey.mean(axis=2, keepdims=True)
    detail = _blur(grey, _FINE) - _blur(grey, _COARSE)
    energy = detail**2
    floor = _WEAK_SHARE**2 * energy.mean(axis=(1, 2), keepdims=True) + _WEAK_LEVELS**2
    return detail / np.sqrt(_blur(energy, _NEARBY) + floor)


def _blur(values: np.ndarray, sigma: float) -> np.ndarray:
    return _gaussian(sigma) @ values @ _gaussian(sigma).T


@cache
def _gaussian(sigma: float) -> np.ndarray:
    distances = np.subtract.outer(np.arange(SIDE), np.arange(SIDE)) / sigma
    weights = np.where(np.abs(distances) < 4, np.exp(-(distances**2) / 2), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _unit(values: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(values, axis=(1, 2), keepdims=True)
    return values / np.where(lengths > 0.01, lengths, np.inf)  # less is a plain picture's rounding


def _unexplained(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(P,) what one step of Lucas and Kanade's affine alignment leaves of the difference of (P, S, S) details."""
    across, down = np.gradient((first + second) / 2, axis=(2, 1))
    ramp = np.linspace(-1, 1, SIDE, dtype=np.float32)
    motions = [slope * weight for slope in (across, down) for weight in (1, ramp, ramp[:, None])]
    basis, change = np.stack(motions, 1).reshape(len(first), 6, -1), (first - second).reshape(len(first), -1, 1)
    along = basis @ change
    steps = np.linalg.solve(basis @ basis.swapaxes(1, 2) + 1e-3 * np.eye(6, dtype=np.float32), along)
    return ((change**2).sum(axis=(1, 2)) - (steps * along).sum(axis=(1, 2))) / 2
