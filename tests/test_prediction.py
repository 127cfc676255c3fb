"""Every way to predict gives the same boxes, and none of them accepts bad weights."""

import json
import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

import hsd
from hsd.cli import main
from hsd.data import load_split
from hsd.data.augmentation import Augmentation
from hsd.data.samples import TrainingSamples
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
    stored.architecture = replace(stored.architecture, reject_threshold=0.01)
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


def warped(model, image, antialias):
    stored = read_model_file(model)
    stored.architecture = replace(stored.architecture, antialias=antialias)
    return stored.build_network().warp(torch.from_numpy(image).permute(2, 0, 1)[None])[0].permute(1, 2, 0).numpy()


def test_a_large_picture_is_as_grainy_in_prediction_as_in_training(model, scenes, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(701, 933, 3), dtype=np.uint8)
    cv2.imwrite(str(tmp_path / "noise.png"), noise)
    record = replace(load_split(scenes).splits["val"][0], path=str(tmp_path / "noise.png"), height=701, width=933)
    trained_on = TrainingSamples([record], Augmentation("none", (96, 128)), seed=0, cache_bytes=0).draw(0).image
    assert read_model_file(model).architecture.antialias
    assert warped(model, noise, antialias=True).std() == pytest.approx(trained_on.std(), rel=0.3)
    assert warped(model, noise, antialias=False).std() > 1.4 * trained_on.std()


@pytest.mark.parametrize(("antialias", "size"), [(True, (192, 200)), (True, (50, 60)), (False, (701, 933))])
def test_otherwise_the_warp_is_one_bilinear_resize(model, antialias, size):
    noise = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
    np.testing.assert_allclose(warped(model, noise, antialias), cv2.resize(noise, (128, 96)), atol=1)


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
    with pytest.raises(hsd.UserError, match="uint8"):
        detector(image / 255)


def test_no_weights_and_mismatched_weights_are_errors(run, model):
    with pytest.raises(hsd.UserError, match="no trained weights"):
        predictor(run, "")(np.zeros((50, 60, 3), np.uint8))
    for mismatch in (["MODEL.HSD.NUM_CLASSES", 7], ["INPUT.SIZE", [64, 64]], ["MODEL.HSD.FE.BEFORE_STAGE", 0]):
        with pytest.raises(hsd.UserError, match="does not fit"):
            predictor(run, model, *mismatch)


class Payload:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (str(self.marker), "w")


@pytest.mark.parametrize("kind", ["truncated", "text", "foreign", "newer", "partial", "code", "pickle"])
def test_bad_model_files_are_refused_by_name(kind, run, model, pictures, tmp_path, capsys):
    path, contents = tmp_path / ("bad.pkl" if kind == "pickle" else "bad.pth"), torch.load(model)
    payload = Payload(tmp_path / "executed")
    {
        "truncated": lambda: path.write_bytes(model.read_bytes()[:-5000]),
        "text": lambda: path.write_text("<html>404</html>"),
        "foreign": lambda: torch.save(torch.nn.Linear(2, 2).state_dict(), path),
        "newer": lambda: torch.save(contents | {"hsd_format_version": 99}, path),
        "partial": lambda: torch.save(contents | {"model": dict(list(contents["model"].items())[:-1])}, path),
        "code": lambda: torch.save(contents | {"class_names": payload}, path),
        "pickle": lambda: path.write_bytes(pickle.dumps(payload)),
    }[kind]()
    assert main(["predict", "--model", str(path), "--json", str(pictures[0])]) == 2
    assert str(path) in capsys.readouterr().err
    with pytest.raises(hsd.UserError):
        predictor(run, path)
    assert not (tmp_path / "executed").exists()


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
