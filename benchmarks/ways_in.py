"""Milliseconds a picture through each way of predicting, with few and with many classes.

python benchmarks/ways_in.py --data PHOTOS --keep DIR

The validation pictures of PHOTOS must be labelled with COCO's names. The models are the shipped one, with classes taken
away, or with more added that are made of random pairs of its own. A command's time includes its start.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from detectron2.engine import DefaultPredictor
from tabulate import tabulate

import hsd
from hsd.data import load_split, read_image
from hsd.data.pictures.video import TimedImage, write_video
from hsd.engine.config import load_config
from hsd.inference.model_file import read_model_file
from hsd.inference.timing import time_side_by_side
from peers.splits import write_yolo_data

FRAME_SIZE, TILE = (3840, 2160), 640
IN_MEMORY = 10  # pictures


def models(count, folder):
    """A model file with `count` classes, and its export."""
    path, exported = folder / f"{count}.pth", folder / f"{count}.onnx"
    if not exported.exists():
        coco = read_model_file(hsd.COCO_MODEL)
        added = [f"class {index}" for index in range(len(coco.class_names), count)]
        pairs = torch.randint(len(coco.class_names), (2, len(added)), generator=torch.Generator().manual_seed(0))
        weights = dict(coco.weights)
        for name, rarity in (("head.classes.weight", 0), ("head.classes.bias", 3)):
            weights[name] = torch.cat([weights[name], weights[name][pairs].mean(dim=0) - rarity])[:count]
        architecture = replace(coco.architecture, num_classes=count, class_names=(coco.class_names + added)[:count])
        replace(coco, architecture=architecture, weights=weights, calibration=None).save(path)
        hsd.load(path).export(exported)
    return path, exported


def command_time(*words):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "hsd", *map(str, words)], check=True, capture_output=True)
    return 1000 * (time.perf_counter() - start)


def write_inputs(dataset, args, scratch):
    """A data set of `args.scored` pictures, a folder of `args.folder`, and a 4K video that pans over one picture."""
    records = dataset.splits["val"]
    for name, count in (("scored", args.scored), ("folder", args.folder)):
        chosen = list(itertools.islice(itertools.cycle(records), count))
        write_yolo_data(dataset.class_names, {"val": chosen}, scratch / name)
    image = cv2.resize(read_image(records[0].path), FRAME_SIZE)
    with write_video(scratch / "4k.mp4", *FRAME_SIZE) as add:
        for number in range(args.frames):
            add(TimedImage(np.roll(image, 8 * number, axis=1), number / 25, 1 / 25))


def each(detector, pictures):
    return [detector(picture) for picture in pictures]


def measure(path, dataset, args, scratch):
    records, detector, tiled = dataset.splits["val"], hsd.load(path), hsd.load(path)
    pictures = [read_image(record.path) for record in records[:IN_MEMORY]]
    calls = {"`hsd.load`": partial(each, detector, pictures)}
    if path.suffix == ".pth":
        predictor = DefaultPredictor(load_config("HSD-N", ["MODEL.WEIGHTS", str(path), "MODEL.DEVICE", "cpu"]))
        calls["`DefaultPredictor`"] = partial(each, predictor, pictures)
    times = {name: total / IN_MEMORY for name, total in time_side_by_side(calls, rounds=2).items()}
    tiled.tile = TILE
    photos = itertools.cycle(cv2.resize(picture, (TILE, 540)) for picture in pictures)
    collage = np.vstack([np.hstack(list(itertools.islice(photos, 6))) for _ in range(4)])
    times |= time_side_by_side({f"a 4K picture in tiles of {TILE}": partial(tiled, collage)}, rounds=1)

    predict = partial(command_time, "predict", "--model", path, "--json")
    return times | {
        "`hsd predict`, one picture": predict(records[0].path),
        f"`hsd predict`, {args.folder} pictures": predict(scratch / "folder/images") / args.folder,
        f"`hsd predict`, {args.frames} frames of 4K": predict(scratch / "4k.mp4") / args.frames,
        f"`hsd eval`, {args.scored} pictures": command_time("eval", "--model", path, "--data", scratch / "scored")
        / args.scored,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True)
    parser.add_argument("--keep", type=Path, required=True, help="a folder for the models, to reuse them from")
    parser.add_argument("--classes", type=int, nargs="+", default=[1, 80, 1200])
    parser.add_argument("--formats", nargs="+", choices=["pth", "onnx"], default=["pth", "onnx"])
    parser.add_argument("--folder", type=int, default=200, help="pictures to predict")
    parser.add_argument("--frames", type=int, default=100)
    parser.add_argument("--scored", type=int, default=5000, help="pictures to evaluate on")
    args = parser.parse_args()

    args.keep.mkdir(parents=True, exist_ok=True)
    dataset, rows = load_split(args.data), defaultdict(dict)
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(dataset, args, Path(scratch))
        for count in args.classes:
            for path in (path for path in models(count, args.keep) if path.suffix[1:] in args.formats):
                for way, milliseconds in measure(path, dataset, args, Path(scratch)).items():
                    rows[way][path.name] = milliseconds
    print(tabulate([{"": way} | own for way, own in rows.items()], "keys", "github", floatfmt=",.0f"))


if __name__ == "__main__":
    main()
