"""What a researcher does in any Detectron2 project."""

import json
import logging
import runpy
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import get_cfg
from detectron2.data import DatasetMapper, MetadataCatalog, build_detection_train_loader
from detectron2.data.datasets import register_coco_instances
from detectron2.engine import DefaultPredictor, DefaultTrainer, HookBase, default_setup
from detectron2.evaluation import COCOEvaluator
from detectron2.modeling import build_model
from detectron2.utils.visualizer import Visualizer
from fvcore.nn import FlopCountAnalysis
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.flop_counter import FlopCounterMode

import hsd
from hsd.cli import main
from hsd.data import load_dataset, read_image
from hsd.engine.config import load_config, read_architecture, unread
from hsd.engine.config.files import SHIPPED, flatten
from hsd.engine.config.keys import SETTINGS
from hsd.engine.training.loader import TrainingLoader
from hsd.inference.model_file import read_model_file
from hsd.modeling.backbones import build_backbone
from tiny import options, train, weights

ROOT = Path(__file__).parents[2]
RESNET_18 = {"MODEL.RESNETS.DEPTH": 18, "MODEL.RESNETS.RES2_OUT_CHANNELS": 64}


@pytest.fixture(scope="module")
def registered(scenes, tmp_path_factory):
    for split in ("train", "val"):
        labels = json.loads(next((scenes / split).glob("*.json")).read_text()) | {"info": {}}
        for label in labels["annotations"]:  # as `COCOEvaluator` needs them
            label.update(id=label["id"] + 1, iscrowd=0, area=label["bbox"][2] * label["bbox"][3])
        path = tmp_path_factory.mktemp("labels") / "labels.json"
        path.write_text(json.dumps(labels))
        register_coco_instances(f"scenes_{split}", {}, str(path), str(scenes / split))
    return {"DATASETS.TRAIN": ["scenes_train"], "DATASETS.TEST": ["scenes_val"], "DATALOADER.NUM_WORKERS": 0}


def configured(changes=None, name="HSD-N", tiny=True):
    cfg = get_cfg()
    hsd.add_hsd_config(cfg)
    cfg.merge_from_file(str(SHIPPED / f"{name}.yaml"))
    cfg.merge_from_list(options(changes) if tiny else [str(word) for pair in changes.items() for word in pair])
    return cfg


def fit(trainer_class, cfg, resume=False):
    trainer = trainer_class(cfg)
    trainer.resume_or_load(resume=resume)
    return trainer, trainer.train()


def assert_opens_everywhere(path, scenes, picture, name="HSD-N"):
    lenient = {"MODEL.WEIGHTS": path, "TEST.PRECISION": "float32", "MODEL.DEVICE": "cpu"}
    instances = DefaultPredictor(configured(lenient, name, tiny=False))(read_image(picture))["instances"]
    detector = hsd.load(path, "float32", device="cpu")
    assert len(instances) and detector.class_names == load_dataset(scenes).class_names
    np.testing.assert_allclose(instances.pred_boxes.tensor, detector(picture, 0).boxes, atol=1e-3)
    assert main(["train", "--eval-only", "--data", str(scenes), "MODEL.WEIGHTS", str(path)]) == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["HSD-N", "HSD-VGG16-320"])
def test_detectron2s_own_trainer_makes_a_model_file(name, registered, scenes, pictures, tmp_path):
    changes = registered | {"OUTPUT_DIR": tmp_path, "MODEL.HSD.SCORE_THRESH_TEST": 0, "SOLVER.STEPS": []}
    cfg = configured(changes | {"SOLVER.WARMUP_ITERS": 2, "SOLVER.BASE_LR": 1e-4, "DATASETS.TEST": []}, name)
    fit(DefaultTrainer, cfg)
    assert_opens_everywhere(tmp_path / "model_final.pth", scenes, pictures[0], name)
    cfg.SOLVER.MAX_ITER = 6
    assert fit(DefaultTrainer, cfg, resume=True)[0].start_iter == 4


