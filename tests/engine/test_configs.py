"""Every shipped config, and how configs are read."""

import itertools

import numpy as np
import pytest
import torch
from detectron2.config import CfgNode, get_cfg
from detectron2.modeling import build_model
from detectron2.structures import Boxes, Instances

import hsd
import kernel_stand_in
from hsd.cli.train import argument_parser, setup
from hsd.engine.config import load_config, read_architecture
from hsd.engine.config.files import SHIPPED, flatten
from hsd.engine.meta_arch import build_network
from hsd.inference.export import export
from hsd.inference.model_file import ModelFile
from tiny import CONFIGS, train

# An export takes a quarter of a minute. With HSD-N, which other tests export, these have every kind of layer.
EXPORTED = ["HSD-LTD-VGG16-320", "SSD-VGG16-300", "LTD-MobileNet-300", "released/HSD-R101-512"]


def objects_on_every_level(network):
    starts = itertools.accumulate([0, *network.head.level_anchors[:-1]])
    boxes = network.anchors[list(starts)] + torch.tensor([1.0, 0, 2, 1])
    image = torch.rand(3, *network.architecture.input_size) * 255
    classes = torch.zeros(len(boxes), dtype=torch.int64)
    return [{"image": image, "instances": Instances(image.shape[1:], gt_boxes=Boxes(boxes), gt_classes=classes)}]


def one_of_each_network():
    """Configs that differ only in their data, schedule or thresholds have the same layers."""
    names = {}
    for name in sorted(CONFIGS, key=lambda name: name not in EXPORTED):
        model = read_architecture(load_config(name))
        layers = model.backbone, model.top_down, model.lateral, model.enhance, model.head, model.loss.classify_regressed
        names.setdefault(repr(layers), name)
    return list(names.values())


@pytest.mark.slow
@pytest.mark.parametrize("name", one_of_each_network())
def test_every_network_builds_trains_saves_loads_predicts_and_exports(name, tmp_path):
    torch.manual_seed(0)
    cfg = load_config(name, ["MODEL.HSD.TRUNK.PRETRAINED", False, "MODEL.DEVICE", "cpu"])
    cfg.MODEL.HSD.CLASS_NAMES = [f"class {index}" for index in range(cfg.MODEL.HSD.NUM_CLASSES)]
    if not cfg.MODEL.ANCHOR_GENERATOR.STEPS:  # SSD's unpadded levels need their own size
        cfg.INPUT.SIZE = [128, 192]
    if cfg.MODEL.HSD.LOSS == "aligned":  # it starts out expecting background everywhere
        cfg.MODEL.HSD.SCORE_THRESH_TEST = cfg.MODEL.HSD.REJECT_THRESHOLD = 0.0
    model = build_model(cfg)
    waiting = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    optimizer = torch.optim.SGD(waiting.values(), lr=1e-4)
    # A layer behind one that starts at zero gets its first gradient a step later.
    for _ in range(4):
        optimizer.zero_grad()
        sum(model(objects_on_every_level(model.network)).values()).backward()
        optimizer.step()
        waiting = {name: parameter for name, parameter in waiting.items() if not parameter.grad.any()}
        if not waiting:
            break
    assert not list(waiting)

    stored = ModelFile(model.network.architecture, model.network.state_dict())
    stored.save(tmp_path / "model.pth")
    image = np.random.default_rng(0).integers(0, 256, (90, 130, 3), np.uint8)
    found = hsd.load(tmp_path / "model.pth", "float32", device="cpu")(image, threshold=0)
    assert len(found) and np.isfinite(found.boxes).all() and (found.boxes <= [130, 90, 130, 90]).all()
    (tmp_path / "model.pth").unlink()
    if name in EXPORTED:
        export(stored, tmp_path / "model.onnx")  # which compares the file's boxes with the model's
        (tmp_path / "model.onnx").unlink()


@pytest.mark.slow
@pytest.mark.parametrize("name", CONFIGS)
def test_every_configs_training_step_suits_detectron2s_kernel(name, monkeypatch):
    calls = kernel_stand_in.install(monkeypatch)
    words = ["MODEL.HSD.TRUNK.PRETRAINED", False, "MODEL.DEVICE", "cpu", "MODEL.HSD.DEFORM_BACKEND", "detectron2"]
    cfg = load_config(name, [*words, "MODEL.BACKBONE.FREEZE_AT", 5])
    if not cfg.MODEL.ANCHOR_GENERATOR.STEPS:
        cfg.INPUT.SIZE = [64, 128]
    model = build_model(cfg)
    # A processor without bfloat16 takes minutes to emulate it for the large networks.
    with torch.autocast("cpu", torch.bfloat16, enabled=name == "HSD-N"):
        losses = model(objects_on_every_level(model.network) * 2)
    total = sum(losses.values())
    torch.autograd.grad(total, list(model.network.head.parameters()))
    assert total.isfinite() and bool(calls) == bool(cfg.MODEL.HSD.OFFSET_CONVS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "count"),
    [("SSD-VGG16-300", 8732), ("SSD-VGG16-512", 24564), ("HSD-VGG16-320", 6375), ("HSD-VGG16-512", 16320)],
)
def test_anchor_counts(name, count):
    assert len(build_network(load_config(name)).anchors) == count


