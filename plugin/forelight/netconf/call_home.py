"""NETCONF call home (RFC 8071): the device opens the TCP connection, and Forelight is still the SSH client.

A caller is known by its host key, since its address may be a translator's. No login is sent to any other.
"""

import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import paramiko

from forelight.errors import ForelightError, UnreachableError
from forelight.netconf.ssh import SshWire, dial_device
from forelight.netconf.wire import Connect, Wire
from forelight.network.inventory import Device
from forelight.network.logins import CallHomeSettings, Login
from forelight.ssh.dialer import Dialer
from forelight.ssh.known_hosts import KnownHosts
from forelight.ssh.transports import TcpStream

SPARE_HANDSHAKES = 64
"""So many calls may be under way at once, beyond one for each device. Further callers are hung up on."""
_ACCEPT_AGAIN_S = 0.1

Devices = Callable[[], Iterable[Device]]
"""Gives them as they are now."""


@contextmanager
def device_connector(
    devices: Devices, login: Login, known_hosts: Path, call_home: CallHomeSettings, timeout_s: float
) -> Iterator[Connect]:
    """Dials each device, or waits for its call. The port is opened when a device that calls is first wanted."""
    dialer = Dialer([login, *(device.login for device in devices() if device.login)], known_hosts, timeout_s)
    listener = _Listener(devices, login, dialer, call_home)

    def connect(device: Device) -> Wire:
        dialer.authenticator.note(device.login or login)
        return listener.wait_for(device) if device.call_home else dial_device(dialer, device, device.login or login)

    try:
        yield connect
    finally:
        listener.close()


class _Listener:
    def __init__(self, devices: Devices, login: Login, dialer: Dialer, settings: CallHomeSettings) -> None:
        self._devices = devices
        self._login = login
        self._dialer = dialer
        self._address = (settings.host, settings.port)
        self._timeout_s = dialer.timeout_s
        self._socket: socket.socket | None = None
        self._handshakes = threading.Semaphore(len(self._callers()) + SPARE_HANDSHAKES)
        self._changed = threading.Condition()
        self._calls: dict[str, SshWire | ForelightError] = {}
        """What became of each device's latest call, until someone takes it."""
        self._stranger = ""
        self._has_stranger_shown_key = False
        self._closed = threading.Event()

    def wait_for(self, device: Device) -> Wire:
        def has_called() -> bool:
            call = self._calls.get(device.name)
            if isinstance(call, SshWire) and not call.is_open:
                call.close()
                del self._calls[device.name]
            return device.name in self._calls or self._closed.is_set()

        with self._changed:
            self._listen()
            self._changed.wait_for(has_called, self._timeout_s)
            call = self._calls.pop(device.name, None)
        if isinstance(call, SshWire):
            return call
        host, port = self._address
        raise call or UnreachableError(
            f"it has not called {host} port {port} within {self._timeout_s:g} s{self._stranger}"
        )

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()
            calls, self._calls = self._calls, {}
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            self._socket.close()
        for call in calls.values():
            _discard(call)

    def _callers(self) -> list[Device]:
        return [device for device in self._devices() if device.call_home]

    def _listen(self) -> None:
        if self._socket or self._closed.is_set():
            return
        host, port = self._address
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server(self._address, family=family, dualstack_ipv6=host == "::", backlog=1024)
        except (OSError, TypeError) as error:
            raise UnreachableError(f"cannot listen for calls on {host} port {port}: {error}") from None
        threading.Thread(target=self._accept, args=(self._socket,), name="call home", daemon=True).start()

    def _accept(self, listening: socket.socket) -> None:
        while not self._closed.is_set():
            try:
                connection, (address, *_) = listening.accept()
            except OSError:
                self._closed.wait(_ACCEPT_AGAIN_S)
                continue
            if self._handshakes.acquire(blocking=False):
                caller = (connection, address.removeprefix("::ffff:"))
                threading.Thread(target=self._answer, args=caller, name=f"call from {address}", daemon=True).start()
            else:
                connection.close()

    def _answer(self, connection: socket.socket, address: str) -> None:
        device: Device | None = None
        key: paramiko.PKey | None = None

        def admit(transport: paramiko.Transport) -> None:
            nonlocal device, key
            key = transport.get_remote_server_key()
            device = self._identify(known, key, address)
            known.check(device.host, device.port, key)
            self._dialer.authenticator.log_in(transport, device.login or self._login)

        call: SshWire | ForelightError
        try:
            with connection:
                known = KnownHosts(self._dialer.known_hosts)
                call = SshWire(TcpStream(connection, self._timeout_s), known.all_key_types(), admit, self._timeout_s)
        except (ForelightError, OSError) as error:
            call = UnreachableError(str(error))
        finally:
            self._handshakes.release()
        with self._changed:
            if device is None:
                # Port scans and health checks show no key, and must not hide a caller that did.
                if key or not self._has_stranger_shown_key:
                    self._stranger = f". A call from {address} was refused: {call}"
                    self._has_stranger_shown_key = key is not None
            elif self._closed.is_set():
                _discard(call)
            else:
                _discard(self._calls.get(device.name))
                self._calls[device.name] = call
                self._changed.notify_all()

    def _identify(self, known: KnownHosts, key: paramiko.PKey, address: str) -> Device:
        callers = self._callers()
        listed = known.listed_with(key, [(device.host, device.port) for device in callers])
        holders = [device for device in callers if (device.host, device.port) in listed]
        if not holders:
            raise UnreachableError(
                f"its host key {key.fingerprint} is no device's. If it should be, add this line to {known.path}, "
                f"with the device's `host` as HOST:\nHOST {key.get_name()} {key.get_base64()}"
            )
        # Taking one device for another would send it the other's edits.
        meant = holders if len(holders) == 1 else [device for device in holders if device.host == address]
        if len(meant) != 1:
            raise UnreachableError(f"{holders[0].name} and {holders[1].name} have the same host key")
        return meant[0]


def _discard(call: SshWire | ForelightError | None) -> None:
    if isinstance(call, SshWire):
        call.close()
