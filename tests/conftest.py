import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets that docs/benchmarks.md lists. They are not ours to ship."""
    if "PUBLIC_DATA" not in os.environ:
        pytest.skip("set PUBLIC_DATA to the folder of public data sets")
    return Path(os.environ["PUBLIC_DATA"])
