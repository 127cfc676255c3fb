"""Hold labels against their images, and repair or leave out what cannot be used. Written once, for every format."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...errors import UserError
from ..labels import Entry
from ..measures import box_areas
from ..pictures.images import ImageTooLargeError, probe_image
from ..records import Problem

# A box that overshoots the edge by less is clipped without a word: that is rounding, not a mistake.
_ROUNDING_PIXELS = 0.5
# Fractions of a missing image still need a scale, for its objects to count as missed.
_NOMINAL_SIDE = 640


def inspect_images(entries: Sequence[Entry], *, as_written: bool = False) -> list[Problem]:
    """Give each entry its image's true size and boxes in pixels, or no path if the image cannot be used.

    `as_written` opens only the images without which the boxes have no scale.
    """
    problems = [problem for entry in entries if (not as_written or lacks_scale(entry)) and (problem := _inspect(entry))]
    for entry in entries:
        if entry.is_relative:
            entry.width, entry.height = entry.width or _NOMINAL_SIDE, entry.height or _NOMINAL_SIDE
            entry.boxes = entry.boxes * ((entry.width, entry.height) * 2)
            entry.areas, entry.is_relative = box_areas(entry.boxes), False
    return problems


def lacks_scale(entry: Entry) -> bool:
    return entry.is_relative and not (entry.width and entry.height)


def _inspect(entry: Entry) -> Problem | None:
    fate = "it is left out of training, and in evaluation its objects count as missed"
    if entry.path is None:
        return Problem("missing image", entry.source, f"the image {entry.name} was not found; {fate}")
    try:
        width, height, entry.fingerprint = probe_image(entry.path)
    except ImageTooLargeError:
        raise
    except UserError as error:
        path, entry.path = entry.path, None
        return Problem("unreadable image", path, f"cannot be decoded ({error.__cause__}); {fate}")
    declared = entry.width, entry.height
    entry.width, entry.height = width, height
    if declared == (width, height) or 0 in declared:
        return None
    sizes = f"declares {entry.name} as {declared[0]} x {declared[1]}, but it is displayed as {width} x {height}"
    if declared == (height, width):
        raise UserError(
            f"{entry.source} {sizes}: width and height are swapped, so it is unclear which way up the boxes were "
            "drawn. If they fit the picture as displayed, correct the size; if not, remove the image's EXIF rotation."
        )
    if entry.is_relative:  # fractions fit the picture at any size
        return None
    return Problem("wrong declared size", entry.source, f"{sizes}; its boxes are taken as written, so check them")


def repair_boxes(entries: Sequence[Entry], class_names: Sequence[str], *, as_written: bool = False) -> list[Problem]:
    """Clip boxes to their images and leave out the rest. `as_written` leaves out only those that are not numbers."""
    if not entries:
        return []
    counts = [len(entry.boxes) for entry in entries]
    owners, starts = np.repeat(np.arange(len(entries)), counts), np.cumsum([0, *counts])
    boxes = np.concatenate([entry.boxes for entry in entries])
    sizes = np.array([(entry.width or np.inf, entry.height or np.inf) for entry in entries], np.float64)
    clipped = boxes if as_written else boxes.clip(0, np.tile(sizes, 2)[owners])

    faults = {"has a coordinate that is missing or not a number": ~np.isfinite(boxes).all(1)}
    if not as_written:
        faults["has swapped corners"] = (boxes[:, 2:] < boxes[:, :2]).any(1)
        faults["has no area"] = (boxes[:, 2:] == boxes[:, :2]).any(1)
        faults["is wholly outside the image"] = (clipped[:, 2:] <= clipped[:, :2]).any(1)
    unusable = np.any(list(faults.values()), axis=0)
    with np.errstate(invalid="ignore"):
        overshoot = np.abs(boxes - clipped).max(1)

    problems = []
    for index in np.flatnonzero(unusable | (overshoot >= _ROUNDING_PIXELS)):
        entry = entries[owners[index]]
        name = class_names[entry.classes[index - starts[owners[index]]]]
        box = f"the {name} box ({', '.join(f'{value:g}' for value in boxes[index])}) in {entry.name}"
        if cause := next((cause for cause, found in faults.items() if found[index]), None):
            problems.append(Problem("unusable box", entry.source, f"{box} {cause}; it is left out"))
        else:
            message = f"{box} is partly outside the {entry.width} x {entry.height} image; it is clipped"
            problems.append(Problem("clipped box", entry.source, message))

    for owner in np.unique(owners[unusable | (overshoot > 0)]):
        entry, rows = entries[owner], slice(starts[owner], starts[owner + 1])
        entry.areas = np.where(overshoot[rows] > 0, np.minimum(entry.areas, box_areas(clipped[rows])), entry.areas)
        entry.boxes = clipped[rows]
        entry.keep_boxes(~unusable[rows])
    return problems


def drop_repeats(entries: Sequence[Entry]) -> None:
    """A box that is written twice is one object, which a detector can find only once."""
    for entry in entries:
        if len(entry.boxes) > 1 and len(set(entry.boxes[:, 0].tolist())) < len(entry.boxes):
            rows = np.column_stack([entry.boxes, entry.classes, entry.crowd, entry.difficult]).tolist()
            firsts = {tuple(row): index for index, row in reversed(list(enumerate(rows)))}
            entry.keep_boxes(np.array(sorted(firsts.values())))
