"""The steps of pre-training."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn

from hsd.engine.config import Config
from hsd.engine.meta_arch import HSDDetector, build_network
from hsd.engine.training.loader import build_augmentation
from hsd.engine.training.solver import rate_share

from .corpus import Corpus
from .objective import Student
from .views import PARTS, draw_images, lay_out, sample, visible_objects

MOSAIC_SHARE, MOSAICS_UNTIL = 0.5, 0.9
TEACHER_WEIGHT = 1.5


class Pretraining:
    def __init__(self, cfg: Config, corpus: Corpus, class_names: list[str], teacher_weight: float) -> None:
        torch.manual_seed(cfg.SEED)
        torch.backends.cudnn.benchmark = cfg.CUDNN_BENCHMARK
        torch.backends.cuda.matmul.fp32_precision = "tf32"
        network = build_network(cfg.insist({"MODEL.HSD.NUM_CLASSES": 1}))
        detector = HSDDetector(network=network, freeze_at=cfg.MODEL.BACKBONE.FREEZE_AT)
        detector.ensure_weights()
        self.student = Student(network, class_names).to(corpus.device)
        self.corpus, self.solver, self.augmentation = corpus, cfg.SOLVER, build_augmentation(cfg)
        self.teacher_weight, self.steps = teacher_weight, 0

        in_backbone = set(network.body.backbone.parameters())
        groups = [
            {
                "params": [p for p in self.student.parameters() if (p in in_backbone, p.ndim > 1) == (early, decays)],
                "factor": self.solver.BACKBONE_LR_FACTOR if early else 1.0,
                "weight_decay": self.solver.WEIGHT_DECAY * decays,
            }
            for early in (True, False)
            for decays in (True, False)
        ]
        self.optimizer = torch.optim.AdamW(groups, betas=(self.solver.MOMENTUM, 0.99), fused=True)
        # On a CPU, compiling takes minutes and gains nothing.
        compiled = torch.compile(dynamic=False, disable=corpus.device.type == "cpu")
        self.draw: Callable[..., tuple] = compiled(self._draw)
        self.losses: Callable[..., dict[str, Tensor]] = compiled(self.student)

    def step(self, progress: float) -> dict[str, Tensor]:
        """`progress` is the share of the run that is done. Nothing here waits for the device."""
        batch, ends = self.solver.IMS_PER_BATCH, self.corpus.frequencies.cumsum(0)
        pictures = torch.searchsorted(ends, torch.rand(batch, PARTS, device=ends.device) * ends[-1])
        is_mosaic = torch.rand(batch, 1, device=ends.device) < MOSAIC_SHARE * (progress < MOSAICS_UNTIL)
        losses = self.losses(*self.draw(pictures.clamp(max=self.corpus.count - 1), is_mosaic))
        total = [loss * self.teacher_weight if name.startswith("taught") else loss for name, loss in losses.items()]
        self.optimizer.zero_grad()
        torch.stack(total).sum().backward()
        nn.utils.clip_grad_norm_(self.student.parameters(), self.solver.CLIP_GRADIENTS.CLIP_VALUE, foreach=True)
        for group in self.optimizer.param_groups:
            group["lr"] = self.solver.BASE_LR * group["factor"] * rate_share(self.solver, self.steps, progress)
        self.optimizer.step()
        self.steps += 1
        return {name: loss.detach() for name, loss in losses.items()}

    def _draw(self, pictures: Tensor, is_mosaic: Tensor) -> tuple:
        corpus, side = self.corpus, self.augmentation.size[0]
        views = lay_out(corpus, pictures, is_mosaic, self.augmentation)
        targets, rows = visible_objects(corpus, views, side)
        levels = self.student.network.body.shapes[1:] if corpus.is_taught else []
        maps = [sample(corpus.taught_maps, views, side, level.height) for level in levels]
        maps = [(taught.half(), mask) for taught, mask in maps]
        return draw_images(corpus, views, side), targets, corpus.taught_objects.flatten(0, 1)[rows], maps
