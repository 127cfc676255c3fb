"""Writes the one file to deploy, once it has been shown to agree with its model."""

from __future__ import annotations

import json
import logging
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch

from ..data import Dataset, Record, read_image
from ..data.scenes import draw_scene
from ..detections import DEFAULT_THRESHOLD, Detections
from ..errors import UserError
from ..evaluation import evaluate, require_shared_classes
from ..files import write_whole
from ..modeling import Network
from ..ops.boxes import pairwise_iou
from ..ops.selection import select_detections
from .detector import Detector, Item, Runner
from .model_file import ModelFile
from .onnx_graph import Deployed, build_graph, drop_probes
from .onnx_runners import EXPORT_VERSION, FIRST_SIZE_KEY, RUNNERS, SIZE_KEY, VERSION_KEY, installed_runtimes
from .tiling import cut_tiles
from .torch_runner import TorchRunner

logger = logging.getLogger(__name__)

CALIBRATION_IMAGES, VALIDATION_IMAGES = 64, 500
SCENE_SIZES = ((240, 320), (333, 207))
# How far a float32 graph's boxes, in input pixels, and its scores may be from the model's.
BOX_TOLERANCE, SCORE_TOLERANCE = 0.1, 2e-3
# A score may jump at a few anchors, where an earlier stage's was within rounding of its threshold.
MAX_SHARE_OFF = 1e-3
MIN_AGREEMENT = 0.9
MAX_AP_LOSS = {"float32": 0.1, "int8": 2.0}


def export(model: ModelFile, path: Path, dataset: Dataset | None = None, int8: bool = False) -> None:
    """`dataset` is needed for `int8`: its train split calibrates, and its val split checks."""
    if dataset is not None:
        require_shared_classes(model.class_names, dataset)
    network = model.build_network()
    graph = build_graph(network)
    _compare_on_scenes(graph, network, model)
    contents = quantized(model, dataset.splits["train"]) if dataset and int8 else _serialize(drop_probes(graph), model)
    if dataset is not None:
        _compare_on_data(contents, "int8" if int8 else "float32", network, model, dataset)
    with write_whole(path) as stream:
        stream.write(contents)


def quantized(model: ModelFile, calibration: Sequence[Record]) -> bytes:
    """The contents of an eight-bit file, unchecked."""
    from .quantize import quantize

    return _serialize(quantize(model.build_network(), _calibration_images(calibration, model.architecture.tile)), model)


def _serialize(graph: onnx.ModelProto, model: ModelFile) -> bytes:
    tile = model.architecture.tile
    metadata = {
        VERSION_KEY: EXPORT_VERSION,
        "names": model.class_names,
        "thresholds": model.thresholds,
        "tiling": {"tile": tile} if tile else None,
        SIZE_KEY: model.architecture.input_size,
        FIRST_SIZE_KEY: model.architecture.first_size,
    }
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in metadata.items()})
    return graph.SerializeToString()


def _compare_on_scenes(graph: onnx.ModelProto, network: Network, model: ModelFile) -> None:
    """Every anchor's box and scores, and the detections, in each installed runtime."""
    rng = np.random.default_rng(0)
    scenes = [draw_scene(rng, size, 8, (14, 48))[0][None] for size in SCENE_SIZES]
    reference = Deployed(network, select_detections)
    with torch.no_grad():
        expected = [[tensor[0].numpy() for tensor in reference(torch.from_numpy(scene))] for scene in scenes]
    contents = _serialize(graph, model)
    for runtime in installed_runtimes():
        runner = RUNNERS[runtime](contents, "float32")
        for scene, (*ours, our_boxes, our_scores) in zip(scenes, expected, strict=True):
            *theirs, boxes, scores = (array[0] for array in runner.run([scene])[0])
            # The model does not compute the boxes of rejected anchors.
            is_same = (np.abs(boxes - our_boxes).max(axis=1) <= BOX_TOLERANCE) | ~our_scores.any(axis=1)
            is_same &= np.abs(scores - our_scores).max(axis=1) <= SCORE_TOLERANCE
            if (~is_same).sum() > math.ceil(MAX_SHARE_OFF * len(is_same)):
                raise _disagreement(model, runtime, f"{(~is_same).sum()} of its {len(is_same)} boxes differ")
            found = [Detections(boxes, scores, classes, model.class_names) for boxes, scores, classes in (ours, theirs)]
            _require_agreement(found[:1], found[1:], 0, model, runtime)
        logger.info("In %s, the float32 graph gives the model's boxes and scores.", runtime)


def _compare_on_data(contents: bytes, kind: str, network: Network, model: ModelFile, dataset: Dataset) -> None:
    records = _evenly(dataset.splits["val"], VALIDATION_IMAGES)
    subset = Dataset(dataset.class_names, {"val": records})

    def score(runner: Runner) -> tuple[list[Detections], float]:
        found = Detector(runner, model.class_names, tile=model.architecture.tile).detect_records(records)
        return found, evaluate(subset, "val", found).metrics["AP"] or 0.0

    expected, before = score(TorchRunner(network, "float32"))
    for runtime in installed_runtimes():
        found, after = score(RUNNERS[runtime](contents, "float32"))
        logger.info(
            "AP on %d validation images: %.2f before, %.2f in %s, %s.", len(records), before, after, runtime, kind
        )
        _require_agreement(expected, found, DEFAULT_THRESHOLD, model, runtime)
        if before - after > MAX_AP_LOSS[kind]:
            raise _disagreement(
                model, runtime, f"it loses {before - after:.2f} AP, and {MAX_AP_LOSS[kind]} is the limit"
            )


def _require_agreement(
    expected: Sequence[Detections], found: Sequence[Detections], least_score: float, model: ModelFile, runtime: str
) -> None:
    """Nearly all of the model's detections above `least_score` must be found again, in the same class."""
    is_found: list[bool] = []
    for ours, theirs in zip(expected, found, strict=True):
        ours = ours[ours.scores > least_score]
        overlaps = pairwise_iou(torch.from_numpy(ours.boxes), torch.from_numpy(theirs.boxes)).numpy()
        is_found += ((overlaps > 0.5) & (ours.classes[:, None] == theirs.classes)).any(axis=1).tolist()
    # One detection may always differ: its score can lie within rounding of the threshold.
    if sum(is_found) + 1 < MIN_AGREEMENT * len(is_found):
        raise _disagreement(model, runtime, f"it finds only {sum(is_found)} of the model's {len(is_found)} detections")


def _disagreement(model: ModelFile, runtime: str, cause: str) -> UserError:
    return UserError(
        f"The export of {model.path} disagrees with it in {runtime}: {cause}. No file was written. "
        "Export without --int8 if you used it; otherwise upgrade that runtime."
    )


def _calibration_images(records: Sequence[Record], tile: int) -> Iterator[np.ndarray]:
    for record in _evenly(records, CALIBRATION_IMAGES):
        tiles = cut_tiles(read_image(str(record.path)), tile)
        yield from (np.ascontiguousarray(piece.image) for piece in _evenly(tiles, 4))


def _evenly(items: Sequence[Item], most: int) -> list[Item]:
    return list(items[:: math.ceil(len(items) / most)])
