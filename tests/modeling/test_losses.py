"""The rules of the loss that the authors' reference outputs do not exercise."""

import math

import pytest
import torch

from hsd.modeling import Targets, detection_losses
from hsd.modeling.architecture import LossSettings
from hsd.modeling.head import StageOutput

SETTINGS = LossSettings(box_iou=[0.5], class_iou=[0.5], classify_regressed=True, negatives_per_positive=3)


def losses_and_gradient(boxes, objects, classes, kept=None):
    """One stage with three classes, which leaves its boxes where they are and knows nothing."""
    boxes = torch.tensor([boxes], dtype=torch.float32)
    logits = torch.zeros(1, boxes.shape[1], 4, requires_grad=True)
    kept = torch.tensor([kept or [True] * boxes.shape[1]])
    stage = StageOutput(boxes, torch.zeros_like(boxes), torch.ones(4), boxes, logits, kept, [])
    targets = Targets.pad([torch.tensor(objects).view(-1, 4)], [torch.tensor(classes)], torch.device("cpu"))
    losses = detection_losses([stage], targets, SETTINGS)
    return losses, torch.autograd.grad(losses["loss_class1"], logits)[0][0]


def test_a_claimed_box_is_reassigned():
    # The second box overlaps the first object more, but is the best that the second object has.
    _, gradient = losses_and_gradient([[0, 0, 10, 10], [1, 0, 11, 10]], [[0, 0, 10, 10], [10, 0, 20, 10]], [0, 2])
    assert gradient.argmin(dim=1).tolist() == [1, 3]


def test_a_rejected_box_is_mined_under_its_own_label_and_is_not_counted():
    losses, gradient = losses_and_gradient([[0, 0, 10, 10], [1, 0, 11, 10]], [[0, 0, 10, 10]], [1], [True, False])
    assert gradient.argmin(dim=1).tolist() == [2, 2]
    assert losses["loss_class1"].item() == pytest.approx(2 * math.log(4))
    assert losses["loss_box1"].item() == 0


def test_a_batch_of_background_adds_negatives():
    losses, gradient = losses_and_gradient([[0, 0, 10, 10]] * 5, [], [])
    assert losses["loss_box1"].item() == 0
    assert losses["loss_class1"].item() == pytest.approx(3 * math.log(4))
    assert (gradient[:, 0] < 0).sum() == 3


def test_a_box_of_no_size_gives_a_finite_loss():
    losses, _ = losses_and_gradient([[5, 5, 5, 5]], [[0, 0, 10, 0]], [0])
    assert all(loss.isfinite() for loss in losses.values())
