"""Detectron2's `modulated_deform_conv` on a CPU: torchvision's numbers, and the demands of `deform_conv_cuda.cu`."""

import torch
from torchvision.ops import deform_conv2d


class _Kernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx, features, offset, mask, weight, bias, stride, padding, dilation, groups, deformable_groups):
        tensors = features, offset, mask, weight
        # It checks the first and the last, and reads the others by pointer.
        assert all(tensor.is_contiguous() and tensor.ndim == 4 for tensor in tensors)
        assert {tensor.dtype for tensor in tensors} in ({torch.float16}, {torch.float32}, {torch.float64})
        assert not torch.is_autocast_enabled(features.device.type), "its matrix products would be cast"
        (batch, channels, *size), taps = features.shape, weight.shape[2:].numel()
        assert batch and channels == weight.shape[1] * groups and len(weight) % groups == 0
        assert channels % deformable_groups == 0
        assert offset.shape == (batch, deformable_groups * 2 * taps, *size)
        assert mask.shape == (batch, deformable_groups * taps, *size)
        assert channels * taps * size[0] * size[1] < 2**31, "it counts in 32 bits"
        assert bias is None
        ctx.save_for_backward(*tensors)
        ctx.groups, ctx.geometry = groups, (stride, padding, dilation)
        return deform_conv2d(features, offset, weight, None, *ctx.geometry, mask).contiguous()

    @staticmethod
    def backward(ctx, gradient):
        batch, outputs, *size = gradient.shape
        gradient.view(batch, ctx.groups, outputs // ctx.groups, *size).view(batch * ctx.groups, -1, *size)
        features, offset, mask, weight = (tensor.detach().requires_grad_() for tensor in ctx.saved_tensors)
        with torch.enable_grad():
            result = deform_conv2d(features, offset, weight, None, *ctx.geometry, mask)
        return *torch.autograd.grad(result, (features, offset, mask, weight), gradient), *[None] * 6


kernel = _Kernel.apply


def install(monkeypatch, function=kernel):
    """Returns a list that grows with each call."""
    calls = []
    monkeypatch.setattr(
        "detectron2.layers.deform_conv.modulated_deform_conv",
        lambda *arguments: calls.append(1) or function(*arguments),
    )
    return calls
