"""The samples in `format-1/` never change: a new format gets a folder beside it."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from clusters import cluster, namespace  # noqa: F401
from forelight.stores.database import Database


@pytest.fixture
def samples(tmp_path):
    """A copy, since opening a database writes to it."""
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "samples")


@pytest.fixture
def database(samples):
    with closing(Database(samples / "forelight.db")) as database:
        yield database
