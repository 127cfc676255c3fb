"""A model is not scored on the pictures that it learnt from, unless that is asked for."""

import json
import shutil

import pytest

from hsd.cli import main
from tiny import train


def scored(capsys, model, data, *words):
    capsys.readouterr()
    assert main(["eval", "--model", str(model), "--data", str(data), "--json", *words]) == 0
    return json.loads(capsys.readouterr().out)["images"]


@pytest.mark.slow
@pytest.mark.parametrize("split", ["val", "test"])
def test_a_folder_with_one_split(split, model, scenes, tmp_path, capsys):
    data = shutil.copytree(scenes / "val", tmp_path / "data" / split).parent
    assert train(data, tmp_path / "run") == 0
    own = tmp_path / "run/model_final.pth"
    moved = data.rename(tmp_path / "moved")
    assert scored(capsys, own, moved) == scored(capsys, own, moved, "--split", split) == 2
    assert scored(capsys, own, moved, "--split", "all") == scored(capsys, model, moved) == 10
    assert main(["train", "--eval-only", "--data", str(moved), "MODEL.WEIGHTS", str(own)]) == 0
    assert "on 2 validation images" in capsys.readouterr().err


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("kind", ["model", "exported"])
def test_training_pictures_under_another_splits_name(kind, scenes, tmp_path, capsys, request):
    path, data = request.getfixturevalue(kind), shutil.copytree(scenes / "train", tmp_path / "val")
    assert main(["eval", "--model", str(path), "--data", str(data)]) == 2
    assert "--split all" in capsys.readouterr().err
    assert scored(capsys, path, scenes, "--split", "train") == 100


def test_a_fine_tuned_model_remembers_its_first_pictures(model, scenes, tmp_path):
    other = shutil.copytree(scenes / "val", tmp_path / "other")
    assert train(other, tmp_path / "run", {"MODEL.WEIGHTS": model}) == 0
    assert main(["eval", "--model", str(tmp_path / "run/model_final.pth"), "--data", str(scenes / "train")]) == 2
