"""Folds batch norm into the convolution before it, in any network."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from ..ops.depthwise import DepthwiseConv
from .backbones.freezing import count_uses
from .network import Network

# Other subclasses of Conv2d may pad or standardise their weights, so nothing may be rewritten in them.
PLAIN_CONVOLUTIONS = (nn.Conv2d, DepthwiseConv)


def folded_copy(network: Network) -> Network:
    """A copy for prediction."""
    with torch.inference_mode(False):
        network = copy.deepcopy(network).eval()
        fold_batch_norm(network)
        network.head.fold_classes()
    return network


def fold_batch_norm(network: Network) -> None:
    """Rewrite a network's body in place, for prediction only."""
    body = network.body.eval().requires_grad_()
    made_by: dict[Any, nn.Conv2d] = {}
    read_by: dict[nn.Module, Any] = {}

    def note_output(conv: nn.Conv2d, _inputs: object, output: Tensor) -> None:
        made_by[output.grad_fn] = conv

    def note_input(norm: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        read_by[norm] = inputs[0].grad_fn

    plain: list[Any] = [conv for conv in body.modules() if type(conv) in PLAIN_CONVOLUTIONS]
    hooks = [conv.register_forward_hook(note_output) for conv in plain]
    norms = {name: norm for name, norm in body.named_modules() if isinstance(norm, nn.BatchNorm2d)}
    hooks += [norm.register_forward_pre_hook(note_input) for norm in norms.values()]
    with torch.inference_mode(False), torch.enable_grad():
        features = body(torch.zeros(1, 3, *network.architecture.input_size, device=network.anchors.device))
    for hook in hooks:
        hook.remove()

    uses = count_uses([level for stage in features for level in stage])
    for name, norm in norms.items():
        source = read_by.get(norm)
        # In pre-activation networks a shortcut reads the same map, and needs it unnormalised.
        if source in made_by and uses[source] == 1:
            conv = made_by[source]
            statistics: list[Any] = [norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias]
            conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
            # timm's norm layers carry their activation.
            body.set_submodule(name, getattr(norm, "act", nn.Identity()))
    body.requires_grad_(False)
