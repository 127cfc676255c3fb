"""Converts the HSD authors' published COCO checkpoints into model files."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from ..data.formats.standard import COCO_CLASS_NAMES
from ..errors import UserError
from ..inference.model_file import ModelFile, authors_weights
from ..inference.model_file.archive import read_checkpoint
from .config import load_config
from .meta_arch import build_network

# The authors call an input of 320 "300".
CONFIGS = {
    ("VGG16", "300"): "released/HSD-VGG16-320",
    ("VGG16", "512"): "released/HSD-VGG16-512",
    ("ResNet-101", "512"): "released/HSD-R101-512",
}
NEVER_USED = re.compile(r"arm_conf\.|extractor\.orm_trans\.[012]\.|.*num_batches_tracked")

VGG_TO_CONV4 = {0: 0, 1: 2, 3: 5, 4: 7, 6: 10, 7: 12, 8: 14, 10: 17, 11: 19, 12: 21}
VGG_TO_FC7 = {1: 24, 2: 26, 3: 28, 5: 31, 6: 33}
KINDS = {"conv": "conv", "norm": "bn"}
PLACES = {"conv": 0, "norm": 1}
FE_LAYERS = {
    **{f"branches.0.0.{kind}": f"brancha.{place}" for kind, place in PLACES.items()},
    "branches.0.1": "sa",
    **{f"branches.0.1.{name}": f"sa.{name}_conv" for name in ("query", "key", "value")},
    **{f"branches.0.2.{kind}": f"brancha1.{place}" for kind, place in PLACES.items()},
    **{f"branches.1.{n}.{ours}": f"sl.{n}.{theirs}" for n in (0, 1) for ours, theirs in KINDS.items()},
    **{f"branches.2.{n}.{ours}": f"sn.{n}.{theirs}" for n in (0, 1) for ours, theirs in KINDS.items()},
    **{f"fuse.{kind}": f"fuse.{place + 1}" for kind, place in PLACES.items()},
}
HEAD_LAYERS = {
    "0.regress": "arm_loc.{}",
    "0.offset.0": "offlat.{}.0",
    "0.offset.2": "offset.{}",
    "0.classify": "deform_conv_c.{}",
    "1.regress": "deform_conv_l1.{}",
    "1.offset.0": "offlat1.{}.0",
    "1.offset.2": "offset1.{}",
    "1.classify": "deform_conv_c1.{}",
}

# Our layers' names to theirs; the first rule that matches applies. FE modules count from 1 there.
RENAMES: list[tuple[str, Callable[..., str]]] = [
    (r"body\.backbone\.to_conv4\.(\d+)\.conv", lambda n: f"extractor.vgg.{VGG_TO_CONV4[int(n)]}"),
    (r"body\.backbone\.to_fc7\.(\d+)\.conv", lambda n: f"extractor.vgg.{VGG_TO_FC7[int(n)]}"),
    (r"body\.backbone\.model\.(.+)", lambda rest: f"extractor.{rest}"),
    (
        r"body\.extras\.0\.(\d)\.residual\.(\d)\.(\w+)",
        lambda n, m, kind: f"extractor.extras0.{n}.{KINDS[kind]}{int(m) + 1}",
    ),
    (r"body\.extras\.0\.(\d)\.shortcut\.(\w+)", lambda n, kind: f"extractor.extras0.{n}.downsample.{PLACES[kind]}"),
    (r"body\.extras\.(\d)\.(\d)\.(\w+)", lambda n, m, kind: f"extractor.extras.{n}.single_branch.{m}.{KINDS[kind]}"),
    (r"body\.laterals\.(\d)\.0\.(\w+)", lambda n, kind: f"extractor.arm_trans.{n}.{KINDS[kind]}"),
    (r"body\.enhance\.levels\.3\.(\w+)", lambda kind: f"extractor.orm_trans.3.{KINDS[kind]}"),
    (r"body\.enhance\.levels\.(\d)\.(.+)", lambda n, rest: f"extractor.fe{int(n) + 1}.{FE_LAYERS[rest]}"),
    (r"head\.stages\.(\d)\.(\d)\.(.+)", lambda stage, n, rest: HEAD_LAYERS[f"{stage}.{rest}"].format(n)),
]


def convert_checkpoint(path: Path) -> tuple[ModelFile, str]:
    """The model, and the name of the shipped config that describes it."""
    contents = read_checkpoint(path)
    theirs = authors_weights(contents)
    if theirs is None:
        raise UserError(
            f"{path} is not one of the HSD authors' checkpoints. Models from `hsd train` need no converting."
        )
    backbone = "VGG16" if "extractor.vgg.0.weight" in theirs else "ResNet-101"
    config = CONFIGS.get((backbone, str(contents.get("size"))))
    if config is None:
        raise UserError(f"{path} is a {backbone} of size {contents.get('size')}. The release has {list(CONFIGS)}.")
    network = build_network(load_config(config, ["MODEL.HSD.CLASS_NAMES", list(COCO_CLASS_NAMES)]))

    unread = {name for name in theirs if not NEVER_USED.match(name)}
    for name, tensor in network.state_dict().items():
        if (source := _their_name(name)) is not None:
            if source not in theirs or theirs[source].shape != tensor.shape:
                raise UserError(f"{path} is not the released {config}: {source} is missing or has another shape.")
            tensor.copy_(theirs[source])
            unread.remove(source)
    if unread:
        raise UserError(f"{path} is not the released {config}: it also has {min(unread)}.")
    return ModelFile(network.architecture, network.state_dict()), config


def _their_name(name: str) -> str | None:
    """None for what their files do not hold: anchors, pixel statistics and counters."""
    layer, _, tensor = name.rpartition(".")
    for pattern, rename in RENAMES:
        if tensor != "num_batches_tracked" and (match := re.fullmatch(pattern, layer)):
            return f"{rename(*match.groups())}.{tensor}"
    return None
