"""What a GPU needs of the code. The meta device checks some of it anywhere; the rest skips without a GPU."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import hsd
from hsd.data import load_dataset
from hsd.engine.config import load_config
from hsd.engine.meta_arch import build_network
from hsd.engine.planning.schedule import choose_batch
from hsd.modeling import Targets, detection_losses
from hsd.modeling.head import Head
from hsd.ops.deform_conv import BACKENDS
from tiny import options, train

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class NoHostTensors(TorchDispatchMode):
    def __torch_dispatch__(self, operator, _types, arguments=(), keywords=None):
        tensors = [leaf for leaf in tree_leaves((arguments, keywords)) if isinstance(leaf, torch.Tensor)]
        assert not any(tensor.is_cpu and tensor.ndim for tensor in tensors), operator
        return operator(*arguments, **keywords or {})


@pytest.mark.slow
@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("loss", ["aligned", "multibox"])
@pytest.mark.parametrize("release", [False, True])
def test_the_network_and_the_loss_never_wait_for_the_host(device, loss, release, monkeypatch):
    """A meta tensor has no values, so reading one, or a shape that depends on one, raises."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())  # it refuses the meta device
    cfg = load_config("HSD-N", options({"MODEL.HSD.LOSS": loss, "MODEL.HSD.RELEASE_SAMPLING": release}))
    network, images = build_network(cfg).to(device), torch.rand(2, 3, 96, 128, device=device)
    targets = Targets.pad([torch.tensor([[5.0, 5, 40, 50]])] * 2, [torch.tensor([1])] * 2, torch.device(device))

    def step():
        network(images, only_detections=True)
        sum(detection_losses(network(images), targets, network.architecture.loss).values()).backward()

    step()
    assert all(parameter.grad.device.type == device for parameter in network.head.parameters())
    with monkeypatch.context() as patch, NoHostTensors():
        # These copy from the host without an operator that shows it.
        for owner, name in ((torch, "tensor"), (torch, "as_tensor"), (torch.Tensor, "new_tensor")):
            patch.setattr(owner, name, None)
        step()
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
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("half", 0.05)])
def test_a_gpu_finds_what_a_cpu_does(model, pictures, runtime, precision, tolerance):
    on_cpu, on_gpu = hsd.load(model, "float32", device="cpu"), hsd.load(model, precision, runtime=runtime)
    for batch in (pictures[:1], pictures[1:2], pictures):
        for ours, theirs in zip(on_cpu(batch, 0), on_gpu(batch, 0), strict=True):
            np.testing.assert_allclose(theirs.scores[0], ours.scores[0], atol=tolerance)


@needs_gpu
@pytest.mark.parametrize("runtime", ["auto", "cuda-graph"])
def test_threads_share_a_detector_on_a_gpu(model, pictures, runtime):
    detector = hsd.load(model, runtime=runtime)
    with ThreadPoolExecutor(3) as threads:
        together = list(threads.map(lambda path: detector(path, 0), pictures * 5))
    for path, found in zip(pictures * 5, together, strict=True):
        np.testing.assert_allclose(found.boxes, detector(path, 0).boxes, atol=0.01)


@needs_gpu
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_gpu_trains_with_several_anchors_a_cell(scenes, tmp_path, backend, capsys):
    changes = {"MODEL.HSD.DEFORM_BACKEND": backend, "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS": [[0.5, 1.0, 2.0]]}
    assert train(scenes, tmp_path, changes | {"MODEL.DEVICE": "cuda"}) == 0
    assert "PyTorch form" not in capsys.readouterr().err


def test_training_does_not_round_float32_to_tf32(scenes, tmp_path, monkeypatch):
    seen, forward = set(), Head.forward

    def watched(head, *arguments):
        if head.training:
            seen.add(torch.backends.cudnn.conv.fp32_precision)
        return forward(head, *arguments)

    monkeypatch.setattr(Head, "forward", watched)
    assert train(scenes, tmp_path) == 0
    assert seen == {"ieee"} and torch.backends.cudnn.conv.fp32_precision == "tf32"


@pytest.mark.parametrize(("free", "batch"), [(80e9, 32), (3e9, 5)])
def test_the_batch_is_sized_by_the_free_memory(free, batch, scenes, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _device=None: (int(free), int(80e9)))
    cfg = load_config("HSD-VGG16-320", ["DATASETS.FOLDER", str(scenes), "MODEL.DEVICE", "cuda"])
    assert choose_batch(cfg, load_dataset(scenes)) == {"SOLVER.IMS_PER_BATCH": batch}
