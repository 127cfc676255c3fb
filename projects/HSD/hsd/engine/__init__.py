"""Everything that needs Detectron2: the config, the meta-architecture and training."""

from importlib.util import find_spec

from ..errors import UserError

if find_spec("detectron2") is None:
    raise UserError("This needs Detectron2, which is not on PyPI: conda install -c conda-forge detectron2")

from detectron2.utils.file_io import PathManager

from .config import add_hsd_config
from .meta_arch import HSDDetector

__all__ = ["HSDDetector", "add_hsd_config"]

# iopath's telemetry.
PathManager.set_logging(False)
