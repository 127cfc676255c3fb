"""Two real gloo processes on loopback against one."""

import socket
import subprocess
import sys

import pytest
import torch

from hsd.cli import main
from hsd.inference.model_file import read_model_file
from tiny import start, train, train_words

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def one_plain_step(model):
    """After it, SGD's momentum is the gradient."""
    return {
        "MODEL.WEIGHTS": model,
        "MODEL.HSD.BACKBONE_DROPOUT": 0,  # each process draws its own, as it does noise
        "MODEL.HSD.BOX_NOISE": 0,
        "SOLVER.MAX_ITER": 1,
        "SOLVER.OPTIMIZER": "SGD",
        "SOLVER.WEIGHT_DECAY": 0,
        "SOLVER.CLIP_GRADIENTS.ENABLED": False,
        "SOLVER.FREEZE_NORM": True,
        "SOLVER.AMP.ENABLED": False,
        "TEST.PRECISION": "float32",
    }


@pytest.mark.parametrize("launcher", ["flags", "machines", "torchrun"])
def test_two_processes_give_the_gradients_and_figures_of_one(launcher, model, scenes, tmp_path):
    def words(*flags):
        return train_words(scenes, tmp_path / "two", one_plain_step(model), flags)

    if launcher == "flags":
        processes = [start(words("--num-gpus", "2"))]
    elif launcher == "machines":
        flags = ["--num-machines", "2", "--dist-url", f"tcp://127.0.0.1:{free_port()}"]
        processes = [start(words(*flags, "--machine-rank", rank)) for rank in "01"]
    else:
        torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
        command = [sys.executable, *torchrun, f"--master-port={free_port()}", "-m", "hsd", *words()]
        processes = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True)]
    log = "".join(process.communicate(timeout=300)[1] for process in processes)
    assert not any(process.returncode for process in processes), log
    assert log.count("validation after step 1") == 1

    assert train(scenes, tmp_path / "one", one_plain_step(model)) == 0
    one, two = (read_model_file(tmp_path / name / "model_0000000.pth").training["trainer"] for name in ("one", "two"))
    assert all(state["momentum_buffer"].any() for state in list(one["optimizer"].values())[:5])
    torch.testing.assert_close(two["optimizer"], one["optimizer"], atol=1e-4, rtol=1e-3)
    one, two = (read_model_file(tmp_path / name / "model_final.pth").score for name in ("one", "two"))
    assert one > 5 and two == pytest.approx(one, abs=1e-3)


def test_two_processes_evaluate_as_one_does(model, scenes, capfd):
    words = ["train", "--eval-only", "--data", str(scenes), "MODEL.WEIGHTS", str(model), "MODEL.DEVICE", "cpu"]
    words += ["TEST.PRECISION", "float32"]
    assert main(words) == 0
    alone = capfd.readouterr().out
    assert main([words[0], "--num-gpus", "2", *words[1:]]) == 0
    assert "AP50" in alone and capfd.readouterr().out.endswith(alone)  # gloo prints its greetings first


def test_a_mistake_ends_every_process_without_a_traceback(scenes, tmp_path):
    process = start(train_words(scenes, tmp_path, {"SOLVER.IMS_PER_BATCH": 3}, ["--num-gpus", "2"]))
    log = process.communicate(timeout=300)[1]
    assert process.returncode == 2 and "cannot share equally" in log and "Traceback" not in log
