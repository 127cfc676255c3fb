"""Everything that needs Detectron2: the config, the meta-architecture and training."""

from ..compatibility import require_detectron2

require_detectron2()

from detectron2.utils.file_io import PathManager  # noqa: E402

from .config import add_hsd_config  # noqa: E402
from .meta_arch import HSDDetector  # noqa: E402

__all__ = ["HSDDetector", "add_hsd_config"]

# iopath's telemetry.
PathManager.set_logging(False)
