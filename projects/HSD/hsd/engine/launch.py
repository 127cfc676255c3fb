"""One process or several: under Detectron2's launcher, under `torchrun`, or on CPUs with Detectron2's flags."""

from __future__ import annotations

import logging
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import active_children
from pathlib import Path
from typing import NoReturn, cast

import torch
from detectron2.engine import launch as launch_on_gpus
from detectron2.utils import comm
from torch import distributed, multiprocessing

from ..cores import usable_cores
from ..errors import Stopped, UserError
from .signals import on_stop_signals

Job = Callable[[], object]


def launch(job: Job, on_gpus: bool, processes: int, machines: int, machine_rank: int, url: str) -> int:
    """Run a picklable `job` in `processes` processes on each machine, and return the exit status."""
    if distributed.is_torchelastic_launched():
        if on_gpus:
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        distributed.init_process_group("nccl" if on_gpus else "gloo")
        _work(job)
    if processes * machines <= 1:
        return _status_of(job)
    if machines > 1 and url == "auto":
        raise UserError("Several machines need --dist-url tcp://HOST:PORT, with the address of machine 0.")
    if on_gpus and processes > torch.cuda.device_count():
        raise UserError(f"--num-gpus is {processes}, but this machine has {torch.cuda.device_count()}.")
    try:
        # Slurm, systemd and Docker kill what is left once this process has gone, so it waits for the others to save.
        with on_stop_signals(_pass_on), tempfile.TemporaryDirectory() as folder:
            if on_gpus:
                launch_on_gpus(_work, processes, machines, machine_rank, url, args=(job,))
            else:
                url = Path(folder, "rendezvous").as_uri() if url == "auto" else url
                multiprocessing.spawn(_work_on_cpu, (job, url, processes, machines, machine_rank), processes)
    except multiprocessing.ProcessExitedException as error:
        return error.exit_code if error.exit_code > 0 else 128 - error.exit_code
    return 0


def _status_of(job: Job) -> int:
    try:
        job()
    except Stopped as stop:
        return 128 + stop.signal_number
    return 0


def _pass_on(number: int) -> None:
    for child in active_children():
        with suppress(ProcessLookupError):
            os.kill(cast(int, child.pid), number)


def _work_on_cpu(local_rank: int, job: Job, url: str, processes: int, machines: int, machine_rank: int) -> None:
    """Detectron2's launcher insists on CUDA, so this stands in for it."""
    torch.set_num_threads(max(min(torch.get_num_threads(), usable_cores()) // processes, 1))
    distributed.init_process_group(
        "gloo", url, world_size=processes * machines, rank=machine_rank * processes + local_rank
    )
    _work(job)


def _work(job: Job) -> NoReturn:
    logger = logging.getLogger("hsd")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO if comm.is_main_process() else logging.ERROR)
    try:
        status = _status_of(job)
    except UserError as error:
        logger.error("error: %s", error)
        _exit(2)
    except KeyboardInterrupt:  # before training has begun
        _exit(128 + signal.SIGINT)
    # A launcher ends all processes when one exits with a status, so none leaves while the main one is saving.
    comm.synchronize()
    distributed.destroy_process_group()
    _exit(status)


def _exit(status: int) -> NoReturn:
    """Gloo's threads outlive their group, and abort the process if they free a tensor while Python shuts down."""
    sys.stdout.flush()
    os._exit(status)
