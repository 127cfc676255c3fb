"""What a run chooses, and what it leaves to the user."""

import pickle
import shutil

import pytest
import timm
import torch

from hsd.data.pictures.scenes import write_scenes
from hsd.engine.config import load_config
from hsd.engine.config.files import SHIPPED, flatten
from hsd.engine.planning import plan_training
from hsd.engine.training.clock import Clock
from hsd.engine.training.loader import build_augmentation
from hsd.engine.training.solver import rate_share
from tiny import options, train, weights


def planned(config, data, *words):
    words = ["DATASETS.FOLDER", str(data), "MODEL.DEVICE", "cpu", "MODEL.HSD.TRUNK.PRETRAINED", False, *words]
    return plan_training(load_config(config, words)).cfg


def test_planning_changes_nothing_and_decides_everything(scenes):
    request = load_config("HSD-N", options({"DATASETS.FOLDER": scenes, "SEED": -1, "SOLVER.MAX_ITER": None}))
    before = request.dump(), request.given()
    cfg = plan_training(request).cfg
    assert (request.dump(), request.given()) == before
    assert cfg.is_frozen() and cfg.SEED >= 0 and cfg.given() == flatten(cfg) and plan_training(cfg).cfg == cfg


def test_a_config_knows_the_users_keys_in_every_copy():
    cfg = load_config("HSD-N")
    cfg.INPUT.SIZE = [320, 320]  # the value that it had
    for twin in (cfg, cfg.clone(), pickle.loads(pickle.dumps(cfg))):
        assert twin.given() == {"INPUT.SIZE": [320, 320]}


@pytest.mark.parametrize("name", ["mine.yaml", "HSD-VGG16-320.yaml"])
def test_a_users_config_among_the_shipped_ones_is_their_own(name, scenes, tmp_path, monkeypatch):
    folder = shutil.copytree(SHIPPED, tmp_path / "configs")
    monkeypatch.setattr("hsd.engine.config.files.SHIPPED", folder)
    text = (folder / "HSD-VGG16-320.yaml").read_text()
    assert planned(folder / "HSD-VGG16-320.yaml", scenes).SOLVER.BASE_LR == 0.0005
    (folder / name).write_text(text.replace("BASE_LR: 0.004", "BASE_LR: 0.001").replace("  IMS_PER_BATCH: 32\n", ""))
    solver = planned(folder / name, scenes).SOLVER
    assert (solver.BASE_LR, solver.IMS_PER_BATCH) == (0.001, 4)


@pytest.mark.parametrize(
    ("words", "shares"),
    [
        ([], [0.75, 0.5]),
        (["SOLVER.BASE_LR", 1, "SOLVER.BASE_LR_END", 0.2], [0.8, 0.6]),
        (["SOLVER.LR_SCHEDULER_NAME", "WarmupLinearLR"], [0.75, 0.5]),
        (["SOLVER.LR_SCHEDULER_NAME", "WarmupCosineLR"], [0.8536, 0.5]),
        (["SOLVER.LR_SCHEDULER_NAME", "WarmupMultiStepLR", "SOLVER.STEPS", [0.4]], [1, 0.1]),
    ],
)
def test_a_scheduler_that_the_user_names_is_used(words, shares, scenes):
    solver = planned("HSD-N", scenes, "MODEL.HSD.FIT_TO_DATA", False, *words).SOLVER
    assert [rate_share(solver, 100, done) for done in (0.25, 0.5)] == pytest.approx(shares, abs=1e-4)


def test_fine_tuning_takes_the_recipe_of_a_new_run(model, scenes, monkeypatch):
    """The trained backbone's own statistics would make these very pictures look like photos that it knows."""
    torch.manual_seed(0)
    imagenet = timm.create_model("test_resnet", features_only=True)
    imagenet.bn1.running_mean += 10  # it knows other pictures
    monkeypatch.setattr("hsd.modeling.backbones.imagenet.create_timm_model", lambda *_, **__: imagenet)
    request = {"DATASETS.FOLDER": scenes, "MODEL.HSD.TRUNK.PRETRAINED": True}
    new, tuned = (
        plan_training(load_config("HSD-N", options(request | own))).cfg for own in ({}, {"MODEL.WEIGHTS": model})
    )
    assert (tuned.SOLVER, tuned.INPUT) == (new.SOLVER, new.INPUT) and not tuned.SOLVER.FREEZE_BACKBONE_NORM


