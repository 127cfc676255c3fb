"""A backbone, a loss and a hook from outside the package. It takes the flags of `train_net.py`:

python projects/HSD/examples/extend.py --data DATA --minutes 1 --output runs/extended
"""

from __future__ import annotations

import sys
from argparse import Namespace

from hsd import HSDDetector, Trainer, add_hsd_config
from hsd.cli.train import argument_parser, launch, setup
from hsd.modeling import StageOutput, Targets

# isort: split
from detectron2.config import CfgNode, get_cfg
from detectron2.engine import HookBase
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, META_ARCH_REGISTRY, Backbone
from torch import Tensor, nn


@BACKBONE_REGISTRY.register()
class PlainBackbone(Backbone):
    """Five strided convolutions. HSD takes the maps whose strides are in MODEL.HSD.TRUNK.STRIDES."""

    def __init__(self, cfg: CfgNode, input_shape: ShapeSpec) -> None:
        super().__init__()
        self.width = width = cfg.MODEL.PLAIN_WIDTH
        self.stages = nn.ModuleList(
            nn.Sequential(nn.Conv2d(channels, width, 3, 2, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU())
            for channels in [input_shape.channels] + [width] * 4
        )

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        return {f"p{level}": (x := stage(x)) for level, stage in enumerate(self.stages, start=1)}

    def output_shape(self) -> dict[str, ShapeSpec]:
        return {f"p{level}": ShapeSpec(channels=self.width, stride=2**level) for level in range(1, 6)}


@META_ARCH_REGISTRY.register()
class GentleDetector(HSDDetector):
    """Also penalises large corrections in the last stage."""

    def losses(self, stages: list[StageOutput], targets: Targets) -> dict[str, Tensor]:
        return super().losses(stages, targets) | {"loss_correction": 0.01 * stages[-1].deltas.square().mean()}


class WeightNorm(HookBase):
    """Adds a curve to metrics.json and to TensorBoard."""

    def before_step(self) -> None:
        norm = nn.utils.get_total_norm(self.trainer.model.parameters())
        self.trainer.storage.put_scalar("weight_norm", norm.item())


class ExtendedTrainer(Trainer):
    def build_hooks(self) -> list[HookBase]:
        return [WeightNorm(), *super().build_hooks()]


def main(args: Namespace) -> object:
    cfg = get_cfg()
    add_hsd_config(cfg)
    cfg.MODEL.PLAIN_WIDTH = 32  # a new key, which the command line can set
    setup(args, cfg)
    cfg.MODEL.META_ARCHITECTURE, cfg.MODEL.BACKBONE.NAME = "GentleDetector", "PlainBackbone"
    cfg.MODEL.HSD.TRUNK.PRETRAINED, cfg.MODEL.BACKBONE.FREEZE_AT = False, 0
    trainer = ExtendedTrainer(cfg)
    trainer.resume_or_load(resume=args.resume)
    return trainer.train()


if __name__ == "__main__":
    sys.exit(launch(main, argument_parser().parse_args()))
