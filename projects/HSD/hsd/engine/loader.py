"""Batches of training samples, in the form that Detectron2's models take."""

from __future__ import annotations

import gc
import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Sequence
from typing import Any

import cv2
import torch
from detectron2.config import CfgNode
from detectron2.structures import Boxes, Instances
from detectron2.utils import comm
from torch.utils.data import DataLoader, Dataset

from ..data import Record
from ..data.augmentation.samples import TrainingSamples
from ..data.records import Sample
from .signals import STOP_SIGNALS
from .solver import progress
from .specs import build_augmentation


class _Shares(Dataset):
    """Gives the samples of some numbers, at some share of the run."""

    def __init__(self, samples: TrainingSamples) -> None:
        self.samples = samples

    def __getitem__(self, key: tuple[range, float]) -> list[Sample]:
        numbers, done = key
        return [self.samples.draw(number, done) for number in numbers]


def training_batches(
    cfg: CfgNode, records: Sequence[Record], seconds: Callable[[], float], first_step: int = 0, first_sample: int = 0
) -> Generator[list[dict[str, Any]]]:
    """This process's share of each batch, without end. Together, any number of processes see the same batches.

    `seconds` tells the training time so far. Closing the generator ends its workers.
    """
    samples = TrainingSamples(records, build_augmentation(cfg), cfg.SEED, int(cfg.DATALOADER.CACHE_GB * 2**30))
    batch, workers = cfg.SOLVER.IMS_PER_BATCH, cfg.DATALOADER.NUM_WORKERS
    rank, processes = comm.get_rank(), comm.get_world_size()
    keys = (
        (range(start + rank, start + batch, processes), progress(cfg.SOLVER, step, seconds()))
        for step, start in enumerate(itertools.count(first_sample, batch), first_step)
    )
    loader: DataLoader = DataLoader(
        _Shares(samples),
        batch_size=None,
        sampler=keys,
        collate_fn=list,
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,
        worker_init_fn=_prepare_worker,
    )
    return _batches(loader)


def _batches(loader: DataLoader) -> Generator[list[dict[str, Any]]]:
    # A worker's garbage collector would otherwise write to, and so copy, every object that it inherits.
    gc.freeze()
    # Workers inherit this mask. Slurm and systemd signal every process, and the trainer needs them to end its step.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    others = set(multiprocessing.active_children())
    try:
        shares = iter(loader)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        gc.unfreeze()
    workers = set(multiprocessing.active_children()) - others
    try:
        for share in shares:
            yield [_as_model_input(sample) for sample in share]
    finally:
        del shares
        for worker in workers:
            worker.kill()  # any that is left would not heed the SIGTERM that Python sends it on exit


def _prepare_worker(_number: int) -> None:
    cv2.setNumThreads(0)
    threading.Thread(target=_exit_with_trainer, daemon=True).start()


def _exit_with_trainer() -> None:
    """If the trainer is killed, a worker would wait for ever to hand over its last batch."""
    if trainer := multiprocessing.parent_process():
        trainer.join()
        os._exit(1)


def _as_model_input(sample: Sample) -> dict[str, Any]:
    boxes, classes = Boxes(torch.from_numpy(sample.boxes)), torch.from_numpy(sample.classes)
    return {
        "file_name": sample.path,
        "image": torch.from_numpy(sample.image).permute(2, 0, 1),
        "instances": Instances(sample.image.shape[:2], gt_boxes=boxes, gt_classes=classes),
    }
