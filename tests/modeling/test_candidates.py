"""The shortlist of a model with many classes, against scoring every class at every anchor."""

import cv2
import numpy as np
import pytest
import torch

import hsd
from hsd.inference.model_file import read_model_file
from hsd.modeling.candidates import ALWAYS_LISTED, SHORTLIST
from hsd.modeling.folding import folded_copy


@torch.no_grad()
def assert_listed_as_in_full(network, images):
    """Returns how many anchors each picture's list holds."""
    last = network(images)[-1]
    background, expected = last.logits.softmax(dim=-1).split([1, last.logits.shape[-1] - 1], dim=-1)
    objectness = 1 - background.squeeze(-1)
    boxes, scores = folded_copy(network).propose(images).by_anchor()
    is_listed = scores.any(dim=-1)
    least = objectness.topk(SHORTLIST).values[:, -1:].clamp(max=ALWAYS_LISTED)
    assert is_listed[objectness > least + 1e-4].all() and not is_listed[objectness < least - 1e-4].any()
    torch.testing.assert_close(scores[is_listed], expected[is_listed], atol=1e-4, rtol=0)
    torch.testing.assert_close(boxes[is_listed], last.boxes[is_listed], atol=0.05, rtol=0)
    return is_listed.sum(dim=1).tolist()


@pytest.fixture
def photos(shared):
    return [cv2.imread(str(path)) for path in sorted((shared / "data/coco100/val2017").glob("*.jpg"))[:3]]


def test_the_list_has_the_likeliest_boxes_with_their_scores_and_grows_in_a_crowd(photos):
    network = read_model_file(hsd.COCO_MODEL).build_network()
    images = torch.cat([network.warp(torch.from_numpy(photo).permute(2, 0, 1)[None]) for photo in photos])
    assert SHORTLIST <= min(assert_listed_as_in_full(network, images)) < 2 * SHORTLIST
    for classify in network.head.last_classifiers():
        classify.bias.data[0] -= 10
    assert assert_listed_as_in_full(network, images) == [len(network.anchors)] * len(photos)


@pytest.mark.detectron2
@pytest.mark.parametrize("as_released", [False, True])
def test_several_anchors_a_cell(as_released):
    from hsd.engine.config import load_config
    from hsd.engine.meta_arch import build_network

    torch.manual_seed(0)
    options = ["MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS", [[0.5, 1, 2]], "MODEL.HSD.RELEASE_SAMPLING", as_released]
    network = build_network(load_config("HSD-N", [*options, "INPUT.SIZE", [128, 160]]))
    images = 255 * torch.rand(2, 3, 128, 160)
    with torch.no_grad():
        for _ in range(30):
            network(images)  # sets the running statistics, without which all anchors would score alike
    assert min(assert_listed_as_in_full(network.eval(), images)) >= SHORTLIST


@pytest.mark.slow
def test_an_export_keeps_the_list(photos, tmp_path):
    import onnxruntime

    detector = hsd.load(precision="float32")
    path = detector.export(tmp_path / "coco.onnx")
    photos = [cv2.resize(photo, (400, 300)) for photo in photos]
    batch = onnxruntime.InferenceSession(path).run(None, {"image": np.stack(photos)})
    in_openvino = hsd.load(path, "float32", runtime="openvino")(photos, 0.3)
    for expected, found, boxes, _, classes in zip(detector(photos, 0.3), in_openvino, *batch, strict=True):
        assert found.classes.tolist() == expected.classes.tolist() == classes[: len(found)].tolist()
        np.testing.assert_allclose([found.boxes, boxes[: len(found)]], [expected.boxes] * 2, atol=0.2)
    assert any(map(len, in_openvino))
