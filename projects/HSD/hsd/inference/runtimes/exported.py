"""Exported files in ONNX Runtime and OpenVINO. Neither PyTorch nor Detectron2 is imported."""

from __future__ import annotations

import platform
import sys
import threading
from collections.abc import Sequence
from functools import cache, cached_property, partial
from importlib.util import find_spec
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from ...cores import limit_opencv_threads, thread_limit, usable_cores
from ...errors import UserError
from ...files import open_model
from ...resizing import Resizing
from .metadata import LEAST_SCORE, Metadata

# An ONNX model that holds only a float input of that name. Protobuf merges joined messages, so no parser is needed.
LEAST_SCORE_AS_INPUT = b":\x15Z\x13\n\x0bleast_score\x12\x04\n\x02\x08\x01"
CUDA_PROVIDER = "CUDAExecutionProvider"


class OnnxRunner:
    """The graph gets one image at a time: a batch must share one size, and gains little on a CPU.

    Unless float32 is asked for, OpenCV resizes the picture, in place of the graph's own resize.

    Attributes:
        metadata: the file's own, decoded.
        resizing: what OpenCV does, if anything.
    """

    batch_size = 1
    is_on_gpu = False
    metadata: Metadata
    resizing: Resizing | None

    def __init__(self, contents: bytes, precision: str, path: Path, device: str = "auto") -> None:
        """`path` is only for messages. A runner that cannot use `device` stays on the CPU."""
        raise NotImplementedError

    def run(self, images: Sequence[np.ndarray], least_score: float = 0.0) -> list[Sequence[np.ndarray]]:
        """Every output of the graph for each (1, H, W, 3) image."""
        raise NotImplementedError

    def __call__(
        self, images: Sequence[np.ndarray], least_score: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        results = self.run([np.ascontiguousarray(image)[None] for image in images], least_score)
        boxes, scores, classes, *_ = map(np.concatenate, zip(*results, strict=True))
        return boxes, scores, classes

    def _resized(self, image: np.ndarray) -> np.ndarray:
        if self.resizing is None:
            return np.require(image, requirements="W")  # OpenVINO shares no read-only memory
        return self.resizing.in_bytes(image[0])[None]

    def _in_own_pixels(self, outputs: Sequence[np.ndarray], image: np.ndarray) -> Sequence[np.ndarray]:
        if self.resizing is not None:
            # The graph took the padding for a part of the picture.
            (boxes, scores, *_), own_size = outputs, image.shape[1:3]
            found = boxes[0, : np.flatnonzero(scores).max(initial=0) + 1]
            found /= self.resizing.fitted(*own_size)[::-1] * 2
            scores[0, : len(found)] *= (found[:, :2] < 1).all(axis=1)
            found[:] = found.clip(max=1) * (own_size[::-1] * 2)
        return outputs


class OnnxRuntimeRunner(OnnxRunner):
    def __init__(self, contents: bytes, precision: str, path: Path, device: str = "auto") -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = thread_limit() or 0
        # Its default list can hold a provider that calls a cloud service.
        providers: list[Any] = ["CPUExecutionProvider"]
        kind, _, index = device.partition(":")
        if kind in ("auto", "cuda") and CUDA_PROVIDER in onnxruntime.get_available_providers():
            providers.insert(0, (CUDA_PROVIDER, {"device_id": index or "0"}))
        self.session = onnxruntime.InferenceSession(contents + LEAST_SCORE_AS_INPUT, options, providers=providers)
        self.is_on_gpu = CUDA_PROVIDER in self.session.get_providers()
        self.metadata = Metadata.decode(self.session.get_modelmeta().custom_metadata_map, contents, path)
        self.resizing = None if precision == "float32" else self.metadata.resizing

    def run(self, images: Sequence[np.ndarray], least_score: float = 0.0) -> list[Sequence[np.ndarray]]:
        feed = {LEAST_SCORE: np.array([least_score], np.float32)}
        return [
            self._in_own_pixels(self.session.run(None, feed | {"image": self._resized(own)}), own) for own in images
        ]


@cache
def openvino_core() -> Any:
    """One for the process: each swaps the signal stack, and if two are freed out of order, Ctrl-C then crashes."""
    # Importing OpenVINO reports the import to Intel, unless its telemetry package seems to be absent.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino.Core()


class OpenVinoRunner(OnnxRunner):
    """One picture gets all the cores. Several run side by side, since a small network scales poorly over cores."""

    batch_size = 4

    def __init__(self, contents: bytes, precision: str, path: Path, device: str = "auto") -> None:
        core = openvino_core()
        graph = core.read_model(contents)
        stored = graph.get_rt_info()["framework"] if graph.has_rt_info("framework") else {}
        self.metadata = Metadata.decode({key: stored[key].astype(str) for key in stored}, contents, path)
        is_float32 = "float32" in (precision, self.metadata.precision)
        self.resizing = None if is_float32 else self.metadata.resizing
        graph.reshape([1, *(self.resizing.size if self.resizing else [-1, -1]), 3])
        from openvino import opset13

        least_score = opset13.parameter([1], np.float32)
        graph.add_parameters([least_score])
        for operator in graph.get_ops():
            if operator.get_friendly_name() == LEAST_SCORE:
                operator.output(0).replace(least_score.output(0))
            # OpenVINO would keep a resize or a padding that changes nothing.
            if operator.get_type_name() in ("Interpolate", "Pad"):
                source, result = operator.input_value(0), operator.output(0)
                if source.partial_shape.is_static and source.partial_shape == result.partial_shape:
                    result.replace(source)
        self.options = {"INFERENCE_PRECISION_HINT": "f32"} if is_float32 else {}
        self.options["INFERENCE_NUM_THREADS"] = str(thread_limit() or 0)
        self.compile = partial(core.compile_model, graph, "CPU")
        self.alone = self.compile(self.options).create_infer_request()
        # A request holds one picture's input and outputs, so threads must take turns.
        self.lock = threading.Lock()

    @cached_property
    def side_by_side(self) -> list[Any]:
        cores = min(openvino_core().get_property("CPU", "RANGE_FOR_STREAMS")[1], usable_cores())
        streams = max(count for count in (1, 2, 4) if count <= cores)
        model = self.compile(self.options | {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(streams)})
        return [model.create_infer_request() for _ in range(self.batch_size)]

    def run(self, images: Sequence[np.ndarray], least_score: float = 0.0) -> list[Sequence[np.ndarray]]:
        least = np.array([least_score], np.float32)
        with self.lock:
            if len(images) == 1:
                self.alone.infer([self._resized(images[0]), least], share_inputs=True, share_outputs=True)
                return [self._outputs(self.alone, images[0])]
            results = []
            for batch in batched(images, self.batch_size):
                running = list(zip(self.side_by_side, batch, strict=False))
                for request, image in running:
                    request.start_async([self._resized(image), least], share_inputs=True)
                for request, image in running:
                    request.wait()
                    results.append(self._outputs(request, image))
            return results

    def _outputs(self, request: Any, image: np.ndarray) -> Sequence[np.ndarray]:
        return self._in_own_pixels([tensor.data.copy() for tensor in request.output_tensors], image)


RUNNERS: dict[str, type[OnnxRunner]] = {"openvino": OpenVinoRunner, "onnxruntime": OnnxRuntimeRunner}


def installed_runtimes() -> list[str]:
    """The fastest first."""
    names = [name for name in RUNNERS if find_spec(name)]
    if not names:
        raise UserError("An ONNX file needs a runtime: pip install onnxruntime, and openvino for speed on x86.")
    return names if platform.machine() in ("x86_64", "AMD64") else names[::-1]


def open_exported(path: Path, precision: str, runtime: str, device: str) -> OnnxRunner:
    installed, needs_gpu = installed_runtimes(), device not in ("auto", "cpu")
    best = "onnxruntime" if needs_gpu else installed[0]
    name = best if runtime == "auto" else runtime
    if name not in installed:
        raise UserError(f'The runtime "{name}" is not installed. Choose from: auto, {", ".join(installed)}.')
    with open_model(path) as stream:
        contents = stream.read()
    if contents.startswith(b"PK"):
        raise UserError(f"{path} is an archive, such as a model file, not an ONNX file. Write one with `hsd export`.")
    limit_opencv_threads()
    try:
        runner = RUNNERS[name](contents, precision, path, device)
    except UserError:
        raise
    except Exception as error:  # each runtime has error types of its own
        cause = str(error).strip().rpartition("\n")[2]
        raise UserError(
            f"{path} cannot be opened by {name}, which says: {cause}\nIf it is cut short or damaged, copy it again; "
            f"otherwise upgrade {name}."
        ) from error
    if needs_gpu and not runner.is_on_gpu:
        raise UserError(
            f'{name} cannot run an exported file on "{device}" here. Use "auto" or "cpu"; "cuda" needs a GPU and '
            "the package onnxruntime-gpu."
        )
    return runner
