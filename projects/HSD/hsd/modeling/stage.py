"""One regress-offset-classify (ROC) step on one level."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..ops.deform_conv import TAPS, cap_at_border, deform_conv, sample_first
from .architecture import HeadSettings

HIDDEN_OFFSET_CHANNELS = 12


class Predictor(nn.Module):
    """A 3x3 convolution with O outputs for each of N anchors, which is deformable when it is given offsets."""

    def __init__(self, channels: int, anchors: int, outputs: int, release_sampling: bool, backend: str) -> None:
        super().__init__()
        self.release_sampling = release_sampling
        self.backend = backend
        in_channels = channels * anchors if release_sampling else channels
        self.weight = nn.Parameter(torch.randn(anchors * outputs, in_channels, 3, 3) * 0.01)
        self.bias = None if release_sampling else nn.Parameter(torch.zeros(anchors * outputs))

    def forward(
        self, features: Tensor, offsets: Tensor | None, wanted: Tensor | None, readout: Tensor | None = None
    ) -> Tensor:
        """(B, C, H, W) to (B, N * O, H, W), or with a `readout` to (B, N * R, H, W); see `deform_conv` for the rest."""
        weight, bias = (self.weight, self.bias) if readout is None else self.followed_by(readout)
        if offsets is None:
            return F.conv2d(features, weight, bias, padding=1)
        if self.release_sampling:
            offsets = cap_at_border(offsets)
        outputs = deform_conv(features, offsets, weight, wanted, self.backend)
        return outputs if bias is None else outputs + bias.view(-1, 1, 1)

    def at(self, features: Tensor, offsets: Tensor, cells: Tensor) -> Tensor:
        """(B, M * N, O), at (B, M) indices among the H * W cells."""
        outputs = sample_first(
            features, cap_at_border(offsets) if self.release_sampling else offsets, self.weight, cells
        )
        outputs = outputs if self.bias is None else outputs + self.bias
        return outputs.unflatten(2, (offsets.shape[1] // (2 * TAPS), -1)).flatten(1, 2)

    def followed_by(self, readout: Tensor) -> tuple[Tensor, Tensor | None]:
        """The weight and bias that give the (R, O) `readout` times each anchor's outputs, without computing those."""
        outputs, channels = readout.shape[1], self.weight.shape[1]
        weight = readout @ self.weight.permute(0, 2, 3, 1).reshape(-1, outputs, TAPS * channels)
        bias = None if self.bias is None else (self.bias.view(-1, outputs) @ readout.T).flatten()
        return weight.view(-1, 3, 3, channels).permute(0, 3, 1, 2), bias


class ROC(nn.Module):
    """Regresses a box, moves the sampling points to follow it, and classifies what they see.

    With no offset convolutions, this is SSD's pair of plain predictors.
    """

    def __init__(
        self, channels: int, anchors: int, scores: int, settings: HeadSettings, is_first: bool, backend: str
    ) -> None:
        super().__init__()
        as_released = settings.release_sampling and settings.offset_convs > 0
        self.regress = Predictor(channels, anchors, 4, as_released and not is_first, backend)
        self.offset = _offset_layers(anchors, settings.offset_convs) if settings.offset_convs else None
        self.classify = Predictor(channels, anchors, scores, as_released, backend)

    def forward(
        self, features: Tensor, offsets: Tensor | None, wanted: Tensor | None, readout: Tensor | None, scored: bool
    ) -> tuple[Tensor, Tensor | None, Tensor]:
        """Returns deltas (B, N * 4, H, W), the summed offsets (B, N * 18, H, W) and logits (B, N * scores, H, W).

        Unless `scored`, the logits are two zeros an anchor.
        """
        deltas = self.regress(features, offsets, wanted)
        offsets = self.follow(deltas, offsets)
        logits = self.classify(features, offsets, wanted, readout) if scored else torch.zeros_like(deltas[:, ::2])
        return deltas, offsets, logits

    def follow(self, deltas: Tensor, offsets: Tensor | None) -> Tensor | None:
        """The earlier stages' (B, N * 18, H, W) offsets, moved on by (B, N * 4, H, W) deltas."""
        if self.offset is None:
            return offsets
        moved = self.offset(deltas.detach())
        return moved if offsets is None else offsets + moved

    @torch.no_grad()
    def start_on_boxes(self, sizes: Tensor, box_weights: Tensor, span: float, is_first: bool) -> None:
        """Set two untrained offset convolutions so that the taps lie on a grid over the box, to first order.

        Args:
            sizes: (N, 2), the anchors' widths and heights in cells.
            box_weights: (4,), which the deltas are multiplied by.
            span: the share of the box that lies between the outer taps.
            is_first: whether the taps come from the regular grid. Otherwise they are on the stage's references.
        """
        taps = torch.cartesian_prod(*[torch.arange(-1.0, 2.0)] * 2).flip(1)  # (9, 2), as (x, y)
        from_centre = taps * sizes[:, None] * span / 2
        shifts = sizes[:, None].expand_as(from_centre)
        slopes = torch.cat([shifts.diag_embed(), from_centre.diag_embed()], dim=-1) / box_weights
        constant = (from_centre - taps) * is_first

        # The ReLU passes each delta as its positive and its negative part, and then a one. Other channels stay free.
        hidden, last = (layer for layer in self.modules() if isinstance(layer, nn.Conv2d))
        by_channel = torch.cat([slopes, -slopes, constant.unsqueeze(-1)], dim=-1).flip(2)
        anchors, used = len(sizes), by_channel.shape[-1]
        hidden.weight.view(anchors, -1, 4)[:, :used] = torch.cat([torch.eye(4), -torch.eye(4), torch.zeros(1, 4)])
        hidden.get_parameter("bias").view(anchors, -1)[:, :used] = torch.eye(used)[-1]
        last.weight.view(anchors, TAPS, 2, -1)[..., :used] = by_channel


def _offset_layers(anchors: int, convolutions: int) -> nn.Sequential:
    """Each anchor's four deltas to its 18 offsets, which start at zero."""
    layers = nn.Sequential()
    channels = 4 * anchors
    for _ in range(convolutions - 1):
        layers.append(nn.Conv2d(channels, HIDDEN_OFFSET_CHANNELS * anchors, 1, groups=anchors))
        layers.append(nn.ReLU(inplace=True))
        channels = HIDDEN_OFFSET_CHANNELS * anchors
    last = nn.Conv2d(channels, 2 * TAPS * anchors, 1, groups=anchors, bias=False)
    nn.init.zeros_(last.weight)
    return layers.append(last)
