"""Augmentation for a whole batch. A view has four parts, three of which are empty unless it is a mosaic."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor

from hsd.data.augmentation.recipes import Augmentation
from hsd.modeling import Targets
from hsd.ops.boxes import take
from hsd.resizing import PADDING

from .corpus import MAX_OBJECTS, Corpus

PARTS = 4
MOSAIC_ZOOM = 0.8
MIN_VISIBLE_SHARE, MIN_SIDE = 0.25, 3
GREY_SHARE, MAX_NOISE = 0.05, 4.0


class Views(NamedTuple):
    """Where B x 4 pictures lie. All but `pictures` are x, y in pixels."""

    pictures: Tensor  # (B, 4) rows of the corpus: top left, top right, bottom left, bottom right
    cut: Tensor  # (B, 2): where the parts meet
    origins: Tensor  # (B, 4, 2) of each picture's own top left corner
    extents: Tensor  # (B, 4, 2), negative if it is mirrored


def lay_out(corpus: Corpus, pictures: Tensor, is_mosaic: Tensor, settings: Augmentation) -> Views:
    """`pictures` is (B, 4), and `is_mosaic` (B, 1)."""

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(len(pictures), *shape, device=pictures.device)

    side, (least, most) = settings.size[0], settings.zoom
    cut = uniform(0.25, 0.75, 2).where(is_mosaic, 1).mul(side).round()
    zoom = uniform(math.log(least), math.log(most), PARTS, 1) + uniform(-settings.stretch, settings.stretch, PARTS, 2)
    extents = corpus.shapes[pictures] * side * zoom.exp() * torch.where(is_mosaic, MOSAIC_ZOOM, 1).unsqueeze(-1)
    low, high = _parts(cut, side)
    origins = low + uniform(0, 1, PARTS, 2) * (high - low - extents)
    is_mirrored = (uniform(0, 1, PARTS, 1) < 0.5) & (torch.arange(2, device=cut.device) == 0)
    return Views(pictures, cut, origins + extents * is_mirrored, extents.where(~is_mirrored, -extents))


def _parts(cut: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """Their (B, 4, 2) top left and bottom right corners."""
    number = torch.arange(PARTS, device=cut.device)
    is_after = torch.stack([number % 2, number // 2], dim=-1).bool()
    return cut.unsqueeze(1).where(is_after, 0), cut.unsqueeze(1).where(~is_after, side)


def sample(maps: Tensor, views: Views, side: int, cells: int) -> tuple[Tensor, Tensor]:
    """Draw (N, h, w, C) maps that each cover a picture: (B, cells, cells, C), and the mask of where there is one."""
    x = (torch.arange(cells, device=maps.device) + 0.5) * (side / cells)
    y = x.unsqueeze(-1)
    part = (x > views.cut[:, 0, None, None]) + 2 * (y > views.cut[:, 1, None, None])
    pictures, origins, extents = (take(own, part) for own in (views.pictures, views.origins, views.extents))
    u, v = (x - origins[..., 0]) / extents[..., 0], (y - origins[..., 1]) / extents[..., 1]
    last = maps.shape[1] - 1
    column, row = ((own * (last + 1) - 0.5).clamp(0, last) for own in (u, v))
    left, top = (own.floor().clamp(max=last - 1).long() for own in (column, row))
    upper, lower = (
        maps[pictures, own, left].float().lerp(maps[pictures, own, left + 1].float(), (column - left).unsqueeze(-1))
        for own in (top, top + 1)
    )
    return upper.lerp(lower, (row - top).unsqueeze(-1)), (u >= 0) & (u <= 1) & (v >= 0) & (v <= 1)


def draw_images(corpus: Corpus, views: Views, side: int) -> Tensor:
    """(B, 3, side, side) from 0 to 255, each with its own colours and noise."""
    pixels, is_picture = sample(corpus.pixels, views, side, side)
    saturation, gain, offset, grey, noise = torch.rand(5, len(pixels), 1, 1, 1, device=pixels.device)
    balance = 0.93 + 0.14 * torch.rand(len(pixels), 1, 1, 3, device=pixels.device)
    pixels = pixels.mean(dim=-1, keepdim=True).lerp(pixels * balance, (0.5 + saturation) * (grey > GREY_SHARE))
    pixels = pixels * (0.7 + 0.6 * gain) + 32 * (offset - 0.5) + MAX_NOISE * noise**2 * torch.randn_like(pixels)
    return pixels.clamp(0, 255).where(is_picture.unsqueeze(-1), PADDING).permute(0, 3, 1, 2)


def visible_objects(corpus: Corpus, views: Views, side: int) -> tuple[Targets, Tensor]:
    """The largest G objects of each view, and their (B, G) rows among the corpus's N * G."""
    corners = corpus.boxes[views.pictures].unflatten(-1, (2, 2))
    corners = corners * views.extents[:, :, None, None] + views.origins[:, :, None, None]
    low, high = (own[:, :, None, None] for own in _parts(views.cut, side))
    shown = corners.clamp(low, high)
    whole, sides = ((own[..., 1, :] - own[..., 0, :]).abs() for own in (corners, shown))
    labels, areas = corpus.labels[views.pictures], sides.prod(dim=-1)
    is_visible = (labels > 0) & (sides.amin(dim=-1) >= MIN_SIDE) & (areas >= MIN_VISIBLE_SHARE * whole.prod(dim=-1))
    areas, chosen = (areas * is_visible).flatten(1).topk(MAX_OBJECTS)
    boxes = take(torch.cat([shown.amin(dim=-2), shown.amax(dim=-2)], dim=-1).flatten(1, 2), chosen)
    targets = Targets(boxes * (areas > 0).unsqueeze(-1), take(labels.flatten(1), chosen) * (areas > 0))
    return targets, take(views.pictures, chosen // MAX_OBJECTS) * MAX_OBJECTS + chosen % MAX_OBJECTS
