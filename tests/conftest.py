from pathlib import Path

import pytest

# Real data and reference outputs are not part of the repository.
SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real data sets and reference outputs")
    return SHARED
