"""Writes the one file to deploy, once it has been shown to agree with its model."""

from __future__ import annotations

import itertools
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import torch

from ...data import Dataset, Record, read_image
from ...data.pictures.scenes import draw_scene
from ...detections import DEFAULT_THRESHOLD, Detections
from ...errors import UserError
from ...evaluation import evaluate, require_shared_classes
from ...files import write_whole
from ...modeling import Network
from ...ops.boxes import pairwise_iou
from ...ops.selection import select_detections
from ..detector import SCORED_DETECTIONS, Detector, Runner
from ..model_file import ModelFile
from ..runtimes.exported import RUNNERS, installed_runtimes
from ..runtimes.metadata import EXPORT_VERSION, Metadata, checksum
from ..runtimes.pytorch import TorchRunner
from ..tiling import cut_tiles
from .graph import Deployed, build_graph, drop_probes

logger = logging.getLogger(__name__)

CALIBRATION_IMAGES, VALIDATION_IMAGES = 64, 500
SCENE_SIZES = ((240, 320), (333, 207))
MIN_AGREEMENT = 0.9
MAX_AP_LOSS = {"float32": 0.1, "auto": 1.0, "int8": 2.0}

# Raises `_Disagreement` if the graph, in a runtime and a precision, is not the model.
type Check = Callable[[str, str], None]


class Limits(NamedTuple):
    """How far a graph may be from its model."""

    box: float  # in input pixels
    score: float
    share_off: float  # a score may jump at a few anchors, where an earlier stage's was within rounding of its threshold
    least_score: float  # detections above this must be found again


LIMITS = {"float32": Limits(0.1, 2e-3, 1e-3, 0), "auto": Limits(4, 0.05, 0.05, DEFAULT_THRESHOLD)}


class _Disagreement(UserError):
    def __init__(self, model: ModelFile, runtime: str, cause: str) -> None:
        super().__init__(
            f"The export of {model.path} disagrees with it in {runtime}: {cause}. No file was written. "
            "Export without --int8 if you used it; otherwise upgrade that runtime."
        )
        self.cause = cause


def export(model: ModelFile, path: Path, dataset: Dataset | None = None, int8: bool = False) -> None:
    """`dataset` is needed for `int8`: its train split calibrates, and its val split checks."""
    if dataset is not None:
        require_shared_classes(model.class_names, dataset)
    network = model.build_network()
    graph = build_graph(network)
    checks = [_check_on_scenes(_serialize(graph, model), network, model)]
    graph = _quantized_graph(model, dataset.splits["train"]) if dataset and int8 else drop_probes(graph)
    if dataset is not None:
        checks.append(_check_on_data(_serialize(graph, model), int8, network, model, dataset))
    for runtime, check in itertools.product(installed_runtimes(), checks):
        check(runtime, "float32")
    precision = "auto"
    try:
        for check in checks if "openvino" in installed_runtimes() else []:
            check("openvino", precision)
    except _Disagreement as error:
        precision = "float32"
        logger.info("In OpenVINO's default precision, %s. So the file asks for float32, which is slower.", error.cause)
    with write_whole(path) as stream:
        stream.write(_serialize(graph, model, precision))


def quantized(model: ModelFile, calibration: Sequence[Record]) -> bytes:
    """The contents of an eight-bit file, unchecked."""
    return _serialize(_quantized_graph(model, calibration), model)


def _quantized_graph(model: ModelFile, calibration: Sequence[Record]) -> onnx.ModelProto:
    from .quantize import quantize

    return quantize(model.build_network(), _calibration_images(calibration, model.architecture.tile))


def _serialize(graph: onnx.ModelProto, model: ModelFile, precision: str = "auto") -> bytes:
    about = model.architecture
    del graph.metadata_props[:]
    metadata = Metadata(
        EXPORT_VERSION,
        model.class_names,
        model.thresholds,
        tiling={"tile": about.tile} if about.tile else None,
        input_size=about.input_size,
        first_size=list(about.resizing.first_size) if about.antialias else None,
        keep_aspect=about.keep_aspect,
        precision=precision,
        trained_on=model.trained_on,
        checksum=checksum(graph.SerializeToString()),  # protobuf writes the metadata after all of this
    )
    onnx.helper.set_model_props(graph, metadata.encode())
    return graph.SerializeToString()


