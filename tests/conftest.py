from pathlib import Path

import pytest

from hsd.data.scenes import write_scenes
from tiny import train

# Real data and reference outputs are not part of the repository.
SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real data sets and reference outputs")
    return SHARED


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "scenes"
    write_scenes(folder, {"train": 100, "val": 10}, size=(120, 170), objects=(1, 3), radii=(16, 30))
    return folder


@pytest.fixture(scope="session")
def run(scenes, tmp_path_factory):
    """The folder of a run that has learnt to find the scenes' objects."""
    folder = tmp_path_factory.mktemp("runs") / "run"
    assert train(scenes, folder, {"SOLVER.MAX_ITER": 800, "SOLVER.IMS_PER_BATCH": 8, "INPUT.MOSAIC_AFTER": -1}) == 0
    return folder


@pytest.fixture(scope="session")
def model(run):
    return run / "model_final.pth"


@pytest.fixture(scope="session")
def pictures(scenes):
    return sorted((scenes / "val").glob("*.jpg"))
