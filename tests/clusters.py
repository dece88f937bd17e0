"""Fixtures for a real API server. A test process starts one when its first test asks for it, and then keeps it."""

from contextlib import ExitStack
from uuid import uuid4

import pytest

from forelight.stores.kubernetes.api import Api
from forelight.studies.local_cluster import LocalCluster, local_cluster
from processes import Process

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


def store_options(namespace, **options):
    return {"name": "kubernetes", "kubeconfig": str(namespace.kubeconfig), **options}


def admin_api(namespace):
    return Api(namespace.admin_kubeconfig, None, None, timeout_s=30)


def start_replica(config, folder):
    folder.mkdir()
    (folder / "forelight.yaml").write_text(config.model_copy(update={"database": folder / "forelight.db"}).to_yaml())
    return Process("run", cwd=folder)


def pid_of(lease):
    return int(lease["spec"]["holderIdentity"].split("_")[-2])
