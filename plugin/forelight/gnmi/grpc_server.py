"""Serves gNMI over gRPC and TLS, for the emulator."""

import queue
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, Protocol

from forelight.gnmi.channel import SERVICE, Send, StatusError, Subscription
from forelight.gnmi.library import grpc

_MOST_CALLS = 64
_MOST_WAITING_MESSAGES = 100_000


class Target(Protocol):
    """What fails raises `StatusError`."""

    def admit(self, metadata: Mapping[str, str]) -> None: ...

    def call(self, method: str, request: bytes) -> bytes | None:
        """None is no answer, ever."""

    def subscribe(self, request: bytes, send: Send) -> Subscription: ...


class ServerTls(NamedTuple):
    key: bytes
    certificate: bytes
    client_authorities: bytes | None = None
    """With these, a client must show a certificate."""


@contextmanager
def serving(target: Target, host: str, tls: ServerTls) -> Iterator[int]:
    """Yields the port."""
    handlers = {
        method: grpc.unary_unary_rpc_method_handler(partial(_call, target, method))
        for method in ("Capabilities", "Get", "Set")
    } | {"Subscribe": grpc.stream_stream_rpc_method_handler(partial(_subscribe, target))}
    with ThreadPoolExecutor(_MOST_CALLS, "gnmi server") as pool:
        service = grpc.method_handlers_generic_handler(SERVICE, handlers)
        server = grpc.server(pool, [service], options=[("grpc.so_reuseport", 0)], maximum_concurrent_rpcs=_MOST_CALLS)
        credentials = grpc.ssl_server_credentials([tls[:2]], tls.client_authorities, bool(tls.client_authorities))
        port = server.add_secure_port(f"{host}:0", credentials)
        server.start()
        try:
            yield port
        finally:
            server.stop(0).wait()


@contextmanager
def _admitted(target: Target, context: Any) -> Iterator[None]:
    try:
        target.admit(dict(context.invocation_metadata()))
        yield
    except StatusError as error:
        context.abort(grpc.StatusCode[error.code], error.details)


def _call(target: Target, method: str, request: bytes, context: Any) -> bytes:
    with _admitted(target, context):
        response = target.call(method, request)
    if response is None and context.add_callback((given_up := threading.Event()).set):
        given_up.wait()
    return response or b""


def _subscribe(target: Target, requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
    outbox: queue.SimpleQueue[bytes | StatusError | None] = queue.SimpleQueue()

    def send(response: bytes | StatusError | None) -> None:
        outbox.put(response) if outbox.qsize() < _MOST_WAITING_MESSAGES else context.cancel()

    def pass_on_polls() -> None:
        with suppress(grpc.RpcError):
            for _ in requests:
                subscription.poll()

    with _admitted(target, context):
        subscription = target.subscribe(next(requests, b""), send)
        try:
            threading.Thread(target=pass_on_polls, name="gnmi polls", daemon=True).start()
            is_open = context.add_callback(partial(outbox.put, None))
            while is_open and (response := outbox.get()) is not None:
                if isinstance(response, StatusError):
                    raise response
                yield response
        finally:
            subscription.cancel()
