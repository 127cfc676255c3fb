"""An exported HSD model against YOLO26n, picture in and boxes out, side by side in each installed runtime.

python benchmarks/yolo_speed.py --model MODEL.onnx [INT8.onnx] --image PICTURE

YOLO26n has HSD's number of classes and random weights, which cost it nothing: it has no NMS. It is timed at the first
model's input size, in the bare runtimes, with the least pre- and post-processing that it needs, in float and int8.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
from onnxruntime import quantization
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


def quantized(path, batch):
    """All but the decoding of its boxes. Time does not depend on a good calibration."""
    nodes = [
        node
        for node in onnx.load(path).graph.node
        if node.op_type == "Conv" or "/act/" in node.name or "/model.23/" not in node.name
    ]
    reader, target = SimpleNamespace(get_next=partial(next, iter([{"images": batch}]), None)), path.with_stem("int8")
    options = {"per_channel": True, "reduce_range": True, "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(path, target, reader, nodes_to_quantize=[node.name for node in nodes], **options)
    return target


def as_input(image, size):
    scale = min(np.divide(size, image.shape[:2]))
    shrunk = cv2.resize(image, None, fx=scale, fy=scale)
    padded = cv2.copyMakeBorder(shrunk, 0, size[0] - shrunk.shape[0], 0, size[1] - shrunk.shape[1], 0, value=(114,) * 3)
    batch = np.stack(cv2.split(padded)[::-1])[None].astype(np.float32)
    batch *= 1 / 255
    return batch


def predict_by_hand(network, size, image):
    found, scale = network(as_input(image, size))[0], min(np.divide(size, image.shape[:2]))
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
    first = hsd.load(args.model[0])
    size = first.resizing.size
    with tempfile.TemporaryDirectory() as folder:
        path = export_yolo(len(first.class_names), size, Path(folder))
        for kind, file in {"float": path, "int8": quantized(path, as_input(image, size))}.items():
            for runtime in installed_runtimes():
                network = bare_runtime(file, runtime)
                contenders[f"YOLO26n, {kind}, {runtime}"] = partial(predict_by_hand, network, size, image)
        times = time_side_by_side(contenders, args.rounds, calls=15)
    print(tabulate(times.items(), ["Picture in, boxes out", "ms"], "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
