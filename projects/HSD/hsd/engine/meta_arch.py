"""Detectron2's face on the plain network."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from detectron2.config import CfgNode, configurable
from detectron2.data import MetadataCatalog
from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.structures import Boxes, Instances
from torch import Tensor, nn

from ..data.pictures.tones import as_bgr
from ..detections import Detections
from ..errors import UserError
from ..inference import Detector
from ..inference.model_file import PREFIX, ModelFile, NoDescriptionError, describe, read_model_file
from ..inference.runtimes.pytorch import TorchRunner
from ..modeling import Network, Targets, detection_losses
from ..modeling.backbones.freezing import freeze_early_layers
from ..modeling.head import StageOutput
from .anchors import place_anchors
from .config import Config, check_config, read_architecture
from .config.node import as_config
from .config.unread import MODEL_KEYS, refuse_unread
from .datasets import class_settings, lend_class_names, registered_class_names
from .weights import (
    MisfitError,
    adapted_weights,
    coco_model,
    misfit,
    pretrained_backbone,
    with_stored_settings,
)

logger = logging.getLogger(__name__)


def build_network(cfg: Config) -> Network:
    """With random weights."""
    check_config(cfg)
    architecture = read_architecture(cfg)
    return Network(architecture, partial(place_anchors, cfg, architecture), cfg.MODEL.HSD.DEFORM_BACKEND)


@META_ARCH_REGISTRY.register()
class HSDDetector(nn.Module):
    """Takes and gives what Detectron2's detectors do. Images are BGR and of any size: the model resizes them.

    It refuses weights that do not fit, and to predict without trained ones, where Detectron2 would only warn.
    Its state describes it, so whatever saves that state writes a model file.
    """

    @configurable
    def __init__(
        self,
        *,
        network: Network,
        start: ModelFile | None = None,
        freeze_at: int = 0,
        freeze_norm: bool = False,
        freeze_backbone_norm: bool = False,
        precision: str = "auto",
        test_set: str | None = None,
    ) -> None:
        """
        Args:
            start: a model to take the weights from. It may have other classes, and another input size.
            freeze_at: the backbone is fixed up to the stride 2 ** freeze_at, or 4 for 2, as in Detectron2's ResNet.
            freeze_norm: no batch norm updates its statistics.
            freeze_backbone_norm: none in the backbone does.
            precision: of prediction, as in `hsd.load`.
            test_set: the data set from whose metadata `DefaultPredictor` takes the names of the classes.
        """
        super().__init__()
        self.network, self.precision = network, precision
        self._has_weights = self._is_trained = False
        self._replaced: dict[str, Tensor] = {}
        self._detector: Detector | None = None
        backbone, frozen_stride = network.body.backbone, 2**freeze_at if freeze_at else 0
        self._fixed_layers = freeze_early_layers(backbone, network.architecture.input_size, frozen_stride)
        if freeze_norm or freeze_backbone_norm:
            part = network if freeze_norm else backbone
            self._fixed_layers += [module for module in part.modules() if isinstance(module, nn.BatchNorm2d)]
        if start is not None:
            self._start_from(start)
        self._lent = lend_class_names(test_set, network.architecture.names) if start and test_set else None
        self.register_state_dict_post_hook(HSDDetector._describe)
        self.register_load_state_dict_pre_hook(HSDDetector._before_loading)
        self.register_load_state_dict_post_hook(HSDDetector._after_loading)
        self.train()

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        cfg, start = as_config(cfg), None
        if cls is HSDDetector:  # a subclass may read more
            refuse_unread(cfg, MODEL_KEYS)
        # Detectron2 is about to open this file: it would unpickle some kinds unchecked, and knows no format version.
        if (weights := Path(cfg.MODEL.WEIGHTS)).is_file() or weights.suffix == ".pkl":
            with suppress(NoDescriptionError):  # bare weights are the checkpointer's to load
                start = read_model_file(weights)
                cfg = with_stored_settings(cfg, start)
        if cfg.is_given("MODEL.HSD.CLASS_NAMES") and cfg.MODEL.HSD.CLASS_NAMES:
            cfg = cfg.suggest({"MODEL.HSD.NUM_CLASSES": len(cfg.MODEL.HSD.CLASS_NAMES)})
        elif names := registered_class_names(cfg):
            cfg = cfg.insist(class_settings(cfg, names))
        return {
            "network": build_network(cfg),
            "start": start,
            "freeze_at": cfg.MODEL.BACKBONE.FREEZE_AT,
            "freeze_norm": cfg.SOLVER.FREEZE_NORM,
            "freeze_backbone_norm": cfg.SOLVER.FREEZE_BACKBONE_NORM,
            "precision": cfg.TEST.PRECISION,
            "test_set": next(iter(cfg.DATASETS.TEST), None),
        }

    @property
    def device(self) -> torch.device:
        return self.network.anchors.device

    def ensure_weights(self) -> None:
        """Start from pre-trained weights, unless some were loaded. Building a model alone never downloads anything."""
        architecture = self.network.architecture
        if not self._has_weights and (coco := coco_model(architecture)):
            with suppress(MisfitError):  # another neck or head gets the backbone alone
                self._start_from(coco)
                logger.info("Starting from the shipped HSD-N, which has learnt to find objects on COCO.")
        if not self._has_weights and architecture.backbone.pretrained:
            self.network.body.backbone.load_state_dict(pretrained_backbone(architecture).state_dict())
        self._has_weights = True

    def return_class_names(self) -> None:
        """Give the test set back its own metadata; see `lend_class_names`."""
        if self._lent:
            MetadataCatalog[self._lent.name], self._lent = self._lent, None

    def forward(self, batched_inputs: list[dict[str, Any]]) -> dict[str, Tensor] | list[dict[str, Any]]:
        """Losses in training. Otherwise each input's "instances", in the frame of its "height" and "width"."""
        if self.training:
            self.ensure_weights()
            self._is_trained, self.network.calibration = True, None
            return self.losses(self.network(self._resized(batched_inputs)), self._targets(batched_inputs))
        if torch.jit.is_tracing():
            # A counter of FLOPs follows plain operators, and takes tensors only.
            stages = self.network(self._resized(batched_inputs))
            return [{"deltas": stage.deltas, "logits": stage.logits} for stage in stages]
        return self._predict(batched_inputs)

    def losses(self, stages: list[StageOutput], targets: Targets) -> dict[str, Tensor]:
        """By name. A subclass may add its own."""
        return detection_losses(stages, targets, self.network.architecture.loss)

    def _resized(self, batched_inputs: list[dict[str, Any]]) -> Tensor:
        images = [item["image"].to(self.device, non_blocking=True) for item in batched_inputs]
        if all(image.shape == images[0].shape for image in images):
            return self.network.warp(torch.stack(images))
        return torch.cat([self.network.warp(image.unsqueeze(0)) for image in images])

    def _targets(self, batched_inputs: list[dict[str, Any]]) -> Targets:
        objects = [item["instances"] for item in batched_inputs]
        boxes, classes = [own.gt_boxes.tensor for own in objects], [own.gt_classes for own in objects]
        sizes = [item["image"].shape[1:] for item in batched_inputs]
        fitted = [self.network.architecture.resizing.fitted(*size) for size in sizes]
        scales = (torch.tensor(fitted) / torch.tensor(sizes)).flip(1).repeat(1, 2).unsqueeze(1)
        targets = Targets.pad(boxes, classes, self.device)
        return targets._replace(boxes=targets.boxes * scales.to(self.device, non_blocking=True))

    def _predict(self, batched_inputs: list[dict[str, Any]]) -> list[dict[str, Instances]]:
        architecture = self.network.architecture
        if not self._has_weights:
            raise UserError("The model has no trained weights. Set MODEL.WEIGHTS to a run's model_final.pth.")
        if not self._is_trained:
            raise UserError(
                f"MODEL.WEIGHTS does not fit this config: it was not trained on the classes {architecture.names}. "
                "Train it, or leave out MODEL.HSD.NUM_CLASSES, CLASS_NAMES and DATASETS.TRAIN to predict its own."
            )
        if self._detector is None:
            runner = TorchRunner(self.network, self.precision)
            self._detector = Detector(runner, architecture.names, tile=architecture.tile)
        images = [as_bgr(item["image"].permute(1, 2, 0).cpu().numpy()) for item in batched_inputs]
        results = self._detector.detect_batch(images, threshold=0)
        return [{"instances": self._as_instances(*pair)} for pair in zip(batched_inputs, results, strict=True)]

    def _as_instances(self, item: dict[str, Any], found: Detections) -> Instances:
        given_height, given_width = item["image"].shape[1:]
        height, width = item.get("height", given_height), item.get("width", given_width)
        boxes = Boxes(torch.from_numpy(found.boxes))
        boxes.scale(width / given_width, height / given_height)
        scores, classes = torch.from_numpy(found.scores), torch.from_numpy(found.classes)
        return Instances((height, width), pred_boxes=boxes, scores=scores, pred_classes=classes).to(self.device)

    def _start_from(self, start: ModelFile) -> None:
        own, adapted = self.network.state_dict(), adapted_weights(start, self.network)
        weights = start.weights | adapted
        missing = [name for name in own if name not in weights or weights[name].shape != own[name].shape]
        if (unknown := [name for name in weights if name not in own]) or missing:
            raise misfit(str(start.path), missing, unknown)
        self.network.load_state_dict(weights)
        self._replaced = {PREFIX + name: start.weights[name] for name in adapted}
        self._has_weights, self._is_trained = True, start.class_names == self.network.architecture.names
        self.network.calibration = start.build_calibration() if self._is_trained else None

    def _describe(self, _state: object, _prefix: str, metadata: dict[str, Any]) -> None:
        metadata.update(describe(self.network.architecture))

    def _before_loading(self, state: dict[str, Tensor], prefix: str, *_: object) -> None:
        """A checkpointer loads MODEL.WEIGHTS once more, and must not undo what was adapted in them."""
        own = self.network.state_dict(prefix=PREFIX)
        as_stored = own | self._replaced
        if self._replaced and all(
            state[prefix + name].cpu().equal(tensor.to("cpu", state[prefix + name].dtype))
            for name, tensor in as_stored.items()
            if prefix + name in state
        ):
            state.update({prefix + name: own[name] for name in self._replaced})
        else:
            self._is_trained = True

    def _after_loading(self, incompatible: Any) -> None:
        self.return_class_names()
        # Detectron2's checkpointer drops tensors of the wrong shape, so those show up here as missing.
        missing = [name for name in incompatible.missing_keys if PREFIX in name]
        if (unknown := [name for name in incompatible.unexpected_keys if PREFIX in name]) or missing:
            raise misfit("MODEL.WEIGHTS", missing, unknown)
        self._has_weights, self._detector = True, None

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
