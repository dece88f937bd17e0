"""Serves a lab's devices as NETCONF over SSH (RFC 6242) or as gNMI, each on a loopback port of its own."""

import asyncio
import hmac
import secrets
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import asyncssh

from forelight.config import Config, load_config
from forelight.emulator.delay_line import DelayLine
from forelight.emulator.device import EmulatedDevice
from forelight.emulator.folder import claimed, write_files
from forelight.emulator.lab import Lab
from forelight.emulator.server import BASE_1_0, BASE_1_1, ServerSession
from forelight.emulator.xmltree import BASE, RpcError, parse
from forelight.errors import DeviceError
from forelight.host.open_files import allow_open_files
from forelight.netconf.framing import Deframer, frame

LOOPBACK = "127.0.0.1"
_TICK_S = 0.05
_FILES_PER_DEVICE = 8
_MAX_WAITING_MESSAGES = 1000
_CIPHERS = ["aes128-gcm@openssh.com", "aes256-gcm@openssh.com", "aes128-ctr", "aes256-ctr"]


@contextmanager
def serve(lab: Lab, folder: Path, **config_overrides: Any) -> Iterator[Config]:
    """Serve every device from a background thread, and write into `folder` what a loop needs to reach them."""
    password = secrets.token_urlsafe(18)
    host_key = asyncssh.generate_private_key("ssh-ed25519")
    allow_open_files(_FILES_PER_DEVICE * len(lab.devices) + 256)
    with claimed(folder), ExitStack() as beside:
        gnmi_ports, certificate = dict[str, int](), None
        if lab.gnmi:
            from forelight.emulator.gnmi.served import serve_gnmi

            gnmi_ports, certificate = beside.enter_context(serve_gnmi(lab.gnmi, LOOPBACK, password))
        listening: Future[dict[str, int]] = Future()
        stop: Future[None] = Future()
        thread = threading.Thread(
            target=asyncio.run, args=(_run(lab, host_key, password, listening, stop),), name="emulator", daemon=True
        )
        thread.start()
        try:
            addresses = {name: (LOOPBACK, port) for name, port in (listening.result() | gnmi_ports).items()}
            public_key = host_key.export_public_key().decode().strip()
            yield load_config(write_files(lab, folder, addresses, public_key, password, config_overrides, certificate))
        finally:
            stop.set_result(None)
            thread.join()


async def _run(
    lab: Lab, host_key: asyncssh.SSHKey, password: str, listening: Future[dict[str, int]], stop: Future[None]
) -> None:
    connections: set[asyncssh.SSHServerConnection] = set()
    async with AsyncExitStack() as servers:
        ports = {}
        try:
            options = asyncssh.SSHServerConnectionOptions(
                server_host_keys=[host_key],
                encryption_algs=_CIPHERS,
                compression_algs=["none"],
                encoding=None,
                allow_pty=False,
                line_editor=False,
                agent_forwarding=False,
                gss_host=None,
                max_startups=None,  # It would count the logins of all devices together, and drop some.
            )
            for name in (name for name in lab.devices if name not in lab.gnmi):
                device = lab.devices[name]
                login = partial(_Login, device, lab.clock.speed, password, connections)
                server = await asyncssh.listen(LOOPBACK, 0, server_factory=login, options=options)
                servers.callback(server.close)
                ports[name] = server.get_port()
        except Exception as error:
            listening.set_exception(error)
            return
        listening.set_result(ports)
        stopping = asyncio.wrap_future(stop)
        while not stopping.done():
            due_s = lab.next_change_s()
            left_s = _TICK_S if due_s is None else (due_s - lab.clock.now_s()) / lab.clock.speed
            await asyncio.wait([stopping], timeout=min(max(left_s, 0.001), _TICK_S))
    for connection in list(connections):
        connection.abort()
    await asyncio.sleep(0)


class _Login(asyncssh.SSHServer):
    def __init__(
        self, device: EmulatedDevice, speed: float, password: str, connections: set[asyncssh.SSHServerConnection]
    ) -> None:
        self._device, self._speed, self._password, self._connections = device, speed, password, connections

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        """asyncio has set TCP_NODELAY already."""
        self._connection = conn
        self._connections.add(conn)
        if self._device.dead:
            conn.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.discard(self._connection)

    def password_auth_supported(self) -> bool:
        return True

    def kbdint_auth_supported(self) -> bool:
        return False

    def validate_password(self, username: str, password: str) -> bool:
        return hmac.compare_digest(password.encode(), self._password.encode())

    def session_requested(self) -> "_Channel":
        return _Channel(self._device, self._speed, self._connection)


