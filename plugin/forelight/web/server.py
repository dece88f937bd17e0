"""Serving a loop: the API, the console, the metrics and the webhooks, all on threads of their own."""

import asyncio
import errno
import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import Thread
from typing import TYPE_CHECKING, Self

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from forelight.clock import Clock, SteadyClock
from forelight.config import Config
from forelight.config.web import DEFAULT_PORT, Tls, WebSettings
from forelight.control import Control
from forelight.errors import ForelightError, InputError
from forelight.events import EventStream
from forelight.loop.loop import Loop
from forelight.web.api import build_api
from forelight.web.feed import Feed
from forelight.web.gate import Gate
from forelight.web.live import LiveView
from forelight.web.metrics import Metrics
from forelight.web.streams import Streams
from forelight.web.tls import tls_files
from forelight.web.tokens import Keyring, beside_database, generated_token, named_tokens_path
from forelight.web.webhooks import THREAD_NAME, Courier, is_ours_to_tell

if TYPE_CHECKING:
    from forelight.emulator.faults import BaseFault
    from forelight.emulator.lab import Lab

MAX_CONNECTIONS = 256
IDLE_S = 10.0
SHUTDOWN_S = 2


class _Http(H11Protocol):
    """uvicorn waits for ever for a request's headers, so silent clients would use up the connections."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.loop.call_later(IDLE_S, self._close_if_idle, None)

    def _close_if_idle(self, earlier: object) -> None:
        if self.cycle is earlier and (self.cycle is None or self.cycle.response_complete):
            self.transport.close()
        elif self in self.connections:
            self.loop.call_later(IDLE_S, self._close_if_idle, self.cycle)


class Server:
    """Entered before the loop starts, it refuses bad settings before any device is touched, and misses no event."""

    def __init__(self, config: Config, events: EventStream) -> None:
        self.url: str | None = None
        self.token = ""
        self.token_file = beside_database(config, ".token")
        self._config = config
        self._events = events
        self._clock: Clock = SteadyClock()
        self._feed = Feed()

    def __enter__(self) -> Self:
        config = self._config
        couriers = self._couriers = [
            Courier(hook, lambda name, why: self._tell("webhook.failed", name, why)) for hook in config.webhooks
        ]
        with ExitStack() as resources:
            self._events.subscribe(self._feed.append)
            resources.callback(self._events.unsubscribe, self._feed.append)
            if config.web.enabled:
                self.token = generated_token(config)
                self._keyring = Keyring(
                    self.token, named_tokens_path(config), lambda why: self._tell("tokens.refused", "tokens", why)
                )
                self._tls = _checked(tls_files(config))
                self._socket = resources.enter_context(_listen(config.web))
                self.url = _url(config.web, self._socket.getsockname()[1])
                self._metrics = Metrics(couriers)
                resources.enter_context(self._feed.followed("metrics", self._metrics.take))
            for courier in couriers:
                resources.enter_context(self._feed.followed(THREAD_NAME, courier.take))
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @contextmanager
    def serving(self, loop: Loop, lab: "Lab | None" = None, played: Sequence["BaseFault"] = ()) -> Iterator[None]:
        """With a lab, faults can be injected, and those `played` in it can be repaired."""
        self._clock = loop.clock
        for courier in self._couriers:
            courier.is_ours = partial(is_ours_to_tell, loop)
        if self.url is None:
            yield
            return
        emulator = []
        if lab:
            from forelight.web.faults import fault_routes

            emulator.append(fault_routes(lab, played))
        self._metrics.loop = loop
        control = Control.of(loop)
        view, streams = LiveView(loop, control, self._feed), Streams(self._feed)
        app = build_api(loop, control, view, streams, self._metrics, self._keyring, emulator)
        server = uvicorn.Server(self._settings(Gate(app, self._config.web, self._keyring)))
        thread = Thread(target=server.run, args=([self._socket],), name="web", daemon=True)
        thread.start()
        try:
            self._events.emit("web.listening", loop.clock.now_s(), self.url, token_file=str(self.token_file))
            yield
        finally:
            streams.closing = server.should_exit = True
            thread.join(2 * SHUTDOWN_S)

    def _settings(self, app: Gate) -> uvicorn.Config:
        return uvicorn.Config(
            app,
            loop="asyncio",
            http=_Http,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=SHUTDOWN_S,
            ssl_certfile=self._tls.certificate if self._tls else None,
            ssl_keyfile=self._tls.key if self._tls else None,
        )

    def _tell(self, event: str, subject: str, reason: str) -> None:
        self._events.emit(event, self._clock.now_s(), subject, reason=reason)


@contextmanager
def serve(loop: Loop, lab: "Lab | None" = None, played: Sequence["BaseFault"] = ()) -> Iterator[Server]:
    """Serve a loop that is running already."""
    with Server(loop.config, loop.events) as server, server.serving(loop, lab, played):
        yield server


def _listen(settings: WebSettings) -> socket.socket:
    """A port that the config names is a promise. The default is not worth keeping a loop from starting."""
    port = DEFAULT_PORT if settings.port is None else settings.port
    family = socket.AF_INET6 if settings.host.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((str(settings.host), port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE and settings.port is None:
            return _listen(settings.model_copy(update={"port": 0}))
        raise ForelightError(f"cannot serve the console: {error.strerror}; change web.host or web.port") from None
    # Connections inherit it. Without it, each answer's body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _checked(tls: Tls | None) -> Tls | None:
    if tls:
        try:
            ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(tls.certificate, tls.key, password="")
        except OSError as error:
            cause = (
                "they are not a matching, unencrypted PEM pair" if isinstance(error, ssl.SSLError) else error.strerror
            )
            raise InputError(f"cannot use the certificate {tls.certificate} and the key {tls.key}: {cause}") from None
    return tls


def _url(settings: WebSettings, port: int) -> str:
    host = f"[{settings.host}]" if settings.host.version == 6 else settings.host
    scheme = "https" if settings.tls else "http"
    return f"{scheme}://{socket.gethostname() if settings.host.is_unspecified else host}:{port}"
