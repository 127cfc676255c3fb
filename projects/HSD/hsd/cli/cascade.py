"""`hsd cascade`."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..errors import UserError
from . import Once


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", type=Path)
    parser.add_argument("--model", action=Once, type=Path, required=True, help="a model file")
    parser.add_argument("--output", type=Path, default=Path("runs"), metavar="DIR", help="default: runs/")
    parser.add_argument("--detections", type=int, default=1, metavar="N", help="draw the best N, one a row")


def run(args: argparse.Namespace) -> None:
    import cv2
    import numpy as np

    from ..data import read_image
    from ..files import FreeNames, write_result
    from ..inference import Detector
    from ..inference.cascade import draw_cascade, trace_cascade, without_voting
    from ..inference.model_file import read_model_file
    from ..inference.runtimes.pytorch import TorchRunner

    image, model = read_image(args.image), read_model_file(args.model)
    network = without_voting(model).build_network()
    found = Detector(TorchRunner(network, "float32"), model.class_names)(image, threshold=0)[: args.detections]
    if not len(found):
        raise UserError(
            f"{args.model} finds nothing in {args.image}, so there is nothing to draw. Try another picture."
        )
    rows = [
        draw_cascade(image, trace_cascade(network, image, box, index), f"{name} {score:.2f}")
        for box, index, name, score in zip(found.boxes, found.classes, found.names, found.scores, strict=True)
    ]
    path = FreeNames(args.output).take(f"{args.image.stem}-cascade", ".jpg")
    write_result(path, cv2.imencode(".jpg", np.vstack(rows))[1].tobytes())
    print(path)
