"""A network as an ONNX graph of standard operators, with the resize, decoding and NMS inside."""

from __future__ import annotations

import logging
import warnings
from typing import Any

import onnx
import torch
from onnxscript import opset18 as op
from onnxscript import optimizer
from torch import Tensor, nn

from ...modeling import Network
from ...modeling.folding import folded_copy
from ..runtimes.metadata import LEAST_SCORE

OUTPUTS = ("boxes", "scores", "classes")
# What selection is given, (B, A, 4) and (B, A, K). They let an export be checked even where nothing is detected.
PROBES = ("all_boxes", "all_scores")
BODY_PREFIX = "body/"


@torch.library.custom_op("hsd::non_max_suppression", mutates_args=())
def _non_max_suppression(boxes: Tensor, scores: Tensor, limit: int, overlap: float, least: Tensor) -> Tensor:
    """ONNX's operator: (B, A, 4) boxes and (B, K, A) scores to the (S, 3) image, class and anchor of each survivor."""
    raise RuntimeError("This operator exists only in an exported graph; PyTorch runs `select_detections`.")


@_non_max_suppression.register_fake
def _survivors_shape(boxes: Tensor, *_: object) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), 3, dtype=torch.int64)


def _in_onnx(boxes: Any, scores: Any, limit: int, overlap: float, least: Any) -> Any:
    limits: list[Any] = [op.Constant(value_ints=[limit]), op.Constant(value_floats=[overlap]), least]
    return op.NonMaxSuppression(boxes, scores, *limits)


def select_in_graph(
    boxes: Tensor, scores: Tensor, score_threshold: Tensor, nms_threshold: float, limit: int, multiple: int
) -> tuple[Tensor, Tensor, Tensor]:
    """`select_detections`, with no loop over the images. D is enough for the survivors of all images together."""
    batch, anchors, num_classes = scores.shape
    survivors = _non_max_suppression(boxes, scores.transpose(1, 2), limit, nms_threshold, score_threshold)
    length = limit
    if multiple < limit:
        length = multiple * (torch.sym_min(survivors.shape[0], limit - 1) // multiple + 1)
    # Rows of image -1 belong to no image, and fill what an image has too few survivors for.
    image, classes, anchor = torch.cat([survivors, torch.tensor([[-1, 0, 0]]).expand(length, 3)]).unbind(1)
    rows = image.clamp(min=0) * anchors + anchor
    is_own = image == torch.arange(batch).unsqueeze(1)
    best_scores, best = (scores.flatten().index_select(0, rows * num_classes + classes) * is_own).topk(length, dim=1)
    # Stating the shape lets a runtime plan everything after this once for each length, and not for each picture.
    rows, classes = (own.index_select(0, best.flatten()) for own in (rows, classes))
    is_real = best_scores > 0
    boxes = boxes.flatten(0, 1).index_select(0, rows).view(batch, length, 4)
    return boxes * is_real.unsqueeze(-1), best_scores, classes.view(batch, length) * is_real


class Deployed(nn.Module):
    """(B, H, W, 3) uint8 BGR images to `OUTPUTS` and `PROBES`."""

    def __init__(self, network: Network, select: Any = select_in_graph) -> None:
        super().__init__()
        self.network = folded_copy(network)
        self.select = select
        # In int8, ONNX Runtime puts the channels last, and would then broadcast these three numbers at a time.
        for name, values in list(self.network.named_buffers(recurse=False)):
            if name.startswith("pixel_"):
                setattr(self.network, name, values.repeat(1, 1, network.architecture.input_size[1]))

    def forward(self, image: Tensor, least_score: Tensor | float = 0.0) -> tuple[Tensor, ...]:
        sizes = torch.stack([torch.full((1,), side, dtype=torch.int64) for side in image.shape[1:3]], dim=1)
        candidates = self.network.propose(self.network.warp(image.float().permute(0, 3, 1, 2)))
        return *self.network.choose(candidates, sizes, least_score, self.select), *candidates.by_anchor()


def build_graph(network: Network) -> onnx.ModelProto:
    """The graph, with `PROBES` as further outputs. The names of the body's nodes start with `BODY_PREFIX`."""
    example = torch.zeros(2, 48, 80, 3, dtype=torch.uint8)
    # The exporter remarks on optional packages and on its own internals.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        exported = torch.onnx.export(
            Deployed(network).eval(),
            (example, torch.zeros(1)),
            dynamic_shapes=({0: "batch", 1: "height", 2: "width"}, None),
            input_names=["image", LEAST_SCORE],
            output_names=[*OUTPUTS, *PROBES],
            opset_version=op.version,
            custom_translation_table={torch.ops.hsd.non_max_suppression.default: _in_onnx},
            verbose=False,
        )
    assert exported is not None
    return _tidied(exported.model_proto)


def _tidied(model: onnx.ModelProto) -> onnx.ModelProto:
    graph = model.graph
    # The file has one input. HSD's runners make this constant a second one when they open it.
    graph.initializer.append(onnx.helper.make_tensor(graph.input.pop().name, onnx.TensorProto.FLOAT, [1], [0.0]))
    as_floats = next(node.output[0] for node in graph.node if node.op_type == "Cast" and node.input == ["image"])
    for node in graph.node:
        if any(entry.key == "namespace" and "/network.body:" in entry.value for entry in node.metadata_props):
            node.name = BODY_PREFIX + node.name
        # TensorRT takes bytes only straight into a cast.
        if node.op_type == "Shape" and node.input == ["image"]:
            node.input[0] = as_floats
    graph.node.sort(key=lambda node: node.input != ["image"])
    # The exporter's notes hold stack traces, with the paths of this machine.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]
    return model


def drop_probes(graph: onnx.ModelProto) -> onnx.ModelProto:
    del graph.graph.output[len(OUTPUTS) :]
    optimizer.remove_unused_nodes(graph)
    return graph
