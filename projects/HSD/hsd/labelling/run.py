"""One run: look at every picture, choose thresholds and pictures, and write the data set."""

from __future__ import annotations

import logging
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from tabulate import tabulate
from tqdm import tqdm

from ..data import Record
from ..data.checks.training_pictures import known_marks, picture_mark
from ..data.formats.tools.labelme import LabelMeWriter
from ..data.formats.writer import picture_file
from ..data.pictures.images import probe_image
from ..data.pictures.sources import Frame, may_have_several_frames, read_frames
from ..detections import Detections
from ..errors import UserError
from . import picking
from .frames import distinct_frames
from .handover import hand_over
from .journal import Journal, Key, Sighting, key_of, stamp_of
from .labellers import Labeller

logger = logging.getLogger(__name__)

# A long run warns after this many pictures too, so that nobody waits an hour to hear that it was useless.
EARLY_WARNING = 30

type Complain = Callable[[str], None]


def label_pictures(
    files: Sequence[Path],
    labeller: Labeller,
    output: Path,
    *,
    pick: int | None = None,
    threshold: float | None = None,
    skip: Sequence[Record] = (),
    complain: Complain = logger.error,
) -> None:
    """Write pictures and frames of videos into `output` with their labels, or carry on doing so.

    Args:
        pick: write only this many, those most worth correcting. A model's training pictures are not among them.
        threshold: the least score of every class, in place of the labeller's choice.
        skip: pictures that have labels already, and are left out.
        complain: is told of each file that cannot be read.
    """
    journal = Journal(output, labeller.identity | {"threshold": threshold}, labeller.class_names)
    weakest = labeller.weakest if threshold is None else min(threshold, labeller.weakest)
    sightings = _survey(files, labeller, weakest, journal, complain)
    if not sightings:
        raise UserError("None of the pictures can be read, so there is nothing to label.")
    keys, found = list(sightings), [sighting.found for sighting in sightings.values()]
    thresholds = labeller.thresholds(found) if threshold is None else np.full(len(labeller.class_names), threshold)

    known = {mark.hex() for mark in known_marks(labeller.trained_on if pick else "", skip)}
    is_known = np.array([not known.isdisjoint(sighting.marks) for sighting in sightings.values()])
    if is_known.any():
        logger.info("%d pictures are left out, since the model was trained on them or --skip has them.", is_known.sum())
    is_done = is_known | [key in journal.written for key in keys]
    rows = np.flatnonzero(~is_done).tolist()
    if pick:
        looks = np.array([sighting.look for sighting in sightings.values()])
        rows = picking.pick(found, looks, thresholds, is_done, pick - len(journal.written))
    labels = {keys[row]: labeller.tidy(found[row][found[row].scores >= thresholds[found[row].classes]]) for row in rows}
    _write(labels, LabelMeWriter(output, labeller.class_names), journal, complain)

    if labels:
        logger.info("%s", _summary(list(labels.values()), labeller.class_names, thresholds))
    if sheet := hand_over(output, set(journal.pending), labeller.class_names):
        logger.info("%d pictures in %s are model-labelled. Look at %s first.", len(journal.pending), output, sheet)
        journal.add_handover()
    else:
        logger.info("There is nothing to add to %s.", output)
    if warning := labeller.warning(found):
        logger.warning("warning: %s", warning)


def _survey(
    files: Sequence[Path], labeller: Labeller, weakest: float, journal: Journal, complain: Complain
) -> dict[Key, Sighting]:
    """What the labeller makes of each picture, in order. It is shown only those that the journal lacks."""
    keys: list[Key] = []

    def is_seen(key: Key) -> bool:
        return key in journal.sightings and journal.sightings[key].stamp == stamp_of(key[0])

    def unseen() -> Iterator[Frame]:
        frames = distinct_frames(read_frames(files, complain))
        total = None if any(map(may_have_several_frames, files)) else len(files)
        for frame in tqdm(frames, "labelling", total, leave=False, disable=None, unit="image"):
            keys.append(key_of(frame))
            if not is_seen(keys[-1]):
                yield frame

    frames = unseen()
    if first := next(frames, None):
        results = labeller.detector.stream_items(chain([first], frames), lambda frame: frame.image, weakest)
        for frame, found in results:
            key = key_of(frame)
            journal.add_sighting(key, Sighting(found, picking.look_of(frame.image), _marks(frame), stamp_of(key[0])))
            is_early = len(journal.sightings) == EARLY_WARNING and len(files) > 2 * EARLY_WARNING
            if is_early and (warning := labeller.warning([seen.found for seen in journal.sightings.values()])):
                logger.warning("\rwarning, so far: %s", warning)
    return {key: journal.sightings[key] for key in keys}


def _marks(frame: Frame) -> list[str]:
    """The picture's marks as its own file, and as the file that it becomes in a data set."""
    if frame.number is None:
        source = Path(str(frame.source))
        names, fingerprint = {source.name, source.stem + source.suffix.lower()}, probe_image(str(source)).fingerprint
    else:
        suffix, contents = picture_file(frame)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "frame")).write_bytes(contents)
            names, fingerprint = {frame.numbered_stem + suffix}, probe_image(str(path)).fingerprint
    return [picture_mark(fingerprint, name).hex() for name in sorted(names)]


def _write(labels: dict[Key, Detections], writer: LabelMeWriter, journal: Journal, complain: Complain) -> None:
    """The pictures are read again, since which of them to write is known only once all have been seen."""
    frames = read_frames([Path(path) for path in sorted({path for path, _ in labels})], complain)
    wanted = (frame for frame in frames if key_of(frame) in labels)
    for frame in tqdm(wanted, "writing", len(labels), leave=False, disable=None, unit="image"):
        journal.add_written(key_of(frame), writer.add(frame, labels[key_of(frame)]).name)


def _summary(labels: Sequence[Detections], class_names: Sequence[str], thresholds: np.ndarray) -> str:
    boxes = Counter(name for found in labels for name in found.names)
    pictures = Counter(name for found in labels for name in set(found.names))
    rows = [
        (name, f"{least:.2f}", boxes[name], pictures[name]) for name, least in zip(class_names, thresholds, strict=True)
    ]
    table = tabulate(rows, ["class", "threshold", "boxes", "pictures"], disable_numparse=True)
    empty = sum(not len(found) for found in labels)
    return f"{table}\n{empty} pictures have no box, so training takes them as background." if empty else table