class _Channel(asyncssh.SSHServerSession[bytes]):
    """A request crosses the network, waits for the session's earlier ones, is worked on, and its reply crosses back."""

    def __init__(self, device: EmulatedDevice, speed: float, connection: asyncssh.SSHServerConnection) -> None:
        self._device, self._speed, self._connection = device, speed, connection
        self._inbound, self._processor, self._outbound = DelayLine(), DelayLine(), DelayLine()
        self._is_client_behind = self._is_holding_back = False
        self._deframer = Deframer()
        self._session: ServerSession | None = None
        self._greeted = self._chunked = False

    def connection_made(self, chan: asyncssh.SSHServerChannel[bytes]) -> None:
        self._channel = chan

    def subsystem_requested(self, subsystem: str) -> bool:
        return subsystem == "netconf"

    def session_started(self) -> None:
        if self._device.hung:
            return
        in_loop = asyncio.get_running_loop().call_soon_threadsafe

        def from_any_thread(*call: Any) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                in_loop(*call)

        with self._dropping_on_error():
            self._session = self._device.open()
            on_loss = partial(from_any_thread, self._to_client, self._connection.abort)
            self._device.listen(self._session, partial(from_any_thread, self._send), on_loss)
            offered = "".join(f"<capability>{escape(name)}</capability>" for name in self._device.server.capabilities)
            self._send(
                f'<?xml version="1.0" encoding="UTF-8"?><hello xmlns="{BASE}"><capabilities>{offered}</capabilities>'
                f"<session-id>{self._session.number}</session-id></hello>".encode()
            )

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if self._session is None:
            return
        with self._dropping_on_error():
            for message in self._deframer.feed(data):
                if self._greeted:
                    self._to_device(partial(self._take, self._session, message))
                else:
                    self._greet(message)
        self._hold_back_or_read_on()

    def pause_writing(self) -> None:
        self._is_client_behind = True
        self._hold_back_or_read_on()

    def resume_writing(self) -> None:
        self._is_client_behind = False
        self._hold_back_or_read_on()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._session:
            self._to_device(partial(self._end, self._session))

    def _hold_back_or_read_on(self) -> None:
        """Take no more requests from a client that does not read its replies, or that is far ahead of the device."""
        waiting = len(self._inbound) + len(self._processor) + len(self._outbound)
        is_full = self._is_client_behind or waiting > _MAX_WAITING_MESSAGES
        if is_full and not self._is_holding_back:
            self._channel.pause_reading()
        elif self._is_holding_back and not is_full:
            asyncio.get_running_loop().call_soon(self._channel.resume_reading)
        self._is_holding_back = is_full

    def _take(self, session: ServerSession, request: bytes) -> None:
        self._processor.work(self._device.delay_s(request) / self._speed, partial(self._answer, session, request))

    def _answer(self, session: ServerSession, request: bytes) -> None:
        with self._dropping_on_error():
            if reply := self._device.handle(session, request):
                self._send(reply)
            if not session.is_open:
                self._to_client(partial(self._channel.exit, 0))

    def _end(self, session: ServerSession) -> None:
        self._processor.clear()
        self._device.close(session)

    def _to_device(self, call: Callable[[], None]) -> None:
        self._inbound.carry(self._device.habits.round_trip_s / 2 / self._speed, call)

    def _to_client(self, call: Callable[[], None]) -> None:
        self._outbound.carry(self._device.habits.round_trip_s / 2 / self._speed, call)

    def _greet(self, message: bytes) -> None:
        offered = parse(message.lstrip()).child("capabilities")
        common = set(offered.texts("capability") if offered else ()) & set(self._device.server.capabilities)
        if not common & {BASE_1_0, BASE_1_1}:
            raise DeviceError("the hellos have no base version in common")
        self._greeted = True
        self._chunked = self._deframer.chunked = BASE_1_1 in common

    def _send(self, message: bytes) -> None:
        self._to_client(partial(self._write, frame(message, self._chunked)))

    def _write(self, data: bytes) -> None:
        if not self._channel.is_closing():
            self._channel.write(data)
            self._hold_back_or_read_on()

    @contextmanager
    def _dropping_on_error(self) -> Iterator[None]:
        try:
            yield
        except (DeviceError, RpcError):
            self._to_client(self._connection.abort)
