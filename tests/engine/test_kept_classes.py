"""Adding classes to a model, from pictures in which only the new ones are labelled."""

import pytest

import hsd
from hsd.data import load_dataset
from hsd.engine.config import load_config
from hsd.engine.planning import plan_training
from hsd.evaluation import evaluate
from tiny import options, train


def only_crosses_as_plus(scenes, model):
    others = [name for name in load_dataset(scenes).class_names if name != "cross"]
    changes = {"DATASETS.LEAVE_OUT": others, "DATASETS.RENAME": ["cross=plus"]}
    return changes | {"DATASETS.KEEP_CLASSES": True, "MODEL.WEIGHTS": model}


def test_the_model_labels_its_own_classes_but_not_what_the_user_has_labelled(scenes, model, caplog):
    words = options(only_crosses_as_plus(scenes, model) | {"DATASETS.FOLDER": scenes})
    truth, planned = load_dataset(scenes), plan_training(load_config("HSD-N", words)).dataset
    assert planned.class_names == [*truth.class_names, "plus"]
    cross, plus = truth.class_names.index("cross"), len(truth.class_names)
    pairs = list(zip(truth.splits["train"], planned.splits["train"], strict=True))
    for true, own in pairs:
        assert own.boxes[own.classes == plus].tolist() == true.boxes[true.classes == cross].tolist()
    agreeing = [sorted(own.classes) == sorted(plus if n == cross else n for n in true.classes) for true, own in pairs]
    assert sum(agreeing) > 0.7 * len(pairs)
    assert "may therefore fade: 'cross'" in caplog.text


@pytest.mark.slow
def test_training_keeps_them(scenes, model, tmp_path):
    changes = only_crosses_as_plus(scenes, model) | {"SOLVER.MAX_ITER": 100}
    assert train(scenes, tmp_path, changes) == 0
    truth = load_dataset(scenes, classes={"cross": "plus"})
    before, after = (
        evaluate(truth, "val", hsd.load(path).detect_records(truth.splits["val"])).metrics["AP50"]
        for path in (model, tmp_path / "model_final.pth")
    )
    assert after > before > 50


def test_without_a_model_there_is_nothing_to_keep(scenes, tmp_path, capsys):
    assert train(scenes, tmp_path, {"DATASETS.KEEP_CLASSES": True}) == 2
    assert "add MODEL.WEIGHTS" in capsys.readouterr().err
