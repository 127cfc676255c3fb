"""A model and a recipe small enough for tests. Nothing is downloaded."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
import torch

import hsd
from hsd.cli import main

SHIPPED = Path(hsd.__file__).parent / "configs"
CONFIGS = [name for name in json.loads((SHIPPED / "digests.json").read_bytes()) if not name.startswith("base/")]

TINY = {
    "MODEL.HSD.TRUNK.NAME": "test_resnet",
    "MODEL.HSD.TRUNK.PRETRAINED": False,
    "MODEL.BACKBONE.FREEZE_AT": 0,
    "MODEL.DEVICE": "cpu",
    "INPUT.SIZE": [96, 128],
    "SOLVER.MAX_ITER": 4,
    "SOLVER.IMS_PER_BATCH": 4,
}


def options(changes=None):
    """`TINY` as command-line words, with some keys changed, or dropped by None."""
    return [str(word) for pair in (TINY | (changes or {})).items() if pair[1] is not None for word in pair]


def train_words(data, output, changes=None, flags=()):
    return ["train", "--data", str(data), "--output", str(output), *flags, *options(changes)]


def train(*arguments, **keywords):
    pytest.importorskip("detectron2")
    return main(train_words(*arguments, **keywords))


def start(words, **keywords):
    """`hsd` in a process of its own, whose log can be read."""
    return subprocess.Popen([sys.executable, "-m", "hsd", *words], stderr=subprocess.PIPE, text=True, **keywords)


def weights(path):
    return torch.load(path, weights_only=True)["model"]


def predictor(run, weights, *options):
    cfg = pytest.importorskip("detectron2.config").get_cfg()
    hsd.add_hsd_config(cfg)
    cfg.merge_from_file(str(run / "config.yaml"))
    cfg.merge_from_list(["MODEL.WEIGHTS", str(weights), *options])
    return pytest.importorskip("detectron2.engine").DefaultPredictor(cfg)


def write_video(path, pictures):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (170, 120))
    for picture in pictures:
        video.write(cv2.imread(str(picture)))
    video.release()
