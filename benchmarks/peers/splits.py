"""The pictures that all contenders of a race share: three splits of any data set, in a folder that each can read."""

import random
import re
from pathlib import Path

import yaml

from hsd.data import IMAGE_SUFFIXES, load_dataset
from hsd.data.checks.splitting import carve_validation
from hsd.files import FreeNames

# The raccoon set has no splits of its own, so it is cut by the numbers in its file names.
RACCOON_SPLITS = {"train": range(1, 141), "val": range(141, 161), "test": range(161, 1000)}


def prepare_splits(name, source, labelled, seed, folder):
    """The path that `--data` is given: `source` if it will do, or else `folder`, filled with links.

    With `labelled`, `seed` draws that many training pictures. It changes nothing else.
    """
    dataset = load_dataset(source)
    splits = {split: [record for record in records if record.path] for split, records in dataset.splits.items()}
    if name == "raccoon":
        numbered = {int(re.findall(r"\d+", r.name)[-1]): r for split in splits.values() for r in split}
        splits = {split: [numbered[n] for n in numbers if n in numbered] for split, numbers in RACCOON_SPLITS.items()}
    elif "test" not in splits:
        # The pictures' content seeds this cut, and near-copies stay on one side of it.
        splits["train"], splits["test"] = carve_validation(splits["train"])
    if labelled:
        pool = sorted((r for r in splits["train"] if len(r.boxes)), key=lambda r: (r.fingerprint, r.name))
        if labelled > len(pool):
            raise SystemExit(f"{name} has only {len(pool)} training pictures with objects, not {labelled}.")
        splits["train"] = random.Random(seed).sample(pool, labelled)
    return Path(source) if splits == dataset.splits else write_yolo_data(dataset.class_names, splits, folder).parent


def write_yolo_data(class_names, splits, folder):
    """Link the records' pictures into Ultralytics' layout, and return its data.yaml."""
    for split, records in splits.items():
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        links = FreeNames(folder / "images" / split)
        for record in records:
            picture = Path(record.path).resolve()
            link = links.take(picture.stem, picture.suffix, *IMAGE_SUFFIXES)  # labels are paired by stem
            link.symlink_to(picture)
            boxes = record.boxes / ([record.width, record.height] * 2)
            lines = [
                f"{index} {(x1 + x2) / 2} {(y1 + y2) / 2} {x2 - x1} {y2 - y1}\n"
                for index, (x1, y1, x2, y2) in zip(record.classes, boxes, strict=True)
            ]
            (folder / "labels" / split / f"{link.stem}.txt").write_text("".join(lines))
    description = {split: f"images/{split}" for split in splits} | {"names": dict(enumerate(class_names))}
    (folder / "data.yaml").write_text(yaml.safe_dump(description))
    return folder / "data.yaml"
