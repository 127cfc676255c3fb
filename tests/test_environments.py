"""HSD beside other people's PyTorch, Detectron2 and network."""

import os
import socket
import subprocess
import sys
from importlib.metadata import requires

import pytest
import safetensors.torch
import timm
import torch

from hsd.modeling.architecture import BackboneSettings
from hsd.modeling.backbones.imagenet import build_timm_backbone


def python(program, **keywords):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, **keywords)


def test_pip_has_no_reason_to_replace_pytorch():
    assert sorted(line for line in requires("hsd") if line.startswith("torch")) == ["torch", "torchvision"]


def test_an_old_pytorch_is_named(model):
    result = python(f"""
import sys, torch
torch.__version__ = type(torch.__version__)("2.9.1")
from hsd.cli import main
sys.exit(main(["benchmark", "--model", {str(model)!r}]))
""")
    assert result.returncode == 2 and "2.10 or later" in result.stderr and "2.9.1" in result.stderr


@pytest.mark.slow
def test_a_detectron2_for_another_pytorch_is_named_and_evaluation_does_without_it(model, scenes, tmp_path):
    (tmp_path / "detectron2").mkdir()
    (tmp_path / "detectron2/__init__.py").touch()
    (tmp_path / "detectron2/_C.py").write_text("raise ImportError('undefined symbol: _ZN3c1021throwNull')")
    program = f"""
from hsd.cli import main
print(main(["train", "--data", {str(scenes)!r}]), main(["eval", "--data", {str(scenes)!r}, "--model", {str(model)!r}]))
"""
    result = python(program, cwd=tmp_path)
    assert result.stdout.endswith("2 0\n") and f"PyTorch {torch.__version__}" in result.stderr


@pytest.mark.slow
@pytest.mark.detectron2
def test_detectron2_imports_without_torchscript():
    result = python("import torch, torchvision; vars(torch.jit).pop('script', 0); import hsd, detectron2.engine")
    assert result.returncode == 0, result.stderr


def test_a_folder_called_hsd_does_not_hide_the_package(tmp_path):
    (tmp_path / "hsd").mkdir()
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    assert python("import hsd.configs; hsd.UserError", cwd=tmp_path, env=environment).returncode == 0


def test_weights_that_are_cached_need_no_network(tmp_path, monkeypatch):
    name, commit = "test_resnet.r160_in1k", "0" * 40
    repository = tmp_path / f"models--timm--{name}"
    for folder in ("refs", f"snapshots/{commit}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    weights = timm.create_model(name).state_dict()
    safetensors.torch.save_file(weights, repository / "snapshots" / commit / "model.safetensors")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    asked = []

    def refuse(*address, **_):
        asked.append(address)
        raise OSError("no network in this test")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    backbone = build_timm_backbone(BackboneSettings(name=name, strides=[8, 16, 32]), [64, 64], pretrained=True)
    assert not asked and backbone.model.layer1[0].conv1.weight.equal(weights["layer1.0.conv1.weight"])
