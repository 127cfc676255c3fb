import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import onnx
import pytest
from filelock import FileLock

from hsd.cli import main
from hsd.data.pictures.scenes import write_scenes
from hsd.inference.model_file import read_model_file
from tiny import train_words

# Real data and reference outputs are not part of the repository.
SHARED = Path(__file__).parents[2] / "shared"

# The hub's client overflows on a timeout of over 24 days, which some machines set to mean "none".
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > 86400:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "86400"

HAS_DETECTRON2 = find_spec("detectron2") is not None
collect_ignore = [
    path
    for path in Path(__file__).parent.rglob("test_*.py")
    if not HAS_DETECTRON2 and re.search(rb"^from (detectron2|hsd\.engine)", path.read_bytes(), re.MULTILINE)
]


def pytest_addoption(parser):
    parser.addoption("--trainer", default=sys.executable, help="a Python with Detectron2, to train the tests' model")


def pytest_collection_modifyitems(items):
    # While one worker trains and exports the tests' model, the other then has tests that need not wait for it.
    items.sort(key=lambda item: "run" not in item.fixturenames)


def pytest_runtest_setup(item):
    if item.get_closest_marker("detectron2") and not HAS_DETECTRON2:
        pytest.skip("needs Detectron2")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        # In CI, a skip would pass for agreement with the authors' numbers.
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs the real data and reference outputs")
    return SHARED


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, pytestconfig):
    """Gives the path that `make` writes. Of pytest-xdist's workers, only the first to ask calls it."""
    own = tmp_path_factory.getbasetemp()
    common = own.parent if hasattr(pytestconfig, "workerinput") else own

    def made(name, make):
        folder = common / f"shared-{name}"
        with FileLock(common / f"{name}.lock"):
            if not (done := common / f"{name}.done").exists():
                folder.mkdir()
                make(folder / name)
                done.touch()
        return folder / name

    return made


@pytest.fixture(scope="session")
def scenes(made_once):
    counts = {"train": 100, "val": 10}
    return made_once("scenes", lambda path: write_scenes(path, counts, size=(120, 170), objects=(1, 3), radii=(16, 30)))


@pytest.fixture(scope="session")
def run(scenes, made_once, pytestconfig):
    """The folder of a run that has learnt to find the scenes' objects."""

    def train(path):
        words = train_words(scenes, path, {"SOLVER.MAX_ITER": 500, "SOLVER.IMS_PER_BATCH": 8, "INPUT.MOSAIC_AFTER": -1})
        subprocess.run([pytestconfig.getoption("trainer"), "-m", "hsd", *words], check=True)

    return made_once("run", train)


@pytest.fixture(scope="session")
def model(run):
    return run / "model_final.pth"


@pytest.fixture(scope="session")
def pictures(scenes):
    return sorted((scenes / "val").glob("*.jpg"))


@pytest.fixture(scope="session")
def graph_file(model, made_once):
    """Building a graph is most of an export's time."""

    def build(path):
        from hsd.inference.export.graph import build_graph  # takes seconds

        onnx.save(build_graph(read_model_file(model).build_network()), path)

    return made_once("graph.onnx", build)


@pytest.fixture
def built(graph_file, monkeypatch):
    """The graph of `model`, which the next export will take for its own."""
    graph = onnx.load(graph_file)
    monkeypatch.setattr("hsd.inference.export.build_graph", lambda _network: graph)
    return graph


@pytest.fixture(scope="session")
def exported(model, scenes, graph_file, made_once):
    def export(path):
        with mock.patch("hsd.inference.export.build_graph", return_value=onnx.load(graph_file)):
            assert main(["export", "--model", str(model), "--output", str(path), "--data", str(scenes)]) == 0

    return made_once("model.onnx", export)
