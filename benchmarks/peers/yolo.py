"""Ultralytics' YOLO26n, which is an optional dependency: pip install ultralytics. It runs offline."""

import os
from pathlib import Path

import torch
import yaml

from hsd.detections import Detections

from .splits import write_yolo_data
from .training import planned_samples


def import_offline(folder):
    """Ultralytics keeps its settings in `folder`, and neither reports, downloads nor installs anything."""
    folder.mkdir(parents=True, exist_ok=True)
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0", YOLO_CONFIG_DIR=str(folder))
    import ultralytics

    ultralytics.settings.update({key: False for key, value in ultralytics.settings.items() if value is True})
    return ultralytics


def open_yolo(model, folder):
    ultralytics = import_offline(folder)
    threads = torch.get_num_threads()
    yolo = ultralytics.YOLO(model, task="detect")
    # Left to itself, it would leave one core idle.
    for event in ("on_train_start", "on_predict_start"):
        yolo.add_callback(event, lambda _: torch.set_num_threads(threads))
    return yolo


def export_yolo(num_classes, size, folder):
    """An ONNX file of YOLO26n with random weights, in its form without NMS."""
    description = open_yolo("yolo26n.yaml", folder).model.yaml | {"nc": num_classes}
    (folder / "yolo26n.yaml").write_text(yaml.safe_dump(description))
    yolo = open_yolo(folder / "yolo26n.yaml", folder)
    return Path(yolo.export(format="onnx", imgsz=list(size), nms=False, device="cpu"))


def run_yolo(cfg, dataset, records, folder):
    """Train from random weights for `cfg`'s budget, and return the detections on `records`."""
    yolo = open_yolo("yolo26n.yaml", folder)
    # Its validation would count as training time, so it gets one picture.
    splits = {"train": dataset.splits["train"], "val": dataset.splits["val"][:1]}
    side = max(cfg.INPUT.SIZE)
    # It stops only at the end of an epoch, or by time.
    epochs = max(round(planned_samples(cfg) / len(splits["train"])), 1)
    budget = {"time": cfg.SOLVER.MINUTES / 60} if cfg.SOLVER.MINUTES else {"epochs": epochs}
    yolo.train(
        data=write_yolo_data(dataset.class_names, splits, folder / "data"),
        **budget,
        seed=cfg.SEED,
        imgsz=side,
        project=folder.resolve(),
        device="cpu",
        pretrained=False,
        cache="ram",
        workers=0,
        plots=False,
        val=False,
        deterministic=False,
        # By default it sums 64 images a step and warms up for three epochs, which leaves a short run few steps.
        batch=8,
        nbs=8,
        warmup_epochs=1,
        close_mosaic=2,
    )
    last = open_yolo(yolo.trainer.last, folder)
    found = (last(record.path, imgsz=side, conf=0.001)[0].boxes.numpy() for record in records)
    return [Detections(own.xyxy, own.conf, own.cls.astype(int), dataset.class_names) for own in found]
