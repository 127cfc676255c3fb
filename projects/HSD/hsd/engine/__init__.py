"""Everything that needs Detectron2. A run goes one way, and nothing is changed once it has been decided:

request (`config`) + data + machine --`planning`--> a complete, frozen config --> `HSDDetector` --> `training`
"""

from ..compatibility import require_detectron2

require_detectron2()

from detectron2.utils.file_io import PathManager  # noqa: E402

from .config import add_hsd_config  # noqa: E402
from .meta_arch import HSDDetector  # noqa: E402
from .scoring import eval_only  # noqa: E402
from .training.trainer import Trainer  # noqa: E402

__all__ = ["HSDDetector", "Trainer", "add_hsd_config", "eval_only"]

# iopath's telemetry.
PathManager.set_logging(False)
