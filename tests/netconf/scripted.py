"""Devices that say what a test tells them to: over real SSH on loopback, or in memory."""

import asyncio
import re
import threading
from contextlib import suppress

import asyncssh

from forelight.errors import UnreachableError
from forelight.netconf.framing import Deframer, frame
from forelight.netconf.wire import Wire
from forelight.netconf.xml import DEVICE, NETCONF, PM
from forelight.network.inventory import Device

PASSWORD = "correct-hörse"
BASE_1_0, BASE_1_1 = "urn:ietf:params:netconf:base:1.0", "urn:ietf:params:netconf:base:1.1"
OPENROADM = f"{DEVICE}?module=org-openroadm-device&revision=2020-05-29"


def offering(*names):
    return tuple(f"urn:ietf:params:netconf:capability:{name}:1.0" for name in names)


def reply_to(request, content):
    number = re.search(rb'message-id="(\d+)"', request)[1].decode()
    return f'<rpc-reply xmlns="{NETCONF}" message-id="{number}">{content}</rpc-reply>'.encode()


def rpc_error(tag, message="no", attributes=""):
    return f"<rpc-error{attributes}><error-tag>{tag}</error-tag><error-message>{message}</error-message></rpc-error>"


def device(**fields):
    return Device(**{"name": "xpdr", "role": "switch", "host": "127.0.0.1"} | fields)


def pm(kind, value, granularity="notApplicable", direction="rx", location="nearEnd", validity="partial", extension=""):
    return (
        f"<current-pm><measurement><validity>{validity}</validity><pmParameterValue>{value}</pmParameterValue>"
        f"<granularity>{granularity}</granularity></measurement><direction>{direction}</direction>"
        f"<location>{location}</location><extension>{extension}</extension><type>{kind}</type></current-pm>"
    )


def entry(interface, *pms, time="2026-01-01T00:00:00Z", instance=None):
    instance = instance or f"/d:org-openroadm-device/d:interface[d:name='{interface}']"
    return (
        f"<current-pm-entry>{''.join(pms)}<retrieval-time>{time}</retrieval-time>"
        f'<pm-resource-instance xmlns:d="{DEVICE}">{instance}</pm-resource-instance></current-pm-entry>'
    )


class MemoryDevice:
    """`answers` maps text in a request to the reply's content, an exception, or a function that gives one of those."""

    def __init__(self, *capabilities):
        self.capabilities = (BASE_1_1, OPENROADM, *capabilities)
        self.answers, self.requests, self.wires = {}, [], []
        self.entries, self.interfaces = [], {"och": ("opticalChannel", "1"), "otu": ("otnOtu", "1")}
        self.points = {"1": "XPDR1-NETWORK1", "2": "XPDR1-NETWORK2"}
        self.is_down = False
        self.attempts = 0

    @property
    def operations(self):
        found = (re.search(r"<rpc [^>]*><([\w-]+)[^>]*>(?:<target><(\w+))?", text) for text in self.requests)
        return [" ".join(filter(None, match.groups())) for match in found]

    def connect(self, _device):
        self.attempts += 1
        if self.is_down:
            raise UnreachableError("it is down")
        self.wires.append(_MemoryWire(self))
        return self.wires[-1]

    def answer(self, request):
        self.requests.append(request)
        for text, answer in self.answers.items():
            if text in request:
                answer = answer() if callable(answer) else answer
                if isinstance(answer, Exception):
                    raise answer
                return answer
        if "current-pm-list" in request:
            return f'<data><current-pm-list xmlns="{PM}">{"".join(self.entries)}</current-pm-list></data>'
        if "circuit-packs" in request:
            return f'<data><org-openroadm-device xmlns="{DEVICE}">{self._inventory()}</org-openroadm-device></data>'
        return "<data/>" if "<get" in request else "<ok/>"

    def _inventory(self):
        ports = "".join(
            f"<ports><port-name>{port}</port-name><logical-connection-point>{point}</logical-connection-point></ports>"
            for port, point in self.points.items()
        )
        return f"<circuit-packs><circuit-pack-name>1/0</circuit-pack-name>{ports}</circuit-packs>" + "".join(
            f"<interface><name>{name}</name><type>t:{kind}</type><supporting-port>{port}</supporting-port>"
            "<supporting-circuit-pack-name>1/0</supporting-circuit-pack-name></interface>"
            for name, (kind, port) in self.interfaces.items()
        )


