"""Adding classes to a model, from pictures in which only the new ones are labelled."""

import pytest
import torch
from torchvision.ops import box_iou

import hsd
from hsd.cli import main
from hsd.data import load_dataset
from hsd.engine.config import load_config
from hsd.engine.planning import plan_training
from hsd.evaluation import evaluate
from hsd.inference.model_file import read_model_file
from tiny import options, train


def only_crosses_as_plus(scenes, model):
    others = [name for name in load_dataset(scenes).class_names if name != "cross"]
    changes = {"DATASETS.LEAVE_OUT": others, "DATASETS.RENAME": ["cross=plus"]}
    return changes | {"DATASETS.KEEP_CLASSES": True, "MODEL.WEIGHTS": model}


@pytest.mark.slow
def test_the_model_labels_its_own_classes_but_not_what_the_user_has_labelled(scenes, model):
    words = options(only_crosses_as_plus(scenes, model) | {"DATASETS.FOLDER": scenes})
    truth, planned = load_dataset(scenes), plan_training(load_config("HSD-N", words)).dataset
    assert planned.class_names == [*truth.class_names, "plus"]
    cross, plus = truth.class_names.index("cross"), len(truth.class_names)
    detector, added = hsd.load(model, "float32"), 0
    for true, own in zip(truth.splits["train"], planned.splits["train"], strict=True):
        users, models = own.boxes[own.classes == plus], own.boxes[own.classes != plus]
        assert users.tolist() == true.boxes[true.classes == cross].tolist()
        assert own.is_model_labelled == bool(len(models))
        found = torch.tensor(detector(own.path).boxes, dtype=torch.float64)
        assert (box_iou(torch.tensor(models), found) > 0.99).any(dim=1).all()
        assert (box_iou(torch.tensor(models), torch.tensor(users)) <= 0.6).all()
        added += len(models)
    assert added > 100


@pytest.mark.slow
def test_training_keeps_them_and_resumes(scenes, model, tmp_path, capsys):
    changes = only_crosses_as_plus(scenes, model) | {"SOLVER.MAX_ITER": 60, "SOLVER.BASE_LR": 2e-4}
    assert train(scenes, tmp_path, changes) == 0
    assert main(["train", "--output", str(tmp_path), "--resume", "SOLVER.MAX_ITER", "62"]) == 0
    assert "data has changed" not in capsys.readouterr().err
    truth = load_dataset(scenes, classes={"cross": None})
    before, after = (
        evaluate(truth, "train", hsd.load(path).detect_records(truth.splits["train"])).metrics["AP50"]
        for path in (model, tmp_path / "model_final.pth")
    )
    assert after > 0.8 * before > 10


@pytest.mark.slow
def test_classes_that_the_pictures_do_not_show_are_named(scenes, model, tmp_path, capsys):
    blind = read_model_file(model)
    blind.thresholds[0] = 1.0
    blind.save(tmp_path / "blind.pth")
    assert train(scenes, tmp_path / "run", only_crosses_as_plus(scenes, tmp_path / "blind.pth")) == 0
    assert "may therefore fade: 'disc'" in capsys.readouterr().err


def test_without_a_model_there_is_nothing_to_keep(scenes, tmp_path, capsys):
    assert train(scenes, tmp_path, {"DATASETS.KEEP_CLASSES": True}) == 2
    assert "add MODEL.WEIGHTS" in capsys.readouterr().err
