"""torchvision's SSDLite and FCOS on ImageNet backbones, with every part of HSD's recipe that applies to them.

They get its cached and augmented samples, bfloat16, channels-last, fast depthwise gradients, AdamW, its schedule,
its choice of how much the backbone may change, and its two-step resize of large pictures.
"""

from functools import partial

import cv2
import numpy as np
import timm
import torch
from torch import nn
from torchvision import models
from torchvision.models.detection import FCOS, fcos, ssd, ssdlite
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.transform import GeneralizedRCNNTransform

from hsd.data import read_image
from hsd.detections import Detections
from hsd.engine.config import read_architecture
from hsd.ops.depthwise import speed_up_depthwise

from .training import as_rgb, fit, in_16_bits, start_run

LIMITS = {"score_thresh": 0.01, "nms_thresh": 0.6, "detections_per_img": 200}


def with_imagenet_weights(model, timm_name):
    """timm has the same networks under other names, with their tensors in the same order."""
    tensors = timm.create_model(timm_name, pretrained=True).state_dict().values()
    pairs = zip(model.state_dict().items(), tensors, strict=True)
    model.load_state_dict({name: theirs.view_as(own) for (name, own), theirs in pairs})
    return model


def build_ssdlite(num_classes, size):
    imagenet = with_imagenet_weights(models.mobilenet_v3_large(), "mobilenetv3_large_100.ra_in1k")
    backbone = ssdlite._mobilenet_extractor(imagenet, 6, nn.BatchNorm2d)
    imagenet.features[:4].requires_grad_(False)  # up to stride 4, as in HSD
    channels = [level.shape[1] for level in backbone.eval()(torch.zeros(1, 3, *size)).values()]
    # torchvision's smallest default box is a fifth of the picture, which would miss most of these objects.
    anchors = DefaultBoxGenerator([[2, 3]] * 6, min_ratio=0.07, max_ratio=0.95)
    head = ssdlite.SSDLiteHead(channels, anchors.num_anchors_per_location(), num_classes + 1, nn.BatchNorm2d)
    return ssd.SSD(backbone, anchors, size, num_classes + 1, head=head, **LIMITS), imagenet


def build_fcos(num_classes, size):
    """Half as wide and deep as torchvision's, whose head alone would take most of the time."""
    imagenet = with_imagenet_weights(models.resnet18(), "resnet18.tv_in1k")
    nn.ModuleList([imagenet.conv1, imagenet.bn1, imagenet.layer1]).requires_grad_(False)
    backbone = BackboneWithFPN(imagenet, {f"layer{n}": str(n) for n in (2, 3, 4)}, [128, 256, 512], 128)
    anchors = AnchorGenerator(((8,), (16,), (32,), (64,)), ((1.0,),) * 4)
    head = fcos.FCOSHead(128, 1, num_classes + 1, num_convs=2)
    # Distances pass through a ReLU. From a bias of 0, AdamW can push one side below it everywhere, and for good.
    nn.init.constant_(head.regression_head.bbox_reg.bias, 2.0)
    return FCOS(backbone, num_classes + 1, anchor_generator=anchors, head=head, **LIMITS), imagenet


def train_and_detect(build, cfg, dataset, records, _folder):
    """Train for `cfg`'s budget at its input size, and return the detections on `records`."""
    start_run(cfg)
    size = tuple(cfg.INPUT.SIZE)
    model, imagenet = build(len(dataset.class_names), size)
    model.to(memory_format=torch.channels_last).train()
    statistics = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
    model.transform = GeneralizedRCNNTransform(min(size), max(size), *statistics, fixed_size=size[::-1])
    speed_up_depthwise(model)
    for part in (model.backbone, model.head):
        part.forward = in_16_bits(part.forward)
    factors = dict.fromkeys(imagenet.parameters(), cfg.SOLVER.BACKBONE_LR_FACTOR)
    fit(model, partial(_loss, model), lambda own: factors.get(own, 1), cfg, dataset.splits["train"])

    detections, first_size = [], read_architecture(cfg).resizing.first_size
    for record in records:
        sides = np.array([record.width, record.height])
        first_sides = np.minimum(sides, first_size[::-1])
        image = cv2.resize(read_image(record.path), first_sides.tolist())
        with torch.no_grad():
            found = model.eval()([as_rgb(torch.from_numpy(image).permute(2, 0, 1))])[0]
        boxes, scores, labels = (found[key].numpy() for key in ("boxes", "scores", "labels"))
        boxes *= np.tile(sides / first_sides, 2)
        detections.append(Detections(boxes, scores, labels - 1, dataset.class_names)[np.flatnonzero(labels)])
    return detections


def _loss(model, images, objects):
    targets = [{"boxes": own.gt_boxes.tensor, "labels": own.gt_classes + 1} for own in objects]
    return sum(model(images, targets).values())


run_ssdlite, run_fcos = (partial(train_and_detect, build) for build in (build_ssdlite, build_fcos))
