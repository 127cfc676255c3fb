"""The criterion of HSD-N, against a plain loop over objects."""

import math

import pytest
import torch
from torchvision.ops import box_iou, generalized_box_iou

from hsd.modeling import Targets, detection_losses
from hsd.modeling.architecture import LossSettings
from hsd.modeling.head import StageOutput
from hsd.modeling.losses import aligned
from hsd.ops.boxes import decode_boxes

SETTINGS = LossSettings(name="aligned")
CPU = torch.device("cpu")


def random_boxes(*shape):
    corners = torch.rand(*shape, 2) * 60
    return torch.cat([corners, corners + 20 + torch.rand(*shape, 2) * 30], dim=-1)


def stage_of(references, deltas, logits):
    boxes = decode_boxes(deltas.detach(), references, torch.ones(4))
    return StageOutput(references, deltas, torch.ones(4), boxes, logits, torch.ones(boxes.shape[:2], dtype=bool), [])


def plain_sums(references, boxes, scores, objects, classes):
    """One image's box total and count, and class total and count."""
    owners = {}
    for box, label in zip(objects, classes + 1, strict=True):
        before, after = box_iou(box[None], references)[0], box_iou(box[None], boxes)[0]
        merit = scores[:, label].sqrt() * before**2 * after.clamp(min=0.01) ** 4
        candidates = before.argsort(descending=True)[: aligned.CANDIDATES].tolist()
        chosen = sorted(candidates, key=lambda anchor: -merit[anchor])[: aligned.POSITIVES]
        for anchor in chosen:
            if anchor not in owners or after[anchor] >= owners[anchor][0]:
                weight = merit[anchor] / merit[chosen[0]]
                owners[anchor] = (after[anchor], box, label, weight, weight * after[chosen].max())
    sums = torch.zeros(4)
    for anchor, (_, box, label, weight, quality) in owners.items():
        own, background = scores[anchor, label], scores[anchor, 0]
        entropy = -quality * own.log() - (1 - quality) * background.log()
        wrongness = min(abs(quality - own) + 1 - own - background, 1)
        giou = generalized_box_iou(boxes[anchor, None], box[None]).item()
        sums += torch.stack([5 * weight * (1 - giou), weight, entropy * wrongness, quality])
    negatives = [-p.log() * (1 - p) for anchor, p in enumerate(scores[:, 0]) if anchor not in owners]
    sums[2] += sum(sorted(negatives, reverse=True)[: 3 * max(len(owners), 1)])
    return sums


@pytest.mark.parametrize("seed", range(4))
def test_a_batch_gives_what_a_loop_over_objects_gives(seed):
    torch.manual_seed(seed)
    stage = stage_of(random_boxes(3, 200), torch.randn(3, 200, 4) * 0.1, torch.randn(3, 200, 4))
    objects, classes = [random_boxes(count) for count in (6, 1, 0)], [torch.randint(3, (n,)) for n in (6, 1, 0)]
    losses = detection_losses([stage], Targets.pad(objects, classes, CPU), SETTINGS)
    sums = sum(map(plain_sums, stage.references, stage.boxes, stage.logits.softmax(dim=-1), objects, classes))
    torch.testing.assert_close(list(losses.values()), [sums[0] / sums[1], sums[2] / sums[3]], rtol=1e-4, atol=0)


def test_an_anchor_learns_one_of_two_equal_objects():
    box = torch.tensor([[0.0, 0, 10, 10]])
    logits = torch.zeros(1, 1, 4, requires_grad=True)
    targets = Targets.pad([box.repeat(2, 1)], [torch.tensor([0, 1])], CPU)
    loss = detection_losses([stage_of(box[None], torch.zeros(1, 1, 4), logits)], targets, SETTINGS)["loss_class1"]
    assert loss.item() == pytest.approx(math.log(4)) and torch.autograd.grad(loss, logits)[0].argmin() == 2


@pytest.mark.parametrize("objects", [[], [[5, 5, 5, 5]], [[0, 0, 3000, 1]], [[30, 30, 60, 60]]])
@pytest.mark.parametrize("scale", [1, 100])
def test_odd_objects_and_wild_outputs_have_finite_gradients(objects, scale):
    torch.manual_seed(0)
    outputs = [(torch.randn(1, 50, 4) * scale).requires_grad_() for _ in range(2)]
    targets = Targets.pad([torch.tensor(objects).view(-1, 4)], [torch.zeros(len(objects), dtype=torch.int64)], CPU)
    total = sum(detection_losses([stage_of(random_boxes(1, 50), *outputs)], targets, SETTINGS).values())
    assert total > 0 and all(tensor.isfinite().all() for tensor in (total, *torch.autograd.grad(total, outputs)))
