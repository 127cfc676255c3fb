"""The ONNX file's contract, in bare runtimes and through the product."""

import json
import re
import subprocess
import sys
from unittest import mock

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import hsd
from hsd.cli import main
from hsd.inference import export
from hsd.inference.runtimes.exported import LEAST_SCORE_AS_INPUT, OpenVinoRunner


def run_export(model, path, *words):
    return main(["export", "--model", str(model), "--output", str(path), *map(str, words)])


def test_the_file_is_standard_and_describes_itself(exported, model):
    graph = onnx.load(exported)
    onnx.checker.check_model(graph, full_check=True)
    assert {node.domain for node in graph.graph.node} == {""}
    # OpenVINO would round whatever leads to a matrix product to bfloat16, boxes included.
    assert "MatMul" not in {node.op_type for node in graph.graph.node}
    # TensorRT takes bytes only straight into a cast.
    assert {node.op_type for node in graph.graph.node if "image" in node.input} == {"Cast"}
    assert not re.search(rb"\.py\b", b"".join(node.SerializeToString() for node in graph.graph.node))
    metadata, detector = {entry.key: json.loads(entry.value) for entry in graph.metadata_props}, hsd.load(model)
    assert (metadata["names"], metadata["thresholds"]) == (detector.class_names, detector.thresholds)


def test_the_bytes_that_add_an_input_are_onnxs(exported):
    added = onnx.helper.make_tensor_value_info("least_score", onnx.TensorProto.FLOAT, None)
    [image] = onnx.load(exported).graph.input
    assert list(onnx.load_from_string(exported.read_bytes() + LEAST_SCORE_AS_INPUT).graph.input) == [image, added]


@pytest.mark.parametrize("runtime", ["pytorch", "onnxruntime", "openvino"])
def test_a_threshold_spares_weak_detections_and_changes_no_other(runtime, exported, model, pictures):
    detector = hsd.load(model, "float32") if runtime == "pytorch" else hsd.load(exported, "float32", runtime=runtime)
    images = [cv2.imread(str(path)) for path in pictures]
    everything, computed = detector(images, 0), np.count_nonzero(detector.runner(images, 0)[1])
    for threshold in (0.05, 0.3, 0.7, 1):
        for found, every in zip(detector(images, threshold), everything, strict=True):
            expected = every[every.scores >= threshold]
            assert found.classes.tolist() == expected.classes.tolist()
            np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-3)
            np.testing.assert_allclose(found.scores, expected.scores, atol=1e-5)
        assert np.count_nonzero(detector.runner(images, threshold)[1]) < computed


