"""The CPU's fast convolutions, against PyTorch's own."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import hsd
from hsd.inference.runtimes.packing import pack_convolutions
from hsd.modeling.layers import Block
from hsd.ops import winograd


@pytest.mark.parametrize("size", [(8, 12), (7, 9), (1, 2)])
def test_winograd_is_a_convolution(size):
    torch.manual_seed(0)
    x, weight = torch.randn(2, 5, *size), torch.randn(3, 5, 3, 3)
    products = F.conv2d(winograd.transform_tiles(x), winograd.transform_kernel(weight), groups=winograd.GROUPS)
    torch.testing.assert_close(
        winograd.restore_tiles(products, *size), F.conv2d(x, weight, padding=1), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("norm", [False, True])
@torch.no_grad()
def test_packed_blocks_give_the_same_maps_at_any_size(norm):
    torch.manual_seed(0)
    plain = Block("3x3 128, 3x3 128 dilation=2, bottleneck 64 stride=2, 1x1 8", 128, norm).eval()
    packed = copy.deepcopy(plain)
    pack_convolutions(packed)
    for shape in ((1, 128, 33, 38), (3, 128, 5, 6), (2, 128, 40, 40)):
        x = torch.randn(shape).to(memory_format=torch.channels_last)
        torch.testing.assert_close(packed(x), plain(x), atol=1e-3, rtol=0)


def test_a_detector_that_has_run_can_be_sent_to_another_process(model, pictures):
    detector = hsd.load(model, device="cpu")
    found = detector(pictures[0], 0)
    np.testing.assert_equal(pickle.loads(pickle.dumps(detector))(pictures[0], 0).boxes, found.boxes)
