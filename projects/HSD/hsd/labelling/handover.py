"""What a person opens beside LabelMe's files: a contact sheet, and the same labels for CVAT and Label Studio."""

from __future__ import annotations

import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path

import cv2
import numpy as np

from ..data import Dataset, load_split
from ..data.formats.tools.cvat import cvat_document
from ..data.formats.tools.label_studio import label_studio_interface, label_studio_tasks
from ..data.pictures.contact_sheet import contact_sheet
from ..data.records import MODEL_LABELLED
from ..files import FreeNames, write_result, write_whole


def hand_over(folder: Path, pictures: Collection[str], class_names: Sequence[str]) -> Path | None:
    """Write the files for those of the folder's pictures that are named, and give the contact sheet's path."""
    present = (path for name in pictures if (path := (folder / "images" / name).with_suffix(".json")).exists())
    if not (first := next(present, None)):
        return None
    dataset = load_split(first, "all")  # one picture's file stands for its folder, whatever else lies there
    names = list(dict.fromkeys([*class_names, *dataset.class_names]))
    numbers = np.array([names.index(name) for name in dataset.class_names], int)
    records = [record for record in dataset.splits["all"] if record.path and Path(record.path).name in pictures]
    if not records:
        return None
    for record in records:
        record.classes = numbers[record.classes]

    free = FreeNames(folder)
    # In an archive, `--data` does not take it for a second set of labels.
    with write_whole(free.take("for-cvat", ".zip")) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("annotations.xml", cvat_document(records, names))
    tasks = free.take("for-label-studio", ".json", ".xml")
    write_result(tasks, label_studio_tasks(records, names))
    write_result(tasks.with_suffix(".xml"), label_studio_interface(names))
    sheet = free.take("contact_sheet", ".jpg")
    write_result(sheet, cv2.imencode(".jpg", contact_sheet(Dataset(names, {MODEL_LABELLED: records})))[1].tobytes())
    return sheet
