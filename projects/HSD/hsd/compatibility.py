"""Which PyTorch and Detectron2 work with HSD and with each other. Importing this imports neither."""

from __future__ import annotations

import importlib
from importlib.util import find_spec

from .errors import UserError

OLDEST_PYTORCH = "2.10"


class TorchScriptStandIn:
    """An import hook. fvcore and Detectron2 decorate functions with `torch.jit.script`, which PyTorch 2.16 lacks.

    Those functions run as well uncompiled. Being a hook, it also serves the imports in a user's own script.
    """

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name.startswith(("fvcore.", "detectron2.")):
            vars(importlib.import_module("torch.jit")).setdefault("script", lambda function: function)


def require_pytorch() -> None:
    """pip is given no least version, since it would replace the PyTorch that a Detectron2 was compiled against."""
    import torch

    if torch.__version__ < OLDEST_PYTORCH:  # PyTorch's version compares by number
        raise UserError(
            f"HSD needs PyTorch {OLDEST_PYTORCH} or later, and this environment has {torch.__version__}. Upgrade "
            "torch and torchvision, and then build Detectron2 again if you use it."
        )


def require_detectron2() -> None:
    if find_spec("detectron2") is None:
        raise UserError("This needs Detectron2, which is not on PyPI: conda install -c conda-forge detectron2")
    require_pytorch()
    import torch

    try:
        importlib.import_module("detectron2._C")
    except ImportError as error:
        raise UserError(
            f"Detectron2 does not load with PyTorch {torch.__version__}, so it was probably compiled against another "
            f"version. Install that one, or build Detectron2 again. The cause: {error}"
        ) from error
