"""Every form of the deformable convolution against torchvision's operator."""

import inspect

import pytest
import torch
from torchvision.ops import deform_conv2d

import hsd
import kernel_stand_in
from hsd.hardware import true_float32
from hsd.ops import deform_conv as ops
from hsd.ops import sampling
from hsd.ops.detectron2_kernel import modulated_arguments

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
    direction = torch.randn_like(expected, memory_format=torch.channels_last)  # as the head hands it back
    gradients = [torch.autograd.grad(result, inputs, direction) for result in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("share_read", [1, 0.1, 0])
@pytest.mark.parametrize("form", [ops.weight_first, ops._SampleFirstOnCpu.apply], ids=["weight_first", "sample_first"])
def test_every_cell(inputs, form, share_read):
    read = (torch.rand(2, ANCHORS, 5, 7) < share_read).repeat_interleave(17, dim=1)
    assert_same_with_gradients(form, inputs, read)


def test_weight_first_as_gpus_and_exports_run_it(inputs, monkeypatch):
    monkeypatch.setattr(ops, "sum_samples", sampling._sum_samples)
    assert_same_with_gradients(ops.weight_first, inputs)


@pytest.mark.parametrize("share_wanted", [1, 0.2, 0])
@pytest.mark.parametrize("form", [ops._only_at, ops.deform_conv])
def test_only_wanted_cells(inputs, form, share_wanted):
    wanted = torch.rand(2, 5, 7) < share_wanted
    assert_same_with_gradients(lambda *tensors: form(*tensors, wanted), inputs, wanted.unsqueeze(1))


def test_the_arguments_are_in_the_order_of_detectron2s_function(inputs):
    function = pytest.importorskip("detectron2.layers.deform_conv")._ModulatedDeformConv
    assert list(modulated_arguments(*inputs)) == list(inspect.signature(function.forward).parameters)[1:]


@pytest.mark.detectron2
def test_detectron2s_kernel_gets_what_it_demands(inputs, monkeypatch):
    calls = kernel_stand_in.install(monkeypatch)
    assert_same_with_gradients(lambda *tensors: ops.deform_conv(*tensors, backend="detectron2"), inputs)
    assert calls


def test_the_stand_in_refuses_a_channels_last_gradient_as_the_kernel_does(inputs):
    outputs = kernel_stand_in.kernel(*modulated_arguments(*inputs[:2], torch.randn(6, CHANNELS, 3, 3)).values())
    with pytest.raises(RuntimeError, match="view size"):
        outputs.backward(torch.ones_like(outputs, memory_format=torch.channels_last))


@pytest.mark.detectron2
def test_the_kernel_itself_is_refused_on_a_cpu(inputs):
    with pytest.raises(hsd.UserError, match="DEFORM_BACKEND"):
        ops.deform_conv(*inputs, backend="detectron2")


def never_launched(*arguments):
    return kernel_stand_in.kernel(*arguments) * 0


def without_offset_gradients(features, offset, *arguments):
    return kernel_stand_in.kernel(features, offset.detach() + 0 * offset, *arguments)


def without_cuda(*_):
    raise RuntimeError("Detectron2 is not compiled with GPU support!")


@pytest.mark.detectron2
@pytest.mark.parametrize("kernel", [kernel_stand_in.kernel, never_launched, without_offset_gradients, without_cuda])
@torch.inference_mode()
def test_the_check_at_start_up_finds_a_kernel_that_fails(kernel, monkeypatch, caplog):
    kernel_stand_in.install(monkeypatch, kernel)
    is_sound = kernel == kernel_stand_in.kernel
    assert ops.kernel_is_sound.__wrapped__(torch.device("cpu")) == is_sound
    assert ("PyTorch form is used" in caplog.text) != is_sound


@needs_gpu
@pytest.mark.parametrize("backend", ops.BACKENDS)
@true_float32()
def test_on_cuda(inputs, backend):
    assert backend != "detectron2" or ops.kernel_is_sound(torch.device("cuda", 0))
    assert_same_with_gradients(lambda *tensors: ops.deform_conv(*(x.cuda() for x in tensors), None, backend), inputs)


@needs_gpu
@true_float32()
def test_on_cuda_a_kernel_that_fails_is_not_used(inputs, monkeypatch):
    kernel_stand_in.install(monkeypatch, never_launched)
    monkeypatch.setattr(ops, "kernel_is_sound", ops.kernel_is_sound.__wrapped__)
    assert_same_with_gradients(
        lambda *tensors: ops.deform_conv(*(x.cuda() for x in tensors), None, "detectron2"), inputs
    )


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
