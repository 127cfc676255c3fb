"""An exported HSD model against YOLO26n, picture in and boxes out, side by side in each installed runtime.

python benchmarks/yolo_speed.py --model MODEL.onnx [INT8.onnx] --image PICTURE

YOLO26n has HSD's number of classes and random weights, which cost it nothing: it has no NMS. It is timed at square
inputs, in the bare runtimes, with the least pre- and post-processing that it needs.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from tabulate import tabulate

import hsd
from hsd.data import read_image
from hsd.inference.runtimes.exported import installed_runtimes, openvino_core
from hsd.inference.timing import time_side_by_side
from peers.yolo import export_yolo


def bare_runtime(path, runtime):
    if runtime == "openvino":
        request = openvino_core().compile_model(path, "CPU").create_infer_request()
        return lambda batch: request.infer(batch, share_inputs=True)[0]
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda batch: session.run(None, {"images": batch})[0]


def predict_by_hand(network, side, image):
    scale = side / max(image.shape[:2])
    shrunk = cv2.resize(image, None, fx=scale, fy=scale)
    padded = cv2.copyMakeBorder(shrunk, 0, side - shrunk.shape[0], 0, side - shrunk.shape[1], 0, value=(114,) * 3)
    batch = np.stack(cv2.split(padded)[::-1])[None].astype(np.float32)
    batch *= 1 / 255
    found = network(batch)[0]
    return found[found[:, 4] > 0.25] / [scale, scale, scale, scale, 1, 1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", type=Path, nargs="+", required=True)
    parser.add_argument("--image", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=8)
    args = parser.parse_args()

    image = cv2.resize(read_image(args.image), (640, 480))
    contenders = {
        f"{path.name}, {runtime}": partial(hsd.load(path, runtime=runtime), image)
        for path in args.model
        for runtime in installed_runtimes()
    }
    classes = len(hsd.load(args.model[0]).class_names)
    with tempfile.TemporaryDirectory() as folder:
        for side in (320, 640):
            path = export_yolo(classes, side, Path(folder, str(side)))
            for runtime in installed_runtimes():
                network = bare_runtime(path, runtime)
                contenders[f"YOLO26n at {side}, {runtime}"] = partial(predict_by_hand, network, side, image)
        times = time_side_by_side(contenders, args.rounds, calls=15)
    print(tabulate(times.items(), ["Picture in, boxes out", "ms"], "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
