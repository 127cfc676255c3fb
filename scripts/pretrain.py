"""Pre-train a default model, on one GPU or slowly on a CPU.

python scripts/pretrain.py --config-file pretrain/HSD-N --data COCO --minutes 20 --output model.pth

All training pictures are kept in the device's memory: for COCO, 50 GB, or 23 GB without the teacher.
A run saves its model now and then, but cannot be resumed. `hsd train` takes the same configs: it has no teacher and
scores every class at every anchor, but needs little memory, and resumes.
"""

from __future__ import annotations

import argparse
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from hsd.data import Record, load_dataset, read_image
from hsd.engine.config import load_config
from hsd.engine.training.clock import Clock
from hsd.hardware import choose_device
from pretraining.corpus import SIDE, Corpus, Teacher
from pretraining.loop import TEACHER_WEIGHT, Pretraining

READ_AT_ONCE, LOG_PERIOD, SAVE_PERIOD = 512, 200, 5000


def squashed(record: Record) -> np.ndarray:
    return cv2.resize(read_image(record.path or ""), (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--config-file", default="pretrain/HSD-N")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=0, help="in place of SOLVER.MAX_ITER")
    parser.add_argument("--teacher-weight", type=float, default=TEACHER_WEIGHT, help="0 leaves DINOv2 out")
    parser.add_argument("options", nargs="*", metavar="KEY VALUE")
    args = parser.parse_args()
    if args.output.exists():
        parser.error(f"{args.output} exists already")
    cfg, dataset = load_config(args.config_file, args.options), load_dataset(args.data)
    device, records = choose_device(cfg.MODEL.DEVICE), [record for record in dataset.splits["train"] if record.path]

    teacher = Teacher().to(device) if args.teacher_weight else None
    corpus = Corpus(len(records), device, teacher is not None)
    with ThreadPoolExecutor() as threads:
        for some in tqdm(list(itertools.batched(records, READ_AT_ONCE)), "Reading"):
            corpus.add(some, list(threads.map(squashed, some)), teacher)

    run = Pretraining(cfg, corpus, dataset.class_names, args.teacher_weight)
    run.step(0)  # compiles
    clock, start = Clock(0 if args.minutes else cfg.SOLVER.MAX_ITER, args.minutes), time.monotonic()
    while (progress := clock.progress_at(run.steps)) < 1:
        losses = run.step(progress)
        clock.seconds = time.monotonic() - start
        if run.steps % LOG_PERIOD == 0:
            print(
                f"step {run.steps}  {progress:.0%}", *(f"{name} {loss:.3f}" for name, loss in losses.items()), sep="  "
            )
        if run.steps % SAVE_PERIOD == 0:
            run.student.model_file().save(args.output)
    run.student.model_file().save(args.output)


if __name__ == "__main__":
    main()
