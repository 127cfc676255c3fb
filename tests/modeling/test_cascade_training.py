"""What helps the cascade in a short run: taps that start on the boxes, noise between the stages, and dropout."""

import pytest
import torch

from hsd.engine.config import load_config
from hsd.engine.meta_arch import build_network
from hsd.ops.boxes import encode_boxes
from tiny import options

THREE_SHAPES = {"MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS": [[1.0, 0.5, 2.0]]}
NO_DROPOUT = {"MODEL.HSD.BACKBONE_DROPOUT": 0}


def untrained(changes):
    torch.manual_seed(0)
    return build_network(load_config("HSD-N", options(changes)))


def pictures():
    return 255 * torch.rand(4, 3, 96, 128, generator=torch.Generator().manual_seed(0))


def taps_in_boxes(network, offsets, boxes):
    """(B, A, 3, 3, 2): each tap's x and y in its box, from -0.5 at one edge to 0.5 at the other."""
    levels = []
    for level, (rows, columns, anchors) in zip(offsets, network.head.level_shapes, strict=True):
        dy, dx = level.permute(0, 2, 3, 1).reshape(-1, rows, columns, anchors, 3, 3, 2).unbind(-1)
        y = (torch.arange(rows).view(-1, 1, 1, 1, 1) + 0.5 + torch.arange(-1, 2).view(3, 1) + dy) * 96 / rows
        x = (torch.arange(columns).view(-1, 1, 1, 1) + 0.5 + torch.arange(-1, 2) + dx) * 128 / columns
        levels.append(torch.stack([x, y], dim=-1).flatten(1, 3))
    low, high = boxes[:, :, None, None].split(2, dim=-1)
    return (torch.cat(levels, dim=1) - low) / (high - low) - 0.5


def grid(span):
    steps = torch.tensor([-span / 2, 0, span / 2])
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1)


@pytest.mark.parametrize("changes", [{}, THREE_SHAPES])
@torch.no_grad()
def test_untrained_taps_lie_on_each_stages_box(changes):
    network = untrained(changes | {"MODEL.HSD.OFFSET_SPAN": 0.8}).eval()
    for name, parameter in network.head.named_parameters():
        if name.endswith("regress.weight"):
            parameter.zero_()
        elif name.endswith("regress.bias"):
            parameter.uniform_(-0.7, 0.7)
    for stage in network(pictures()):
        assert (taps_in_boxes(network, stage.offsets, stage.boxes) - grid(0.8)).abs().max() < 0.015
        assert (taps_in_boxes(network, stage.offsets, stage.references) - grid(0.8)).abs().max() > 0.03


@pytest.mark.parametrize("changes", [{"MODEL.HSD.OFFSET_SPAN": 0}, {"MODEL.HSD.OFFSET_CONVS": 1}])
def test_other_offsets_start_at_zero(changes):
    assert not any(level.any() for stage in untrained(changes)(pictures()) for level in stage.offsets)


@pytest.mark.parametrize("changes", [{}, THREE_SHAPES])
@torch.no_grad()
def test_the_second_stage_learns_from_disturbed_boxes_and_samples_on_them(changes):
    network = untrained(changes | NO_DROPOUT | {"MODEL.HSD.BOX_NOISE": 0.06})
    for name, parameter in network.head.named_parameters():
        if "regress" in name:
            parameter.zero_()
    first, second = network(pictures())
    assert torch.allclose(first.boxes, first.references, atol=1e-4)
    errors = encode_boxes(second.references, first.boxes, torch.ones(4)).flatten(0, 1)
    # Deviations drawn evenly from 0 to d give a deviation of d / √3 in all.
    assert (errors.std(dim=0) * 3**0.5).tolist() == pytest.approx([0.06, 0.06, 0.09, 0.09], rel=0.1)
    assert (taps_in_boxes(network, second.offsets, second.references) - grid(0.9)).abs().mean() < 0.002
    assert (taps_in_boxes(network, second.offsets, first.boxes) - grid(0.9)).abs().mean() > 0.01


@pytest.mark.parametrize("only", [NO_DROPOUT, {"MODEL.HSD.BOX_NOISE": 0, "MODEL.HSD.BACKBONE_DROPOUT": 0.2}])
def test_noise_and_dropout_act_in_training_alone(only):
    network = untrained(only)
    for is_training in (True, False):
        one, another = (network.train(is_training)(pictures())[-1].boxes for _ in range(2))
        assert torch.equal(one, another) != is_training
