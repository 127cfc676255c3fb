"""A model remembers which pictures it learnt from, so that it is never scored on them by accident.

It keeps eight bytes a picture: a hash of the file's name and fingerprint, from which neither can be read back.
"""

from __future__ import annotations

import base64
import hashlib
import logging
import os
from collections.abc import Iterable
from itertools import batched

from ...errors import UserError
from ..records import Dataset, Record
from .splitting import SplitRule, carve_by_identical_files, carve_validation, divided

logger = logging.getLogger(__name__)

MARK_BYTES = 8


def remember_pictures(dataset: Dataset, earlier: str | None = "") -> str:
    """The marks of a run's training pictures and of its starting model's, as text.

    A picture that the user has put into validation too is left out, so that the run's own figure can be repeated.
    """
    marks = _decode(earlier) | _marks(dataset.splits["train"])
    return _encode(marks - _marks(dataset.splits["val"]))


def split_rule(trained_on: str | None) -> SplitRule:
    """The rule that divided a model's data. One from before models kept marks was trained on an older rule's split."""
    return carve_by_identical_files if trained_on is None else carve_validation


def remember_validation(dataset: Dataset) -> str:
    return _encode(_marks(dataset.splits["val"]))


def remembered_split(validation: str) -> SplitRule:
    """Sets aside the pictures that `remember_validation` has marked. Any that have been added since are trained on."""
    marks = _decode(validation)
    return lambda pool: divided(pool, {entry for entry in pool if _marks([entry]) & marks})


def leave_out_learnt(dataset: Dataset, remembered: str | None, origin: object) -> None:
    """Take a model's training pictures out of the one split that `dataset` has."""
    ((split, records),) = dataset.splits.items()
    learnt = _decode(remembered)
    unseen = [record for record in records if not _marks([record]) & learnt]
    how = "To score those too, run `hsd eval` with --split all."
    if not unseen:
        raise UserError(f"The model was trained on every picture that would be scored in {origin}. {how}")
    if len(unseen) < len(records):
        count = len(records) - len(unseen)
        logger.info(
            "%d of the %d pictures are left out, since the model was trained on them. %s", count, len(records), how
        )
    dataset.splits[split] = unseen


def known_marks(remembered: str | None, records: Iterable[Record]) -> set[bytes]:
    """The marks of a model's training pictures, and of some more."""
    return _decode(remembered) | _marks(records)


def picture_mark(fingerprint: int, name: str) -> bytes:
    # Uncompressed pictures that end alike share a fingerprint, so it is not enough by itself.
    return hashlib.blake2b(os.fsencode(f"{fingerprint} {name}"), digest_size=MARK_BYTES).digest()


def _marks(records: Iterable[Record]) -> set[bytes]:
    return {picture_mark(record.fingerprint, os.path.basename(record.path)) for record in records if record.path}


def _encode(marks: set[bytes]) -> str:
    return base64.b64encode(b"".join(sorted(marks))).decode()


def _decode(text: str | None) -> set[bytes]:
    return set(map(bytes, batched(base64.b64decode(text or ""), MARK_BYTES)))