def test_detectron2s_own_trainer_fine_tunes_to_other_classes(model, pictures, tmp_path):
    cfg = configured({"MODEL.WEIGHTS": model, "MODEL.HSD.CLASS_NAMES": ["star", "ring"], "INPUT.SIZE": [128, 128]})
    detector = build_model(cfg)
    DetectionCheckpointer(detector).load(str(model))
    name = "network.head.classes.weight"
    assert detector.state_dict()[name][0].equal(weights(model)[name][3])
    with pytest.raises(hsd.UserError, match="not trained on the classes"):
        DefaultPredictor(cfg)(read_image(pictures[0]))


@pytest.mark.slow
def test_a_subclass_replaces_every_part(registered, model, tmp_path):
    seen = []

    class Note(HookBase):
        def after_step(self):
            seen.append((self.trainer.iter, self.trainer.max_iter, self.trainer.optimizer.param_groups[0]["lr"]))

        def state_dict(self):
            return {"count": np.int64(len(seen))}

        def load_state_dict(self, state):
            assert state == {"count": 2}

    class Mine(hsd.Trainer):
        build_optimizer = DefaultTrainer.build_optimizer

        @classmethod
        def build_lr_scheduler(cls, cfg, optimizer):
            return torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)

        @classmethod
        def build_train_loader(cls, cfg):
            return build_detection_train_loader(cfg, mapper=DatasetMapper(cfg, is_train=True))

        @classmethod
        def build_evaluator(cls, cfg, name):
            return COCOEvaluator(name, output_dir=cfg.OUTPUT_DIR)

        def build_hooks(self):
            return [Note(), *super().build_hooks()]

    changes = {"OUTPUT_DIR": tmp_path, "MODEL.WEIGHTS": model, "SOLVER.BASE_LR": 1e-5, "INPUT.CROP.ENABLED": True}
    cfg = configured(registered | changes | {"SOLVER.MAX_ITER": 2})
    trainer, results = fit(Mine, cfg)
    assert isinstance(trainer.optimizer, torch.optim.SGD) and results["bbox"]["AP-disc"] > 5
    with pytest.raises(hsd.UserError, match="already holds a run"):
        fit(Mine, cfg)
    cfg.SOLVER.MAX_ITER = 3
    fit(Mine, cfg, resume=True)
    assert seen == [(0, 2, 5e-6), (1, 2, 2.5e-6), (2, 3, 1.25e-6)]
    assert hsd.eval_only(cfg, resume=True, trainer=Mine)["bbox"]["AP-disc"] > 5


@pytest.mark.slow
def test_the_class_gives_what_the_command_gives(scenes, tmp_path, monkeypatch):
    assert train(scenes, tmp_path / "command") == 0
    monkeypatch.setattr(logging.getLogger("hsd"), "handlers", [])
    monkeypatch.setattr("detectron2.engine.defaults.collect_env_info", str)
    cfg = configured({"DATASETS.FOLDER": scenes, "OUTPUT_DIR": tmp_path / "class"})
    default_setup(cfg, Namespace())
    trainer, results = fit(hsd.Trainer, cfg)
    torch.testing.assert_close(
        *(weights(tmp_path / name / "model_final.pth") for name in ("command", "class")), atol=0, rtol=0
    )
    assert not logging.getLogger("hsd").handlers and "Classes: 5" in (tmp_path / "class/log.txt").read_text()
    assert results["bbox"]["AP"] == read_model_file(tmp_path / "class/model_final.pth").score
    # A folder is a registered data set too.
    assert len(next(iter(build_detection_train_loader(trainer.cfg)))) == 4


