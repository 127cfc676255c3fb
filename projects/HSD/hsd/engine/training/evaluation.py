"""Scoring a model in Detectron2's processes: HSD's own validation, and the parts for `DefaultTrainer.test`."""

from __future__ import annotations

import math
import os
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm
from torch import distributed

from ...data import Dataset, Record, read_image
from ...detections import Detections
from ...evaluation import Evaluation, evaluate
from ...inference import Detector
from ...inference.detector import scored_detections
from ...inference.runtimes.pytorch import TorchRunner
from ...modeling import Network
from ...modeling.calibration import Calibration


def detect_together(
    network: Network, precision: str, records: Sequence[Record], most: int | None = None
) -> list[Detections]:
    """Each record's `most` best detections on the main process, and an empty list on the others."""
    runner = TorchRunner(network, precision)
    processes = comm.get_world_size()
    if processes > 1:
        # Each process has its own batch-norm statistics, and the main one's are those that are saved.
        for tensor in runner.network.state_dict().values():
            distributed.broadcast(tensor, src=0)
    # Shares are whole batches, so that the result does not depend on the number of processes.
    share = math.ceil(len(records) / processes / runner.batch_size) * runner.batch_size
    start = comm.get_rank() * share
    detector = Detector(runner, network.architecture.names, tile=network.architecture.tile)
    shares = comm.gather(detector.detect_records(records[start : start + share], most or scored_detections(records)))
    return [found for part in shares for found in part]


def calibrated(found: Detections, calibration: Calibration) -> Detections:
    """What the network would have given with this calibration."""
    scores = calibration(torch.from_numpy(found.scores), torch.from_numpy(found.classes)).numpy()
    return replace(found, scores=scores)[(-scores).argsort(kind="stable")]


def map_for_testing(item: dict[str, Any]) -> dict[str, Any]:
    """Detectron2's mapper would read deep, transparent and truncated pictures otherwise than training did."""
    return item | {"image": torch.from_numpy(read_image(item["file_name"])).permute(2, 0, 1)}


class Evaluator(DatasetEvaluator):
    """`hsd eval`'s metrics on a data set's val split."""

    def __init__(self, dataset: Dataset, class_names: Sequence[str]) -> None:
        self.dataset, self.class_names = dataset, class_names
        self.reset()

    def reset(self) -> None:
        self.found: dict[str | None, Detections] = {}

    def process(self, inputs: list[dict[str, Any]], outputs: list[dict[str, Any]]) -> None:
        for item, output in zip(inputs, outputs, strict=True):
            found = output["instances"].to("cpu")
            arrays = found.pred_boxes.tensor.numpy(), found.scores.numpy(), found.pred_classes.numpy()
            self.found[os.fspath(item["file_name"])] = Detections(*arrays, self.class_names)

    def evaluate(self) -> dict[str, dict[str, float]]:
        found = {path: own for share in comm.gather(self.found) for path, own in share.items()}
        if not comm.is_main_process():
            return {}
        records, nothing = self.dataset.splits["val"], Detections.none(self.class_names)
        most = scored_detections(records)
        detections = [found.get(record.path, nothing)[:most] for record in records]
        return as_results(evaluate(self.dataset, "val", detections))


def as_results(evaluation: Evaluation) -> dict[str, dict[str, float]]:
    """In the form that Detectron2's evaluators give."""
    return OrderedDict(bbox={name: value for name, value in evaluation.metrics.items() if value is not None})
