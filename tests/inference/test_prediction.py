"""Every way to predict gives the same boxes, and none of them accepts bad weights."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

import hsd
from hsd.cli import main
from hsd.data import load_split
from hsd.inference.cascade import trace_cascade, without_voting
from hsd.inference.model_file import read_model_file
from tiny import predictor


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_every_interface_gives_the_evaluators_boxes(precision, run, model, scenes, capsys):
    records, detector = load_split(scenes).splits["val"], hsd.load(model, precision)
    default_predictor = predictor(run, model, "TEST.PRECISION", precision)
    words = ["--model", str(model), "--json", "--threshold", "0", "--precision", precision]
    assert main(["predict", *words, *(record.path for record in records)]) == 0
    lines = map(json.loads, capsys.readouterr().out.splitlines())
    for record, expected, line in zip(records, detector.detect_records(records), lines, strict=True):
        instances = default_predictor(cv2.imread(record.path))["instances"].to("cpu")
        assert instances.image_size == (120, 170) and line["image"] == record.path and len(expected)
        alone = detector(record.path, threshold=0)
        for boxes in (alone.boxes, instances.pred_boxes.tensor, [item["box"] for item in line["detections"]]):
            np.testing.assert_allclose(boxes, expected.boxes, atol=0.01)
        assert instances.pred_classes.tolist() == expected.classes.tolist()
        assert [item["name"] for item in line["detections"]] == expected.names


@torch.no_grad()
def test_the_fast_path_gives_the_plain_paths_detections(model, pictures, tmp_path, monkeypatch):
    stored = read_model_file(model)
    stored.architecture = replace(stored.architecture, head=replace(stored.architecture.head, reject_threshold=0.01))
    stored.save(tmp_path / "rejecting.pth")
    monkeypatch.setattr("hsd.ops.deform_conv.SPARSE_MIN_OUTPUTS", 1)
    monkeypatch.setattr("hsd.ops.deform_conv.SPARSE_MAX_SHARE", 1)
    image = cv2.imread(str(pictures[0]))
    fast = hsd.load(tmp_path / "rejecting.pth", "float32")(image, threshold=0)
    monkeypatch.setattr("hsd.ops.deform_conv.SPARSE_MAX_SHARE", -1)
    network = stored.build_network()
    warped = network.warp(torch.from_numpy(image).permute(2, 0, 1)[None])
    boxes, scores, _ = network.detect(warped, torch.tensor([image.shape[:2]]))
    assert not network(warped)[-1].kept.all()
    np.testing.assert_allclose(fast.boxes, boxes[scores > 0], atol=1e-2)
    np.testing.assert_allclose(fast.scores, scores[scores > 0], atol=1e-4)


@pytest.mark.parametrize("runtime", ["openvino", "cuda_graph"])
def test_a_model_file_refuses_a_runtime_that_it_would_not_run_in(runtime):
    with pytest.raises(hsd.UserError, match=f'not in "{runtime}".*hsd export'):
        hsd.load(runtime=runtime)


@pytest.mark.parametrize("runtime", ["pytorch", "onnxruntime", "openvino"])
def test_threads_share_a_detector(runtime, model, exported, pictures):
    detector = hsd.load(model) if runtime == "pytorch" else hsd.load(exported, runtime=runtime)
    images = [cv2.imread(str(path)) for path in pictures]
    jobs = [images[start : start + 1 + start % 3] for start in range(10)] * 5

    def answer(job):
        return [found.to_json() for found in detector(job, 0)]

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(answer, jobs)) == list(map(answer, jobs))


def test_detections_are_selected_by_name(model, pictures):
    found = hsd.load(model)(pictures[0], 0)
    name = found.names[0]
    assert set(found[found.names == name].names) == {name} and name not in found[found.names != name].names
    assert 0 < len(found[(found.names == name) & (found.scores > 0)]) == found.names.count(name) < len(found)
    assert found.names == json.loads(json.dumps(found.names))
    assert not found[:0][found[:0].names == name]
    with pytest.raises(TypeError, match="mask"):
        found[name in found.names]


def test_thresholds_default_to_the_models_own(model, pictures):
    detector = hsd.load(model)
    for everything, default, strict in zip(
        *(detector(pictures, threshold) for threshold in (0, None, 0.5)), strict=True
    ):
        assert len(default) == (everything.scores >= np.array(detector.thresholds)[everything.classes]).sum()
        assert len(strict) == (everything.scores >= 0.5).sum()


def test_arrays_as_people_have_them(model, pictures):
    detector, image = hsd.load(model), cv2.imread(str(pictures[0]))
    from_rgb = np.ascontiguousarray(image[..., ::-1])[..., ::-1]
    np.testing.assert_equal(detector(from_rgb, 0).boxes, detector(image, 0).boxes)
    assert len(detector(image[..., 0], 0)) and detector([]) == []
    np.testing.assert_equal(detector(image / 255, 0).boxes, detector(image, 0).boxes)


def test_no_weights_and_mismatched_weights_are_errors(run, model):
    with pytest.raises(hsd.UserError, match="no trained weights"):
        predictor(run, "")(np.zeros((50, 60, 3), np.uint8))
    for mismatch in (["MODEL.HSD.NUM_CLASSES", 7], ["MODEL.HSD.FE.BEFORE_STAGE", 0]):
        with pytest.raises(hsd.UserError, match="does not fit"):
            predictor(run, model, *mismatch)(np.zeros((50, 60, 3), np.uint8))


def test_detectron2s_predictor_takes_deep_pixels_and_another_input_size(run, model, pictures):
    image = cv2.imread(str(pictures[0]))
    usual, deep, larger = (
        predictor(run, model, *words)(pixels)["instances"].pred_boxes.tensor.cpu()
        for words, pixels in (([], image), ([], image.astype(np.uint16) * 257), (["INPUT.SIZE", [128, 160]], image))
    )
    assert deep.equal(usual) and 0 < (larger - usual[0]).abs().amax(dim=1).min() < 8


def test_the_cascade_ends_at_the_detection(model, pictures, tmp_path):
    image = cv2.imread(str(pictures[0]))
    without_voting(read_model_file(model)).save(tmp_path / "plain.pth")
    found = hsd.load(tmp_path / "plain.pth", "float32")(image, threshold=0)
    anchor, _, last = trace_cascade(
        read_model_file(tmp_path / "plain.pth").build_network(), image, found.boxes[0], found.classes[0]
    )
    np.testing.assert_allclose(last.box.clip(0, [170, 120] * 2), found.boxes[0], atol=0.01)
    np.testing.assert_allclose(anchor.points[4], anchor.box.reshape(2, 2).mean(axis=0), atol=0.01)
    assert not np.allclose(anchor.points, last.points)
    assert main(["cascade", "--model", str(model), str(pictures[0]), "--output", str(tmp_path)]) == 0
    assert cv2.imread(str(next(tmp_path.glob("*.jpg")))).shape == (484, 3 * 484, 3)