def test_test_gives_the_runs_figure(run, model):
    cfg = load_config(run / "config.yaml", ["MODEL.WEIGHTS", str(model)])
    results = hsd.Trainer.test(cfg, hsd.Trainer.build_model(cfg))
    assert results["bbox"]["AP"] == pytest.approx(read_model_file(model).score, abs=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("builder", ["build_resnet_backbone", "build_resnet_fpn_backbone"])
def test_detectron2s_backbones_are_used(builder, scenes, pictures, tmp_path):
    changes = RESNET_18 | {"MODEL.BACKBONE.NAME": builder, "MODEL.HSD.SCORE_THRESH_TEST": 0, "SOLVER.MAX_ITER": 1}
    assert train(scenes, tmp_path, changes | {"MODEL.BACKBONE.FREEZE_AT": 2}) == 0
    names = " ".join(weights(tmp_path / "model_final.pth"))
    assert "res5.1.conv2.weight" in names and ("fpn_lateral3" in names) == ("fpn" in builder)
    assert_opens_everywhere(tmp_path / "model_final.pth", scenes, pictures[0])


@pytest.mark.parametrize("changes", [RESNET_18, {"MODEL.RESNETS.NORM": "FrozenBN"}])
@torch.no_grad()
def test_detectron2s_resnet_starts_as_the_imagenet_one(changes, monkeypatch):
    cfg = configured(changes | {"MODEL.BACKBONE.NAME": "build_resnet_backbone"})
    imagenet = timm.create_model(f"resnet{cfg.MODEL.RESNETS.DEPTH}", features_only=True, zero_init_last=False).eval()
    monkeypatch.setattr("hsd.modeling.backbones.registered.create_timm_model", lambda *_, **__: imagenet)
    ours, bgr = build_backbone(read_architecture(cfg), pretrained=True).eval(), torch.randn(1, 3, 64, 64)
    torch.testing.assert_close(ours(bgr), imagenet(bgr.flip(1))[2:], atol=1e-2, rtol=1e-3)


def test_the_example_adds_a_backbone_a_loss_and_a_hook(scenes, pictures, tmp_path):
    example = runpy.run_path(str(ROOT / "projects/HSD/examples/extend.py"))
    words = ["--data", str(scenes), "--output", str(tmp_path), *options(), "MODEL.PLAIN_WIDTH", "8"]
    assert example["launch"](example["main"], example["argument_parser"]().parse_args(words)) == 0
    assert {"loss_correction", "weight_norm"} <= json.loads((tmp_path / "metrics.json").read_text()).keys()
    assert hsd.load(tmp_path / "model_final.pth").runner.network.body.backbone.model.width == 8


@pytest.mark.parametrize(
    ("key", "value", "advice"),
    [
        ("INPUT.CROP.ENABLED", True, "INPUT.AUGMENTATION"),
        ("INPUT.MIN_SIZE_TRAIN", [640], "INPUT.SIZE"),
        ("INPUT.MIN_SIZE_TEST", 640, "INPUT.SIZE"),
        ("TEST.AUG.ENABLED", True, "INPUT.TILE"),
        ("MODEL.ROI_HEADS.NUM_CLASSES", 5, "MODEL.HSD.NUM_CLASSES"),
        ("MODEL.RETINANET.SCORE_THRESH_TEST", 0.5, "MODEL.HSD.SCORE_THRESH_TEST"),
        ("MODEL.RESNETS.DEPTH", 101, "MODEL.BACKBONE.NAME"),
        ("MODEL.BACKBONE.NAME", "build_mine", "BACKBONE_REGISTRY"),
        ("DATALOADER.SAMPLER_TRAIN", "RandomSubsetTrainingSampler", "RepeatFactorTrainingSampler"),
        ("TEST.PRECISE_BN.ENABLED", True, "SOLVER.FREEZE_NORM"),
        ("SOLVER.NUM_DECAYS", 2, "SOLVER.STEPS"),
    ],
)
def test_a_key_without_effect_is_refused_with_the_one_that_does_the_job(key, value, advice, scenes, tmp_path, capsys):
    assert train(scenes, tmp_path, {key: value, "MODEL.HSD.FIT_TO_DATA": False}) == 2
    message = capsys.readouterr().err.splitlines()[-1]
    assert key in message and advice in message and not list(tmp_path.iterdir())


def test_some_part_answers_for_every_key():
    read = {setting.key for setting in SETTINGS}
    prefixes = unread.MODEL_KEYS + unread.LOADER_KEYS + unread.SCHEDULER_KEYS + unread.TRAINER_KEYS
    assert [key for key in flatten(load_config()) if key not in read and not key.startswith(prefixes)] == [
        "GLOBAL.HACK"
    ]


def test_the_repeat_factor_sampler_shows_rare_classes_more_often(scenes):
    records = load_dataset(scenes).splits["train"]
    for place, record in enumerate(records):
        record.classes[:] = place < 4

    def rare_pictures_an_epoch(changes):
        samples = TrainingLoader(configured(changes), records).samples
        drawn = [samples.draw(number).path for number in range(samples.epoch_length)]
        assert len(set(drawn)) == len(records)
        return sum(path in [record.path for record in records[:4]] for path in drawn)

    sampler = {"DATALOADER.SAMPLER_TRAIN": "RepeatFactorTrainingSampler", "DATALOADER.REPEAT_THRESHOLD": 0.36}
    assert (rare_pictures_an_epoch({}), rare_pictures_an_epoch(sampler)) == (4, 12)  # sqrt(0.36 / 0.04) times


def test_a_shipped_config_predicts_with_the_files_classes_size_and_names(model, scenes, pictures):
    assert_opens_everywhere(model, scenes, pictures[0])
    changes = {"MODEL.WEIGHTS": model, "MODEL.HSD.SCORE_THRESH_TEST": 0.1}
    predictor, image = DefaultPredictor(configured(changes, tiny=False)), read_image(pictures[0])
    instances = predictor(image)["instances"].to("cpu")
    assert len(instances) and instances.scores.min() > 0.1
    drawing = Visualizer(image, predictor.metadata).draw_instance_predictions(instances)
    assert {text.get_text().split()[0] for text in drawing.ax.texts} == set(hsd.load(model)(image, 0.1).names)
    assert MetadataCatalog.get("coco_2017_val").thing_classes[0] == "person"
    with pytest.raises(hsd.UserError, match="does not fit"):
        DefaultPredictor(configured({"MODEL.WEIGHTS": model}, "HSD-S", tiny=False))


def test_tensorboard_shows_the_run(run):
    events = EventAccumulator(str(run)).Reload()
    assert events.Scalars("total_loss")[-1].step == 499
    assert events.Scalars("bbox/AP")[-1].value == pytest.approx(read_model_file(run / "model_final.pth").score)


@pytest.mark.parametrize("changes", [{}, {"MODEL.HSD.OFFSET_CONVS": 0}])
@pytest.mark.filterwarnings("ignore")
def test_fvcore_counts_the_flops_that_pytorch_counts(changes):
    model, image = build_model(configured(changes)).eval(), torch.zeros(3, 96, 128)
    with FlopCounterMode(display=False) as counter:
        model.network(image[None])
    counted = FlopCountAnalysis(model, ([{"image": image}],)).unsupported_ops_warnings(False).by_operator()
    assert 2 * (counted["conv"] + counted["matmul"]) == counter.get_total_flops()


def test_a_config_that_upstream_detectron2_wrote_loads(run, tmp_path):
    upstream = "FLOAT32_PRECISION: ''\nDATALOADER: {REPEAT_SQRT: true}\nSOLVER: {BASE_LR_END: 0.0, NUM_DECAYS: 3, "
    upstream += "RESCALE_INTERVAL: false}\nMODEL: {ROI_BOX_HEAD: {USE_FED_LOSS: false, USE_SIGMOID_CE: false, "
    upstream += "FED_LOSS_FREQ_WEIGHT_POWER: 0.5, FED_LOSS_NUM_CLASSES: 50}}\n"
    (tmp_path / "config.yaml").write_text(f"_BASE_: {run / 'config.yaml'}\n{upstream}")
    assert load_config(tmp_path / "config.yaml") == load_config(run / "config.yaml")
