from functools import partial

import pytest

from support.own_images import Added


@pytest.fixture
def root(tmp_path):
    (folder := tmp_path / "images of mine").mkdir()
    return folder


@pytest.fixture
def add(tmp_path):
    return partial(Added, data_dir=tmp_path / "data")
