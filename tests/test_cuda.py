"""What a GPU needs of the code. The meta device checks some of it anywhere; the rest skips without a GPU."""

import contextlib

import numpy as np
import pytest
import torch

import hsd
from hsd.engine.meta_arch import build_network
from hsd.engine.settings import load_settings
from hsd.engine.specs import build_criterion
from hsd.modeling import Targets, detection_losses
from tiny import options, train

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("loss", ["aligned", "multibox"])
@pytest.mark.parametrize("release", [False, True])
def test_the_network_and_the_loss_never_wait_for_the_host(device, loss, release, monkeypatch):
    """A meta tensor has no values, so reading one, or a shape that depends on one, raises."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())  # it refuses the meta device
    cfg = load_settings("HSD-N", options({"MODEL.HSD.LOSS": loss, "MODEL.HSD.RELEASE_SAMPLING": release})).cfg
    network, images = build_network(cfg).to(device), torch.rand(2, 3, 96, 128, device=device)
    targets = Targets.pad([torch.tensor([[5.0, 5, 40, 50]])] * 2, [torch.tensor([1])] * 2, torch.device(device))

    def step():
        sum(detection_losses(network(images, skip_rejected=True), targets, build_criterion(cfg)).values()).backward()

    step()
    assert all(parameter.grad.device.type == device for parameter in network.head.parameters())
    if device == "cuda":
        torch.cuda.set_sync_debug_mode("error")
        try:
            step()
        finally:
            torch.cuda.set_sync_debug_mode("default")


def test_graphs_are_refused_on_a_cpu(model):
    with pytest.raises(hsd.UserError, match="needs a GPU"):
        hsd.load(model, device="cpu", runtime="cuda-graph")


@needs_gpu
@pytest.mark.parametrize("runtime", ["auto", "cuda-graph"])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.01), ("half", 0.05)])
def test_a_gpu_finds_what_a_cpu_does(model, pictures, runtime, precision, tolerance):
    on_cpu, on_gpu = hsd.load(model, "float32", device="cpu"), hsd.load(model, precision, runtime=runtime)
    for batch in (pictures[:1], pictures[1:2], pictures):
        for ours, theirs in zip(on_cpu(batch, 0), on_gpu(batch, 0), strict=True):
            np.testing.assert_allclose(theirs.scores[0], ours.scores[0], atol=tolerance)


@needs_gpu
@pytest.mark.parametrize("backend", ["auto", "weight_first"])
def test_a_gpu_trains(scenes, tmp_path, backend):
    assert train(scenes, tmp_path, {"MODEL.DEVICE": "cuda", "MODEL.HSD.DEFORM_BACKEND": backend}) == 0
