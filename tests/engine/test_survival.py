"""No run is lost: to a signal, a kill, a full disk or another run."""

import errno
import json
import os
import random
import shutil
import signal
import socket
import time

import psutil
import pytest
import torch

from hsd.cli import main
from hsd.data import load_dataset
from hsd.engine import Trainer
from hsd.engine.config import load_config
from hsd.inference.model_file import read_model_file
from tiny import options, start, train, train_words, weights

# Everything that has a state: dropout, the optimizer's moments, validation. The run crosses an epoch's end.
STATEFUL = {"SOLVER.MAX_ITER": 30, "MODEL.HSD.FE.DROPOUT": 0.2, "TEST.EVAL_PERIOD": 10}


@pytest.fixture
def signal_at(monkeypatch):
    """Have a real signal arrive during a given step, once."""

    def arrange(step, number=signal.SIGTERM):
        run_step = Trainer.run_step

        def interrupted(trainer):
            if trainer.clock.steps == step - 1:
                signal.raise_signal(number)
            run_step(trainer)

        monkeypatch.setattr(Trainer, "run_step", interrupted)

    return arrange


def last_checkpoint(folder):
    return read_model_file(folder / (folder / "last_checkpoint").read_text())


def assert_same_run(first, second):
    for name in ("model_final.pth", "model_best.pth"):
        torch.testing.assert_close(weights(first / name), weights(second / name), atol=0, rtol=0)


def wait_for(process, words):
    lines = []
    for line in process.stderr:
        lines.append(line)
        if words in line:
            return
    pytest.fail("".join(lines))


@pytest.mark.parametrize(
    ("number", "optimizer"), [(signal.SIGINT, "AdamW"), pytest.param(signal.SIGTERM, "SGD", marks=pytest.mark.slow)]
)
def test_a_stopped_run_resumes_to_the_same_weights(number, optimizer, scenes, tmp_path, signal_at, capsys):
    changes = STATEFUL | {"SOLVER.OPTIMIZER": optimizer}
    assert train(scenes, tmp_path / "whole", changes) == 0
    signal_at(13, number)
    assert train(scenes, tmp_path / "stopped", changes) == 128 + number
    assert last_checkpoint(tmp_path / "stopped").training["trainer"]["done"][0] == 13
    # The folder alone is enough, and so is the same command.
    words = ["train", "--output", str(tmp_path / "stopped"), "--resume"]
    assert (main(words) if optimizer == "SGD" else train(scenes, tmp_path / "stopped", changes, ["--resume"])) == 0
    assert_same_run(tmp_path / "whole", tmp_path / "stopped")
    assert "has changed" not in capsys.readouterr().err


def test_resuming_spends_what_is_left_of_the_time(scenes, tmp_path, signal_at):
    signal_at(3)
    signal_at(5)
    assert train(scenes, tmp_path, {"SOLVER.MAX_ITER": None}, ["--minutes", "30"]) == 143
    before = last_checkpoint(tmp_path).training["trainer"]["done"][2]
    assert main(["train", "--output", str(tmp_path), "--resume"]) == 143
    state = last_checkpoint(tmp_path).training
    assert state["config"]["SOLVER.MINUTES"] == 30
    assert state["trainer"]["done"][0] == 5 and state["trainer"]["done"][2] > before


@pytest.mark.slow
def test_resuming_names_what_has_changed_and_can_extend_a_run(scenes, tmp_path, capsys):
    assert train(scenes, tmp_path, {"SEED": -1}) == 0
    assert train(scenes, tmp_path, {"SEED": -1}, ["--resume"]) == 0
    assert "has changed" not in capsys.readouterr().err
    assert train(scenes, tmp_path, {"SOLVER.MAX_ITER": 6}, ["--resume"]) == 0
    assert "SOLVER.MAX_ITER has changed from 4 to 6" in capsys.readouterr().err
    assert last_checkpoint(tmp_path).training["trainer"]["done"][0] == 6
    assert train(scenes, tmp_path, {"SOLVER.OPTIMIZER": "SGD"}, ["--resume"]) == 2
    assert "SOLVER.OPTIMIZER cannot change" in capsys.readouterr().err
    assert train(scenes, tmp_path, flags=["--resume", "--config-file", "HSD-S"]) == 2
    assert "a run of HSD-N, not HSD-S" in capsys.readouterr().err


def test_a_slow_first_step_costs_no_training_time(scenes, tmp_path):
    assert train(scenes, tmp_path, {"SOLVER.MAX_ITER": 1}) == 0
    assert last_checkpoint(tmp_path).training["trainer"]["done"] == (1, 4, 0)


def test_checkpoints_come_by_time_and_old_ones_go(scenes, tmp_path):
    assert train(scenes, tmp_path, {"SOLVER.CHECKPOINT_MINUTES": 1e-9, "SOLVER.MAX_ITER": 5}) == 0
    assert sorted(path.name for path in tmp_path.glob("model_0*")) == ["model_0000003.pth", "model_0000004.pth"]


@pytest.mark.slow
@pytest.mark.parametrize("damage", [lambda whole: whole[:1000], lambda whole: whole[:9000] + bytes(999) + whole[9999:]])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(damage, scenes, tmp_path, signal_at, monkeypatch, capsys):
    changes, folder = STATEFUL | {"SOLVER.CHECKPOINT_PERIOD": 4}, tmp_path / "damaged"
    assert train(scenes, tmp_path / "whole", changes) == 0
    signal_at(10)
    assert train(scenes, folder, changes) == 143
    monkeypatch.undo()
    for name in ("model_0000009.pth", "metrics.json"):
        (folder / name).write_bytes(damage((folder / name).read_bytes()))
    assert train(scenes, folder, changes, ["--resume"]) == 0
    log = capsys.readouterr().err
    assert "model_0000009.pth is" in log and "Resuming from" in log and "model_0000007.pth" in log
    assert_same_run(tmp_path / "whole", folder)


