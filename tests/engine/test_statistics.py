"""Batch norm's statistics, as a run leaves them for prediction."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

import hsd
from hsd.engine.config import load_config
from hsd.engine.training.statistics import SAMPLES, measure_statistics
from hsd.inference.model_file import read_model_file
from tiny import options


def trainer_for(scenes, folder, changes=None):
    return hsd.Trainer(
        load_config("HSD-N", options({"DATASETS.FOLDER": scenes, "OUTPUT_DIR": folder} | (changes or {})))
    )


@pytest.mark.slow
@torch.no_grad()
def test_a_final_model_predicts_as_it_would_train_on_a_large_batch(scenes, tmp_path):
    trainer = trainer_for(scenes, tmp_path)
    with torch.enable_grad():
        trainer.train()
    network = read_model_file(tmp_path / "model_final.pth").build_network()
    pictures = np.stack([trainer.data_loader.samples.draw(number, 1).image for number in range(SAMPLES)])
    images = network.normalize(torch.from_numpy(pictures).permute(0, 3, 1, 2).float())
    predicted, trained = (network.body.train(mode)(images)[-1][0] for mode in (False, True))
    assert (predicted - trained).norm() < 0.02 * trained.norm()


def test_measuring_changes_only_the_statistics_of_norms_that_learn(scenes, tmp_path):
    trainer = trainer_for(scenes, tmp_path, {"SOLVER.FREEZE_BACKBONE_NORM": True})
    network = trainer.detector.network
    before = copy.deepcopy(network)
    measure_statistics(network, trainer.data_loader.samples)
    changed = {name for name, tensor in network.state_dict().items() if not tensor.equal(before.state_dict()[name])}
    norms = [
        name for name, own in network.named_modules() if isinstance(own, nn.BatchNorm2d) and "backbone" not in name
    ]
    assert changed == {f"{norm}.running_{moment}" for norm in norms for moment in ("mean", "var")}
    for own, old in zip(network.modules(), before.modules(), strict=True):
        assert (own.training, getattr(own, "momentum", None)) == (old.training, getattr(old, "momentum", None))
