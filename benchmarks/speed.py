"""HSD-VGG16-320 with 80 classes, against a plain port and torchvision's SSD300, side by side.

python benchmarks/speed.py --data CHESS --keep DIR

The plain port is the same network with the same weights, on torchvision's deformable convolution, in plain float32.
A random first stage rejects nothing, so each layout's head is first trained briefly on the data.
"""

import argparse
import copy
import dataclasses
import itertools
import tempfile
from functools import partial
from pathlib import Path

import cv2
import torch
import torchvision
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode
from detectron2.utils.events import EventStorage
from tabulate import tabulate

import hsd
from hsd.cli import main as hsd_command
from hsd.data import load_dataset, read_image
from hsd.engine.config import load_config
from hsd.engine.training.clock import Clock
from hsd.engine.training.loader import TrainingLoader
from hsd.engine.training.step import Stepper
from hsd.hardware import choose_device
from hsd.inference.export import quantized
from hsd.inference.model_file import read_model_file
from hsd.inference.runtimes.exported import installed_runtimes
from hsd.inference.timing import time_side_by_side
from hsd.modeling.stage import Predictor
from hsd.ops.deform_conv import BACKENDS, cap_at_border

LAYOUTS = {"paper": "HSD-VGG16-320", "release": "released/HSD-VGG16-320"}
CLASSES = 80
BRIEF_TRAINING = """
DATASETS.TRAIN ['benchmark_train'] DATASETS.TEST ['benchmark_val'] INPUT.AUGMENTATION jitter MODEL.BACKBONE.FREEZE_AT 5
MODEL.PIXEL_MEAN [] MODEL.PIXEL_STD [] SOLVER.OPTIMIZER AdamW SOLVER.BASE_LR 0.001 SOLVER.IMS_PER_BATCH 2
SOLVER.LR_SCHEDULER_NAME WarmupLinearLR
"""


def register(dataset):
    """The data, with unused classes added."""
    for split in ("train", "val"):
        records = [
            {
                "file_name": record.path,
                "annotations": [
                    {"bbox": box, "bbox_mode": BoxMode.XYXY_ABS, "category_id": index}
                    for box, index in zip(record.boxes.tolist(), record.classes.tolist(), strict=True)
                ],
            }
            for record in dataset.splits[split]
        ]
        DatasetCatalog.register(f"benchmark_{split}", partial(list, records))
        unused = [f"unused {index}" for index in range(len(dataset.class_names), CLASSES)]
        MetadataCatalog.get(f"benchmark_{split}").thing_classes = dataset.class_names + unused


