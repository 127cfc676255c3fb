"""Files that earlier releases wrote."""

import json
import shutil

import numpy as np
import onnx
import pytest

import hsd
from hsd.cli import main
from hsd.inference.model_file import read_model_file
from hsd.settings import to_settings
from old_files import OUTLINES, rebuild, rebuild_export, scene
from tiny import predictor, train


@pytest.fixture(params=OUTLINES, ids=lambda path: path.stem)
def outline(request):
    return request.param


@pytest.fixture
def old_run(outline, tmp_path):
    return rebuild(outline, tmp_path / "run").parent


def checkpoint_of(run):
    return max(run.glob("model_0*.pth"))


def assert_as_released(found, outline):
    expected = json.loads(outline.read_text())["detections"]
    found = found[: len(expected)]
    assert found.names == [entry["name"] for entry in expected]
    np.testing.assert_allclose(found.boxes, [entry["box"] for entry in expected], atol=0.05)
    np.testing.assert_allclose(found.scores, [entry["score"] for entry in expected], atol=1e-4)


def test_it_predicts_what_it_did(outline, old_run):
    assert_as_released(hsd.load(checkpoint_of(old_run), "float32", device="cpu")(scene(), threshold=0), outline)


def test_a_runs_config_gives_detectron2s_predictor_what_it_did(tmp_path):
    outline = OUTLINES[3]
    checkpoint, released = rebuild(outline, tmp_path / "run"), json.loads(outline.read_text())
    (tmp_path / "run/config.yaml").write_text(released["config.yaml"])
    instances = predictor(tmp_path / "run", checkpoint, "TEST.PRECISION", "float32")(scene())["instances"].to("cpu")
    arrays = (values.numpy() for values in (instances.pred_boxes.tensor, instances.scores, instances.pred_classes))
    assert_as_released(hsd.Detections(*arrays, released["checkpoint"]["class_names"]), outline)


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_an_export_predicts_what_it_did(runtime, tmp_path):
    outline = OUTLINES[0].with_name("export-1.json")
    path = rebuild_export(outline.with_suffix(".onnx.gz"), tmp_path / "old.onnx")
    exact = hsd.load(path, "float32", runtime=runtime)(scene(), 0)
    assert_as_released(exact, outline)
    # The first release wrote no sizes.
    graph = onnx.load(path)
    del graph.metadata_props[4:]
    onnx.save(graph, tmp_path / "older.onnx")
    for file in (path, tmp_path / "older.onnx"):
        assert np.abs(hsd.load(file, runtime=runtime)(scene(), 0).boxes - exact.boxes[0]).max(axis=1).min() < 2


@pytest.mark.detectron2
def test_a_shipped_config_does_not_change_how_an_old_run_resizes(scenes, tmp_path):
    old = read_model_file(rebuild(OUTLINES[3], tmp_path / "run"))
    assert train(scenes, tmp_path / "run", {"SOLVER.MAX_ITER": 61}, ["--resume", "--config-file", "HSD-N"]) == 0
    assert read_model_file(checkpoint_of(tmp_path / "run")).architecture.resizing == old.architecture.resizing


@pytest.mark.slow
@pytest.mark.detectron2
def test_it_resumes_with_its_own_recipe(old_run, scenes):
    old = read_model_file(checkpoint_of(old_run))
    steps = old.training["trainer"]["done"][0] + 1
    assert (
        main(["train", "--data", str(scenes), "--output", str(old_run), "--resume", "SOLVER.MAX_ITER", str(steps)]) == 0
    )
    new = read_model_file(checkpoint_of(old_run))
    assert new.architecture == old.architecture
    assert new.training["config"]["MODEL.HSD.LOSS"] == old.training["config"].get("MODEL.HSD.LOSS", "multibox")
    for number, state in old.training["trainer"]["optimizer"].items():
        resumed = new.training["trainer"]["optimizer"][number]
        assert resumed["step"] == steps and resumed["exp_avg"].shape == state["exp_avg"].shape


@pytest.mark.slow
@pytest.mark.detectron2
def test_it_is_evaluated_and_fine_tuned_without_a_config(old_run, scenes, tmp_path):
    words = ["--data", str(scenes), "MODEL.WEIGHTS", str(checkpoint_of(old_run))]
    assert main(["train", "--eval-only", *words]) == 0
    assert main(["train", "--output", str(tmp_path / "tuned"), *words, "SOLVER.MAX_ITER", "1"]) == 0
    old, new = map(read_model_file, (checkpoint_of(old_run), tmp_path / "tuned/model_final.pth"))
    before, after = to_settings(old.architecture), to_settings(new.architecture)
    fitted = {"INPUT.SIZE", "INPUT.KEEP_ASPECT", "INPUT.ANTIALIAS", "TEST.DETECTIONS_PER_IMAGE"}
    assert {key for key in before if before[key] != after[key]} <= fitted


@pytest.mark.detectron2
def test_an_old_runs_config_repeats_the_run_and_its_idle_keys_stay_idle(scenes, tmp_path):
    text = json.loads(OUTLINES[3].read_text())["config.yaml"]
    assert "NAME: build_resnet_backbone" in text and "NUM_CLASSES: 80" in text
    (tmp_path / "config.yaml").write_text(text.replace("NUM_CLASSES: 80", "NUM_CLASSES: 5"))
    assert train(scenes, tmp_path / "run", flags=["--config-file", str(tmp_path / "config.yaml")]) == 0
    checkpoint = read_model_file(checkpoint_of(tmp_path / "run"))
    assert checkpoint.architecture.backbone.builder == "timm" and checkpoint.training["config"]["SOLVER.LINEAR_DECAY"]


@pytest.mark.slow
def test_an_old_model_keeps_the_split_that_it_was_trained_on(scenes, tmp_path, monkeypatch, capsys):
    def older_rule(pool):
        return pool[7:], pool[:7]

    monkeypatch.setattr("hsd.data.checks.training_pictures.carve_by_identical_files", older_rule)
    checkpoint, data = rebuild(OUTLINES[3], tmp_path / "run"), str(shutil.copytree(scenes / "train", tmp_path / "data"))
    assert main(["eval", "--model", str(checkpoint), "--data", data, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["images"] == 7
    pytest.importorskip("detectron2")
    for steps in ("61", "62"):
        assert (
            main(["train", "--data", data, "--output", str(checkpoint.parent), "--resume", "SOLVER.MAX_ITER", steps])
            == 0
        )
        assert "93 train, 7 val" in capsys.readouterr().err
