"""A real API server with its etcd, on loopback and with RBAC on. It has no nodes, so it runs no pods."""

import json
import secrets
import socket
import ssl
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from forelight.errors import ForelightError
from forelight.stores.kubernetes.definitions import definitions_yaml
from forelight.studies import cluster_tools

MANIFESTS = Path(__file__).with_name("manifests")
START_S = 120.0


@dataclass(frozen=True)
class Namespace:
    """Both kubeconfigs name it as their default."""

    name: str
    admin_kubeconfig: Path
    kubeconfig: Path
    """For the shipped service account, which has the shipped roles and no others."""

    def kubectl(self, *arguments: str | Path, stdin: str | None = None) -> str:
        return _kubectl(self.admin_kubeconfig, *arguments, stdin=stdin)


class LocalCluster:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._etcd_port, self._peer_port, self.port = _free_ports(3)
        self.url = f"https://127.0.0.1:{self.port}"
        self._certificate = folder / "apiserver.crt"
        self._token = secrets.token_hex()
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self.admin_kubeconfig = self._write_kubeconfig("admin", "default", self._token)

    def start(self) -> None:
        (self.folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        key = ec.generate_private_key(ec.SECP256R1())
        pem = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        (self.folder / "accounts.key").write_bytes(pem)
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._peer_port))
        self._spawn(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        self.start_api_server()
        self.kubectl("create", "-f", "-", stdin=definitions_yaml())
        # `kubectl wait` fails on a definition that has no condition yet, but it can wait for the first one.
        self.kubectl("wait", "--for=jsonpath={.status.acceptedNames.kind}", "crd", "--all")
        self.kubectl("wait", "--for=condition=Established", "crd", "--all")

    def start_api_server(self) -> None:
        """Returns when it is ready. After a stop it comes back on the same port, with all that it had stored."""
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-cluster-ip-range=10.0.0.0/16",
        )
        deadline_s = time.monotonic() + START_S
        while not self._is_ready():
            for name, process in self._processes.items():
                if process.poll() is not None or (name != "etcd" and time.monotonic() > deadline_s):
                    log = (self.folder / f"{name}.log").read_text().splitlines()
                    raise ForelightError(f"{name} did not start: {' '.join(log[-3:])}")
            time.sleep(0.1)

    def stop_api_server(self) -> None:
        """Abruptly, as a crash does."""
        self._kill("kube-apiserver")

    def stop(self) -> None:
        for name in reversed(list(self._processes)):
            self._kill(name)

    def kubectl(self, *arguments: str | Path, stdin: str | None = None) -> str:
        return _kubectl(self.admin_kubeconfig, *arguments, stdin=stdin)

    def namespace(self, name: str) -> Namespace:
        """A new one, with the shipped service account and roles."""
        admin = self._write_kubeconfig(f"{name}-admin", name, self._token)
        namespace = json.dumps({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        roles = (MANIFESTS / "rbac.yaml").read_text()
        _kubectl(admin, "create", "--validate=false", "-f", "-", stdin=f"---\n{namespace}\n---\n{roles}")
        token = _kubectl(admin, "create", "token", "forelight", "--duration=24h").strip()
        return Namespace(name, admin, self._write_kubeconfig(name, name, token))

    def _spawn(self, name: str, *arguments: str) -> None:
        with (self.folder / f"{name}.log").open("ab") as log:
            command = [str(cluster_tools.tool_path(name)), *arguments]
            self._processes[name] = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def _kill(self, name: str) -> None:
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    def _is_ready(self) -> bool:
        try:
            trust = ssl.create_default_context(cafile=self._certificate)
            headers = {"Authorization": f"Bearer {self._token}"}
            return httpx.get(f"{self.url}/readyz", headers=headers, verify=trust, trust_env=False).is_success
        except (OSError, httpx.TransportError):
            return False

    def _write_kubeconfig(self, name: str, namespace: str, token: str) -> Path:
        path = self.folder / f"{name}.kubeconfig"
        server = {"server": self.url, "certificate-authority": str(self._certificate)}
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": server}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": name, "namespace": namespace}}],
            "current-context": "local",
        }
        path.write_text(json.dumps(content))
        return path


@contextmanager
def local_cluster() -> Iterator[LocalCluster]:
    """With Forelight's resource definitions in it. Its programs are installed first, if they are missing."""
    cluster_tools.install()
    with TemporaryDirectory(prefix="forelight-cluster-") as folder:
        cluster = LocalCluster(Path(folder))
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()


def _kubectl(kubeconfig: Path, *arguments: str | Path, stdin: str | None = None) -> str:
    options = (f"--kubeconfig={kubeconfig}", f"--cache-dir={kubeconfig.parent / 'kubectl'}")
    command = [cluster_tools.tool_path("kubectl"), *options, *arguments]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True)
    if result.returncode:
        raise ForelightError(f"kubectl {arguments[0]} failed: {result.stderr.strip()}")
    return result.stdout


def _free_ports(count: int) -> list[int]:
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports
