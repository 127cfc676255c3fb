"""The fast prediction path in PyTorch, which evaluation, `DefaultPredictor` and `hsd.load` share."""

from __future__ import annotations

import threading
from collections.abc import Sequence

import numpy as np
import torch

from ...errors import UserError
from ...hardware import prediction_dtype, prepare_process, true_float32
from ...modeling import Network
from ...modeling.folding import folded_copy
from .cuda_graphs import Replayed
from .packing import pack_convolutions

# TF32 is a setting of the whole process, and a CUDA graph has one set of outputs.
_GPU_TURN = threading.Lock()


class TorchRunner:
    """Runs a copy of a network with batch norm folded and its body in the chosen precision."""

    def __init__(self, network: Network, precision: str, cuda_graph: bool = False) -> None:
        prepare_process()
        self.device = network.anchors.device
        self.batch_size = 16 if self.device.type == "cuda" else 4
        self.network = folded_copy(network)
        self.network.body.to(prediction_dtype(precision, self.device))
        self.resizes_in_bytes = self.device.type == "cpu" and precision != "float32"
        if self.device.type == "cpu":
            pack_convolutions(self.network.body)
        if cuda_graph:
            if self.device.type != "cuda":
                raise UserError('The runtime "cuda-graph" needs a GPU. Use "auto".')
            self.network.forward = Replayed(self.network.forward)  # type: ignore[method-assign, assignment]

    def __call__(
        self, images: Sequence[np.ndarray], least_score: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self.device.type == "cpu":
            return self._detect(images, least_score)
        with _GPU_TURN, true_float32():
            return self._detect(images, least_score)

    @torch.no_grad()
    def _detect(self, images: Sequence[np.ndarray], least_score: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        warped = torch.cat([self._warped(image) for image in images])
        sizes = torch.tensor([image.shape[:2] for image in images], device=self.device)
        boxes, scores, classes = self.network.detect(warped, sizes, least_score)
        return boxes.cpu().numpy(), scores.cpu().numpy(), classes.cpu().numpy()

    def _warped(self, image: np.ndarray) -> torch.Tensor:
        if self.resizes_in_bytes and image.dtype == np.uint8:
            image = self.network.architecture.resizing.in_bytes(image)
        return self.network.warp(torch.from_numpy(np.require(image, requirements=["C", "W"]))[None].permute(0, 3, 1, 2))
