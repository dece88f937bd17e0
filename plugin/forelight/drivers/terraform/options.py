"""The driver's part of the config."""

import shutil
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from forelight.config import Config, anchored
from forelight.errors import InputError
from forelight.schema import Name, Strict


class Options(Strict):
    executable: str | None = Field(None, description="unless given, `tofu` or else `terraform` on the PATH")
    backend: Literal["local", "kubernetes"] | None = Field(None, description="unless given, it follows the store")
    state_folder: Path | None = Field(None, description="local backend; unless given, beside the database")
    namespace: Name | None = Field(None, description="Kubernetes backend; unless given, the store's")
    kubeconfig: Path | None = Field(None, description="Kubernetes backend; unless given, the store's")
    timeout_s: float = Field(120.0, gt=0, description="for one Terraform command")
    git_repository: Path | None = Field(None, description="a work tree to commit the applied plans to")


def read_options(config: Config) -> Options:
    return anchored(config.driver.options(Options), config.folder)


def find_executable(options: Options, config: Config) -> Path:
    names = [options.executable] if options.executable else ["tofu", "terraform"]
    for name in names:
        if found := shutil.which(config.folder / Path(name).expanduser() if "/" in name else name):
            return Path(found).absolute()
    raise InputError(f"cannot find {' or '.join(names)}; install it, or set the terraform driver's `executable`")


def backend_block(options: Options, config: Config) -> dict[str, Any]:
    if options.backend == "local" or (options.backend is None and config.store.name != "kubernetes"):
        folder = (options.state_folder or config.database.with_suffix(".terraform")).absolute()
        return {"local": {"path": str(folder / "default.tfstate"), "workspace_dir": str(folder)}}
    of_store = config.store.model_extra or {}
    kubeconfig = options.kubeconfig or (of_store.get("kubeconfig") and config.folder / of_store["kubeconfig"])
    access = {"config_path": str(kubeconfig)} if kubeconfig else {"in_cluster_config": True}
    namespace = options.namespace or of_store.get("namespace")
    return {"kubernetes": {"secret_suffix": "forelight", "namespace": namespace, **access}}
