"""The parts of the body."""

import copy

import pytest
import timm
import torch
from torch import nn

from hsd.engine.config import load_config
from hsd.engine.meta_arch import HSDDetector, build_network
from hsd.errors import UserError
from hsd.inference.runtimes.pytorch import TorchRunner
from hsd.modeling.architecture import TopDownSettings
from hsd.modeling.layers import MapShape, NonLocal
from hsd.modeling.top_down import LocalTopDown
from hsd.ops.depthwise import DepthwiseConv, speed_up_depthwise
from tiny import options

SSD300_SIDES = [38, 19, 10, 5, 3, 1]


def tiny_config(changes=None):
    return load_config("HSD-N", options(changes))


@pytest.mark.parametrize("variant", "abc")
@pytest.mark.parametrize("reach", [1, 2, 3])
def test_a_level_hears_only_from_within_its_reach(reach, variant):
    torch.manual_seed(0)
    module = LocalTopDown([MapShape(6, side, side) for side in SSD300_SIDES], TopDownSettings(reach, 8, variant, True))
    levels = [torch.randn(2, 6, side, side, requires_grad=True) for side in SSD300_SIDES]
    for n, output in enumerate(module(levels)):
        assert output.shape[1] == module.out_channels[n] == 6 + 8 * min(reach, 5 - n)
        gradients = torch.autograd.grad(output.square().sum(), levels, retain_graph=True, allow_unused=True)
        assert [m for m, gradient in enumerate(gradients) if gradient is not None] == list(
            range(n, min(n + reach, 5) + 1)
        )


def test_fused_attention_is_the_unscaled_softmax():
    torch.manual_seed(0)
    block, x = NonLocal(16), torch.randn(2, 16, 5, 6)
    nn.init.constant_(block.gamma, 0.7)
    weights = (block.query(x).flatten(2).mT @ block.key(x).flatten(2)).softmax(dim=-1)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.FLASH_ATTENTION):
        torch.testing.assert_close(block(x), x + 0.7 * (block.value(x).flatten(2) @ weights.mT).view_as(x))


@pytest.mark.parametrize("side", [3, 5, 7])
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("size", [(8, 12), (7, 5), (1, 2), (2, 1)])
@pytest.mark.parametrize("reduced", [False, True])
def test_fast_depthwise_gradients_are_pytorchs(side, stride, size, reduced):
    torch.manual_seed(0)
    plain = nn.Conv2d(6, 6, side, stride, side // 2, groups=6, bias=False)
    fast, x = copy.deepcopy(plain), torch.randn(3, 6, *size, requires_grad=True)
    speed_up_depthwise(fast)
    assert type(fast) is DepthwiseConv
    with torch.autocast("cpu", torch.bfloat16, enabled=reduced):
        output = fast(x)
    gradients = torch.autograd.grad(output.float().square().sum(), (x, fast.weight))
    for ours, theirs in zip(gradients, torch.autograd.grad(plain(x).square().sum(), (x, plain.weight)), strict=True):
        assert (ours - theirs).norm() < (2e-2 if reduced else 1e-5) * theirs.norm()


SMALL_BACKBONES = ["test_resnet", "test_efficientnet", "test_byobnet", "test_convnext", "test_nfnet", "test_vit"]
LARGE_BACKBONES = ["densenet121", "resnetv2_18", "swin_tiny_patch4_window7_224"]


@pytest.mark.parametrize("name", SMALL_BACKBONES + [pytest.param(n, marks=pytest.mark.slow) for n in LARGE_BACKBONES])
def test_any_timm_backbone_builds_and_folds(name):
    torch.manual_seed(0)
    network = build_network(tiny_config({"MODEL.HSD.TRUNK.NAME": name, "INPUT.SIZE": [128, 160]}))
    assert [shape[1:] for shape in network.body.shapes] == [(16, 20), (8, 10), (4, 5)]
    for norm in (module for module in network.modules() if isinstance(module, nn.BatchNorm2d)):
        nn.init.uniform_(norm.weight, 0.5, 1), nn.init.normal_(norm.bias, std=0.1)
    images = torch.rand(2, 3, 128, 160) * 255
    with torch.no_grad():
        network(images)  # moves the running statistics
        folded = TorchRunner(network.eval(), "float32").network
        torch.testing.assert_close(folded(images)[-1].logits, network(images)[-1].logits, atol=1e-4, rtol=1e-3)
    if name in ("test_resnet", "test_efficientnet"):
        assert not any(isinstance(module, nn.BatchNorm2d) for module in folded.modules())


@pytest.mark.parametrize("name", ["test_resnet", pytest.param("vgg16", marks=pytest.mark.slow)])
def test_imagenet_weights_read_bgr_as_they_read_rgb(name, monkeypatch):
    classifier = timm.create_model(name, features_only=name != "vgg16").eval()
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: copy.deepcopy(classifier))
    cfg = load_config("HSD-VGG16-320") if name == "vgg16" else tiny_config({"MODEL.HSD.TRUNK.PRETRAINED": True})
    model = HSDDetector(cfg)
    model.ensure_weights()
    backbone, rgb = model.network.body.backbone.eval(), torch.randn(1, 3, 64, 64)
    expected = classifier.features[:23](rgb) if name == "vgg16" else classifier(rgb)[2]
    torch.testing.assert_close(backbone(rgb.flip(1))[0], expected, atol=1e-4, rtol=1e-4)
    if name == "vgg16":
        assert backbone.to_fc7[5].conv.weight[2, 7, 1, 2] == classifier.pre_logits.fc1.weight[8, 7, 3, 6]
        assert backbone.to_fc7[6].conv.weight[2, 7] == classifier.pre_logits.fc2.weight[8, 28]


def test_a_failed_download_is_explained(monkeypatch):
    create = timm.create_model

    def offline(name, pretrained, **keywords):
        if pretrained:
            raise OSError("no route to host")
        return create(name, **keywords)

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(UserError, match="test_resnet could not be downloaded"):
        HSDDetector(tiny_config({"MODEL.HSD.TRUNK.PRETRAINED": True})).ensure_weights()


def test_freezing_means_what_it_does_in_detectron2():
    model = HSDDetector(tiny_config({"MODEL.HSD.TRUNK.NAME": "resnet18", "MODEL.BACKBONE.FREEZE_AT": 2})).train()
    resnet = model.network.body.backbone.model
    frozen = {name.partition(".")[0] for name, parameter in resnet.named_parameters() if not parameter.requires_grad}
    assert frozen == {"conv1", "bn1", "layer1"}
    assert not resnet.layer1[1].bn2.training and resnet.layer2[0].bn1.training


def test_boxes_and_logits_stay_in_float32_under_autocast():
    with torch.autocast("cpu", torch.bfloat16):
        last = build_network(tiny_config())(torch.rand(1, 3, 96, 128) * 255)[-1]
    assert {tensor.dtype for tensor in (last.boxes, last.deltas, last.logits, *last.offsets)} == {torch.float32}
