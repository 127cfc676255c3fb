"""Pixels of any depth, with or without transparency, as the 8-bit colours that a model is shown."""

from __future__ import annotations

import numpy as np

from ...errors import UserError

# What white is in the usual scales. The values tell which is meant, since an array's type is often lost on the way.
_WHITES = (1, 255, 65535)
# A picture that spans less of its scale than the first is stretched, and one that spans the second is not. Between
# them the stretch fades, so that a video does not flicker from one to the other.
_STRETCHED_SHARE, _KEPT_SHARE = 1 / 6, 1 / 3
_OUTLYING_PERCENT = 0.1
_SAMPLE_SIDE = 256
_LIGHT_INK = 224


def as_bgr(pixels: np.ndarray) -> np.ndarray:
    """(H, W) grey, or (H, W, C) grey, grey and alpha, BGR or BGRA, of any number type, as (H, W, 3) uint8 BGR.

    An 8-bit picture keeps its values, also as floats from 0 to 255 or to 1, or spread over 16 bits.
    """
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.dtype.kind not in "buif" or pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        raise UserError(
            f"A picture's array is numbers, height x width x 3 (BGR), 4 (BGRA) or 1, not {pixels.dtype} {pixels.shape}."
        )
    has_alpha = pixels.shape[2] in (2, 4)
    colours = pixels[..., :-1] if has_alpha else pixels
    if colours.dtype != np.uint8:
        colours = _as_bytes(colours)
    if colours.shape[2] == 1:
        colours = colours.repeat(3, axis=2)
    return _on_paper(colours, pixels[..., -1]) if has_alpha else colours


def _as_bytes(deep: np.ndarray) -> np.ndarray:
    """(H, W, C). The channels share one mapping, which keeps the colours' balance."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = deep.astype(np.float32, order="C")
        if not (is_number := np.isfinite(values)).all():
            values[~is_number] = values[is_number].min() if is_number.any() else 0
        top = float(values.max())
        white = _white(top)
        # Small whole numbers in a deep file are a sensor's counts in the dark. As floats, they were bytes.
        may_be_bytes = white != 255 or deep.dtype.kind == "f"
        if may_be_bytes and values.min() >= 0 and top <= white and _is_whole(_sample(values) * (255 / white)):
            return np.rint(values * (255 / white)).astype(np.uint8)
        low, high = _window(values)
        return ((values - low) * (256 / (high - low))).clip(0, 255).astype(np.uint8)


def _window(values: np.ndarray) -> tuple[float, float]:
    """The values that become black and white."""
    import cv2

    # A median removes hot and dead pixels, and lines of them.
    smooth = cv2.medianBlur(values, 3)
    least, most = float(smooth.min()), float(smooth.max())
    low, high = np.percentile(_sample(smooth), [_OUTLYING_PERCENT, 100 - _OUTLYING_PERCENT]).tolist()
    if low < high:
        # A small bright thing may be the object or a glint. It gets room to stand out, but cannot crush the rest.
        low, high = max(least, 2 * low - high), min(most, 2 * high - low)
    else:
        low, high = (least, most) if least < most else (float(values.min()), float(values.max()))
    white = _white(high)
    if low == high:
        return 0, white
    if low < 0 or high > white:
        return low, high
    kept = min(max(((high - low) / white - _STRETCHED_SHARE) / (_KEPT_SHARE - _STRETCHED_SHARE), 0), 1)
    return low * (1 - kept), high + (white - high) * kept


def _white(top: float) -> int:
    return next((white for white in _WHITES if top <= white), _WHITES[-1])


def _sample(values: np.ndarray) -> np.ndarray:
    return values[:: 1 + len(values) // _SAMPLE_SIDE, :: 1 + values.shape[1] // _SAMPLE_SIDE]


def _is_whole(values: np.ndarray) -> bool:
    """Whole numbers, and not only a trace above zero."""
    return bool(np.abs(values - np.rint(values)).max() < 1e-3 and values.max() > 0.5)


def _on_paper(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """(H, W, 3) uint8 through (H, W) alpha, on white; or on black, where all that shows would vanish on white."""
    import cv2

    colours = np.ascontiguousarray(colours)
    opaque = 255 if alpha.dtype == np.uint8 else _white(alpha.max())
    if alpha.min() >= opaque:
        return colours
    opacity = np.nan_to_num(alpha.astype(np.float32, order="C") / opaque).clip(0, 1)
    shows = opacity > 0
    is_light = shows.any() and not shows.all() and colours[shows].min() >= _LIGHT_INK
    return cv2.blendLinear(colours, np.full_like(colours, 0 if is_light else 255), opacity, 1 - opacity)
