"""The operator's store: records are custom resources, and the replica that holds a Lease is the leader."""

from pathlib import Path

from pydantic import Field

from forelight.config import Config, anchored
from forelight.schema import Name, Strict
from forelight.stores.database import Database
from forelight.stores.kubernetes.api import Api
from forelight.stores.kubernetes.store import KubernetesStore


class StoreOptions(Strict):
    kubeconfig: Path | None = Field(None, description="by default KUBECONFIG, the pod's account, or ~/.kube/config")
    context: Name | None = Field(None, description="the kubeconfig context")
    namespace: str | None = Field(
        None, pattern=r"^[a-z0-9-]{1,63}$", description="by default the pod's or the context's namespace"
    )
    lease_s: int = Field(10, ge=2, le=600, description="how long a silent leader keeps the lead")
    keep_finished: int = Field(50, ge=1, description="how many finished restorations stay as resources")


def build(config: Config, database: Database) -> KubernetesStore:
    options = anchored(config.store.options(StoreOptions), config.folder)
    api = Api(options.kubeconfig, options.context, options.namespace, timeout_s=options.lease_s)
    return KubernetesStore(api, options.lease_s, options.keep_finished)
