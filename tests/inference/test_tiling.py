"""Objects on a seam come out once, and every interface tiles alike."""

import json

import cv2
import numpy as np
import pytest

import hsd
from hsd.cli import main
from hsd.data.pictures.scenes import write_scenes
from hsd.inference import Detector
from tiny import predictor, train


class BlobFinder:
    """A perfect detector of white rectangles, which sees only what a tile shows of them."""

    batch_size = 1

    def __call__(self, images, _least_score):
        stats = cv2.connectedComponentsWithStats(np.ascontiguousarray(images[0][..., 0]))[2][1:, :4]
        boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]]).astype(np.float32)
        scores = np.random.default_rng(int(boxes.sum())).uniform(0.6, 1, len(boxes))
        return boxes[None], scores[None], np.zeros((1, len(boxes)), int)


@pytest.mark.parametrize("largest", [18, 60, 160])
@pytest.mark.parametrize("seed", range(5))
def test_each_object_comes_out_once_and_whole(seed, largest):
    rng, image, boxes = np.random.default_rng(seed), np.zeros((430, 610, 3), np.uint8), []
    for _ in range(150):
        size = rng.integers(8, largest, 2)
        corner = rng.integers(0, (610, 430) - size)
        (x1, y1), (x2, y2) = corner, corner + size
        if not image[max(y1 - 2, 0) : y2 + 2, max(x1 - 2, 0) : x2 + 2].any():
            image[y1:y2, x1:x2] = 255
            boxes.append([x1, y1, x2, y2])
    found = Detector(BlobFinder(), ["blob"], tile=100)(image)
    np.testing.assert_allclose(sorted(found.boxes.tolist()), sorted(boxes), atol=1)


@pytest.mark.slow
def test_the_model_remembers_its_tiles(model, scenes, pictures, tmp_path):
    run = tmp_path / "run"
    assert train(scenes, run, {"MODEL.WEIGHTS": model, "INPUT.TILE": 100}) == 0
    assert main(["export", "--model", str(run / "model_final.pth"), "--output", str(tmp_path / "model.onnx")]) == 0
    image = cv2.imread(str(pictures[0]))
    detectors = [hsd.load(path, "float32") for path in (run / "model_final.pth", tmp_path / "model.onnx")]
    instances = predictor(run, run / "model_final.pth", "TEST.PRECISION", "float32")(image)["instances"].to("cpu")
    for detector in detectors:
        assert detector.tile == 100
        np.testing.assert_allclose(detector(image, 0).boxes[:5], instances.pred_boxes.tensor[:5], atol=0.05)


def test_check_suggests_tiles_only_for_small_objects_in_large_pictures(scenes, tmp_path, capsys):
    write_scenes(tmp_path / "large", {"train": 2, "val": 1}, size=(1200, 1200), radii=(7, 9))
    for data, expected in ((tmp_path / "large", True), (scenes, False)):
        assert main(["check", "--data", str(data), "--json", "--output", str(tmp_path / "sheet")]) == 0
        problems = json.loads(capsys.readouterr().out)["problems"]
        assert any("INPUT.TILE 320" in problem["message"] for problem in problems) == expected


def test_check_suggests_tiles_for_a_panorama(tmp_path, capsys):
    write_scenes(tmp_path / "data", {"train": 2, "val": 1}, size=(300, 20000), radii=(20, 40))
    assert main(["check", "--data", str(tmp_path / "data"), "--output", str(tmp_path / "sheet")]) == 0
    assert "INPUT.TILE" in capsys.readouterr().out
