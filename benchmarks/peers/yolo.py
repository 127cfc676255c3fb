"""Ultralytics' YOLO26n, which is an optional dependency: pip install ultralytics. It runs offline."""

import os
from pathlib import Path

import torch
import yaml

from hsd.detections import Detections


def open_yolo(model, folder):
    """Ultralytics keeps its settings in `folder`, and neither reports, downloads nor installs anything."""
    folder.mkdir(parents=True, exist_ok=True)
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0", YOLO_CONFIG_DIR=str(folder))
    from ultralytics import YOLO, settings

    settings.update({key: False for key, value in settings.items() if value is True})
    threads = torch.get_num_threads()
    yolo = YOLO(model, task="detect")
    # Left to itself, it would leave one core idle.
    for event in ("on_train_start", "on_predict_start"):
        yolo.add_callback(event, lambda _: torch.set_num_threads(threads))
    return yolo


def export_yolo(num_classes, side, folder):
    """An ONNX file of YOLO26n with random weights, in its form without NMS."""
    description = open_yolo("yolo26n.yaml", folder).model.yaml | {"nc": num_classes}
    (folder / "yolo26n.yaml").write_text(yaml.safe_dump(description))
    yolo = open_yolo(folder / "yolo26n.yaml", folder)
    return Path(yolo.export(format="onnx", imgsz=side, nms=False, device="cpu"))


def write_yolo_data(class_names, splits, folder):
    """Link the records' pictures into Ultralytics' layout, and return its data.yaml."""
    for split, records in splits.items():
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        for record in records:
            picture = Path(record.path).resolve()
            (folder / "images" / split / picture.name).symlink_to(picture)
            boxes = record.boxes / ([record.width, record.height] * 2)
            lines = [
                f"{index} {(x1 + x2) / 2} {(y1 + y2) / 2} {x2 - x1} {y2 - y1}\n"
                for index, (x1, y1, x2, y2) in zip(record.classes, boxes, strict=True)
            ]
            (folder / "labels" / split / f"{picture.stem}.txt").write_text("".join(lines))
    description = {split: f"images/{split}" for split in splits} | {"names": dict(enumerate(class_names))}
    (folder / "data.yaml").write_text(yaml.safe_dump(description))
    return folder / "data.yaml"


def run_yolo(cfg, dataset, folder):
    """Train from random weights for `cfg`'s minutes, and return the detections on the test split."""
    yolo = open_yolo("yolo26n.yaml", folder)
    # Its validation would count as training time, so it gets one picture.
    splits = {"train": dataset.splits["train"], "val": dataset.splits["val"][:1]}
    side = max(cfg.INPUT.SIZE)
    yolo.train(
        data=write_yolo_data(dataset.class_names, splits, folder / "data"),
        time=cfg.SOLVER.MINUTES / 60,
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
    found = (last(record.path, imgsz=side, conf=0.001)[0].boxes.numpy() for record in dataset.splits["test"])
    return [Detections(own.xyxy, own.conf, own.cls.astype(int), dataset.class_names) for own in found]
