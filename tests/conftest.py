"""This file imports only pytest at the top, so that tests/gpu runs on a bare GPU machine."""

import os
import signal
from pathlib import Path

import pytest

NO_CONTACT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # some tests import Ray before dabench does
}


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=("cuda", "cpu"),
        default="cuda",
        help="Where the tests in tests/gpu run. `cpu` tries the tests themselves, without a GPU.",
    )


def pytest_configure():
    """No test may reach the developer's own workspace, cluster or tracking server."""
    for name in "DABENCH_WORKSPACE", "DABENCH_DATA", "RAY_ADDRESS", "MLFLOW_TRACKING_URI":
        os.environ.pop(name, None)
    os.environ.update(NO_CONTACT)
    # A background job ignores Ctrl-C, and the commands that the tests start would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and item.config.getoption("device") == "cuda":
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real benchmark files that DABENCH_TEST_DATA names."""
    if not os.environ.get("DABENCH_TEST_DATA"):
        pytest.skip("set DABENCH_TEST_DATA to a folder of real benchmark files")
    return Path(os.environ["DABENCH_TEST_DATA"])


@pytest.fixture(scope="session")
def quickstart_data(tmp_path_factory):
    """A data folder in which the quickstart suite is prepared."""
    from support.trials import plan_trial

    folder = tmp_path_factory.mktemp("data")
    plan_trial(folder, "source_only")
    return folder


@pytest.fixture
def user(tmp_path, quickstart_data):
    from support.commands import User

    someone = User(tmp_path, quickstart_data)
    yield someone
    someone.leave()
