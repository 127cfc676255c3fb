"""Calibrated models, the shipped one, and scoring from Python."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import hsd
from hsd.cli import main
from hsd.inference.model_file import read_model_file


@pytest.fixture
def raw(model, tmp_path):
    replace(read_model_file(model), calibration=None).save(tmp_path / "raw.pth")
    return tmp_path / "raw.pth"


def test_calibration_changes_scores_and_nothing_else(model, raw, scenes, pictures):
    ours, theirs = (hsd.load(path)(pictures[0], 0) for path in (model, raw))
    assert (np.diff(ours.scores) <= 0).all() and not np.allclose(ours.scores, theirs.scores, atol=0.01)
    for name in ours.class_names:
        np.testing.assert_array_equal(ours[ours.names == name].boxes, theirs[theirs.names == name].boxes)
    figure = hsd.evaluate(model, scenes)["AP"]
    assert figure == pytest.approx(read_model_file(model).score)
    # A picture's 200 best detections may be others.
    assert figure == pytest.approx(hsd.evaluate(raw, scenes)["AP"], abs=0.2)


def test_a_raised_least_score_is_one_of_calibrated_scores(model, pictures, tmp_path):
    stored, everything = read_model_file(model), hsd.load(model)(pictures[0], 0)
    least = float(everything.scores[1:3].mean())
    selection = replace(stored.architecture.selection, score_threshold=least)
    replace(stored, architecture=replace(stored.architecture, selection=selection)).save(tmp_path / "strict.pth")
    assert hsd.load(tmp_path / "strict.pth")(pictures[0], 0).to_json() == everything[:2].to_json()


def test_a_calibration_goes_with_its_weights(model):
    stored = read_model_file(model)
    network = stored.build_network()
    network.load_state_dict(stored.weights)
    assert network.calibration is not None
    network.load_state_dict({name: torch.zeros_like(tensor) for name, tensor in stored.weights.items()})
    assert network.calibration is None


def test_evaluate_gives_what_the_command_prints(model, scenes, capsys):
    assert main(["eval", "--model", str(model), "--data", str(scenes), "--leave-out", "star", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == hsd.evaluate(hsd.load(model), scenes, rename={"star": None})


def test_models_are_compared(model, raw, scenes, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("hsd.inference.timing.PAUSE_SECONDS", 0)
    stored = read_model_file(model)
    stored.weights["anchors"] += 40  # every box misses its object
    stored.save(tmp_path / "shifted.pth")
    words = ["eval", "--model", str(model), str(raw), "--model", str(tmp_path / "shifted.pth"), "--data", str(scenes)]
    assert main([*words, "--json"]) == 0
    first, same, worse = json.loads(capsys.readouterr().out)["models"]
    assert first["AP"] == hsd.evaluate(model, scenes)["AP"] and first["megabytes"] == model.stat().st_size / 1e6
    assert same["beyond_chance"] is False and worse["beyond_chance"] and worse["difference"] < 0 < worse["milliseconds"]
    assert main(words) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[3].endswith("within chance") and lines[4].endswith("worse")


def test_without_a_model_the_shipped_one_predicts(pictures, capsys):
    assert main(["predict", str(pictures[0]), "--json", "--threshold", "0"]) == 0
    detector = hsd.load()
    assert json.loads(capsys.readouterr().out)["detections"] == detector(pictures[0], 0).to_json()
    assert detector.class_names == read_model_file(hsd.COCO_MODEL).class_names


@pytest.mark.slow
@pytest.mark.usefixtures("built")
def test_a_detector_exports_itself_and_the_file_needs_no_extras(model, pictures, tmp_path):
    detector = hsd.load(model)
    detector.thresholds = [0.05] * 5
    exported = hsd.load(detector.export(tmp_path / "model.onnx"))
    assert exported.thresholds == detector.thresholds
    with pytest.raises(hsd.UserError, match="not a model file"):
        exported.export(tmp_path / "again.onnx")
    program = """
import sys
sys.modules.update(dict.fromkeys(["torch", "detectron2", "supervision", "trackforge"]))
from hsd.cli import main
sys.exit(main())
"""
    for words in (["predict", pictures[0]], ["eval", "--data", pictures[0].parent, "--model", exported.path]):
        subprocess.run([sys.executable, "-c", program, *words, "--model", exported.path], check=True, cwd=tmp_path)
