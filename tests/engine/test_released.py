"""The authors' network, through `hsd convert`, against its reference outputs."""

import json
import zlib

import cv2
import numpy as np
import pytest
import torch
from detectron2.engine import DefaultPredictor

import hsd
from hsd.cli import main
from hsd.engine.config import load_config, read_architecture
from hsd.inference.model_file import read_model_file
from hsd.modeling import Targets, detection_losses

RELEASES = {"vgg16-320": ("300", "released/HSD-VGG16-320"), "resnet101-512": ("512", "released/HSD-R101-512")}


def authors_tensors(folder):
    tensors = {}
    for name, about in json.loads((folder / "weights.json").read_text()).items():
        uniform = np.random.RandomState(zlib.crc32(name.encode())).random_sample(about["shape"])
        tensors[f"module.{name}"] = torch.tensor(about["mean"] + about["spread"] * (2 * uniform - 1)).float()
    return tensors


def save_as_the_authors_did(path, tensors, size):
    """PyTorch 0.4's format, with every tensor marked as living on a GPU."""
    checkpoint = {"epoch": 160, "size": size, "batch_size": 32, "model": tensors, "optimizer": {"state": {}}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        torch.save(checkpoint, path, _use_new_zipfile_serialization=False)


@pytest.fixture(scope="module", params=["vgg16-320", pytest.param("resnet101-512", marks=pytest.mark.slow)])
def release(request, shared, tmp_path_factory):
    source, folder = shared / "released" / request.param, tmp_path_factory.mktemp("released")
    size, config = RELEASES[request.param]
    save_as_the_authors_did(folder / "theirs.pth", authors_tensors(source), size)
    assert main(["convert", str(folder / "theirs.pth"), "--output", str(folder / "ours.pth")]) == 0
    return folder, config, cv2.imread(str(source / "image.png")), np.load(source / "expected.npz")


def assert_close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), expected, atol=1e-3, rtol=0)


@torch.no_grad()
def test_anchors_outputs_and_losses(release):
    folder, config, image, expected = release
    network = read_model_file(folder / "ours.pth").build_network()
    first, second = stages = network(torch.from_numpy(image).permute(2, 0, 1)[None].float())
    assert_close(network.anchors, expected["anchors"])
    assert_close(first.deltas[0], expected["deltas1"])
    assert_close(first.logits[0], expected["logits1"])
    assert_close(second.deltas[0], expected["deltas2"])
    assert_close(second.logits[0, ::16], expected["logits2_every_16th"])
    assert_close(second.boxes[0], expected["boxes2"])

    boxes, classes = torch.tensor(expected["gt_boxes"]), torch.tensor(expected["gt_classes"])
    targets = Targets.pad([boxes], [classes], torch.device("cpu"))
    losses = detection_losses(stages, targets, read_architecture(load_config(config)).loss)
    assert_close(torch.stack(list(losses.values())), expected["losses"])


def test_detections(release):
    folder, _, image, expected = release
    detector = hsd.load(folder / "ours.pth", precision="float32")
    found = detector(image, threshold=0)
    assert found.classes.tolist() == expected["det_classes"].tolist()
    assert_close(found.scores, expected["det_scores"])
    assert_close(found.boxes, expected["det_boxes"].clip(0, len(image)))
    assert (detector.class_names[0], detector.class_names[-1]) == ("person", "toothbrush")


def test_an_unconverted_file_names_the_command(release, capsys):
    folder, config, _, _ = release
    with pytest.raises(hsd.UserError, match="hsd convert"):
        DefaultPredictor(load_config(config, ["MODEL.WEIGHTS", str(folder / "theirs.pth")]))
    assert main(["train", "--config-file", config, "--eval-only", "MODEL.WEIGHTS", str(folder / "theirs.pth")]) == 2
    assert "hsd convert" in capsys.readouterr().err


@pytest.mark.slow
def test_a_converted_model_fine_tunes_to_new_classes(release, scenes, tmp_path, capsys):
    folder = release[0]
    options = ["MODEL.WEIGHTS", str(folder / "ours.pth"), "SOLVER.MAX_ITER", "1", "SOLVER.IMS_PER_BATCH", "1"]
    assert main(["train", "--data", str(scenes), "--output", str(tmp_path), *options, "INPUT.SIZE", "[128, 128]"]) == 0
    assert "5 of 5 classes are new" in capsys.readouterr().err
    before, after = (read_model_file(path) for path in (folder / "ours.pth", tmp_path / "model_final.pth"))
    assert after.architecture.head.release_sampling and after.architecture.num_classes == 5
    name = "head.stages.1.0.regress.weight"
    torch.testing.assert_close(after.weights[name], before.weights[name], atol=1e-3, rtol=0)


@pytest.mark.slow
def test_other_checkpoints_are_refused(shared, tmp_path, capsys):
    tensors = authors_tensors(shared / "released/vgg16-320")
    del tensors["module.offset1.2.weight"]
    save_as_the_authors_did(tmp_path / "theirs.pth", tensors, "300")
    assert main(["convert", str(tmp_path / "theirs.pth"), "--output", str(tmp_path / "ours.pth")]) == 2
    assert "offset1.2.weight is missing" in capsys.readouterr().err
    assert not (tmp_path / "ours.pth").exists()
