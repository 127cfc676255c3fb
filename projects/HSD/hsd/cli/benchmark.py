"""`hsd benchmark`."""

from __future__ import annotations

import argparse
import json
from functools import partial
from pathlib import Path

from ..errors import UserError
from . import Once


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", type=Path, nargs="+", action="extend", required=True, help="model files and exported ones to compare"
    )
    parser.add_argument("--image", action=Once, type=Path, help="default: a generated 640 x 480 scene")
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="of five predictions each (default: 5)")
    parser.add_argument("--json", action="store_true", help="print milliseconds as JSON")


def run(args: argparse.Namespace) -> None:
    if args.rounds < 1:
        raise UserError(f"--rounds must be at least 1, not {args.rounds}.")
    import numpy as np
    from tabulate import tabulate

    from ..data import read_image
    from ..data.pictures.scenes import draw_scene
    from ..hardware import choose_device
    from ..inference import load
    from ..inference.runtimes.exported import installed_runtimes
    from ..inference.runtimes.pytorch import TorchRunner
    from ..inference.timing import time_parts, time_side_by_side

    image = read_image(args.image) if args.image else draw_scene(np.random.default_rng(0), (480, 640), 8, (28, 96))[0]
    on_gpu = choose_device().type == "cuda"
    in_pytorch = ["pytorch", "cuda-graph"] if on_gpu else ["pytorch"]
    detectors = {
        f"{path}, {runtime}, {precision}": load(path, precision, runtime=runtime)
        for path in args.model
        for runtime in (installed_runtimes() if path.suffix.lower() == ".onnx" else in_pytorch)
        # ONNX Runtime has one precision: the file's.
        for precision in (["auto"] if runtime == "onnxruntime" else ["half" if on_gpu else "auto", "float32"])
    }
    totals = time_side_by_side({name: partial(found, image) for name, found in detectors.items()}, args.rounds, calls=5)
    parts = {
        name: time_parts(detector.runner, image, args.rounds)
        for name, detector in detectors.items()
        if isinstance(detector.runner, TorchRunner) and ", cuda-graph, " not in name
    }
    if args.json:
        print(json.dumps({"total": totals, "parts": parts}))
        return
    rows = [[name, milliseconds, 1000 / milliseconds] for name, milliseconds in totals.items()]
    print(tabulate(rows, ["picture in, boxes out", "ms", "images/s"], floatfmt=".1f"))
    for name, times in parts.items():
        print(f"\n{tabulate(times.items(), [name, 'ms'], floatfmt='.1f')}")
