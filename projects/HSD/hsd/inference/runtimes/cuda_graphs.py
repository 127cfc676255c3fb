"""Replays a network's kernels as one CUDA graph. At small batches, launching them takes longer than running them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

WARM_UP_CALLS = 3


class Replayed:
    """Stands in for a function of one CUDA tensor that never waits for the host. It records once for each shape.

    The outputs are overwritten by the next call with that shape.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.recordings: dict[tuple[Any, ...], tuple[torch.cuda.CUDAGraph, Tensor, Any]] = {}

    def __call__(self, images: Tensor, **options: Any) -> Any:
        key = (images.shape, *options.items())
        with torch.cuda.device(images.device):
            if key not in self.recordings:
                self.recordings[key] = self._record(images.clone(), options)
            graph, inputs, outputs = self.recordings[key]
            inputs.copy_(images)
            graph.replay()
        return outputs

    def _record(self, inputs: Tensor, options: dict[str, Any]) -> tuple[torch.cuda.CUDAGraph, Tensor, Any]:
        # Choosing kernels and filling caches cannot be recorded, and PyTorch wants it done on a side stream.
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_CALLS):
                self.function(inputs, **options)
        with torch.cuda.graph(graph, stream=stream):
            outputs = self.function(inputs, **options)
        return graph, inputs, outputs
