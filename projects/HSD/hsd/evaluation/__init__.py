"""Scores for detections against labels: COCO and VOC metrics, thresholds, result files and the report."""

from .alignment import require_shared_classes
from .calibration import fit_calibration
from .detection_files import read_detections
from .report import write_report
from .scores import Evaluation, evaluate
from .servers import write_server_results
from .thresholds import choose_thresholds

__all__ = [
    "Evaluation",
    "choose_thresholds",
    "evaluate",
    "fit_calibration",
    "read_detections",
    "require_shared_classes",
    "write_report",
    "write_server_results",
]
