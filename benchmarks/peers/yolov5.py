"""YOLOv5n, pre-trained on COCO, with HSD's recipe and its own loss. It runs offline.

It needs the optional package yolov5, and yolov5n.pt. That file is a pickle, so take it only from Ultralytics.
"""

import math
import os
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
import yaml
from torch import nn
from torchvision.ops import box_convert

from hsd.data import read_image
from hsd.detections import Detections
from hsd.engine.config import read_architecture
from hsd.resizing import PADDING

from .training import as_rgb, fit, in_16_bits, keep_statistics, start_run
from .yolo import import_offline


class Tuning(NamedTuple):
    """How much all but the output layer may change."""

    keeps_statistics: bool
    rate_factor: float


TUNINGS = {"kept": Tuning(True, 0.25), "gentle": Tuning(False, 0.25), "adapted": Tuning(False, 1.0)}
FROZEN_LAYERS = 3  # up to stride 4, as in HSD
OUTPUT_RATE_FACTOR = 3.0
SHARED_ROWS = 5  # of each anchor's outputs, before its classes: the box and the objectness
PRETRAINED_SIDE = 640


def run_yolov5(tuning, weights, cfg, dataset, records, folder):
    """Train for `cfg`'s budget at its input size, and return the detections on `records`."""
    package = _import_yolov5(folder)
    start_run(cfg)
    model = _load(weights)
    _set_classes(model, dataset.class_names)
    model.to(memory_format=torch.channels_last).train()
    keep_statistics(model.model[:FROZEN_LAYERS].requires_grad_(False))
    if tuning.keeps_statistics:
        keep_statistics(model)
    output = set(model.model[-1].parameters())
    loss_of = _build_loss(model, cfg.INPUT.SIZE, Path(package.__file__).parent)
    fit(
        model,
        loss_of,
        lambda own: OUTPUT_RATE_FACTOR if own in output else tuning.rate_factor,
        cfg,
        dataset.splits["train"],
    )

    model.eval()
    resizing, limit = read_architecture(cfg).resizing, cfg.TEST.DETECTIONS_PER_IMAGE
    return [Detections(*_detect(model, record, resizing, limit), dataset.class_names) for record in records]


def _import_yolov5(folder):
    """It keeps its settings in `folder`, and neither it nor Ultralytics reports, downloads or installs anything."""
    threads = torch.get_num_threads(), cv2.getNumThreads()
    os.environ.update(YOLOV5_CONFIG_DIR=str(folder), YOLOv5_AUTOINSTALL="false")
    import_offline(folder)
    import yolov5

    yolov5.utils.general.LOGGER.setLevel("WARNING")
    # Importing them leaves OpenCV one thread, which would slow the peer's samples.
    torch.set_num_threads(threads[0]), cv2.setNumThreads(threads[1])
    return yolov5


def _load(weights):
    """The package's own loader may download, so the layers are built from the file's description of them."""
    from yolov5.models.yolo import DetectionModel

    stored = torch.load(weights, "cpu", weights_only=False)["model"].float()
    model = DetectionModel(stored.yaml)
    tensors = stored.state_dict()
    model.load_state_dict({name: tensors[name] for name in model.state_dict()})
    model.names = [stored.names[index] for index in range(len(stored.names))]
    return model


def _set_classes(model, class_names):
    """Boxes, objectness and the classes that COCO names keep their rows. Other classes start equally likely."""
    head, count = model.model[-1], len(class_names)
    known = {name.lower(): index for index, name in enumerate(model.names)}
    sources = {row: row for row in range(SHARED_ROWS)}
    if count > 1:  # the loss never trains a lone class's row, which must then be certain everywhere
        named = {index: known[name.lower()] for index, name in enumerate(class_names) if name.lower() in known}
        sources |= {SHARED_ROWS + own: SHARED_ROWS + theirs for own, theirs in named.items()}
    rows, prior = SHARED_ROWS + count, torch.tensor(1 / count).logit(1e-4).item()
    for level, old in enumerate(head.m):
        new = head.m[level] = nn.Conv2d(old.in_channels, head.na * rows, 1)
        for own, theirs, fresh in ((new.weight, old.weight, 0.0), (new.bias, old.bias, prior)):
            by_anchor = own.detach().fill_(fresh).view(head.na, rows, -1)
            by_anchor[:, list(sources)] = theirs.detach().view(head.na, head.no, -1)[:, list(sources.values())]
    head.nc, head.no = count, rows


def _build_loss(model, size, package_folder):
    from yolov5.utils.loss import ComputeLoss

    model.hyp = yaml.safe_load((package_folder / "data/hyps/hyp.scratch-low.yaml").read_text())
    # Its own training weighs the terms by the number of classes and the input's area.
    model.hyp["cls"] *= model.model[-1].nc / len(model.names)
    model.hyp["obj"] *= math.prod(size) / PRETRAINED_SIDE**2
    criterion, forward, sides = ComputeLoss(model), in_16_bits(model), torch.tensor([*size[::-1]] * 2)

    def loss_of(images, objects):
        targets = []
        for number, own in enumerate(objects):
            boxes = box_convert(own.gt_boxes.tensor, "xyxy", "cxcywh") / sides
            targets.append(torch.column_stack([torch.full([len(own)], number), own.gt_classes, boxes]))
        return criterion(forward(torch.stack(images)), torch.cat(targets))[0]

    return loss_of


@torch.no_grad()
def _detect(model, record, resizing, limit):
    """Boxes, scores and classes, with the thresholds of its own validation."""
    from yolov5.utils.general import non_max_suppression

    image = read_image(record.path)
    for height, width in resizing.steps(record.height, record.width):
        image = cv2.resize(image, (width, height))
    padded = np.full((*resizing.size, 3), PADDING, np.uint8)
    padded[:height, :width] = image
    outputs = model(as_rgb(torch.from_numpy(padded).permute(2, 0, 1))[None])
    found = non_max_suppression(outputs, 0.001, 0.6, multi_label=True, max_det=limit)[0].numpy()
    boxes = (found[:, :4] / ([width, height] * 2)).clip(0, 1) * ([record.width, record.height] * 2)
    return boxes, found[:, 4], found[:, 5].astype(int)
