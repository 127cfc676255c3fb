"""Eight-bit weights and activations for a network's body, by ONNX Runtime's quantiser."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import Tensor, nn
from torch.nn import functional as F

from ...modeling import Network
from ...modeling.folding import PLAIN_CONVOLUTIONS, folded_copy
from .graph import BODY_PREFIX, build_graph, drop_probes

# Attention, and the head with its boxes and sample positions, stay in floating point.
QUANTIZED_OPERATORS = ["Conv", "ConvTranspose", "Add", "Relu", "Clip", "MaxPool", "Concat", "Resize"]
# Weights run from minus this to this. With all eight bits, sums overflow on x86 processors that lack VNNI.
WEIGHT_STEPS = 64


class _Pictures(quantization.CalibrationDataReader):
    def __init__(self, images: Iterable[Tensor]) -> None:
        self.feeds = ({"image": image.permute(0, 2, 3, 1).contiguous().numpy()} for image in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def quantize(network: Network, images: Iterable[np.ndarray]) -> onnx.ModelProto:
    """Calibrate on (H, W, 3) BGR images, and return a graph in the standard quantise-dequantise form."""
    warped = [network.warp(torch.tensor(image).permute(2, 0, 1)[None]).round().byte() for image in images]
    graph = drop_probes(build_graph(_with_rounded_weights(network, warped)))
    body = [
        node.name
        for node in graph.graph.node
        if node.name.startswith(BODY_PREFIX) and node.op_type in QUANTIZED_OPERATORS
    ]
    # The quantiser gives advice that does not apply here, and would give the root logger a handler to print it.
    silence = logging.NullHandler()
    logging.root.addHandler(silence)
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
            onnx.save(graph, source)
            quantization.quantize_static(
                source,
                target,
                _Pictures(warped),
                op_types_to_quantize=QUANTIZED_OPERATORS,
                nodes_to_quantize=body,
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                reduce_range=True,
            )
            return onnx.load(target)
    finally:
        logging.root.removeHandler(silence)


@torch.no_grad()
def _with_rounded_weights(network: Network, images: list[Tensor]) -> Network:
    """A copy whose weights the quantiser can store exactly, with each bias making up for the rounding's mean error.

    That is bias correction (Nagel et al., 2019). Without it, a MobileNet loses several points of AP.
    """
    network = folded_copy(network)
    mean_inputs: dict[Any, Tensor] = {}

    def note(conv: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        mean_inputs[conv] = mean_inputs.get(conv, 0) + inputs[0].mean(dim=(0, 2, 3), keepdim=True) / len(images)

    hooks = [
        conv.register_forward_pre_hook(note) for conv in network.body.modules() if type(conv) in PLAIN_CONVOLUTIONS
    ]
    for image in images:
        network.body(network.normalize(image))
    for hook in hooks:
        hook.remove()

    for conv, mean_input in mean_inputs.items():
        step = conv.weight.abs().amax(dim=(1, 2, 3), keepdim=True).clamp(min=1e-20) / WEIGHT_STEPS
        error = (conv.weight / step).round() * step - conv.weight
        conv.weight += error
        if conv.bias is not None:
            conv.bias -= F.conv2d(mean_input, error.sum(dim=(2, 3), keepdim=True), groups=conv.groups).flatten()
    return network
