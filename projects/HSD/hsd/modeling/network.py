"""The whole detector, from pixels to boxes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..ops.boxes import take
from ..ops.selection import pad_rows, select_detections
from ..ops.voting import Grids, length_step, vote
from ..resizing import PADDING
from .architecture import Architecture
from .backbones import pixel_statistics
from .body import Body
from .calibration import Calibration, raw_score_below
from .candidates import Candidates, find_candidates
from .head import Head, StageOutput
from .layers import MapShape

type Selector = Callable[[Tensor, Tensor, Tensor, float, int, int], tuple[Tensor, Tensor, Tensor]]
# Gives each level's (H * W * N, 4) anchors.
type AnchorSource = Callable[[Sequence[MapShape]], Sequence[Tensor]]


class Network(nn.Module):
    """HSD, SSD or anything between, as `architecture` says. The anchors are a buffer, to travel with the weights.

    Attributes:
        calibration: of the scores that `detect` gives, if one has been fitted to these weights.
    """

    anchors: Tensor
    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, architecture: Architecture, anchors_for: AnchorSource, backend: str = "auto") -> None:
        super().__init__()
        self.architecture = architecture
        self.calibration: Calibration | None = None
        self.body = Body(architecture)
        anchors = anchors_for(self.body.shapes)
        self.head = Head(self.body.shapes, anchors, architecture, backend)
        self.register_buffer("anchors", torch.cat(list(anchors)))
        for name, values in zip(("pixel_mean", "pixel_std"), pixel_statistics(architecture), strict=True):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32).view(3, 1, 1))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def warp(self, images: Tensor) -> Tensor:
        """(B, 3, any height, any width) BGR pixels from 0 to 255, of any type, to float32 ones at the input size."""
        images = images.to(self.anchors.device, non_blocking=True).float()
        rows, columns = self.architecture.input_size
        # An export serves pictures of every size, so it can leave out no step.
        is_exported = torch.compiler.is_exporting()
        height, width = images.shape[2:] if is_exported else map(int, images.shape[2:])  # a tracer gives tensors
        for size in self.architecture.resizing.steps(height, width, minimum=torch.sym_min):
            if is_exported or size != images.shape[2:]:
                images = F.interpolate(images, size, mode="bilinear")
        if self.architecture.keep_aspect and (is_exported or size != (rows, columns)):
            images = F.pad(images, (0, columns - size[1], 0, rows - size[0]), value=PADDING)
        return images

    def normalize(self, images: Tensor) -> Tensor:
        """Warped images as the body takes them."""
        images = (images - self.pixel_mean) / self.pixel_std
        return images.to(next(self.body.parameters()).dtype, memory_format=torch.channels_last)

    def forward(self, images: Tensor, only_detections: bool = False) -> list[StageOutput]:
        """Every stage's outputs for (B, 3, H, W) warped images."""
        features = self.body(self.normalize(images))
        # Eight bits of mantissa cannot hold a box or a sample position.
        with torch.autocast(images.device.type, enabled=False):
            return self.head(features, self.anchors, only_detections)

    def propose(self, images: Tensor) -> Candidates:
        """For (B, 3, H, W) warped images."""
        return find_candidates(self.head, self(images, only_detections=True)[-1])

    def detect(self, images: Tensor, sizes: Tensor, least_score: float = 0.0) -> tuple[Tensor, Tensor, Tensor]:
        """Find objects in (B, 3, H, W) warped images; see `choose`."""
        return self.choose(self.propose(images), sizes, least_score, select_detections)

    def choose(
        self, candidates: Candidates, sizes: Tensor, least_score: Tensor | float, select: Selector
    ) -> tuple[Tensor, Tensor, Tensor]:
        """NMS, voting and calibration.

        Args:
            sizes: (B, 2) or (1, 2) integers, each picture's own height and width.
            least_score: detections below this may be left out, which saves time. The others do not change.
            select: thresholding and NMS, which an export replaces with its own operators.

        Returns:
            boxes (B, D, 4) in each picture's own pixels, scores (B, D) and classes (B, D), padded with score 0.
            D is the limit on detections.
        """
        limits = self.architecture.selection
        limit = limits.max_detections
        floor = min(limits.score_threshold, self.calibration.floor) if self.calibration else limits.score_threshold
        least_raw = raw_score_below(least_score, self.calibration, sizes.device).clamp(min=floor)
        found = select(candidates.boxes, candidates.scores, least_raw, limits.nms_threshold, limit, length_step(limit))
        if limits.vote_threshold < 1:
            grids = Grids(self.architecture.input_size, self.head.level_shapes, candidates.rows)
            found = vote(found, *candidates[:2], grids, limits.vote_threshold, limits.score_voters, limit)
        boxes, scores, classes = found
        heights, widths = sizes.unbind(1)
        rows, columns = self.architecture.resizing.fitted(heights, widths, minimum=torch.clamp_max)
        corners = torch.stack([widths, heights] * 2, dim=-1).unsqueeze(1)
        fitted = torch.stack([torch.zeros_like(widths) + side for side in (columns, rows) * 2], dim=-1).unsqueeze(1)
        in_unit_square = (boxes / fitted).clamp(0, 1)
        # A box that lay wholly outside the picture has been clipped to nothing.
        has_area = (in_unit_square[..., 2] > in_unit_square[..., 0]) & (in_unit_square[..., 3] > in_unit_square[..., 1])
        boxes, scores = in_unit_square * corners, scores * (has_area & (scores > floor))
        if self.calibration:
            scores, order = self.calibration(scores, classes).sort(dim=1, descending=True)
            boxes, classes = take(boxes, order), take(classes, order)
            # Whoever raises a trained model's threshold means the scores that they see.
            if limits.score_threshold > floor:
                scores = scores * (scores > limits.score_threshold)
        return pad_rows(boxes, limit), pad_rows(scores, limit), pad_rows(classes, limit)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:  # type: ignore[override]
        """A calibration does not outlast the weights that it was fitted to."""
        own = self.head.named_parameters(prefix=f"{prefix}head") if self.calibration else ()
        if not all(name in state and state[name].to(tensor).equal(tensor) for name, tensor in own):
            self.calibration = None
        super()._load_from_state_dict(state, prefix, *rest)