@pytest.mark.slow
def test_fine_tuning_takes_the_input_that_the_new_objects_need(model, tmp_path):
    write_scenes(tmp_path / "small", {"train": 6, "val": 2}, size=(600, 400), objects=(5, 9), radii=(6, 12))
    assert (
        train(tmp_path / "small", tmp_path / "run", {"MODEL.WEIGHTS": model, "INPUT.SIZE": None, "SOLVER.MAX_ITER": 1})
        == 0
    )
    tuned = load_config(tmp_path / "run/config.yaml")
    assert tuned.INPUT.SIZE == planned("HSD-N", tmp_path / "small").INPUT.SIZE and tuned.INPUT.SIZE[0] > 600
    name = "network.anchors"
    assert weights(tmp_path / "run/model_final.pth")[name][0].equal(weights(model)[name][0])


def test_a_papers_config_is_fitted_to_the_data_and_the_machine(scenes):
    solver = planned("HSD-VGG16-320", scenes).SOLVER
    assert (solver.IMS_PER_BATCH, solver.BASE_LR, solver.MAX_ITER) == (4, 0.0005, 1250)
    rates = [
        solver.BASE_LR * rate_share(solver, int(1250 * epoch / 160), epoch / 160) for epoch in (0, 89, 91, 121, 141)
    ]
    assert rates == pytest.approx([5e-7, 5e-4, 5e-5, 5e-6, 5e-7])


def test_the_papers_benchmarks_keep_their_protocol_and_own_data_gets_room(scenes):
    assert load_config("HSD-VGG16-320").TEST.DETECTIONS_PER_IMAGE == 200
    cfg = planned("HSD-VGG16-320", scenes)
    assert cfg.TEST.DETECTIONS_PER_IMAGE == 3000 and not cfg.INPUT.KEEP_ASPECT


def test_minutes_hold_the_whole_schedule(scenes):
    solver = planned("HSD-VGG16-320", scenes, "SOLVER.MINUTES", "16").SOLVER
    rates = [
        solver.BASE_LR * rate_share(solver, 10, Clock(0, 16, seconds=6 * epoch).progress)
        for epoch in (89, 91, 121, 141)
    ]
    assert rates == pytest.approx([5e-4, 5e-5, 5e-6, 5e-7])


def test_the_users_settings_win(scenes):
    mine = {"SOLVER.IMS_PER_BATCH": 6, "SOLVER.BASE_LR": 0.3, "SOLVER.MAX_ITER": 50, "SOLVER.STEPS": (50,)}
    cfg = planned("HSD-N", scenes, *(word for pair in mine.items() for word in pair), "INPUT.SIZE", [64, 64])
    assert {key: cfg.SOLVER[key.removeprefix("SOLVER.")] for key in mine} == mine and cfg.INPUT.SIZE == [64, 64]


def test_the_input_and_the_anchors_follow_the_data(shared):
    chess, raccoon = (planned("HSD-N", shared / "data" / name) for name in ("chess", "raccoon"))
    assert chess.INPUT.SIZE[1] / chess.INPUT.SIZE[0] == pytest.approx(1.5, abs=0.15)
    assert chess.MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS[0][0] > 1.2  # the pieces stand upright
    assert raccoon.INPUT.SIZE == [288, 384]  # 4:3 at the area of 320 x 320: large objects do not shrink it


def test_only_a_run_that_is_short_of_time_gets_a_smaller_input(tmp_path):
    write_scenes(tmp_path, {"train": 8, "val": 2}, size=(480, 640), objects=(1, 3), radii=(60, 90))
    sizes = [planned("HSD-N", tmp_path, "SOLVER.MINUTES", minutes).INPUT.SIZE for minutes in (0, 1, 0.001)]
    assert sizes == [[288, 384], [288, 384], [224, 288]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mine", "is_kept", "factor"),
    [({}, False, 0.5), ({"SOLVER.FREEZE_BACKBONE_NORM": True, "SOLVER.BACKBONE_LR_FACTOR": 0.05}, True, 0.05)],
)
def test_a_trained_backbone_changes_as_much_as_the_config_says(mine, is_kept, factor, model, scenes, tmp_path):
    changes = {"MODEL.WEIGHTS": model, "SOLVER.MAX_ITER": 1, "SOLVER.WARMUP_ITERS": 0, "SOLVER.WEIGHT_DECAY": 0}
    assert train(scenes, tmp_path, changes | mine) == 0
    old, new = weights(model), weights(tmp_path / "model_final.pth")

    def change(name):
        return (new[f"network.body.{name}"] - old[f"network.body.{name}"]).abs().max().item()

    assert (change("backbone.model.bn1.running_mean") == 0) == is_kept and change("laterals.0.0.norm.running_mean") > 0
    # Adam's first step moves a weight by its learning rate.
    assert change("backbone.model.bn1.weight") / change("laterals.0.0.conv.weight") == pytest.approx(factor, rel=0.01)


def test_a_random_backbone_learns_at_the_full_rate_and_a_run_ends_unwarped(scenes):
    cfg = planned("HSD-N", scenes)
    assert cfg.SOLVER.BACKBONE_LR_FACTOR == 1 and not build_augmentation(cfg).at(1).warps
