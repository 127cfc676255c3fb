"""Each model's parameters and FLOPs, as fvcore counts them: a multiplication and an addition are one operation.

python benchmarks/model_sizes.py [CONFIG ...]
"""

import sys
import warnings

from hsd.engine.config import load_config
from hsd.engine.config.files import SHIPPED

# isort: split
import torch
from detectron2.modeling import build_model
from fvcore.nn import FlopCountAnalysis, parameter_count
from tabulate import tabulate


def row(name):
    cfg = load_config(name, ["MODEL.DEVICE", "cpu"])
    model = build_model(cfg).eval().requires_grad_(False)
    with warnings.catch_warnings(action="ignore"):
        analysis = FlopCountAnalysis(model, ([{"image": torch.zeros(3, *cfg.INPUT.SIZE)}],))
        flops = analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False).total()
    return f"`{name}`", cfg.MODEL.HSD.NUM_CLASSES, parameter_count(model)[""] / 1e6, flops / 1e9


if __name__ == "__main__":
    names = sys.argv[1:] or [
        str(path.relative_to(SHIPPED).with_suffix(""))
        for pattern in ("*.yaml", "released/*.yaml")
        for path in sorted(SHIPPED.glob(pattern))
    ]
    print(tabulate(map(row, names), ["Config", "Classes", "Parameters, millions", "GFLOPs"], "github", floatfmt=".1f"))
