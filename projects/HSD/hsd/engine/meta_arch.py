"""Detectron2's face on the plain network."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.structures import Boxes, Instances
from torch import Tensor, nn

from ..detections import Detections
from ..errors import UserError
from ..inference import Detector
from ..inference.model_file import refuse_unusable
from ..inference.model_file.archive import read_checkpoint
from ..inference.runtimes.pytorch import TorchRunner
from ..modeling import Criterion, Network, Targets, detection_losses
from ..modeling.backbones import build_backbone
from ..modeling.freezing import freeze_early_layers
from ..modeling.stage import use_backend
from .anchors import HSDAnchorGenerator
from .specs import build_architecture, build_criterion

ALIGNED_OBJECT_PRIOR = 0.01


def build_network(cfg: CfgNode) -> Network:
    """A network with the config's anchors and random weights."""
    network = Network(build_architecture(cfg))
    grids = [torch.empty(0, shape.height, shape.width) for shape in network.body.shapes]
    network.anchors.copy_(Boxes.cat(HSDAnchorGenerator(cfg)(grids)).tensor)
    hsd = cfg.MODEL.HSD
    use_backend(network, hsd.DEFORM_BACKEND)
    network.body.dropout.p, network.head.box_noise = hsd.BACKBONE_DROPOUT, hsd.BOX_NOISE
    if hsd.LOSS == "aligned":
        network.head.expect_objects(ALIGNED_OBJECT_PRIOR)
    if hsd.OFFSET_SPAN and hsd.OFFSET_CONVS == 2:
        network.head.start_on_boxes(network.anchors, cfg.INPUT.SIZE, hsd.OFFSET_SPAN)
    return network


