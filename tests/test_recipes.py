"""The code of docs/recipes.md does what it says."""

import io
import json
import re
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hsd
from blobs import blob_detector, write_crossing

PAGE = (Path(__file__).parents[1] / "docs/recipes.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


@pytest.fixture
def deployed(exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copy(exported, "mine.onnx")


@pytest.mark.slow
def test_the_service_answers_several_clients_and_refuses_other_files(deployed, pictures):
    exec(blocks("python")[0], service := {})

    def post(contents):
        return service["app"].test_client().post("/detect", data={"picture": (io.BytesIO(contents), "a.jpg")})

    with ThreadPoolExecutor(3) as clients:
        answers = [answer.json["detections"] for answer in clients.map(post, map(Path.read_bytes, pictures))]
    detector = hsd.load(deployed)
    assert any(answers) and answers == [detector(Image.open(path)).to_json() for path in pictures]
    Image.new("1", (8000, 8000)).save(huge := io.BytesIO(), "PNG")
    refused = [b"text", pictures[0].read_bytes()[:2000], huge.getvalue()]
    assert [post(contents).status_code for contents in refused] == [400, 400, 413]


@pytest.mark.slow
def test_objects_are_counted_across_the_line(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(hsd, "load", lambda _: blob_detector())
    exec(blocks("python")[1].replace("VIDEO", str(write_crossing(tmp_path / "crossing.mp4"))), {})
    assert capsys.readouterr().out == "6 to the right, 0 to the left\n"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="needs Node.js")
def test_node_finds_what_python_finds(deployed, pictures):
    Path("package.json").write_text("{}")
    subprocess.run([*shlex.split(blocks("sh")[-1]), "--ignore-scripts", "--no-audit", "--no-fund"], check=True)
    for name, code in zip(["detector.mjs", "main.mjs"], blocks("js"), strict=True):
        Path(name).write_text(code)
    detector = hsd.load(deployed, "float32")
    Image.open(max(pictures, key=lambda path: len(detector(path)))).save("picture.png")
    theirs = json.loads(subprocess.check_output(["node", "main.mjs", deployed, "picture.png"]))
    ours = detector("picture.png")
    assert len(ours) and [item["name"] for item in theirs] == ours.names
    np.testing.assert_allclose([item["box"] for item in theirs], ours.boxes, atol=0.05)
    np.testing.assert_allclose([item["score"] for item in theirs], ours.scores, atol=1e-3)
