"""Batch norm's statistics for prediction, measured on batches that are large enough to hold every kind of sample.

Training normalises a padded picture with the variance of its own small batch. The running average of such batches is
far lower, so in prediction the padding is amplified from layer to layer, until it spoils the picture beside it.
"""

from __future__ import annotations

import math
from itertools import batched

import numpy as np
import torch
from torch import nn

from ...data.augmentation.samples import TrainingSamples
from ...modeling import Network

SAMPLES = 64
# A batch has at most this many pixels, to bound its memory, but never fewer samples than the least.
BATCH_PIXELS, LEAST_BATCH = 2**23, 8


@torch.no_grad()
def measure_statistics(network: Network, samples: TrainingSamples) -> None:
    """Replace those of the norms that are in training mode. Training reads none of them, and so goes on unchanged."""
    modes = {module: module.training for module in network.body.modules()}
    momenta = {norm: norm.momentum for norm in modes if isinstance(norm, nn.BatchNorm2d) and norm.training}
    if not momenta:
        return
    batches = math.ceil(SAMPLES / max(BATCH_PIXELS // math.prod(network.architecture.input_size), LEAST_BATCH))
    network.body.eval()
    for norm in momenta:
        norm.train()
    for done, numbers in enumerate(batched(range(SAMPLES), math.ceil(SAMPLES / batches))):
        for norm in momenta:
            norm.momentum = 1 / (done + 1)
        images = torch.from_numpy(np.stack([samples.draw(number, progress=1).image for number in numbers]))
        network.body(network.normalize(network.warp(images.permute(0, 3, 1, 2))))
    for norm, momentum in momenta.items():
        norm.momentum = momentum
        norm.get_buffer("num_batches_tracked").sub_(done + 1)
    for module, was_training in modes.items():
        module.training = was_training