def _check_on_scenes(contents: bytes, network: Network, model: ModelFile) -> Check:
    """Of every anchor's box and scores, and of the detections."""
    rng = np.random.default_rng(0)
    scenes = [draw_scene(rng, size, 8, (14, 48))[0][None] for size in SCENE_SIZES]
    reference = Deployed(network, select_detections)
    with torch.no_grad():
        expected = [[tensor[0].numpy() for tensor in reference(torch.from_numpy(scene))] for scene in scenes]

    def check(runtime: str, precision: str) -> None:
        runner, limits = RUNNERS[runtime](contents, precision, Path("The export")), LIMITS[precision]
        for scene, (*ours, our_boxes, our_scores) in zip(scenes, expected, strict=True):
            *theirs, boxes, scores = (array[0] for array in runner.run([scene])[0])
            # The model does not compute the boxes of rejected anchors.
            is_same = (np.abs(boxes - our_boxes).max(axis=1) <= limits.box) | ~our_scores.any(axis=1)
            is_same &= np.abs(scores - our_scores).max(axis=1) <= limits.score
            is_same |= _at_the_cut(our_scores, scores, limits.score)
            if (~is_same).sum() > math.ceil(limits.share_off * len(is_same)):
                raise _Disagreement(model, runtime, f"{(~is_same).sum()} of its {len(is_same)} boxes differ")
            found = [Detections(boxes, scores, classes, model.class_names) for boxes, scores, classes in (ours, theirs)]
            _require_agreement([found[0][:SCORED_DETECTIONS]], found[1:], limits.least_score, model, runtime)
        logger.info("In %s at precision %s, the graph gives the model's boxes and scores.", runtime, precision)

    return check


def _at_the_cut(ours: np.ndarray, theirs: np.ndarray, tolerance: float) -> np.ndarray:
    """(A,) from (A, K) scores: anchors that only one shortlist holds, by rounding. A plain background ties many."""
    our_objectness, their_objectness = ours.sum(axis=1), theirs.sum(axis=1)
    cut = our_objectness.min(initial=1, where=our_objectness > 0)
    return (ours.any(axis=1) != theirs.any(axis=1)) & (our_objectness + their_objectness <= cut + tolerance)


def _check_on_data(contents: bytes, int8: bool, network: Network, model: ModelFile, dataset: Dataset) -> Check:
    records = _evenly(dataset.splits["val"], VALIDATION_IMAGES)
    subset = Dataset(dataset.class_names, {"val": records})

    def score(runner: Runner) -> tuple[list[Detections], float]:
        found = Detector(runner, model.class_names, tile=model.architecture.tile).detect_records(records)
        return found, evaluate(subset, "val", found).metrics["AP"] or 0.0

    expected, before = score(TorchRunner(network, "float32"))

    def check(runtime: str, precision: str) -> None:
        found, after = score(RUNNERS[runtime](contents, precision, Path("The export")))
        where = f"{runtime} at precision {precision}{', int8' * int8}"
        logger.info("AP on %d validation images: %.2f before, %.2f in %s.", len(records), before, after, where)
        _require_agreement(expected, found, DEFAULT_THRESHOLD, model, runtime)
        if before - after > (most := MAX_AP_LOSS["int8" if int8 else precision]):
            raise _Disagreement(model, runtime, f"it loses {before - after:.2f} AP, and {most} is the limit")

    return check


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
        raise _Disagreement(model, runtime, f"it finds only {sum(is_found)} of the model's {len(is_found)} detections")


def _calibration_images(records: Sequence[Record], tile: int) -> Iterator[np.ndarray]:
    for record in _evenly(records, CALIBRATION_IMAGES):
        tiles = cut_tiles(read_image(str(record.path)), tile)
        yield from (np.ascontiguousarray(piece.image) for piece in _evenly(tiles, 4))


def _evenly[Item](items: Sequence[Item], most: int) -> list[Item]:
    return list(items[:: math.ceil(len(items) / most)])
