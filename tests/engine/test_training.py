"""Training through the command line: what a run chooses, writes and refuses."""

import json
import shutil
from functools import partial

import pytest
import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from hsd.cli import main
from hsd.data import load_dataset
from hsd.data.pictures.scenes import write_scenes
from hsd.inference.model_file import read_model_file
from tiny import options, train, weights


def test_a_run_learns_and_leaves_its_files(run):
    names = {
        "config.yaml",
        "model_final.pth",
        "model_best.pth",
        "last_checkpoint",
        "metrics.json",
        "log.txt",
        "report.html",
    }
    assert names <= {path.name for path in run.iterdir()}
    assert (run / (run / "last_checkpoint").read_text()).is_file()
    lines = [json.loads(line) for line in (run / "metrics.json").read_text().splitlines()]
    assert lines[-1]["total_loss"] < lines[0]["total_loss"] / 2
    assert lines[-1]["bbox/AP50"] > 20


@pytest.mark.parametrize("config", ["saved", "shipped", "none"])
def test_eval_only_and_eval_repeat_the_runs_figure(run, model, scenes, config, capsys):
    before = {path: path.stat().st_mtime_ns for path in run.iterdir()}
    words = {
        "saved": ["--config-file", str(run / "config.yaml")],
        "shipped": ["--config-file", "HSD-N", "--data", str(scenes), "MODEL.HSD.TRUNK.NAME", "test_resnet"],
        "none": ["--data", str(scenes), "--output", str(run)],
    }[config]
    assert main(["train", "--eval-only", *words, "MODEL.WEIGHTS", str(model)]) == 0
    table = capsys.readouterr().out
    assert table.strip() in (run / "log.txt").read_text()
    assert main(["eval", "--model", str(model), "--data", str(scenes), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["AP"] == pytest.approx(read_model_file(model).score)
    assert before == {path: path.stat().st_mtime_ns for path in run.iterdir()}


def test_eval_only_needs_weights_or_a_run_to_resume(run, scenes, capsys):
    words = ["train", "--eval-only", "--data", str(scenes), "--output", str(run)]
    assert main(words) == 2 and "MODEL.WEIGHTS" in capsys.readouterr().err
    assert main([*words, "--resume"]) == 0 and "model_0000499.pth" in capsys.readouterr().err


def test_a_run_by_the_clock_stops_at_the_first_step_past_its_time(scenes, tmp_path):
    assert train(scenes, tmp_path, {"SOLVER.MAX_ITER": None}, ["--minutes", "0.01"]) == 0
    checkpoint = read_model_file(tmp_path / (tmp_path / "last_checkpoint").read_text())
    assert checkpoint.training["trainer"]["done"][2] >= 0.6 and (tmp_path / "model_final.pth").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bccd", "chess", "raccoon", "coco100", "voc100/yolo_format"])
def test_real_data_trains_as_it_lies(name, shared, tmp_path):
    assert train(shared / "data" / name, tmp_path) == 0


def test_one_image_trains_on_a_one_cell_map(scenes, tmp_path):
    assert train(scenes, tmp_path, {"SOLVER.IMS_PER_BATCH": 1, "INPUT.SIZE": [64, 64]}) == 0


def test_a_loss_that_is_not_finite_ends_the_run(scenes, tmp_path, capsys):
    changes = {"SOLVER.OPTIMIZER": "SGD", "SOLVER.BASE_LR": 1e30, "SOLVER.CHECKPOINT_PERIOD": 1, "SOLVER.MAX_ITER": 20}
    assert train(scenes, tmp_path, changes) == 2
    message = capsys.readouterr().err.splitlines()[-1]
    assert "stopped being finite at step" in message and "train-000" in message
    checkpoint = tmp_path / (tmp_path / "last_checkpoint").read_text()
    assert str(checkpoint) in message and all(tensor.isfinite().all() for tensor in weights(checkpoint).values())


def test_fine_tuning_keeps_the_classes_that_it_shares(model, scenes, tmp_path, capsys):
    data = shutil.copytree(scenes, tmp_path / "data")
    for labels in data.glob("*/*.json"):
        labels.write_text(labels.read_text().replace('"disc"', '"ring"').replace('"cross"', '"disc"'))
    assert train(data, tmp_path / "run", {"MODEL.WEIGHTS": model, "SOLVER.BASE_LR": 0}) == 0
    log = capsys.readouterr().err
    assert "1 of 5 classes are new" in log and "will not find them: 'cross'" in log
    old, new = (weights(path)["network.head.classes.weight"] for path in (model, tmp_path / "run/model_final.pth"))
    torch.testing.assert_close(new[[1, 4]], old[[1, 0]])
    assert not torch.allclose(new[0], old[0])


def test_fine_tuning_another_architecture_is_refused(model, scenes, tmp_path, capsys):
    assert train(scenes, tmp_path, {"MODEL.WEIGHTS": model, "MODEL.HSD.LATERAL": "1x1 32"}) == 2
    assert "does not fit" in capsys.readouterr().err


def test_a_registered_data_set_is_checked_and_trained_on(pictures, tmp_path, capsys):
    labels = [{"bbox": box, "bbox_mode": BoxMode.XYWH_ABS, "category_id": 0} for box in ([9, 9, 5, 5], [5, 5, 0, 0])]
    DatasetCatalog.register(
        "registered", lambda: [{"file_name": str(path), "annotations": labels} for path in pictures]
    )
    MetadataCatalog.get("registered").thing_classes = ["thing"]
    words = options({"DATASETS.TRAIN": ["registered"], "DATASETS.TEST": []})
    assert main(["train", "--output", str(tmp_path), *words]) == 0
    assert "unusable box (10)" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(("name", "is_chosen"), [("mine_val", True), ("mine_test", False)])
def test_nothing_is_chosen_on_a_test_split(name, is_chosen, model, scenes, tmp_path):
    for split, registered in (("train", f"{name}_train"), ("val", name)):
        records = [
            {"file_name": record.path, "annotations": [{"bbox": box, "bbox_mode": 0, "category_id": index}]}
            for record in load_dataset(scenes).splits[split]
            for box, index in zip(record.boxes[:1], record.classes[:1].tolist(), strict=True)
        ]
        DatasetCatalog.register(registered, partial(list, records))
        MetadataCatalog.get(registered).thing_classes = read_model_file(model).class_names
    # The rate rises from nothing until it has ruined the model, so the first validation is the best.
    changes = {"MODEL.WEIGHTS": model, "SOLVER.BASE_LR": 0.1, "SOLVER.WARMUP_ITERS": 4, "TEST.EVAL_PERIOD": 1}
    words = options(changes | {"DATASETS.TRAIN": [f"{name}_train"], "DATASETS.TEST": [name]})
    assert main(["train", "--output", str(tmp_path), *words]) == 0
    best, final = (read_model_file(tmp_path / f"model_{kind}.pth") for kind in ("best", "final"))
    is_last = all(tensor.equal(final.weights[key]) for key, tensor in best.weights.items())
    assert is_last != is_chosen and (best.thresholds is not None) == (final.thresholds is not None) == is_chosen


def test_missing_standard_data_shows_the_layout(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path / "nothing"))
    monkeypatch.chdir(tmp_path)
    assert main(["train", "--config-file", "HSD-VGG16-320"]) == 2
    message = capsys.readouterr().err
    assert "instances_train2017.json" in message and "--data" in message
    assert not list(tmp_path.glob("runs/*"))


@pytest.mark.slow
def test_default_folders_are_new_and_outside_the_data(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(scenes, tmp_path / "data"))
    for _ in range(2):
        assert main(["train", "--data", ".", *options()]) == 0
    assert sorted(path.name for path in (tmp_path / "runs").iterdir()) == ["HSD-N-data", "HSD-N-data-2"]
    assert sorted(path.name for path in (tmp_path / "data").iterdir()) == ["train", "val"]


@pytest.mark.slow
def test_folders_are_joined_and_classes_changed(scenes, tmp_path, capsys):
    write_scenes(tmp_path / "more", {"train": 7, "val": 3}, size=(90, 90), radii=(9, 20))
    flags = ["--data", str(tmp_path / "more"), "--rename", "disc=star", "--leave-out", "cross"]
    assert train(scenes, tmp_path / "run", flags=flags) == 0
    assert "Images: 107 train, 13 val" in capsys.readouterr().err
    assert sorted(read_model_file(tmp_path / "run/model_final.pth").class_names) == ["square", "star", "triangle"]
    assert main(["train", "--output", str(tmp_path / "run"), "--resume", "SOLVER.MAX_ITER", "5"]) == 0
    assert "data has changed" not in capsys.readouterr().err