@pytest.mark.parametrize("name", CONFIGS)
def test_detectron2_reads_a_config_as_we_do(name):
    cfg = get_cfg()
    hsd.add_hsd_config(cfg)
    CfgNode.merge_from_file(cfg, str(SHIPPED / f"{name}.yaml"))
    assert flatten(cfg) | {"MODEL.HSD.RECIPE": name} == flatten(load_config(name)) and not load_config(name).given()


def test_the_default_follows_the_device(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    for options, name in (([], "HSD-M"), (["MODEL.DEVICE", "cpu"], "HSD-N")):
        assert name == setup(argument_parser().parse_args(["--eval-only", *options])).MODEL.HSD.RECIPE


def test_values_are_taken_as_people_type_them(tmp_path):
    (tmp_path / "mine.yaml").write_bytes(b"\xef\xbb\xbf_BASE_: HSD-N\r\nSOLVER:\r\n  BASE_LR: 1\r\n  GAMMA: 1e-2\r\n")
    cfg = load_config(tmp_path / "mine.yaml", ["OUTPUT_DIR", "2024", "SOLVER.NESTEROV", "true"])
    keys = ["SOLVER.BASE_LR", "SOLVER.GAMMA", "OUTPUT_DIR", "SOLVER.NESTEROV"]
    assert cfg.given() == dict(zip(keys, [1.0, 0.01, "2024", True], strict=True))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("SEED: !!python/object/apply:os.mkdir [{marker}]", "plain YAML"),
        ("_BASE_: mine.yaml", "its own _BASE_"),
        ("a: &a [1, 2]\nb: &b [*a, *a]\nc: [*b, *b]", "alias"),
        ("[" * 5000, "plain YAML"),
        ("SOLVER:\n  MAX_ITERS: 5", "Did you mean SOLVER.MAX_ITER"),
        ("SOLVER:\n  MAX_ITER: many", "such as"),
        ("", "not a config"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_config_files_are_refused(text, cause, tmp_path):
    (tmp_path / "mine.yaml").write_text(text.format(marker=tmp_path / "executed"))
    with pytest.raises(hsd.UserError, match=cause) as refusal:
        load_config(tmp_path / "mine.yaml")
    assert "mine.yaml" in str(refusal.value) and not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("MODEL.HSD.NUM_CLASSES", 80, "the data has 5 classes"),
        ("MODEL.HSD.NUM_STAGES", 1, "FE.BEFORE_STAGE"),
        ("MODEL.HSD.NUM_STAGES", 3, "each of the 3 stages"),
        ("MODEL.HSD.LATERAL", "3x5 64", "cannot be built"),
        ("MODEL.HSD.PYRAMID_BLOCK", "3x3 8", "must keep the 64 channels"),
        ("MODEL.HSD.LTD.VARIANT", "d", "Choose from"),
        ("MODEL.HSD.TRUNK.NAME", "resnet19", "timm has no model"),
        ("MODEL.HSD.TRUNK.NAME", "hf-hub:someone/model", "timm has no model"),
        ("MODEL.HSD.TRUNK.STRIDES", [], "STRIDES"),
        ("MODEL.HSD.BOX_WEIGHTS", [[1, 1], [1, 1]], "BOX_WEIGHTS"),
        ("MODEL.ANCHOR_GENERATOR.SIZES", [[10], [20]], "each of the 3 levels"),
        ("MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS", [[0]], "positive numbers"),
        ("MODEL.PIXEL_MEAN", [1], "PIXEL_MEAN"),
        ("INPUT.SIZE", [8, 8], "INPUT.SIZE"),
        ("INPUT.ZOOM", [1], "ZOOM"),
        ("SOLVER.OPTIMIZER", "Lion", "Choose from"),
    ],
)
def test_what_cannot_be_built_is_refused(key, value, cause, scenes, tmp_path, capsys):
    assert train(scenes, tmp_path, {key: value}) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "config.yaml").exists()
