"""The programs behind a local cluster. Run this module to install them into the virtual environment."""

import asyncio
import fcntl
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from forelight.errors import ForelightError

PACKAGES = {"kubernetes-server": "1.34.3", "kubernetes-client": "1.34.3", "etcd": "3.4.16", "opentofu": "1.11.5"}
PREFIX = Path(sys.prefix) / "cluster-tools"
POSTGRES = {"postgresql": "18.6"}, Path(sys.prefix) / "postgresql"
"""For `install`. It has a folder of its own, as its libraries need not agree with the others'."""
GO = {"go-nocgo": "1.26.3"}, Path(sys.prefix) / "go"


def tool_path(name: str) -> Path:
    """Of `kube-apiserver`, `etcd`, `kubectl` or `tofu`."""
    if not _is_installed(PACKAGES, PREFIX):
        raise ForelightError(f"{name} is not installed; run `{Path(sys.executable).name} -m {__spec__.name}`")
    return PREFIX / "bin" / name


def install(packages: dict[str, str] = PACKAGES, prefix: Path = PREFIX) -> None:
    if _is_installed(packages, prefix):
        return
    prefix.mkdir(exist_ok=True)
    with (prefix / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _is_installed(packages, prefix):
            # rattler's threads can crash an interpreter that is shutting down. A fork server's child skips that.
            with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as child:
                child.submit(_download, packages, prefix).result()


def _is_installed(packages: dict[str, str], prefix: Path) -> bool:
    """The installer writes a package's record after its files."""
    return all(any(prefix.glob(f"conda-meta/{name}-{version}-*.json")) for name, version in packages.items())


def _download(packages: dict[str, str], prefix: Path) -> None:
    import rattler

    print(f"Installing {', '.join(packages)} from conda-forge", file=sys.stderr)
    wanted = [f"{name} =={version}" for name, version in packages.items()]
    try:
        records = asyncio.run(rattler.solve(["conda-forge"], wanted, virtual_packages=rattler.VirtualPackage.detect()))
        # No pod runs here, so the kubelet that the server's package asks for would only cost a download.
        needed = [record for record in records if record.name.normalized != "kubernetes-node"]
        asyncio.run(rattler.install(needed, prefix, show_progress=False))
    except Exception as error:  # rattler's errors share no narrower base.
        raise ForelightError(f"cannot install from conda-forge: {error}") from None


if __name__ == "__main__":
    try:
        install()
        install(*POSTGRES)
    except ForelightError as error:
        sys.exit(str(error))
