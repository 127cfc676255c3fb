"""Every form of the deformable convolution against torchvision's operator."""

import inspect

import pytest
import torch
from detectron2.layers.deform_conv import _ModulatedDeformConv
from torchvision.ops import deform_conv2d

from hsd.ops import deform_conv as ops
from hsd.ops import sampling

ANCHORS, CHANNELS = 3, 6
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["paper", "release"])
def inputs(request):
    torch.manual_seed(0)
    features = torch.randn(2, CHANNELS, 5, 7).to(memory_format=torch.channels_last)
    offsets = torch.randn(2, ANCHORS * 18, 5, 7) * 2
    weight = torch.randn(ANCHORS * 17, CHANNELS * (ANCHORS if request.param == "release" else 1), 3, 3)
    return [tensor.requires_grad_() for tensor in (features, offsets, weight)]


def oracle(features, offsets, weight):
    return deform_conv2d(features.repeat(1, ANCHORS, 1, 1), offsets, weight, padding=1)


def assert_same_with_gradients(function, inputs, read=1):
    """`read` masks the outputs that count."""
    actual, expected = function(*inputs).cpu() * read, oracle(*inputs) * read
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    direction = torch.randn_like(expected)
    gradients = [torch.autograd.grad(result, inputs, direction) for result in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("share_read", [1, 0.1, 0])
def test_weight_first(inputs, share_read):
    read = (torch.rand(2, ANCHORS, 5, 7) < share_read).repeat_interleave(17, dim=1)
    assert_same_with_gradients(ops.weight_first, inputs, read)


def test_weight_first_as_gpus_and_exports_run_it(inputs, monkeypatch):
    monkeypatch.setattr(ops, "sum_samples", sampling._sum_samples)
    assert_same_with_gradients(ops.weight_first, inputs)


@pytest.mark.parametrize("share_wanted", [1, 0.2, 0])
@pytest.mark.parametrize("form", [ops.sample_first, ops.deform_conv])
def test_only_wanted_cells(inputs, form, share_wanted):
    wanted = torch.rand(2, 5, 7) < share_wanted
    assert_same_with_gradients(lambda *tensors: form(*tensors, wanted), inputs, wanted.unsqueeze(1))


def test_the_arguments_for_detectron2s_kernel(inputs):
    arguments = ops.modulated_arguments(*inputs)
    assert list(arguments) == list(inspect.signature(_ModulatedDeformConv.forward).parameters)[1:]
    assert all(value.is_contiguous() for value in arguments.values() if isinstance(value, torch.Tensor))
    # torchvision reads both counts of groups off the shapes.
    assert arguments["groups"] == arguments["input"].shape[1] // arguments["weight"].shape[1]
    assert arguments["deformable_groups"] == arguments["offset"].shape[1] // 18

    def through_torchvision(*tensors):
        arguments = ops.modulated_arguments(*tensors)
        return deform_conv2d(**{name: value for name, value in arguments.items() if not name.endswith("groups")})

    torch.testing.assert_close(through_torchvision(*inputs), ops.weight_first(*inputs), atol=1e-4, rtol=1e-4)


@needs_gpu
@pytest.mark.parametrize("backend", ops.BACKENDS)
def test_on_cuda(inputs, backend, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    assert_same_with_gradients(lambda *tensors: ops.deform_conv(*(x.cuda() for x in tensors), None, backend), inputs)


@pytest.mark.parametrize(
    ("position", "expected"),
    [((-0.1, 1), 0), ((1, -0.1), 0), ((0, 0), 1), ((0.5, 0.5), 3), ((2.9, 1), 8), ((1, 2.5), 6), ((3, 1), 0)],
)
def test_the_border_rule_of_the_release(position, expected):
    features = torch.arange(1.0, 10).view(1, 1, 3, 3)
    centre_tap_only = torch.eye(9)[4].view(1, 1, 3, 3)
    offsets = torch.zeros(1, 18, 3, 3)
    offsets[0, 8:10, 0, 0] = torch.tensor(position)
    result = ops.weight_first(features, ops.cap_at_border(offsets), centre_tap_only)
    assert result[0, 0, 0, 0].item() == pytest.approx(expected, abs=1e-5)
