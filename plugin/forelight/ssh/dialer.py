"""Opening a stream to a device: directly, or through a jump host, whose one login all devices share."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import paramiko

from forelight.errors import ForelightError, UnreachableError
from forelight.host.open_files import allow_open_files
from forelight.network.logins import JumpHost, Login
from forelight.ssh.authentication import Authenticator
from forelight.ssh.known_hosts import KnownHosts
from forelight.ssh.transports import SSH_ERRORS, Stream, cause_of, dial, end, hanging_up_after, prepare

FAILURE_STANDS_S = 2.0
"""So that the devices behind a jump host do not each try a login that has just failed."""
_KEEPALIVE_S = 10
_OPEN_FILES = 10_240  # A device takes two sockets. macOS allows no more than this.


class Dialer:
    def __init__(self, logins: Iterable[Login], known_hosts: Path, timeout_s: float) -> None:
        allow_open_files(_OPEN_FILES)
        self.authenticator = Authenticator(logins, timeout_s)
        self.known_hosts = known_hosts.expanduser()
        self.timeout_s = timeout_s
        self._jumps: dict[JumpHost, _Jump] = {}

    def open(self, host: str, port: int, login: Login) -> Stream:
        if jump_host := login.jump_login():
            return self._jumps.setdefault(jump_host, _Jump(jump_host, self)).open(host, port)
        return dial(host, port, self.timeout_s)

    def log_in(self, host: str, port: int, login: Login) -> tuple[paramiko.Transport, Stream]:
        timeout_s, known = self.timeout_s, KnownHosts(self.known_hosts)
        stream: Any = self.open(host, port, login)
        transport, deadline_s = paramiko.Transport(stream), time.monotonic() + timeout_s
        try:
            with hanging_up_after(stream, timeout_s):
                prepare(transport, known.key_types(host, port), timeout_s)
                transport.start_client()
                known.check(host, port, transport.get_remote_server_key())
                self.authenticator.log_in(transport, login)
                stream.keep_watch(transport)
        except (ForelightError, *SSH_ERRORS) as error:
            end(transport, stream)
            is_late = time.monotonic() >= deadline_s
            raise UnreachableError(
                f"no answer within {timeout_s:g} s" if is_late else cause_of(error, transport)
            ) from None
        return transport, stream


class _Jump:
    """Logged in for as long as any tunnel is open."""

    def __init__(self, login: JumpHost, dialer: Dialer) -> None:
        self._login = login
        self._dialer = dialer
        self._connection: tuple[paramiko.Transport, Stream] | None = None
        self._failure = ("", float("-inf"))
        self._connecting = threading.Lock()
        self._tunnels = 0
        self._counting = threading.Lock()

    def open(self, host: str, port: int) -> Stream:
        with self._counting:
            self._tunnels += 1
        try:
            transport = self._transport()
            try:
                channel = transport.open_channel("direct-tcpip", (host, port), ("", 0), timeout=self._dialer.timeout_s)
            except SSH_ERRORS as error:
                cause = error.text if isinstance(error, paramiko.ChannelException) else error
                raise UnreachableError(f"it cannot connect to {host} port {port}: {cause}") from None
        except ForelightError as error:
            self._leave()
            raise UnreachableError(f"jump host {self._login.host}: {error}") from None
        return _Tunnel(channel, self._leave)

    def _leave(self) -> None:
        with self._counting:
            self._tunnels -= 1
            if not self._tunnels:
                self._disconnect()

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            end(*connection)

    def _transport(self) -> paramiko.Transport:
        with self._connecting:
            if self._connection and self._connection[0].is_active():
                return self._connection[0]
            self._disconnect()
            cause, failed_s = self._failure
            if time.monotonic() < failed_s + FAILURE_STANDS_S:
                raise UnreachableError(cause)
            try:
                self._connection = self._dialer.log_in(self._login.host, self._login.port, self._login)
            except ForelightError as error:
                self._failure = str(error), time.monotonic()
                raise
            return self._connection[0]


class _Tunnel:
    def __init__(self, channel: paramiko.Channel, on_close: Callable[[], None]) -> None:
        self._channel = channel
        self._on_close = [on_close]

    def __getattr__(self, name: str) -> Any:
        """To paramiko, a channel is as good as a socket."""
        return getattr(self._channel, name)

    def hang_up(self) -> None:
        with suppress(*SSH_ERRORS):
            self._channel.close()

    def keep_watch(self, transport: paramiko.Transport) -> None:
        # The kernel watches only the way to the jump host. paramiko sends these when a read times out.
        transport.set_keepalive(_KEEPALIVE_S)
        self._channel.settimeout(_KEEPALIVE_S)

    def close(self) -> None:
        """paramiko's thread calls it too, and the jump host must hear of it once."""
        self.hang_up()
        with suppress(IndexError):
            self._on_close.pop()()
