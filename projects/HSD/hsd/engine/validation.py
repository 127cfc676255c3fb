"""Detection on a split, shared among the processes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from detectron2.utils import comm
from torch import distributed

from ..data import Record
from ..detections import Detections
from ..inference import Detector
from ..inference.detector import scored_detections
from ..inference.runtimes.pytorch import TorchRunner
from ..modeling import Network


def detect_together(
    network: Network, precision: str, class_names: Sequence[str], records: Sequence[Record]
) -> list[Detections]:
    """Each record's detections on the main process, and an empty list on the others."""
    runner = TorchRunner(network, precision)
    processes = comm.get_world_size()
    if processes > 1:
        # Each process has its own batch-norm statistics, and the main one's are those that are saved.
        for tensor in runner.network.state_dict().values():
            distributed.broadcast(tensor, src=0)
    # Shares are whole batches, so that the result does not depend on the number of processes.
    share = math.ceil(len(records) / processes / runner.batch_size) * runner.batch_size
    start = comm.get_rank() * share
    detector = Detector(runner, class_names, tile=network.architecture.tile)
    shares = comm.gather(detector.detect_records(records[start : start + share], scored_detections(records)))
    return [found for part in shares for found in part]
