"""Batches of training samples, in the form that Detectron2's models take."""

from __future__ import annotations

import gc
import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from detectron2.data.samplers import RepeatFactorTrainingSampler
from detectron2.structures import Boxes, Instances
from detectron2.utils import comm
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ...data import Record
from ...data.augmentation.recipes import Augmentation
from ...data.augmentation.samples import TrainingSamples
from ...errors import UserError
from ...modeling.backbones import pixel_statistics
from ...resizing import PADDING
from ...settings import from_settings
from ..config import Config, read_architecture
from ..config.files import flatten
from ..signals import STOP_SIGNALS
from .clock import Clock

type Labelled = tuple[str, np.ndarray, np.ndarray]  # a picture's path, boxes and classes

SAMPLERS = ["TrainingSampler", "RepeatFactorTrainingSampler"]


def build_augmentation(cfg: Config) -> Augmentation:
    model = read_architecture(cfg)
    fill = (PADDING,) * 3 if model.keep_aspect else tuple(pixel_statistics(model)[0])
    frame = {"size": tuple(model.input_size), "keep_aspect": model.keep_aspect, "tile": model.tile, "fill": fill}
    return from_settings(Augmentation, flatten(cfg), **frame)


class _Shares(Dataset):
    """Gives the samples of some numbers, at some share of the run."""

    def __init__(self, samples: TrainingSamples) -> None:
        self.samples = samples

    def __getitem__(self, key: tuple[range, float]) -> tuple[Tensor, list[Labelled]]:
        """(B, H, W, 3) images as one tensor, which reaches the trainer through shared memory, and their labels."""
        numbers, done = key
        samples = [self.samples.draw(number, done) for number in numbers]
        images = torch.from_numpy(np.stack([sample.image for sample in samples]))
        return images, [(sample.path, sample.boxes, sample.classes) for sample in samples]


class TrainingLoader:
    """This process's share of each batch, without end. Together, any number of processes see the same batches.

    Iterating starts where the run's clock stands. Closing the iterator ends its workers.
    """

    def __init__(self, cfg: Config, records: Sequence[Record]) -> None:
        settings = cfg.DATALOADER
        if settings.SAMPLER_TRAIN not in SAMPLERS:
            raise UserError(f"DATALOADER.SAMPLER_TRAIN is {settings.SAMPLER_TRAIN!r}. Choose from {SAMPLERS}.")
        if settings.FILTER_EMPTY_ANNOTATIONS:
            records = [record for record in records if not record.crowd.all()]
        repeats = None
        if settings.SAMPLER_TRAIN == "RepeatFactorTrainingSampler":
            repeats = _repeat_factors(records, settings.REPEAT_THRESHOLD)
        self.on_gpu = cfg.MODEL.DEVICE.startswith("cuda")
        cache_bytes = int(settings.CACHE_GB * 2**30)
        self.samples = TrainingSamples(records, build_augmentation(cfg), cfg.SEED % 2**63, cache_bytes, repeats)
        self.batch, self.max_steps, self.workers = cfg.SOLVER.IMS_PER_BATCH, cfg.SOLVER.MAX_ITER, settings.NUM_WORKERS

    def __iter__(self) -> Generator[list[dict[str, Any]]]:
        clock, rank, processes = Clock.current(self.max_steps), comm.get_rank(), comm.get_world_size()
        keys = (
            (range(start + rank, start + self.batch, processes), clock.progress_at(step))
            for step, start in enumerate(itertools.count(clock.samples, self.batch), clock.steps)
        )
        loader: DataLoader = DataLoader(
            _Shares(self.samples),
            batch_size=None,
            sampler=keys,
            collate_fn=list,
            num_workers=self.workers,
            multiprocessing_context="fork" if self.workers else None,
            pin_memory=self.on_gpu,
            worker_init_fn=_prepare_worker,
        )
        return _batches(loader)


def _repeat_factors(records: Sequence[Record], threshold: float) -> np.ndarray:
    labels = [{"annotations": [{"category_id": index} for index in set(record.classes.tolist())]} for record in records]
    return RepeatFactorTrainingSampler.repeat_factors_from_category_frequency(labels, threshold).double().numpy()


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
        for images, labels in shares:
            yield [_as_model_input(image, *own) for image, own in zip(images, labels, strict=True)]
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


def _as_model_input(image: Tensor, path: str, boxes: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
    objects = Instances(image.shape[:2], gt_boxes=Boxes(torch.from_numpy(boxes)), gt_classes=torch.from_numpy(classes))
    return {"file_name": path, "image": image.permute(2, 0, 1), "instances": objects}
