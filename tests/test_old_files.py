"""Files that earlier releases wrote."""

import json

import numpy as np
import pytest

import hsd
from hsd.cli import main
from hsd.engine.run_folder import RunFolder
from hsd.inference.model_file import read_model_file
from old_files import OUTLINES, rebuild, scene


@pytest.fixture(params=OUTLINES, ids=lambda path: path.stem)
def outline(request):
    return request.param


@pytest.fixture
def old_run(outline, tmp_path):
    return rebuild(outline, tmp_path / "run").parent


def checkpoint_of(run):
    return RunFolder(run).last_checkpoint()


def test_it_predicts_what_it_did(outline, old_run):
    expected = json.loads(outline.read_text())["detections"]
    found = hsd.load(checkpoint_of(old_run), "float32", device="cpu")(scene(), threshold=0)[: len(expected)]
    assert found.names == [entry["name"] for entry in expected]
    np.testing.assert_allclose(found.boxes, [entry["box"] for entry in expected], atol=0.05)
    np.testing.assert_allclose(found.scores, [entry["score"] for entry in expected], atol=1e-4)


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


def test_it_is_evaluated_and_fine_tuned_without_a_config(old_run, scenes, tmp_path):
    words = ["--data", str(scenes), "MODEL.WEIGHTS", str(checkpoint_of(old_run))]
    assert main(["train", "--eval-only", *words]) == 0
    assert main(["train", "--output", str(tmp_path / "tuned"), *words, "SOLVER.MAX_ITER", "1"]) == 0
    old, new = map(read_model_file, (checkpoint_of(old_run), tmp_path / "tuned/model_final.pth"))
    assert new.architecture == old.architecture
