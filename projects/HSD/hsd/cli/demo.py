"""`hsd demo`: the practitioner's commands, one after another, on generated scenes."""

from __future__ import annotations

import argparse
import glob
import logging
import shlex
from pathlib import Path

from . import main

logger = logging.getLogger(__name__)

SCENES = {"train": 600, "val": 60, "test": 100}
DRAWN = "test-0000?.jpg"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", type=Path, default=Path("runs"), metavar="DIR", help="holds the new demo/ folder")
    parser.add_argument("--minutes", type=float, default=1.5, help="of training (default: 1.5)")


def run(args: argparse.Namespace) -> int:
    from ..data.pictures.scenes import write_scenes
    from ..files import FreeNames

    folder = FreeNames(args.output).take("demo")
    data, model = folder / "scenes", folder / "run" / "model_final.pth"
    logger.info("Generating %d scenes in %s.", sum(SCENES.values()), data)
    write_scenes(data, SCENES)
    for command in (
        ["train", "--data", data, "--minutes", args.minutes, "--output", model.parent],
        ["eval", "--model", model, "--data", data, "--split", "test"],
        ["predict", "--model", model, Path(glob.escape(str(data)), "test", DRAWN), "--output", folder / "predictions"],
    ):
        words = list(map(str, command))
        logger.info("\n$ hsd %s", shlex.join(words))
        if status := main(words):
            return status
    return 0
