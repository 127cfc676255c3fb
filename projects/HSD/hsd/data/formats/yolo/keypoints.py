"""Tell a box with keypoints from a polygon, where no `kpt_shape` says which a YOLO row is."""

from __future__ import annotations

from collections.abc import Sequence

from ..shapes import from_centre, polygon_bounds

Values = Sequence[float]  # a row less its class

_MARGIN = 0.05  # of the picture's side, by which a box or a keypoint may stray


def surely_has_keypoints(values: Values) -> bool:
    """No polygon has an odd count of numbers, or a corner at 2."""
    return _has_visibilities(values) and (len(values) % 2 == 1 or 2 in values[6::3])


def all_have_keypoints(rows: Sequence[Values]) -> bool:
    """Whether every third number is a visibility throughout, which among polygons is a rare accident."""
    return _are_alike(rows) and all(_has_visibilities(values) and _box_fits(values) for values in rows)


def may_be_plain_keypoints(rows: Sequence[Values]) -> bool:
    """Whether rows look more like boxes around keypoints without visibilities than like polygons."""
    if not _are_alike(rows) or len(rows[0]) < 8 or len(rows[0]) % 2 or not all(map(_box_fits, rows)):
        return False
    centred = 0
    for values in rows:
        pairs = zip(values[4::2], values[5::2], strict=True)
        if points := [value for point in pairs if any(point) for value in point]:  # 0, 0 is one that is not marked
            spread = polygon_bounds(points)
            if not _lies_within(spread, from_centre(*values[:4])):
                return False
            centred += spread[0] < values[0] < spread[2] and spread[1] < values[1] < spread[3]
    return centred > len(rows) / 2


def _has_visibilities(values: Values) -> bool:
    return len(values) > 4 and len(values) % 3 == 1 and all(flag in (0, 1, 2) for flag in values[6::3])


def _are_alike(rows: Sequence[Values]) -> bool:
    return len(set(map(len, rows))) == 1


def _box_fits(values: Values) -> bool:
    return min(values[2:4]) > 0 and _lies_within(from_centre(*values[:4]), (0, 0, 1, 1))


def _lies_within(inner: Values, outer: Values) -> bool:
    return all(outer[axis] - _MARGIN <= inner[axis] and inner[axis + 2] <= outer[axis + 2] + _MARGIN for axis in (0, 1))
