"""Checkpoints of earlier formats, rebuilt from outlines that hold everything but the weights.

An outline in `outlines/` is a checkpoint that a release wrote, with each tensor replaced by its type and shape, and the
detections which that release made with `rebuild`'s weights. Later code cannot make one again: never replace them.
"""

import gzip
import json
import zlib
from pathlib import Path

import numpy as np
import onnx
import torch

from hsd.data.pictures.scenes import draw_scene

OUTLINES = sorted(Path(__file__).parent.glob("outlines/format-*.json"))


def scene():
    return draw_scene(np.random.default_rng(0), (120, 170), 3, (16, 30))[0]


def rebuild(outline, folder):
    """Write the checkpoint into a new run folder, and return its path."""
    contents = _filled(json.loads(outline.read_text())["checkpoint"], "")
    folder.mkdir()
    path = folder / f"model_{contents['training']['trainer']['iteration']:07}.pth"
    torch.save(contents, path)
    return path


def _filled(value, name):
    if isinstance(value, dict):
        return {int(key) if key.isdecimal() else key: _filled(item, key) for key, item in value.items()}
    if isinstance(value, list) and value[:1] == ["tensor"]:
        _, dtype, shape = value
        return torch.tensor(_seeded(name.removeprefix("network."), shape)).to(getattr(torch, dtype))
    return value


def _seeded(name, shape):
    rng = np.random.RandomState(zlib.crc32(name.encode()))  # whose numbers NumPy keeps the same for ever
    if name == "anchors":
        corners = rng.uniform(0, 60, (shape[0], 2))
        return np.hstack([corners, corners + 30])
    if len(shape) == 4 and name != "exp_avg_sq":
        return rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
    if name.endswith(("bias", "running_mean")):
        return rng.normal(0, 0.1, shape)
    scale = {"pixel_mean": 120, "pixel_std": 60, "head.box_weights": 10}.get(name, 1)
    return rng.uniform(0.8, 1.2, shape) * scale if shape else 60


def rebuild_export(outline, path):
    """An exported file's outline is that file without its convolutions' weights."""
    graph = onnx.load_from_string(gzip.decompress(outline.read_bytes()))
    for tensor in graph.graph.initializer:
        if len(tensor.dims) == 4 and not tensor.raw_data:
            tensor.raw_data = _seeded(tensor.name, list(tensor.dims)).astype(np.float32).tobytes()
    onnx.save(graph, path)
    return path
