"""The transforms of Winograd's F(4x4, 3x3) convolution (Lavin and Gray, 2016).

Each 4 x 4 tile of outputs costs 36 products for a pair of channels, not 144. Between `transform_tiles` and
`restore_tiles`, the whole convolution is a 1x1 one in 36 groups. It needs float32, since it magnifies rounding errors.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional as F

TILE, WINDOW = 4, 6
GROUPS = WINDOW**2


def _in_two_dimensions(rows: list[list[float]]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float32)
    return torch.kron(matrix, matrix)


# From interpolation at 0, 1, -1, 2, -2 and infinity.
_INPUT = _in_two_dimensions(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL = _in_two_dimensions([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24**2
_OUTPUT = _in_two_dimensions([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])


def transform_kernel(weight: Tensor) -> Tensor:
    """(O, C, 3, 3) to (36 * O, C, 1, 1)."""
    return (_KERNEL @ weight.reshape(-1, 9).T).view(-1, weight.shape[1], 1, 1)


def transform_tiles(x: Tensor) -> Tensor:
    """(B, C, H, W) to (B, 36 * C, H / 4, W / 4), rounded up, for a padding of 1. Both are best channels-last."""
    height, width = x.shape[2:]
    padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1 + -width % TILE, 1, 1 + -height % TILE))
    windows = padded.unfold(1, WINDOW, TILE).unfold(2, WINDOW, TILE).movedim(3, -1)
    return (_INPUT @ windows.flatten(3, 4)).flatten(3).permute(0, 3, 1, 2)


def restore_tiles(products: Tensor, height: int, width: int) -> Tensor:
    """(B, 36 * O, H / 4, W / 4) to (B, O, H, W)."""
    tiles = (_OUTPUT @ products.permute(0, 2, 3, 1).unflatten(3, (GROUPS, -1))).unflatten(3, (TILE, TILE))
    return tiles.transpose(2, 3).flatten(3, 4).flatten(1, 2)[:, :height, :width].contiguous().permute(0, 3, 1, 2)