@pytest.mark.parametrize("size", [(170, 120), (61, 203), (901, 333)])
def test_bare_onnx_runtime_takes_any_batch_and_size(exported, model, pictures, size):
    images = [cv2.resize(cv2.imread(str(path)), size) for path in pictures[:2]] + [np.zeros((*size[::-1], 3), np.uint8)]
    session = onnxruntime.InferenceSession(exported, providers=["CPUExecutionProvider"])
    assert [output.name for output in session.get_outputs()] == ["boxes", "scores", "classes"]
    outputs = session.run(None, {"image": np.stack(images)})
    for boxes, scores, classes, expected in zip(*outputs, hsd.load(model, "float32")(images, 0), strict=True):
        assert len(scores) == 3000 and classes[scores > 0].tolist() == expected.classes.tolist()
        np.testing.assert_allclose(boxes[scores > 0], expected.boxes, atol=0.02)
        np.testing.assert_allclose(scores[scores > 0], expected.scores, atol=1e-3)


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_predicting_imports_neither_pytorch_nor_telemetry(exported, model, pictures, runtime):
    program = f"""
import sys, hsd
print(hsd.load({str(exported)!r}, "float32", runtime={runtime!r})({str(pictures[0])!r}, 0.1).names)
assert not any(sys.modules.get(name) for name in ("torch", "detectron2", "openvino_telemetry"))
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert printed.strip() == str(hsd.load(model, "float32")(pictures[0], 0.1).names)


@pytest.mark.parametrize("size", [(170, 120), (901, 333), (120, 170)])
@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_resizing_before_the_graph_gives_the_graphs_own_boxes(exported, pictures, size, runtime):
    images = [cv2.resize(cv2.imread(str(path)), size) for path in pictures]
    before, inside = (hsd.load(exported, precision, runtime=runtime)(images, 0) for precision in ("auto", "float32"))
    assert all((found.boxes <= size * 2).all() and (found.boxes[:, 2:] > found.boxes[:, :2]).all() for found in before)
    errors = [
        np.abs(ours.boxes - theirs.boxes[0]).max(axis=1).min() for ours, theirs in zip(before, inside, strict=True)
    ]
    assert np.median(errors) < 0.005 * max(size)


@pytest.mark.parametrize("size", [(120, 170), (100, 901), (777, 1203), (500, 77)])
def test_opencv_resizes_as_the_network_does(exported, model, size):
    noise = np.random.default_rng(0).integers(256, size=(1, *size, 3), dtype=np.uint8)
    expected = hsd.load(model).runner.network.warp(torch.from_numpy(noise).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    np.testing.assert_allclose(hsd.load(exported, runtime="openvino").runner._resized(noise), expected, atol=2)


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_pictures_run_side_by_side_give_what_each_gives_alone(exported, pictures, precision):
    detector = hsd.load(exported, precision, runtime="openvino")
    images = [cv2.resize(cv2.imread(str(path)), (100 + 20 * n, 120)) for n, path in enumerate(pictures)]
    for image, together in zip(images, detector.detect_batch(images, 0), strict=True):
        alone = detector(image, 0)
        assert alone.to_json() == together.to_json()


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("kind", ["model", "exported"])
def test_the_number_of_pictures_changes_nothing(kind, scenes, capsys, request):
    path, pictures = request.getfixturevalue(kind), sorted((scenes / "train").glob("*.jpg"))

    def detections(count):
        capsys.readouterr()
        assert main(["predict", "--model", str(path), "--json", *map(str, pictures[:count])]) == 0
        return [json.loads(line)["detections"] for line in capsys.readouterr().out.splitlines()]

    def numbers(pictures):
        return [[found["score"], *np.divide(found["box"], 1000)] for picture in pictures for found in picture]

    many = detections(40)
    for count in (1, 24, 25):
        # PyTorch sums in another order for a batch, which can move the last digit.
        np.testing.assert_allclose(numbers(detections(count)), numbers(many[:count]), atol=2e-6 * (kind == "model"))


def test_eval_and_benchmark_take_the_file(exported, model, scenes, capsys):
    scores = []
    for path in (model, exported):
        assert main(["eval", "--model", str(path), "--data", str(scenes), "--json", "--precision", "float32"]) == 0
        scores.append(json.loads(capsys.readouterr().out)["AP"])
    assert scores[1] == pytest.approx(scores[0], abs=0.05)
    assert main(["benchmark", "--model", str(model), str(exported), "--rounds", "1", "--json"]) == 0
    times = json.loads(capsys.readouterr().out)
    assert len(times["total"]) == 5 and all("stage 2" in parts for parts in times["parts"].values())


@pytest.mark.slow
@pytest.mark.usefixtures("built")
def test_int8(model, exported, scenes, tmp_path, monkeypatch, capsys):
    # Ten validation images cannot measure a loss of two points.
    monkeypatch.setitem(export.MAX_AP_LOSS, "int8", 8)
    assert run_export(model, tmp_path / "int8.onnx", "--int8", "--data", scenes) == 0
    assert "before" in capsys.readouterr().err
    assert (tmp_path / "int8.onnx").stat().st_size < 0.7 * exported.stat().st_size
    assert hsd.load(tmp_path / "int8.onnx").class_names == hsd.load(model).class_names


@pytest.mark.parametrize(("jumps", "status"), [(1, 0), (2, 2)])
@pytest.mark.slow
@pytest.mark.usefixtures("built")
def test_a_model_with_few_anchors_may_have_one_whose_score_jumps(jumps, status, model, tmp_path, monkeypatch):
    class Jumping(export.Deployed):
        def forward(self, images):
            *others, scores = super().forward(images)
            scores[0, scores[0].amax(dim=-1).topk(jumps).indices] = 0
            return *others, scores

    monkeypatch.setattr(export, "Deployed", Jumping)
    assert run_export(model, tmp_path / "model.onnx") == status


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["weights", "selection"])
def test_an_export_that_disagrees_leaves_no_file(fault, built, model, tmp_path, capsys):
    if fault == "weights":
        bias = next(tensor for tensor in built.graph.initializer if tensor.name.endswith("0.0.regress.bias"))
        bias.raw_data = (onnx.numpy_helper.to_array(bias) + 1).tobytes()
    else:
        node = next(node for node in built.graph.node if node.op_type == "NonMaxSuppression")
        node.input[4] = node.input[3]
    assert run_export(model, tmp_path / "model.onnx") == 2
    assert "disagrees" in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.usefixtures("built")
def test_a_file_asks_for_float32_if_the_default_precision_disagrees(exported, model, tmp_path, monkeypatch):
    resized = OpenVinoRunner._resized
    monkeypatch.setattr(
        OpenVinoRunner, "_resized", lambda self, image: resized(self, image // (1 + 3 * bool(self.resizing)))
    )
    assert run_export(model, tmp_path / "model.onnx") == 0
    runners = [hsd.load(path, runtime="openvino").runner for path in (exported, tmp_path / "model.onnx")]
    assert [runner.options.get("INFERENCE_PRECISION_HINT") for runner in runners] == [None, "f32"]


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_damaged_foreign_and_newer_files_are_refused(exported, model, runtime, tmp_path):
    (tmp_path / "short.onnx").write_bytes(exported.read_bytes()[:5000])
    (tmp_path / "renamed.onnx").write_bytes(model.read_bytes())
    graph = onnx.load(exported)
    graph.metadata_props[0].value = "99"
    onnx.save(graph, tmp_path / "newer.onnx")
    del graph.metadata_props[:]
    onnx.save(graph, tmp_path / "foreign.onnx")
    causes = {"short": "cut short", "newer": "newer HSD", "foreign": "not written by", "renamed": "archive"}
    for name, cause in causes.items():
        with pytest.raises(hsd.UserError, match=f"(?s){name}.onnx.*{cause}"):
            hsd.load(tmp_path / f"{name}.onnx", runtime=runtime)


@pytest.mark.parametrize(("runtime", "device"), [("auto", "cuda:99"), ("openvino", "cuda"), ("onnxruntime", "mps")])
def test_a_device_that_would_not_be_used_is_refused(exported, runtime, device):
    with pytest.raises(hsd.UserError, match=f'cannot run an exported file on "{device}"'):
        hsd.load(exported, device=device, runtime=runtime)


@pytest.mark.parametrize(("device", "gpu"), [("auto", "0"), ("cuda:1", "1"), ("cpu", None)])
def test_onnx_runtime_is_given_the_device(exported, device, gpu, monkeypatch):
    session = mock.Mock(wraps=onnxruntime.InferenceSession(exported, providers=["CPUExecutionProvider"]))
    session.get_providers.return_value = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", session.get_providers)
    monkeypatch.setattr(onnxruntime, "InferenceSession", opened := mock.Mock(return_value=session))
    hsd.load(exported, device=device, runtime="onnxruntime")
    on_gpu = [("CUDAExecutionProvider", {"device_id": gpu})] if gpu else []
    assert opened.call_args.kwargs["providers"] == [*on_gpu, "CPUExecutionProvider"]


def test_thresholds_can_be_edited_in_the_file(exported, tmp_path):
    graph = onnx.load(exported)
    next(entry for entry in graph.metadata_props if entry.key == "thresholds").value = json.dumps([0.5] * 5)
    onnx.save(graph, tmp_path / "edited.onnx")
    assert hsd.load(tmp_path / "edited.onnx").thresholds == [0.5] * 5


def test_ctrl_c_still_works_after_models_are_freed(exported):
    program = f"""
import signal, hsd
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
first, second = (hsd.load({str(exported)!r}, runtime="openvino") for _ in range(2))
del first, second
signal.raise_signal(signal.SIGINT)
"""
    assert "KeyboardInterrupt" in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