class TorchvisionPredictor(Predictor):
    def forward(self, features, offsets, wanted, readout=None):
        if offsets is None:
            return super().forward(features, offsets, wanted)
        offsets = cap_at_border(offsets) if self.release_sampling else offsets
        repeated = features.repeat(1, offsets.shape[1] // 18, 1, 1)
        return torchvision.ops.deform_conv2d(repeated, offsets, self.weight, self.bias, padding=1)


def make_plain(network):
    network.to(memory_format=torch.contiguous_format)
    network.body.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    for module in network.modules():
        if isinstance(module, Predictor):
            module.__class__ = TorchvisionPredictor
    return network


def prediction_rows(layout, path, dataset, image, rounds):
    model = read_model_file(path)
    device = choose_device()
    plain = make_plain(model.build_network()).to(device)
    pixels = torch.from_numpy(image).permute(2, 0, 1)
    size = torch.tensor([image.shape[:2]], device=device)
    ssd = torchvision.models.detection.ssd300_vgg16(
        weights_backbone=None, num_classes=CLASSES + 1, score_thresh=1
    ).eval()
    ssd.to(device)
    contenders = {
        "plain port": lambda: plain.detect(plain.warp(pixels[None]), size),
        # With random weights it would be timed on a flood of boxes, so it is spared NMS.
        "torchvision SSD300": lambda: ssd([pixels.to(device) / 255]),
    }
    keeps_all = copy.copy(model)
    head = dataclasses.replace(model.architecture.head, reject_threshold=-1.0)
    keeps_all.architecture = dataclasses.replace(model.architecture, head=head)
    keeps_all.save(path.with_name("keeps_all.pth"))
    for case, file in (("", path), (", all kept", path.with_name("keeps_all.pth"))):
        for name, precision in (("float32", "float32"), ("default", "auto")):
            contenders[name + case] = partial(hsd.load(file, precision), image)
    if device.type == "cuda":
        for precision, runtime, backend in itertools.product(("float32", "half"), ("auto", "cuda-graph"), BACKENDS[1:]):
            detector = hsd.load(path, precision, runtime=runtime)
            for module in detector.runner.network.modules():
                if isinstance(module, Predictor):
                    module.backend = backend
            contenders[f"{precision}, runtime {runtime}, sampling {backend}"] = partial(detector, image)
    # An exported graph computes every anchor, so it has no worse case. A few pictures calibrate well enough to time.
    exported = path.with_suffix(".onnx")
    exported.write_bytes(quantized(model, dataset.splits["train"][:8]))
    contenders["int8 export"] = partial(hsd.load(exported), image)
    hsd.load(path).export(exported)
    for runtime in installed_runtimes():
        contenders[f"export, {runtime}"] = partial(hsd.load(exported, runtime=runtime), image)

    with torch.no_grad():
        kept = plain(plain.warp(pixels[None]))[-1].kept.float().mean()
        times = time_side_by_side(contenders, rounds, calls=2)
    label = f"{layout}, keeps {kept:.0%}"
    return [[label, name, ms, times["plain port"] / ms, times["torchvision SSD300"] / ms] for name, ms in times.items()]


def training_rows(path, dataset, batch, rounds):
    steps = {}
    for name in ("plain port", "default", *["detectron2"] * torch.cuda.is_available()):
        options = ["SOLVER.IMS_PER_BATCH", batch, "DATALOADER.NUM_WORKERS", 0, "MODEL.WEIGHTS", str(path)]
        cfg = load_config(LAYOUTS["paper"], [*options, "SOLVER.BASE_LR", 0])
        cfg.SOLVER.AMP.AUTO = name != "plain port"
        cfg.MODEL.HSD.DEFORM_BACKEND = name if name in BACKENDS else "auto"
        model = hsd.Trainer.build_model(cfg)
        if name == "plain port":
            make_plain(model.network)
        batches = itertools.repeat(next(iter(TrainingLoader(cfg, dataset.splits["train"]))))
        steps[name] = partial(Stepper(cfg, model, batches, hsd.Trainer.build_optimizer(cfg, model)).step, Clock())
    with EventStorage():
        times = time_side_by_side(steps, rounds)
    label = f"training step, batch {batch}"
    return [
        [label, f"{name}: {1000 * batch / ms:.1f} images/s", ms, times["plain port"] / ms, None]
        for name, ms in times.items()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True)
    parser.add_argument("--keep", type=Path, help="a folder for the trained heads, to reuse them from")
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    parser.add_argument("--steps", type=int, default=200, help="of the brief training")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--batch", type=int, default=4, help="of the training step; 0 leaves it out")
    args = parser.parse_args()

    dataset = load_dataset(args.data)
    register(dataset)
    image = cv2.resize(read_image(dataset.splits["val"][0].path), (640, 480))
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        paths = {layout: Path(args.keep or scratch, layout, "model_final.pth") for layout in args.layouts}
        for layout, path in paths.items():
            if not path.exists():
                words = ["--config-file", LAYOUTS[layout], "--output", str(path.parent), *BRIEF_TRAINING.split()]
                hsd_command(["train", *words, "TEST.EVAL_PERIOD", "-1", "SOLVER.MAX_ITER", str(args.steps)])
        for layout, path in paths.items():
            rows += prediction_rows(layout, path, dataset, image, args.rounds)
        if args.batch and "paper" in paths:
            rows += training_rows(paths["paper"], dataset, args.batch, max(args.rounds // 2, 1))
    print(tabulate(rows, ["Layout", "Path", "ms", "x plain port", "x SSD300"], "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
