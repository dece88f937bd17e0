"""Fixtures for a real API server. A test process starts one when its first test asks for it, and then keeps it."""

from contextlib import ExitStack
from uuid import uuid4

import pytest

from forelight.studies.local_cluster import LocalCluster, local_cluster

_RUNNING = pytest.StashKey[LocalCluster]()


@pytest.fixture(scope="session")
def cluster(pytestconfig):
    # Each conftest that imports this fixture gets its own copy, so the server is kept where all of them find it.
    if _RUNNING not in pytestconfig.stash:
        stack = ExitStack()
        pytestconfig.add_cleanup(stack.close)
        pytestconfig.stash[_RUNNING] = stack.enter_context(local_cluster())
    return pytestconfig.stash[_RUNNING]


@pytest.fixture
def namespace(cluster):
    return cluster.namespace(f"test-{uuid4().hex[:8]}")
