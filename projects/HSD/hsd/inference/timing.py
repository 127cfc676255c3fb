"""Timing of functions side by side, and of a network's parts."""

from __future__ import annotations

import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import nn

    from .runtimes.pytorch import TorchRunner

PAUSE_SECONDS = 0.2


def time_side_by_side(functions: Mapping[str, Callable[[], object]], rounds: int, calls: int = 1) -> dict[str, float]:
    """Each function's median milliseconds. They take turns, so that a noisy machine treats them alike.

    A turn is `calls` timed calls. With more than one, it starts with a pause, in which the threads of the runtime
    before stop spinning, and with an untimed call that refills the caches.
    """
    times = defaultdict(list)
    for function in functions.values():
        function()
    for _ in range(rounds):
        for name, function in functions.items():
            if calls > 1:
                time.sleep(PAUSE_SECONDS)
                function()
            for _ in range(calls):
                start = _now()
                function()
                times[name].append(_now() - start)
    return {name: 1000 * statistics.median(values) for name, values in times.items()}


def time_parts(runner: TorchRunner, image: np.ndarray, rounds: int) -> dict[str, float]:
    """The median milliseconds of each part of one prediction."""
    body = runner.network.body
    ends: dict[str, float] = {}
    last_of = {"backbone": body.backbone, "extra levels, LTD, F1": body.laterals[-1], "FE": body}
    stages = runner.network.head.stages.children()
    last_of |= {f"stage {number}": list(stage.children())[-1] for number, stage in enumerate(stages, start=1)}

    def note(name: str) -> Callable[..., None]:
        return lambda *_: ends.update({name: _now()})

    modules: Mapping[str, nn.Module] = last_of
    hooks = [body.register_forward_pre_hook(note("resize"))]
    hooks += [module.register_forward_hook(note(name)) for name, module in modules.items()]
    durations = []
    for _ in range(rounds):
        start = _now()
        runner([image])
        ends["decoding, NMS"] = _now()
        durations.append(np.diff([start, *ends.values()]))
    for hook in hooks:
        hook.remove()
    return dict(zip(ends, 1000 * np.median(durations, axis=0), strict=True))


def _now() -> float:
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():  # exported files do without it
        torch.cuda.synchronize()
    return time.perf_counter()