class _MemoryWire(Wire):
    session_id = "1"

    def __init__(self, device):
        self.capabilities, self._device, self.is_open = device.capabilities, device, True

    def send(self, request, timeout_s):
        reply = self.exchange(request, timeout_s)
        return lambda: reply

    def exchange(self, request, timeout_s):
        if not self.is_open:
            raise UnreachableError("the device closed the session")
        answer = self._device.answer(request.decode())
        return answer if isinstance(answer, bytes) else reply_to(request, answer)

    def listen(self, on_notification, on_loss):
        self.notify, self.lose = on_notification, on_loss

    def close(self):
        self.is_open = False


class SshDevice:
    """`answer(request)` gives the reply's content, or None for silence. `cut(framed)` gives the pieces to send.

    `rewrite(message)` may change the hello and each reply. `login` is a class with other ways of logging in.
    """

    def __init__(self, known_hosts, answer=lambda _: "<data/>", capabilities=(BASE_1_0, BASE_1_1), **options):
        self.answer, self.capabilities, self.known_hosts = answer, capabilities, known_hosts
        self.cut = lambda framed: [framed]
        self.says_hello, self.chunks_hello = True, False
        self.rewrite = lambda message: message
        self.on_session = lambda: None
        self.processes, self.heard = [], []
        keys = options.pop("keys", None) or [asyncssh.generate_private_key("ssh-ed25519")]
        self.public_key = keys[-1].export_public_key().decode().strip()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._connections = []
        self._server = self._run(self._listen(keys, options))
        self.port = self._server.sockets[0].getsockname()[1]
        known_hosts.write_text(f"[127.0.0.1]:{self.port} {self.public_key}\n")

    def push(self, message):
        self._loop.call_soon_threadsafe(self.processes[-1].stdout.write, frame(message, BASE_1_1 in self.capabilities))

    def call(self, port):
        """Calls home, and returns at once."""

        async def call():
            with suppress(asyncssh.Error, OSError):
                await asyncssh.connect_reverse("127.0.0.1", port, config=None, encoding=None, **self._options)

        return asyncio.run_coroutine_threadsafe(call(), self._loop)

    def drop_sessions(self):
        async def drop():
            for connection in self._connections:
                connection.abort()
                await connection.wait_closed()

        self._run(drop())

    def stop(self):
        async def finish_tasks():
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

        self._loop.call_soon_threadsafe(self._server.close)
        self.drop_sessions()
        self._run(finish_tasks())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _listen(self, keys, options):
        connections = self._connections

        class Login(asyncssh.SSHServer):
            def connection_made(self, connection):
                connections.append(connection)

            def password_auth_supported(self):
                return True

            def validate_password(self, user, password):
                return (user, password) == ("admin", PASSWORD)

        own = type("Own", (options.pop("login"), Login), {}) if "login" in options else Login
        self._options = {"server_factory": own, "server_host_keys": keys, "process_factory": self._talk} | options
        return await asyncssh.listen("127.0.0.1", 0, encoding=None, **self._options)

    async def _talk(self, process):
        self.processes.append(process)
        self.on_session()
        listed = "".join(f"<capability>{name.replace('&', '&amp;')}</capability>" for name in self.capabilities)
        if self.says_hello:
            hello = f'<hello xmlns="{NETCONF}"><capabilities>{listed}</capabilities><session-id>1</session-id></hello>'
            process.stdout.write(frame(self.rewrite(hello.encode()), self.chunks_hello))
        deframer = Deframer()
        while data := await process.stdin.read(65536):
            for request in deframer.feed(data):
                self.heard.append(request)
                deframer.chunked = BASE_1_1 in self.capabilities
                if b"message-id" in request and (content := self.answer(request.decode())) is not None:
                    for piece in self.cut(frame(self.rewrite(reply_to(request, content)), deframer.chunked)):
                        process.stdout.write(piece)
                        await asyncio.sleep(0.002)
