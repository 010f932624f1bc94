import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real benchmark files that DABENCH_TEST_DATA names."""
    if not os.environ.get("DABENCH_TEST_DATA"):
        pytest.skip("set DABENCH_TEST_DATA to a folder of real benchmark files")
    return Path(os.environ["DABENCH_TEST_DATA"])
