"""Tiles against whole pictures, on generated 3,000-pixel scenes with 15-pixel objects."""

import argparse
import tempfile
from pathlib import Path

import hsd
from hsd.cli import main as hsd_command
from hsd.data import load_split
from hsd.data.pictures.scenes import write_scenes
from hsd.evaluation import evaluate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", default="1", help="of training, for each model")
    parser.add_argument("--tile", default="320")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "scenes")
        write_scenes(data, {"train": 10, "val": 1, "test": 3}, size=(3000, 3000), objects=(150, 250), radii=(8, 10))
        test = load_split(data, "test")
        for tile in (args.tile, "0"):
            run = Path(scratch, f"tile-{tile}")
            hsd_command(
                ["train", "--data", str(data), "--minutes", args.minutes, "--output", str(run), "INPUT.TILE", tile]
            )
            detections = hsd.load(run / "model_final.pth").detect_records(test.splits["test"])
            metrics = evaluate(test, "test", detections).metrics
            print(f"INPUT.TILE {tile}: AP {metrics['AP']:.1f}, AP50 {metrics['AP50']:.1f}", flush=True)


if __name__ == "__main__":
    main()