@META_ARCH_REGISTRY.register()
class HSDDetector(nn.Module):
    """Takes and gives what Detectron2's detectors do. Images are BGR and of any size: the model warps them.

    It refuses weights that do not fit, and to predict with none, where Detectron2 would only warn.
    """

    @configurable
    def __init__(
        self,
        *,
        network: Network,
        criterion: Criterion,
        pretrained: bool = True,
        freeze_at: int = 0,
        freeze_norm: bool = False,
        freeze_backbone_norm: bool = False,
        precision: str = "auto",
    ) -> None:
        """
        Args:
            pretrained: if training starts before any weights were loaded, the backbone starts from ImageNet's.
            freeze_at: the backbone is fixed up to the stride 2 ** freeze_at, or 4 for 2, as in Detectron2's ResNet.
            freeze_norm: no batch norm updates its statistics.
            freeze_backbone_norm: none in the backbone does.
            precision: of prediction, as in `hsd.load`.
        """
        super().__init__()
        self.network = network
        self.criterion = criterion
        self.pretrained = pretrained
        self.precision = precision
        self.has_weights = False
        self._detector: Detector | None = None
        frozen_stride = 2**freeze_at if freeze_at else 0
        self._fixed_layers = freeze_early_layers(network.body.backbone, network.architecture.input_size, frozen_stride)
        if freeze_norm or freeze_backbone_norm:
            self.freeze_norms(network if freeze_norm else network.body.backbone)
        self.register_load_state_dict_post_hook(HSDDetector._after_loading)
        self.train()

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        weights = Path(cfg.MODEL.WEIGHTS)
        # Detectron2 is about to open this file: it would unpickle some kinds unchecked, and knows no format version.
        if weights.is_file() or weights.suffix == ".pkl":
            refuse_unusable(read_checkpoint(weights), weights)
        return {
            "network": build_network(cfg),
            "criterion": build_criterion(cfg),
            "pretrained": cfg.MODEL.HSD.TRUNK.PRETRAINED,
            "freeze_at": cfg.MODEL.BACKBONE.FREEZE_AT,
            "freeze_norm": cfg.SOLVER.FREEZE_NORM,
            "freeze_backbone_norm": cfg.SOLVER.FREEZE_BACKBONE_NORM,
            "precision": cfg.TEST.PRECISION,
        }

    @property
    def device(self) -> torch.device:
        return self.network.anchors.device

    def freeze_norms(self, part: nn.Module) -> None:
        """Keep the statistics of the batch norms in a part of the network."""
        self._fixed_layers += [module.eval() for module in part.modules() if isinstance(module, nn.BatchNorm2d)]

    def ensure_weights(self) -> None:
        """Start from ImageNet, unless weights were loaded. Building a model alone never downloads anything."""
        if self.pretrained and not self.has_weights:
            architecture = self.network.architecture
            imagenet = build_backbone(architecture.trunk, architecture.input_size, pretrained=True)
            self.network.body.backbone.load_state_dict(imagenet.state_dict())
        self.has_weights = True

    def forward(self, batched_inputs: list[dict[str, Any]]) -> dict[str, Tensor] | list[dict[str, Instances]]:
        """Losses in training. Otherwise each input's "instances", in the frame of its "height" and "width"."""
        return self._losses(batched_inputs) if self.training else self._predict(batched_inputs)

    def _losses(self, batched_inputs: list[dict[str, Any]]) -> dict[str, Tensor]:
        self.ensure_weights()
        images = torch.cat([self.network.warp(item["image"].unsqueeze(0)) for item in batched_inputs])
        boxes = [item["instances"].gt_boxes.clone() for item in batched_inputs]
        for image_boxes, item in zip(boxes, batched_inputs, strict=True):
            height, width = item["image"].shape[1:]
            rows, columns = self.network.architecture.resizing.fitted(height, width)
            image_boxes.scale(columns / width, rows / height)
        classes = [item["instances"].gt_classes for item in batched_inputs]
        targets = Targets.pad([image_boxes.tensor for image_boxes in boxes], classes, self.device)
        return detection_losses(self.network(images), targets, self.criterion)

    def _predict(self, batched_inputs: list[dict[str, Any]]) -> list[dict[str, Instances]]:
        if not self.has_weights:
            raise UserError("The model has no trained weights. Set MODEL.WEIGHTS to a run's model_final.pth.")
        if self._detector is None:
            architecture = self.network.architecture
            numbers = [str(index) for index in range(architecture.num_classes)]
            self._detector = Detector(TorchRunner(self.network, self.precision), numbers, tile=architecture.tile)
        images = [item["image"].permute(1, 2, 0).cpu().numpy() for item in batched_inputs]
        results = self._detector.detect_batch(images, threshold=0)
        return [{"instances": self._as_instances(*pair)} for pair in zip(batched_inputs, results, strict=True)]

    def _as_instances(self, item: dict[str, Any], found: Detections) -> Instances:
        given_height, given_width = item["image"].shape[1:]
        height, width = item.get("height", given_height), item.get("width", given_width)
        boxes = Boxes(torch.from_numpy(found.boxes))
        boxes.scale(width / given_width, height / given_height)
        scores, classes = torch.from_numpy(found.scores), torch.from_numpy(found.classes)
        return Instances((height, width), pred_boxes=boxes, scores=scores, pred_classes=classes).to(self.device)

    def _after_loading(self, incompatible: Any) -> None:
        # Detectron2's checkpointer drops tensors of the wrong shape, so those show up here as missing.
        missing, unexpected = incompatible.missing_keys, incompatible.unexpected_keys
        if missing or unexpected:
            raise UserError(
                f"MODEL.WEIGHTS does not fit this config: {len(missing)} tensors are missing or have another shape, "
                f"and {len(unexpected)} are unknown, such as {(missing + unexpected)[0]}. The classes, input size or "
                "architecture differ: use the config.yaml that was saved beside the weights."
            )
        self.has_weights, self._detector = True, None

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self._fixed_layers:
            layer.eval()
        if mode:
            self._detector = None
        return self

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._detector = None  # it holds a copy of the network on the old device
        return super()._apply(fn, recurse)
