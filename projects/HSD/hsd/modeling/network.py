"""The whole detector, from pixels to boxes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import UserError
from ..ops.boxes import take
from ..ops.selection import select_detections
from ..ops.voting import collect_votes, voted_boxes, voted_scores
from .architecture import Architecture
from .body import Body
from .head import Head, StageOutput

Selector = Callable[[Tensor, Tensor, float, float, int], tuple[Tensor, Tensor, Tensor]]


class Network(nn.Module):
    """HSD, SSD or anything between, as `architecture` says.

    The anchors are a buffer, so that they travel with the weights. Whoever builds a new network fills it.
    """

    anchors: Tensor
    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.body = Body(architecture)
        if len(architecture.anchors_per_cell) != len(self.body.shapes):
            raise UserError(
                f"The network has {len(self.body.shapes)} levels, but MODEL.ANCHOR_GENERATOR.SIZES has "
                f"{len(architecture.anchors_per_cell)} entries. Give it one a level."
            )
        self.head = Head(self.body.shapes, architecture)
        self.register_buffer("anchors", torch.zeros(sum(self.head.level_anchors), 4))
        self.register_buffer("pixel_mean", torch.tensor(architecture.pixel_mean, dtype=torch.float32).view(3, 1, 1))
        self.register_buffer("pixel_std", torch.tensor(architecture.pixel_std, dtype=torch.float32).view(3, 1, 1))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def warp(self, images: Tensor) -> Tensor:
        """(B, 3, any height, any width) BGR pixels from 0 to 255, of any type, to float32 ones at the input size."""
        images = images.to(self.anchors.device, non_blocking=True).float()
        if first_size := self.architecture.first_size:
            # On tensors, so that an export does not fix the picture's size.
            sides = zip(images.shape[2:], first_size, strict=True)
            size = [torch.as_tensor(side).clamp(max=most) for side, most in sides]
            if torch.onnx.is_in_onnx_export() or size != list(images.shape[2:]):
                images = F.interpolate(images, size, mode="bilinear")  # type: ignore[arg-type]
        return F.interpolate(images, self.architecture.input_size, mode="bilinear")

    def normalize(self, images: Tensor) -> Tensor:
        """Warped images as the body takes them."""
        images = (images - self.pixel_mean) / self.pixel_std
        return images.to(next(self.body.parameters()).dtype, memory_format=torch.channels_last)

    def forward(self, images: Tensor, skip_rejected: bool = False) -> list[StageOutput]:
        """Every stage's outputs for (B, 3, H, W) warped images."""
        features = self.body(self.normalize(images))
        # Eight bits of mantissa cannot hold a box or a sample position.
        with torch.autocast(images.device.type, enabled=False):
            return self.head(features, self.anchors, skip_rejected)

    def detect(
        self, images: Tensor, sizes: Tensor, select: Selector = select_detections
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Find objects in warped images.

        Args:
            images: (B, 3, H, W), from `warp`.
            sizes: (B, 2) or (1, 2), each picture's own height and width.
            select: thresholding and NMS, which an export replaces with its own operators.

        Returns:
            boxes (B, D, 4) in each picture's own pixels, scores (B, D) and classes (B, D), padded with score 0.
        """
        last = self(images, skip_rejected=True)[-1]
        all_scores = last.logits.softmax(dim=-1)[..., 1:] * last.kept.unsqueeze(-1)
        limits = self.architecture.selection
        boxes, scores, classes = select(
            last.boxes, all_scores, limits.score_threshold, limits.nms_threshold, limits.max_detections
        )
        if limits.vote_threshold < 1:
            votes = collect_votes(boxes, classes, last.boxes, all_scores, limits.vote_threshold)
            boxes = voted_boxes(boxes, votes)
            if limits.score_voters > 1:
                scores, order = voted_scores(scores, votes, limits.score_voters).topk(limits.max_detections)
                scores = scores * (scores > limits.score_threshold)
                boxes, classes = take(boxes, order), take(classes, order)
        in_unit_square = (boxes / boxes.new_tensor(_as_corner(self.architecture.input_size))).clamp(0, 1)
        # A box that lay wholly outside the picture has been clipped to nothing.
        has_area = (in_unit_square[..., 2] > in_unit_square[..., 0]) & (in_unit_square[..., 3] > in_unit_square[..., 1])
        return in_unit_square * sizes[:, None, _as_corner([0, 1])], scores * has_area, classes


def _as_corner(height_and_width: Sequence[int]) -> list[int]:
    height, width = height_and_width
    return [width, height, width, height]