def test_a_run_with_no_whole_checkpoint_is_not_started_afresh(scenes, tmp_path, capsys):
    assert train(scenes, tmp_path) == 0
    (tmp_path / "model_0000003.pth").write_bytes(b"")
    assert train(scenes, tmp_path, flags=["--resume"]) == 2
    assert "no whole checkpoint" in capsys.readouterr().err


def test_a_validation_picture_that_goes_in_mid_run_counts_as_missed(scenes, tmp_path, monkeypatch, capsys):
    data = shutil.copytree(scenes, tmp_path / "data")
    lost = min((data / "val").glob("*.jpg"))
    monkeypatch.setattr(Trainer, "before_step", lambda _: lost.unlink(missing_ok=True))
    assert train(data, tmp_path / "run") == 0
    assert f"1 of 10 images are missing or cannot be decoded ({lost.name!r})" in capsys.readouterr().err
    assert (tmp_path / "run/model_final.pth").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("processes", "everyone"), [(1, True), (2, True), (2, False)])
def test_sigterm_saves_whichever_processes_it_reaches(processes, everyone, scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    changes = {"SOLVER.MAX_ITER": 10**6, "DATALOADER.NUM_WORKERS": 2}
    with start(train_words(scenes, tmp_path, changes, ["--num-gpus", str(processes)])) as process:
        wait_for(process, "step 1 ")
        first = psutil.Process(process.pid)
        for each in [*first.children(recursive=True) * everyone, first]:
            each.terminate()
        # Whatever outlives the first process is killed by Slurm and systemd.
        assert process.wait(timeout=60) == 143 and last_checkpoint(tmp_path).training
        assert "Traceback" not in process.stderr.read()


def test_a_run_is_never_overwritten(run, scenes, capsys):
    before = {path: path.read_bytes() for path in run.iterdir()}
    assert train(scenes, run) == 2
    assert "--resume" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in run.iterdir()}


@pytest.mark.slow
def test_a_full_disk_leaves_the_last_checkpoint_good(scenes, tmp_path, monkeypatch, capsys):
    def fsync(descriptor):
        if (tmp_path / "last_checkpoint").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert train(scenes, tmp_path, {"SOLVER.CHECKPOINT_PERIOD": 2}) == 2
    assert "No space left on device" in capsys.readouterr().err
    assert last_checkpoint(tmp_path).training["trainer"]["done"][0] == 2 and not list(tmp_path.glob(".*partial"))
    assert train(scenes, tmp_path, flags=["--resume"]) == 0


@pytest.mark.slow
def test_two_runs_cannot_share_a_folder_and_ctrl_c_reaches_only_the_trainer(scenes, tmp_path, capsys):
    changes = {"SOLVER.MAX_ITER": 10**6, "DATALOADER.NUM_WORKERS": 2}
    with start(train_words(scenes, tmp_path, changes), process_group=0) as process:
        try:
            wait_for(process, "step 1 ")
            assert train(scenes, tmp_path, flags=["--resume"]) == 2
        finally:
            os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert "Another run is using" in capsys.readouterr().err
    assert process.returncode == 130 and last_checkpoint(tmp_path).training


@pytest.mark.slow
def test_loader_workers_do_not_outlive_a_killed_run(scenes, tmp_path):
    with start(train_words(scenes, tmp_path, {"SOLVER.MAX_ITER": 10**6, "DATALOADER.NUM_WORKERS": 2})) as process:
        wait_for(process, "step 1 ")
        process.kill()
        process.communicate(timeout=60)  # the log stays open for as long as any worker lives


@pytest.mark.slow
def test_ten_kills_lose_nothing(scenes, tmp_path):
    changes = STATEFUL | {"SOLVER.MAX_ITER": 150, "SOLVER.CHECKPOINT_PERIOD": 1, "TEST.EVAL_PERIOD": 25}
    folder, moments, torn_saves = tmp_path / "killed", random.Random(0), 0
    for attempt in range(10):
        with start(train_words(scenes, folder, changes, ["--resume"])) as process:
            wait_for(process, "Training on")
            time.sleep(moments.uniform(0, 0.25))
            while attempt % 2 and process.poll() is None and not any(folder.glob(".model*partial")):
                pass
            process.kill()
        torn_saves += any(folder.glob(".model*partial"))
    assert torn_saves >= 1
    assert train(scenes, folder, changes, ["--resume"]) == 0
    assert train(scenes, tmp_path / "whole", changes | {"SOLVER.CHECKPOINT_PERIOD": 1000}) == 0
    assert_same_run(tmp_path / "whole", folder)
    steps = [json.loads(line)["iteration"] for line in (folder / "metrics.json").read_text().splitlines()]
    assert steps == sorted(set(steps)) and not list(folder.glob(".*partial"))


@pytest.mark.slow
def test_a_run_resumes_with_the_split_that_it_began_with(scenes, tmp_path):
    def validation():
        plan = Trainer(load_config("HSD-N", options({"DATASETS.FOLDER": data, "OUTPUT_DIR": tmp_path / "run"}))).plan
        return {record.name for record in plan.dataset.splits["val"]}

    data = shutil.copytree(scenes / "train", tmp_path / "data")
    late = [path.rename(tmp_path / path.name) for path in sorted(data.glob("*.jpg"))[50:]]
    first = validation()
    assert train(data, tmp_path / "run") == 0
    for path in late:
        path.rename(data / path.name)
    assert validation() == first != {record.name for record in load_dataset(data).splits["val"]}
