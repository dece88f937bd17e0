"""NETCONF over SSH. ncclient connects and logs in; after the hellos, each caller reads its own reply.

ncclient's session thread is never started: it sends only between waits of 0.1 s, and reads in quadratic time.
"""

import logging
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import paramiko
from ncclient import NCClientError
from ncclient.devices.default import DefaultDeviceHandler
from ncclient.transport import AuthenticationError, SSHSession
from ncclient.transport.session import HelloHandler

from forelight.errors import DeviceError, UnreachableError
from forelight.netconf.framing import Deframer, frame
from forelight.netconf.known_hosts import entry_name, trusted_keys
from forelight.netconf.wire import Connect, Wire
from forelight.netconf.xml import local_name, parse, text_at
from forelight.network.inventory import Device, Login
from forelight.open_files import allow_open_files

_BASES = ("urn:ietf:params:netconf:base:1.0", "urn:ietf:params:netconf:base:1.1")
_SSH_ERRORS = (OSError, EOFError, paramiko.SSHException, NCClientError)
_PACKET_BYTES = 128 * 1024
_READ_BYTES = 4 * 2**20
_READ_AHEAD_BYTES = 32 * 1024
_OPEN_FILES = 10_240  # A device takes two sockets. macOS allows no more than this.

# Every failure reaches the caller as an error, so the libraries' tracebacks would only repeat it.
for _library in ("ncclient", "paramiko"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def ssh_connector(login: Login, known_hosts: Path, timeout_s: float) -> Connect:
    """`timeout_s` bounds reaching the device, and then the whole of key exchange, login and hello."""
    allow_open_files(_OPEN_FILES)

    def connect(device: Device) -> Wire:
        return _SshWire(device, device.login or login, known_hosts.expanduser(), timeout_s)

    return connect


class _Handshake(SSHSession):  # type: ignore[misc]
    """ncclient's session, up to the open channel."""

    def __init__(self, key_types: set[str]) -> None:
        self._key_types = key_types | ({"rsa-sha2-512", "rsa-sha2-256"} if "ssh-rsa" in key_types else set())
        super().__init__(DefaultDeviceHandler())

    def load_known_hosts(self, filename: str | None = None) -> None:
        """With none loaded, ncclient asks the wire about every key, and the user's own file has no say."""

    def _post_connect(self, timeout: float = 0) -> None:
        """This would start the session thread."""

    @property
    def _transport(self) -> Any:
        return self._tuned_transport

    @_transport.setter
    def _transport(self, transport: paramiko.Transport | None) -> None:
        """ncclient makes its transport and starts it in one call, so this is the only moment to set it up."""
        self._tuned_transport = transport
        if transport is not None:
            options = transport.get_security_options()
            options.key_types = sorted(options.key_types, key=lambda name: name not in self._key_types)
            options.ciphers = sorted(options.ciphers, key=lambda name: "gcm" not in name)
            transport.default_max_packet_size = _PACKET_BYTES


class _SshWire:
    def __init__(self, device: Device, login: Login, known_hosts: Path, timeout_s: float) -> None:
        self._device = device
        self._known_hosts = known_hosts
        self._trusted = trusted_keys(known_hosts, device.host, device.port)
        self._handshake = _Handshake(set(self._trusted.values()))
        self._deframer = Deframer()
        self._messages: deque[bytes] = deque()
        password = login.password()
        try:
            self._socket = _open_socket(device, timeout_s)
        except (OSError, UnicodeError) as error:
            raise UnreachableError(f"cannot connect to {device.host} port {device.port}: {error}") from None
        deadline_s = time.monotonic() + timeout_s
        watchdog = threading.Timer(timeout_s, self._hang_up)
        watchdog.start()
        try:
            with self._closing_on_failure(timeout_s, deadline_s):
                self._log_in(login, password)
                self._channel: paramiko.Channel = self._handshake._channel
                self.capabilities, self.session_id = self._greet(deadline_s)
                # With a timeout, paramiko's thread would wake ten times a second for as long as the session lasts.
                self._socket.settimeout(None)
        finally:
            watchdog.cancel()

    def exchange(self, request: bytes, timeout_s: float) -> bytes:
        deadline_s = time.monotonic() + timeout_s
        with self._closing_on_failure(timeout_s, deadline_s):
            self._channel.settimeout(timeout_s)
            self._channel.sendall(frame(request, self._deframer.chunked))
            return self._receive(deadline_s)

    def listen(self, on_notification: Callable[[bytes], None], on_loss: Callable[[], None]) -> None:
        def pass_on() -> None:
            try:
                with suppress(DeviceError, *_SSH_ERRORS):
                    while True:
                        on_notification(self._receive(None))
            finally:
                self.close()
                on_loss()

        threading.Thread(target=pass_on, name=f"notifications of {self._device.name}", daemon=True).start()

    def close(self) -> None:
        """Dropping the transport ends the session and frees its locks, with no `close-session` to wait for."""
        self._hang_up()
        if (transport := self._handshake.transport) is not None:
            transport.close()
            transport.packetizer.complete_handshake()  # A failed key exchange leaves its timer thread running.
        self._socket.close()

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def _closing_on_failure(self, timeout_s: float, deadline_s: float) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.close()
            if not isinstance(error, (DeviceError, *_SSH_ERRORS)):
                raise
            late = isinstance(error, TimeoutError) or time.monotonic() >= deadline_s
            raise UnreachableError(f"no answer within {timeout_s:g} s" if late else _cause(error)) from None

    def _log_in(self, login: Login, password: str | None) -> None:
        try:
            self._handshake.connect(
                self._device.host,
                self._device.port,
                sock=self._socket,
                unknown_host_cb=self._check_host_key,
                username=login.user,
                password=password,
                key_filename=str(login.key_file) if login.key_file else None,
                allow_agent=False,
                look_for_keys=False,
            )
        except AuthenticationError:
            source = login.key_file or login.password_file or login.password_env
            hint = f"check {source}" if password is not None or login.key_file else f"{source} is not set"
            raise UnreachableError(f"the login of user {login.user} failed: {hint}") from None

    def _check_host_key(self, _host: str, _md5_fingerprint: str) -> bool:
        key = self._handshake.transport.get_remote_server_key()
        if key.get_base64() in self._trusted:
            return True
        if self._trusted:
            raise UnreachableError(
                f"the host key has changed: {key.fingerprint} is not the one in {self._known_hosts}. "
                "Someone may be intercepting the connection. If the device was replaced, remove its old line"
            )
        raise UnreachableError(
            f"the host key is unknown. Check that the device's fingerprint is {key.fingerprint}, then add this line "
            f"to {self._known_hosts}:\n"
            f"{entry_name(self._device.host, self._device.port)} {key.get_name()} {key.get_base64()}"
        )

    def _greet(self, deadline_s: float) -> tuple[tuple[str, ...], str]:
        self._channel.sendall(frame(HelloHandler.build(_BASES, None).encode(), chunked=False))
        hello = parse(self._receive(deadline_s))
        if local_name(hello) != "hello":
            raise UnreachableError("the first message is not a NETCONF hello")
        capabilities = tuple((element.text or "").strip() for element in hello.iter("{*}capability"))
        self._deframer.chunked = _BASES[1] in capabilities
        return capabilities, text_at(hello, "session-id")

    def _receive(self, deadline_s: float | None) -> bytes:
        while not self._messages:
            left_s = None if deadline_s is None else deadline_s - time.monotonic()
            if left_s is not None and left_s <= 0:
                raise TimeoutError
            self._channel.settimeout(left_s)
            data = self._channel.recv(_READ_BYTES)
            if not data:
                raise EOFError
            self._messages.extend(self._deframer.feed(data))
        return self._messages.popleft()


class _ReadAhead(socket.socket):
    """paramiko reads a packet in two calls, and at each one Python's threads change places."""

    _unread = b""

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        data = self._unread or super().recv(max(size, _READ_AHEAD_BYTES), flags)
        self._unread = data[size:]
        return data[:size]


def _open_socket(device: Device, timeout_s: float) -> socket.socket:
    connection = _ReadAhead(fileno=socket.create_connection((device.host, device.port), timeout_s).detach())
    connection.settimeout(timeout_s)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # The kernel finds a peer that has silently gone, even while a send is blocked or a subscription is quiet.
    options = {
        "TCP_NODELAY": 1,
        "TCP_KEEPIDLE": 10,
        "TCP_KEEPINTVL": 5,
        "TCP_USER_TIMEOUT": int(min(max(timeout_s, 20), 3600) * 1000),
    }
    for name, value in options.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return connection


def _cause(error: BaseException) -> str:
    if isinstance(error, DeviceError):
        return str(error)
    if "Incompatible ssh" in str(error):
        return (
            f"no SSH algorithm in common ({error}). Old devices offer only SHA-1, which paramiko 5 has dropped: "
            "enable SHA-2 key exchange and host keys on the device, or install 'paramiko<5'"
        )
    return f"the SSH session ended ({error})" if str(error) else "the device closed the session"
