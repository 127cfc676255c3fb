"""A network as an ONNX graph of standard operators, with the resize, decoding and NMS inside."""

from __future__ import annotations

import io
import warnings
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from ..modeling import Network
from ..modeling.folding import folded_copy

OPSET = 17
OUTPUTS = ("boxes", "scores", "classes")
# What selection is given, (B, A, 4) and (B, A, K). They let an export be checked even where nothing is detected.
PROBES = ("all_boxes", "all_scores")


class _NonMaxSuppression(torch.autograd.Function):
    """ONNX's operator: (B, A, 4) boxes and (B, K, A) scores to the (S, 3) image, class and anchor of each survivor."""

    @staticmethod
    def forward(ctx: Any, boxes: Tensor, scores: Tensor, limit: int, overlap: float, least: float) -> Tensor:
        # Tracing needs only a result of the right rank and type; `symbolic` is what the graph holds.
        return torch.zeros(2, 3, dtype=torch.int64)

    @staticmethod
    def symbolic(graph: Any, boxes: Any, scores: Any, limit: int, overlap: float, least: float) -> Any:
        constants = [graph.op("Constant", value_t=torch.tensor([value])) for value in (limit, overlap, least)]
        survivors = graph.op("NonMaxSuppression", boxes, scores, *constants)
        return survivors.setType(boxes.type().with_dtype(torch.int64).with_sizes([None, 3]))


def select_in_graph(
    boxes: Tensor, scores: Tensor, score_threshold: float, nms_threshold: float, limit: int
) -> tuple[Tensor, Tensor, Tensor]:
    """`select_detections`, with no loop over the images."""
    anchors, num_classes = int(scores.shape[1]), int(scores.shape[2])
    survivors = _NonMaxSuppression.apply(boxes, scores.transpose(1, 2), limit, nms_threshold, score_threshold)
    # Rows of image -1 belong to no image, and fill what an image has too few survivors for.
    image, classes, anchor = torch.cat([survivors, torch.tensor([[-1, 0, 0]] * limit)]).unbind(1)
    rows = image.clamp(min=0) * anchors + anchor
    is_own = image == torch.arange(boxes.shape[0]).unsqueeze(1)
    best_scores, best = (scores.flatten()[rows * num_classes + classes] * is_own).topk(limit, dim=1)
    # Stating the shape lets a runtime plan everything after this once, and not for each picture.
    best_scores, rows, classes = (
        own.reshape(boxes.shape[0], limit) for own in (best_scores, rows[best], classes[best])
    )
    is_real = best_scores > 0
    return boxes.reshape(-1, 4)[rows] * is_real.unsqueeze(-1), best_scores, classes * is_real


class Deployed(nn.Module):
    """(B, H, W, 3) uint8 BGR images to `OUTPUTS` and `PROBES`."""

    def __init__(self, network: Network, select: Any = select_in_graph) -> None:
        super().__init__()
        self.network = folded_copy(network)
        self.select = select

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        probes: list[Tensor] = []

        def select(boxes: Tensor, scores: Tensor, *limits: Any) -> tuple[Tensor, Tensor, Tensor]:
            probes.extend([boxes, scores])
            return self.select(boxes, scores, *limits)

        sizes = torch.stack([torch.as_tensor(side) for side in image.shape[1:3]]).unsqueeze(0).float()
        return *self.network.detect(self.network.warp(image.permute(0, 3, 1, 2)), sizes, select), *probes


def build_graph(network: Network) -> onnx.ModelProto:
    """The graph, with `PROBES` as further outputs."""
    example = torch.zeros(2, 48, 80, 3, dtype=torch.uint8)
    axes = {"image": {0: "batch", 1: "height", 2: "width"}} | {name: {0: "batch"} for name in OUTPUTS + PROBES}
    stream = io.BytesIO()
    # The tracer warns of every size that it bakes in; here those are the network's own, which are fixed.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            Deployed(network).eval(),
            (example,),
            stream,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=[*OUTPUTS, *PROBES],
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    graph = onnx.load_from_string(stream.getvalue())
    limit = network.architecture.selection.max_detections
    for output, sides in zip(graph.graph.output, ([limit, 4], [limit], [limit]), strict=False):
        output.type.CopyFrom(onnx.helper.make_tensor_type_proto(output.type.tensor_type.elem_type, ["batch", *sides]))
    return graph


def drop_probes(graph: onnx.ModelProto) -> onnx.ModelProto:
    del graph.graph.output[len(OUTPUTS) :]
    return graph
