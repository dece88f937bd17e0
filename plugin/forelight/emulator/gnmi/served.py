"""Serves a lab's gNMI devices over TLS, each on a loopback port of its own."""

import hmac
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from forelight.emulator.gnmi.target import GnmiTarget
from forelight.gnmi.channel import Send, StatusError, Subscription
from forelight.gnmi.grpc_server import ServerTls, serving
from forelight.host.certificates import sign


class Served(NamedTuple):
    ports: dict[str, int]
    certificate: bytes


@contextmanager
def serve_gnmi(targets: Mapping[str, GnmiTarget], host: str, password: str) -> Iterator[Served]:
    with TemporaryDirectory(prefix="forelight-gnmi-") as folder:
        certificate, key = Path(folder, "certificate.pem"), Path(folder, "key.pem")
        sign(certificate, key, {host})
        tls = ServerTls(key.read_bytes(), certificate.read_bytes())
    with ExitStack() as servers:
        ports = {
            name: servers.enter_context(serving(_Distant(one, password), host, tls)) for name, one in targets.items()
        }
        yield Served(ports, tls.certificate)


class _Distant:
    """A target behind its password and the network's delay."""

    def __init__(self, target: GnmiTarget, password: str) -> None:
        self._target, self._password = target, password

    def admit(self, metadata: Mapping[str, str]) -> None:
        self._target.timeline.clock.sleep(self._target.device.habits.round_trip_s)
        if not hmac.compare_digest(metadata.get("password", "").encode(), self._password.encode()):
            raise StatusError("UNAUTHENTICATED", "wrong user or password")

    def call(self, method: str, request: bytes) -> bytes | None:
        self._target.timeline.clock.sleep(self._target.delay_s(method))
        return self._target.call(method, request)

    def subscribe(self, request: bytes, send: Send) -> Subscription:
        return self._target.subscribe(request, send)
