"""Exported files in ONNX Runtime and OpenVINO. Neither PyTorch nor Detectron2 is imported."""

from __future__ import annotations

import json
import platform
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..errors import UserError

EXPORT_VERSION = 1
VERSION_KEY = "hsd_export_version"
SIZE_KEY, FIRST_SIZE_KEY = "input_size", "first_size"
REQUIRED_KEYS = (VERSION_KEY, "names", "thresholds", "tiling")


class OnnxRunner:
    """The graph gets one image at a time: a batch must share one size, and gains little on a CPU.

    Attributes:
        metadata: the file's own, decoded.
    """

    batch_size = 1
    metadata: dict[str, Any]

    def __init__(self, model: Path | bytes, precision: str) -> None:
        raise NotImplementedError

    def run(self, images: Sequence[np.ndarray]) -> list[Sequence[np.ndarray]]:
        """Every output of the graph for each (1, H, W, 3) image."""
        raise NotImplementedError

    def __call__(self, images: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        results = self.run([np.ascontiguousarray(image)[None] for image in images])
        boxes, scores, classes, *_ = map(np.concatenate, zip(*results, strict=True))
        return boxes, scores, classes


class OnnxRuntimeRunner(OnnxRunner):
    def __init__(self, model: Path | bytes, precision: str) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # Its default list can hold a provider that calls a cloud service.
        local = [name for name in onnxruntime.get_available_providers() if name.startswith(("CUDA", "CPU"))]
        self.session = onnxruntime.InferenceSession(model, options, providers=local)
        self.metadata = _decode(self.session.get_modelmeta().custom_metadata_map, str)

    def run(self, images: Sequence[np.ndarray]) -> list[Sequence[np.ndarray]]:
        return [self.session.run(None, {"image": image}) for image in images]


@cache
def openvino_core() -> Any:
    """One for the process: each swaps the signal stack, and if two are freed out of order, Ctrl-C then crashes."""
    # Importing OpenVINO reports the import to Intel, unless its telemetry package seems to be absent.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino.Core()


class OpenVinoRunner(OnnxRunner):
    """Unless float32 is asked for, OpenCV resizes the picture, in place of the graph's own resize.

    That rounds pixels to bytes, as bfloat16 does anyway, and saves converting the whole picture to floats.
    One picture gets all the cores. Several run side by side, since a small network scales poorly over cores.
    """

    batch_size = 4

    def __init__(self, model: Path | bytes, precision: str) -> None:
        core = openvino_core()
        graph = core.read_model(model)
        stored = graph.get_rt_info()["framework"]
        self.metadata = _decode(stored, lambda value: value.astype(str))
        self.size = None if precision == "float32" else self.metadata.get(SIZE_KEY)
        graph.reshape([1, *(self.size or [-1, -1]), 3])
        for operator in graph.get_ops():
            # OpenVINO would keep a resize that changes nothing.
            if operator.get_type_name() == "Interpolate":
                source, result = operator.input_value(0), operator.output(0)
                if source.partial_shape.is_static and source.partial_shape == result.partial_shape:
                    result.replace(source)
        self.options = {"INFERENCE_PRECISION_HINT": "f32"} if precision == "float32" else {}
        self.compile = partial(core.compile_model, graph, "CPU")
        self.alone = self.compile(self.options).create_infer_request()

    @cached_property
    def side_by_side(self) -> list[Any]:
        cores = openvino_core().get_property("CPU", "RANGE_FOR_STREAMS")[1]
        streams = max(count for count in (1, 2, 4) if count <= cores)
        model = self.compile(self.options | {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(streams)})
        return [model.create_infer_request() for _ in range(self.batch_size)]

    def run(self, images: Sequence[np.ndarray]) -> list[Sequence[np.ndarray]]:
        if len(images) == 1:
            self.alone.infer(self._resized(images[0]), share_inputs=True, share_outputs=True)
            return [self._outputs(self.alone, images[0])]
        results = []
        for start in range(0, len(images), self.batch_size):
            running = list(zip(self.side_by_side, images[start:], strict=False))
            for request, image in running:
                request.start_async(self._resized(image), share_inputs=True)
            for request, image in running:
                request.wait()
                results.append(self._outputs(request, image))
        return results

    def _resized(self, image: np.ndarray) -> np.ndarray:
        if self.size is None:
            return np.require(image, requirements="W")  # OpenVINO shares no read-only memory
        picture = image[0]
        size = tuple(map(min, picture.shape, self.metadata.get(FIRST_SIZE_KEY) or picture.shape[:2]))
        if size != picture.shape[:2]:
            picture = cv2.resize(picture, size[::-1], interpolation=cv2.INTER_LINEAR)
        return cv2.resize(picture, self.size[::-1], interpolation=cv2.INTER_LINEAR)[None]

    def _outputs(self, request: Any, image: np.ndarray) -> Sequence[np.ndarray]:
        boxes, *rest = (tensor.data.copy() for tensor in request.output_tensors)
        if self.size is not None:
            height, width = self.size
            boxes /= [width, height] * 2
            boxes *= image.shape[2:0:-1] * 2
        return boxes, *rest


RUNNERS: dict[str, type[OnnxRunner]] = {"openvino": OpenVinoRunner, "onnxruntime": OnnxRuntimeRunner}


def installed_runtimes() -> list[str]:
    """The fastest first."""
    names = [name for name in RUNNERS if find_spec(name)]
    if not names:
        raise UserError("An ONNX file needs a runtime: pip install onnxruntime, and openvino for speed on x86.")
    return names if platform.machine() in ("x86_64", "AMD64") else names[::-1]


def open_exported(path: Path, precision: str, runtime: str) -> OnnxRunner:
    installed = installed_runtimes()
    name = {"auto": installed[0], "quick-start": min(installed, key="onnxruntime".__ne__)}.get(runtime, runtime)
    if name not in installed:
        raise UserError(f'The runtime "{runtime}" is not installed. Choose from: auto, {", ".join(installed)}.')
    if not path.is_file():
        raise UserError(f"{path} is not a file. Give the path of one that `hsd export` wrote.")
    try:
        runner = RUNNERS[name](path, precision)
    except Exception as error:  # each runtime has error types of its own
        raise UserError(f"{path} is cut short, or was not written by `hsd export`. Export the model again.") from error
    if runner.metadata[VERSION_KEY] > EXPORT_VERSION:
        raise UserError(f"{path} was exported by a newer HSD, in version {runner.metadata[VERSION_KEY]}. Upgrade HSD.")
    return runner


def _decode(stored: Mapping[str, Any], as_text: Callable[[Any], str]) -> dict[str, Any]:
    """Earlier releases' files lack the sizes."""
    keys = [*REQUIRED_KEYS, *(key for key in (SIZE_KEY, FIRST_SIZE_KEY) if key in stored)]
    return {key: json.loads(as_text(stored[key])) for key in keys}
