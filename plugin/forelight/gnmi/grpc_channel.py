"""A channel over gRPC and TLS. One thread carries those of all devices."""

import asyncio
import re
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from forelight.gnmi.channel import SERVICE, Answer, Channel, OnEnd, OnMessage, StatusError
from forelight.gnmi.library import grpc
from forelight.gnmi.tls import Credentials
from forelight.netconf.framing import MAX_MESSAGE_BYTES
from forelight.network.inventory import Device

Result = TypeVar("Result")

_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.enable_http_proxy", 0),
    # Or the window grows, and a process that falls behind holds megabytes of old samples for each device.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 2**19),
    # Sessions decide when to try again, and a write must never be sent twice.
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),
)
_FAILED_TO_CONNECT = re.compile(r"failed to connect to all addresses; last error: \w+: \S+ (.*)")
_CAUSES = (
    (r"CERTIFICATE_VERIFY_FAILED(.*)", r"its certificate is not trusted\1; see `tls.ca_file`, or --tls-ca"),
    (r"Hostname Verification", "its certificate is for another name; see `server_name` under `gnmi`"),
    (r"WRONG_VERSION_NUMBER", "it does not speak TLS"),
    (r"Failed to connect to remote host: (.*)", r"\1"),
    (r"(?i)(.*(?:closed|reset|broken pipe|alert).*)", r"it hung up, and may want a client certificate (\1)"),
)
_TURNS_OF_A_MESSAGE = 3
"""Of the event loop, from the socket to the task that reads it."""
_starting = threading.Lock()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="gnmi", daemon=True).start()
    return loop


def _start(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    with _starting:
        return asyncio.run_coroutine_threadsafe(work, _loop())


class GrpcChannel(Channel):
    def __init__(self, device: Device, credentials: Credentials) -> None:
        self._address = f"[{device.host}]:{device.port}" if ":" in device.host else f"{device.host}:{device.port}"
        self._metadata = credentials.metadata
        tls = grpc.ssl_channel_credentials(credentials.authorities, credentials.key, credentials.certificate)
        name = [("grpc.ssl_target_name_override", device.gnmi.server_name)] if device.gnmi.server_name else []

        async def connect() -> Any:
            # Without the scheme, a host called `unix` would be taken for one.
            return grpc.aio.secure_channel(f"dns:///{self._address}", tls, [*_OPTIONS, *name])

        self._channel = _start(connect()).result()

    def call(self, method: str, request: bytes, timeout_s: float) -> Answer:
        async def call() -> bytes:
            stub = self._channel.unary_unary(f"/{SERVICE}/{method}")
            return bytes(await stub(request, timeout=timeout_s, metadata=self._metadata))

        outcome = _start(call())
        return lambda: self._result(outcome, None)

    def subscribe(self, request: bytes, on_message: OnMessage, on_end: OnEnd, timeout_s: float) -> Callable[[], None]:
        synced = Future[None]()

        async def listen() -> None:
            call, cause = None, None
            try:
                call = self._channel.stream_stream(f"/{SERVICE}/Subscribe")(metadata=self._metadata)
                # Our half stays open, as some devices end a stream whose client has no more to say.
                with suppress(asyncio.InvalidStateError):  # It has failed already, and reading tells why.
                    await call.write(request)
                while (message := await call.read()) is not grpc.aio.EOF:
                    if on_message(message) and not synced.done():
                        synced.set_result(None)
            except Exception as error:
                cause = error
            finally:
                if call:
                    call.cancel()
                cause = cause or StatusError("UNAVAILABLE", "the stream has ended")
                on_end(cause) if synced.done() else synced.set_exception(cause)

        listening = _start(listen())

        def cancel() -> None:
            listening.cancel()

        try:
            self._result(synced, timeout_s)
        except BaseException:
            cancel()
            raise
        return cancel

    def catch_up(self) -> None:
        for _ in range(_TURNS_OF_A_MESSAGE):
            _start(asyncio.sleep(0.01)).result()

    def close(self) -> None:
        with suppress(TimeoutError):
            _start(self._channel.close()).result(1)

    def _result(self, outcome: Future[Result], timeout_s: float | None) -> Result:
        try:
            return outcome.result(timeout_s)
        except grpc.RpcError as error:
            raise StatusError(error.code().name, self._explained(error.details() or "")) from None
        except (CancelledError, grpc.aio.UsageError):
            raise StatusError("CANCELLED", "the connection is closed") from None
        except TimeoutError:
            raise StatusError("DEADLINE_EXCEEDED", f"the stream sent no sync_response in {timeout_s:g} s") from None

    def _explained(self, details: str) -> str:
        """gRPC wraps the cause of a failed connection in several layers of its own."""
        if not (failed := _FAILED_TO_CONNECT.search(details)):
            return details
        cause = failed[1].removesuffix(": OK")
        for sign, meaning in _CAUSES:
            if found := re.search(sign, cause):
                cause = found.expand(meaning)
                break
        return f"cannot connect to {self._address}: {cause}"
