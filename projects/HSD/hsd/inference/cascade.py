"""The HSD paper's picture of the cascade: how one detection's box and sampling points move from stage to stage."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch

from ..data.pictures.drawing import class_colour, text_tag
from ..modeling import Network
from ..ops.deform_conv import TAPS, sample_positions
from .model_file import ModelFile

GREEN, RED, WHITE = (60, 220, 60), (40, 40, 240), (255, 255, 255)
PANEL_WIDTH = 480


class Step(NamedTuple):
    """In the picture's own pixels."""

    box: np.ndarray  # (4,)
    points: np.ndarray  # (9, 2) x, y of the taps that read this box, row by row


def without_voting(model: ModelFile) -> ModelFile:
    """The model whose every detection is one anchor's box, which can be traced. Its scores are raw."""
    selection = replace(model.architecture.selection, vote_threshold=1.0)
    return replace(model, architecture=replace(model.architecture, selection=selection), calibration=None)


@torch.no_grad()
def trace_cascade(network: Network, image: np.ndarray, box: np.ndarray, class_index: int) -> list[Step]:
    """The anchor behind a detection, then each stage's box, each with the points that were sampled for it."""
    stages = network(network.warp(torch.from_numpy(image).permute(2, 0, 1).unsqueeze(0)))
    extent = torch.tensor(image.shape[1::-1])
    scale = (extent / torch.tensor(network.architecture.resizing.fitted(*image.shape[:2])[::-1])).repeat(2)
    distances = ((stages[-1].boxes[0] * scale).clamp(min=0).minimum(extent.repeat(2)) - torch.from_numpy(box)).norm(
        dim=1
    )
    # Boxes that were clipped can coincide, and then the best-scoring one is the detection.
    anchor = int((stages[-1].logits[0].softmax(dim=1)[:, class_index + 1] - distances).argmax())

    ends = np.cumsum(network.head.level_anchors)
    level = int(np.searchsorted(ends, anchor, side="right"))
    height, width, shapes = network.head.level_shapes[level]
    row, column, shape = np.unravel_index(anchor - ends[level] + height * width * shapes, (height, width, shapes))
    centre = network.anchors[anchor].view(2, 2).mean(dim=0)
    cell = centre / (torch.tensor([column, row]) + 0.5)

    steps = []
    boxes = [network.anchors, *(stage.boxes[0] for stage in stages)]
    for stage_boxes, offsets in zip(boxes, [None, *(stage.offsets[level] for stage in stages)], strict=True):
        offsets = torch.zeros(1, shapes * TAPS * 2, height, width) if offsets is None else offsets
        positions = sample_positions(offsets)[0, shape * TAPS : (shape + 1) * TAPS, :, row, column].flip(-1)
        steps.append(Step((stage_boxes[anchor] * scale).numpy(), ((positions + 0.5) * cell * scale[:2]).numpy()))
    return steps


def draw_cascade(image: np.ndarray, steps: list[Step], label: str) -> np.ndarray:
    """One panel a step, side by side, zoomed in on the object."""
    corners = np.concatenate([np.vstack([step.box.reshape(2, 2), step.points]) for step in steps])
    side = 1.4 * float(np.ptp(corners, axis=0).max())
    zoom, origin = PANEL_WIDTH / side, (corners.min(axis=0) + corners.max(axis=0) - side) / 2
    view = np.column_stack([np.eye(2) * zoom, -origin * zoom + (zoom - 1) / 2])
    background = cv2.warpAffine(image, view, (PANEL_WIDTH, PANEL_WIDTH))

    titles = ["anchor", *(f"stage {number}" for number in range(1, len(steps)))]
    titles[-1] += f": {label}"
    panels = []
    for step, title in zip(steps, titles, strict=True):
        panel = background.copy()
        low, high = ((step.box.reshape(2, 2) - origin) * zoom).round().astype(int).tolist()
        cv2.rectangle(panel, low, high, GREEN, 2)
        for tap, point in enumerate(((step.points - origin) * zoom).round().astype(int).tolist()):
            cv2.circle(panel, point, 7, WHITE, -1, cv2.LINE_AA)
            cv2.circle(panel, point, 5, GREEN if tap == TAPS // 2 else RED, -1, cv2.LINE_AA)
        tag = text_tag(title, 20, class_colour(0))[:, :PANEL_WIDTH]
        panel[: tag.shape[0], : tag.shape[1]] = tag
        panels.append(cv2.copyMakeBorder(panel, 2, 2, 2, 2, cv2.BORDER_CONSTANT, value=WHITE))
    return np.hstack(panels)
