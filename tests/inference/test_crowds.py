"""Pictures with far more objects than training showed."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import hsd
from hsd.cli import main
from hsd.inference.model_file import read_model_file
from hsd.modeling.body import Body
from hsd.ops.voting import Grids, vote

SIDE = 14  # of the collage, in pictures
WEAK = 0.1  # the model's own thresholds vary with the processor that trained it


@pytest.fixture(scope="module")
def collage(scenes):
    pictures = [cv2.resize(cv2.imread(str(path)), (128, 96)) for path in sorted((scenes / "train").glob("*.jpg"))] * 2
    return pictures[: SIDE**2], np.vstack([np.hstack(pictures[row * SIDE :][:SIDE]) for row in range(SIDE)])


def widened(model, path, **limits):
    """The same weights and settings, at an input that holds the collage."""
    stored = read_model_file(model)
    small, selection = stored.build_network(), replace(stored.architecture.selection, **limits)
    stored.architecture = replace(stored.architecture, input_size=[96 * SIDE, 128 * SIDE], selection=selection)
    levels = zip(small.anchors.split(small.head.level_anchors), Body(stored.architecture).shapes, strict=True)
    stored.weights["anchors"] = torch.cat(
        [
            own[0] + torch.cartesian_prod(torch.arange(rows), torch.arange(columns))[:, [1, 0, 1, 0]] * 96 * SIDE / rows
            for own, (_, rows, columns) in levels
        ]
    )
    stored.save(path)
    return path


@pytest.mark.slow
def test_hundreds_of_objects_come_back_in_every_runtime(model, collage, tmp_path, caplog):
    pictures, image = collage
    one_by_one = sum(map(len, hsd.load(model, "float32")(pictures, WEAK)))
    path, exported = widened(model, tmp_path / "wide.pth"), tmp_path / "wide.onnx"
    found = hsd.load(path, "float32")(image, WEAK)
    assert len(found) > 0.9 * one_by_one > 300 and "limit" not in caplog.text
    assert main(["export", "--model", str(path), "--output", str(exported)]) == 0
    for runtime in ("onnxruntime", "openvino"):
        assert len(hsd.load(exported, "float32", runtime=runtime)(image, WEAK)) == pytest.approx(len(found), rel=0.02)


def test_the_limit_is_named_once_when_it_is_reached(model, collage, tmp_path, caplog):
    detector = hsd.load(widened(model, tmp_path / "wide.pth", max_detections=100))
    assert [len(found) for found in detector([collage[1]] * 2, 0)] == [100, 100]
    assert caplog.text.count("limit of 100 detections") == 1


class Work(TorchDispatchMode):
    """Counts the numbers that operators write."""

    numbers = 0

    def __torch_dispatch__(self, operator, _types, arguments=(), keywords=None):
        result = operator(*arguments, **keywords or {})
        self.numbers += sum(leaf.numel() for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor))
        return result


def test_the_cost_of_voting_grows_with_the_detections():
    def work(count):
        corners = torch.rand(1, 4 * count, 2) * 1000
        boxes, scores = torch.cat([corners, corners + 10], dim=-1), torch.rand(1, 4 * count, 1)
        found = boxes[:, :count], scores[:, :count, 0], torch.zeros(1, count, dtype=torch.int64)
        with Work() as counted:
            vote(found, boxes, scores, Grids([1000, 1000], [(count // 25, 100, 1)]), 0.5, 3, limit=20000)
        return counted.numbers

    assert work(10000) < 11 * work(1000)
