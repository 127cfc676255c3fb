"""The shipped weights, and how a stored model is fitted to other classes."""

import pytest
import timm
import torch
from detectron2.modeling import build_model

import hsd
from hsd.data import load_split
from hsd.engine.config import load_config
from hsd.engine.weights import COCO_MODEL
from hsd.evaluation import evaluate
from hsd.inference.model_file import ModelFile, read_model_file
from tiny import options, train, weights


@pytest.fixture
def offline(monkeypatch):
    create = timm.create_model

    def refusing(name, pretrained=False, **keywords):
        assert not pretrained, "a download"
        return create(name, **keywords)

    monkeypatch.setattr(timm, "create_model", refusing)


def started(*words):
    model = build_model(load_config("HSD-N", ["MODEL.DEVICE", "cpu", *words]))
    model.ensure_weights()
    return model.network.eval()


def test_the_shipped_model_is_small_and_finds_objects_in_photos_that_it_has_not_seen(shared):
    assert COCO_MODEL.stat().st_size < 8e6
    dataset = load_split(shared / "data/coco100")
    assert evaluate(dataset, "val", hsd.load().detect_records(dataset.splits["val"])).metrics["AP50"] > 25


@torch.no_grad()
def test_any_classes_get_its_objectness_and_those_that_it_names_get_its_vectors(offline):
    coco, image = read_model_file(COCO_MODEL).build_network(), 255 * torch.rand(1, 3, 320, 320)
    network = started("MODEL.HSD.CLASS_NAMES", ["heron", "Traffic_light", "dog"])
    theirs, ours = (own(image)[-1].logits for own in (coco, network))
    torch.testing.assert_close(ours.softmax(dim=-1)[..., 0], theirs.softmax(dim=-1)[..., 0])
    light, dog = (1 + coco.architecture.names.index(name) for name in ("traffic light", "dog"))
    torch.testing.assert_close(ours[..., 2] - ours[..., 3], theirs[..., light] - theirs[..., dog], atol=1e-3, rtol=0)


@torch.no_grad()
def test_with_plain_classifiers_new_classes_share_the_probability_of_a_lone_one(tmp_path):
    def built(changes):
        return build_model(load_config("HSD-N", options({"MODEL.HSD.CLASS_EMBEDDING": 0} | changes))).network.eval()

    lone, image = built({"MODEL.HSD.CLASS_NAMES": ["thing"]}), 255 * torch.rand(1, 3, 96, 128)
    ModelFile(lone.architecture, lone.state_dict()).save(tmp_path / "lone.pth")
    network = built({"MODEL.WEIGHTS": tmp_path / "lone.pth", "MODEL.HSD.CLASS_NAMES": list("abcd")})
    theirs, ours = (own(image)[-1].logits.softmax(dim=-1) for own in (lone, network))
    torch.testing.assert_close(ours[..., 1:], theirs[..., 1:].expand(-1, -1, 4) / 4)


def test_another_head_gets_the_backbone_alone(offline):
    coco, own = read_model_file(COCO_MODEL).weights, started("MODEL.HSD.LATERAL", "1x1 32").state_dict()
    is_same = {name for name in own if own[name].ndim == 4 and own[name].equal(coco.get(name, torch.empty(0)).float())}
    assert is_same == {name for name in own if own[name].ndim == 4 and name.startswith("body.backbone.")}


@pytest.mark.parametrize("words", [["MODEL.HSD.COCO_WEIGHTS", False], ["MODEL.HSD.TRUNK.NAME", "resnet18"]])
def test_otherwise_imagenets_weights_are_fetched(words, offline):
    with pytest.raises(hsd.UserError, match="a download"):
        started(*words)


def test_a_default_run_downloads_nothing_and_its_class_vectors_learn_faster(offline, scenes, tmp_path):
    default = dict.fromkeys(["MODEL.HSD.TRUNK.NAME", "MODEL.HSD.TRUNK.PRETRAINED"])
    assert (
        train(scenes, tmp_path, default | {"SOLVER.MAX_ITER": 1, "SOLVER.WARMUP_ITERS": 0, "SOLVER.WEIGHT_DECAY": 0})
        == 0
    )
    old, new = weights(COCO_MODEL), weights(tmp_path / "model_final.pth")
    # Adam's first step moves a weight by its learning rate, and new classes start at zero.
    regressor = "network.head.stages.1.0.regress.weight"
    ratio = new["network.head.classes.weight"].abs().max() / (new[regressor] - old[regressor]).abs().max()
    assert ratio.item() == pytest.approx(10, rel=0.01)
    sizes = [read_model_file(path).architecture.anchors.sizes for path in (COCO_MODEL, tmp_path / "model_final.pth")]
    assert sizes[0] == sizes[1]


def test_with_plain_classifiers_a_new_class_starts_afresh_beside_several_known_ones(tmp_path):
    def built(seed, names, start=None):
        torch.manual_seed(seed)
        changes = {"MODEL.HSD.CLASS_EMBEDDING": 0, "MODEL.HSD.CLASS_NAMES": names, "MODEL.WEIGHTS": start}
        return build_model(load_config("HSD-N", options(changes))).network

    old = built(1, ["disc", "ring"])
    ModelFile(old.architecture, old.state_dict()).save(tmp_path / "old.pth")
    networks = old, built(0, ["star", "ring"]), built(0, ["star", "ring"], tmp_path / "old.pth")
    learnt, fresh, adapted = (network.head.last_classifiers()[0].weight for network in networks)
    assert adapted[1].equal(fresh[1]) and adapted[[0, 2]].equal(learnt[[0, 2]])


def test_a_checkpoint_that_differs_only_in_its_classifiers_is_loaded(model):
    cfg = load_config("HSD-N", options({"MODEL.WEIGHTS": model, "MODEL.HSD.CLASS_NAMES": ["star", "ring"]}))
    detector, name = build_model(cfg), "network.head.classes.bias"
    detector.load_state_dict(detector.state_dict() | {name: torch.ones(2)})
    assert detector.state_dict()[name].tolist() == [1, 1]
