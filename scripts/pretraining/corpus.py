"""The pictures, their labels and a teacher's view of both, in the device's memory."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import roi_align

from hsd.data import Record

# A picture is stored squashed to a square, and gets its shape back when it is drawn.
SIDE, MAX_OBJECTS = 256, 48
TEACHER, TEACHER_SIDE, TEACHER_CELLS, TEACHER_CHANNELS = "vit_small_patch14_dinov2.lvd142m", 336, 16, 384
# Pictures with a class that is in fewer than this share of them are drawn more often, as in LVIS.
RARE_BELOW = 0.02


class Teacher(nn.Module):
    """DINOv2, whose features also tell apart what the labels do not name."""

    def __init__(self) -> None:
        super().__init__()
        self.model = timm.create_model(TEACHER, pretrained=True, img_size=TEACHER_SIDE).eval()
        self.statistics: tuple[Tensor, Tensor] | None = None

    def forward(self, pixels: Tensor) -> Tensor:
        """(B, H, W, 3) BGR bytes to (B, C, h, w) features, standardised as the first batch is."""
        images = F.interpolate(pixels.flip(-1).permute(0, 3, 1, 2) / 255, TEACHER_SIDE, mode="bilinear")
        mean, std = images.new_tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD]).view(2, 3, 1, 1)
        with torch.autocast(images.device.type, torch.bfloat16, enabled=images.is_cuda):
            [features] = self.model.forward_intermediates(  # type: ignore[operator]
                (images - mean) / std, 1, norm=True, intermediates_only=True
            )
        features = features.float()
        std, mean = self.statistics = self.statistics or torch.std_mean(features, dim=(0, 2, 3), keepdim=True)
        return (features - mean) / std


class Corpus:
    """Room for N pictures, at 430 kB each.

    Attributes:
        pixels: (N, SIDE, SIDE, 3) BGR bytes.
        shapes: (N, 2) widths and heights, as shares of the longer one.
        boxes, labels: (N, G, 4) from 0 to 1, and (N, G) classes plus one, with 0 for padding.
        taught_maps, taught_objects: the teacher's (N, h, w, C) features, and their (N, G, C) means in the boxes.
        frequencies: (N,), how often to draw each picture.
    """

    def __init__(self, capacity: int, device: torch.device, is_taught: bool = True) -> None:
        self.count, self.device, self.is_taught = 0, device, is_taught
        channels = TEACHER_CHANNELS * is_taught
        with device:
            self.pixels = torch.zeros(capacity, SIDE, SIDE, 3, dtype=torch.uint8)
            self.shapes, self.frequencies = torch.ones(capacity, 2), torch.zeros(capacity)
            self.boxes = torch.zeros(capacity, MAX_OBJECTS, 4)
            self.labels = torch.zeros(capacity, MAX_OBJECTS, dtype=torch.int64)
            self.taught_maps = torch.zeros(capacity, TEACHER_CELLS, TEACHER_CELLS, channels, dtype=torch.half)
            self.taught_objects = torch.zeros(capacity, MAX_OBJECTS, channels, dtype=torch.half)

    @torch.no_grad()
    def add(self, records: Sequence[Record], squashed: Sequence[np.ndarray], teacher: Teacher | None) -> None:
        rows = slice(self.count, self.count + len(records))
        self.count = rows.stop
        sizes = np.array([(record.width, record.height) for record in records])
        boxes, labels = np.zeros((len(records), MAX_OBJECTS, 4)), np.zeros((len(records), MAX_OBJECTS), int)
        for row, record in enumerate(records):
            largest = np.flatnonzero(~record.crowd)[np.argsort(-record.areas[~record.crowd])][:MAX_OBJECTS]
            boxes[row, : len(largest)], labels[row, : len(largest)] = record.boxes[largest], record.classes[largest] + 1
        self.pixels[rows] = torch.from_numpy(np.stack(squashed))
        self.shapes[rows] = torch.from_numpy(sizes / sizes.max(axis=1, keepdims=True))
        self.boxes[rows] = torch.from_numpy(boxes / np.tile(sizes, 2)[:, None])
        self.labels[rows] = torch.from_numpy(labels)
        self._weigh_rare_classes()
        if teacher is not None:
            features = teacher(self.pixels[rows])
            self.taught_maps[rows] = F.interpolate(features, TEACHER_CELLS, mode="area").permute(0, 2, 3, 1)
            means = roi_align(features, list(self.boxes[rows]), 1, features.shape[-1], sampling_ratio=4, aligned=True)
            self.taught_objects[rows] = means.view(len(records), MAX_OBJECTS, -1)

    def _weigh_rare_classes(self) -> None:
        labels = self.labels[: self.count]
        holds = torch.zeros(self.count, int(labels.max()) + 1, device=self.device).scatter_(1, labels, 1)
        repeats = (RARE_BELOW / holds.mean(dim=0)).sqrt()
        repeats[0] = 1
        self.frequencies[: self.count] = repeats[labels].amax(dim=1).clamp(min=1)
