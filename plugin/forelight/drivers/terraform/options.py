"""The driver's part of the config."""

import os
import shutil
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from forelight.config import Config, anchored
from forelight.errors import InputError
from forelight.schema import Name, Strict


class TerraformOptions(Strict):
    executable: str | None = Field(None, description="the program, by default `tofu` or else `terraform`")
    backend: Literal["local", "kubernetes"] | None = Field(
        None, description="where states are kept: local or kubernetes, by default following the store"
    )
    state_folder: Path | None = Field(None, description="the local backend's folder, by default beside the database")
    namespace: Name | None = Field(None, description="the Kubernetes backend's namespace, by default the store's")
    kubeconfig: Path | None = Field(None, description="its kubeconfig, by default the store's")
    timeout_s: float = Field(120.0, gt=0, description="the timeout of one Terraform command")
    git_repository: Path | None = Field(None, description="a work tree to commit applied plans to")


def read_options(config: Config) -> TerraformOptions:
    return anchored(config.driver.options(TerraformOptions), config.folder)


def find_executable(options: TerraformOptions, config: Config) -> Path:
    names = [options.executable] if options.executable else ["tofu", "terraform"]
    for name in names:
        if found := shutil.which(config.folder / Path(name).expanduser() if "/" in name else name):
            return Path(found).absolute()
    raise InputError(f"cannot find {' or '.join(names)}; install it, or set the terraform driver's `executable`")


def backend_block(options: TerraformOptions, config: Config) -> dict[str, Any]:
    if options.backend == "local" or (options.backend is None and config.store.name != "kubernetes"):
        folder = (options.state_folder or config.database.with_suffix(".terraform")).absolute()
        return {"local": {"path": str(folder / "default.tfstate"), "workspace_dir": str(folder)}}
    return {"kubernetes": {"secret_suffix": "forelight", **_cluster_access(options, config)}}


def _cluster_access(options: TerraformOptions, config: Config) -> dict[str, Any]:
    """The backend has other defaults than the store, and would put the states in the namespace `default`."""
    from forelight.stores import kubernetes
    from forelight.stores.kubernetes.api import Api

    of_store = (
        config.store.options(kubernetes.StoreOptions)
        if config.store.name == "kubernetes"
        else kubernetes.StoreOptions()
    )
    kubeconfig = options.kubeconfig or anchored(of_store, config.folder).kubeconfig
    with closing(Api(kubeconfig, of_store.context, options.namespace or of_store.namespace, 1)) as api:
        namespace = api.namespace
    files = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
    if not files and "KUBERNETES_SERVICE_HOST" in os.environ:
        return {"namespace": namespace, "in_cluster_config": True}
    listed = [kubeconfig] if kubeconfig else map(Path, (files or "~/.kube/config").split(os.pathsep))
    paths = [str(file.expanduser().absolute()) for file in listed if file.expanduser().is_file()]
    return {"namespace": namespace, "config_paths": paths, "config_context": of_store.context}
