"""One emulated device: a function from request to reply, with the ways in which a test can make it misbehave."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from threading import RLock
from typing import Literal, NamedTuple
from xml.sax.saxutils import quoteattr

from forelight.clock import Clock
from forelight.emulator.selector import Command, EmulatedSelector
from forelight.emulator.server import NetconfServer, ServerSession
from forelight.emulator.timeline import Timeline
from forelight.emulator.xmltree import BASE, Node, RpcError, parse_element, to_node
from forelight.errors import InputError, UnreachableError
from forelight.netconf.wire import Reply, Wire
from forelight.scheduling.waiting import fulfil, sleep_until

Matcher = Callable[[bytes], bool]
WriteHook = Callable[[bytes], None]


class Exchange(NamedTuple):
    time_s: float
    request: bytes | None
    """None before a notification."""
    reply: bytes


@dataclass
class Habits:
    """Where real devices differ from each other. The data model reads these."""

    refresh_s: float = 0.0
    """How often all its measurements are renewed. `math.inf` freezes them."""
    counter_refresh_s: float = 0.0
    """The same for the FEC counters alone, while the gauges and the time stamps move on."""
    request_s: float = 0.0
    """How long it takes over each request."""
    commit_s: float = 0.0
    """How much longer over one that changes the running configuration."""
    round_trip_s: float = 0.0
    """The network's delay, there and back. Pipelined requests share it."""
    selector_lag_s: float = 0.0
    """How late its state shows where a selector is."""
    names_interface_to_leave: bool = False
    levelling_s: float | None = None
    """A ROADM's own time to level a new channel. One that has it also reports each channel's output power."""


@dataclass
class _Trap:
    remaining: float = 0
    matches: Matcher | None = None

    def springs(self, request: bytes) -> bool:
        sprung = self.remaining > 0 and (self.matches is None or bool(self.matches(request)))
        self.remaining -= sprung
        return sprung


class EmulatedDevice:
    def __init__(
        self,
        name: str,
        server: NetconfServer,
        timeline: Timeline,
        habits: Habits,
        selectors: dict[str, EmulatedSelector],
    ) -> None:
        self.name = name
        self.server = server
        self.habits = habits
        self.requests = 0
        self.writes = 0
        """Edits, commits and switch commands received, refused ones too."""
        self.hung = False
        """A hung device accepts connections and answers nothing."""
        self.transcript: list[Exchange] | None = None
        self.before_write: WriteHook | None = None
        self.after_write: WriteHook | None = None
        self._timeline = timeline
        self.selectors = selectors
        self._dead = False
        self._refusals = _Trap()
        self._lost_replies = _Trap()
        self._lock_holder: ServerSession | None = None
        self._factory = self._startup = server.model.store.snapshot()
        server.model.notify = self._notify

    @property
    def dead(self) -> bool:
        """A dead device cannot be managed. Its light stays as it was."""
        return self._dead

    @dead.setter
    def dead(self, dead: bool) -> None:
        with self._timeline:
            self._dead = dead
            if dead:
                self.drop_sessions()

    def running_xml(self) -> str:
        """The running configuration, in an order that does not depend on its history."""
        with self._timeline:
            return self.server.model.store.read(None, {}, None, ordered=True)

    def refuse_edits(self, count: float = 1, matching: Matcher | None = None) -> None:
        """Refuse the next `count` edits, or those of them that match. `math.inf` refuses all, and 0 none."""
        self._refusals = _Trap(count, matching)

    def lose_replies(self, count: float = 1, matching: Matcher | None = None) -> None:
        """Carry out the next `count` writes, or those that match, but drop the session instead of replying."""
        self._lost_replies = _Trap(count, matching)

    def hold_lock(self) -> None:
        """Lock the datastores from another session, until `release_lock`."""
        with self._timeline:
            if self._lock_holder is None or not self._lock_holder.is_open:
                self._lock_holder = self.server.open()
            for datastore in ("running", self.server.writable):
                self.server.locks.setdefault(datastore, self._lock_holder)

    def release_lock(self) -> None:
        if self._lock_holder:
            self.close(self._lock_holder)

    def drop_sessions(self) -> None:
        with self._timeline:
            for session in list(self.server.sessions.values()):
                self.server.close(session, lost=True)

    def save_startup(self) -> None:
        with self._timeline:
            self._startup = self.server.model.store.snapshot()

    def reboot(self, config: Literal["running", "startup", "factory"] = "running") -> None:
        """`startup` loses what was written since the lab began, and `factory` loses every service."""
        with self._timeline:
            self.drop_sessions()
            self.server.restart()
            if config != "running":
                saved = self._startup if config == "startup" else self._factory
                self.server.apply(dict.fromkeys(self.server.model.store.snapshot()) | saved)

    def operator_command(self, selector: str, command: Command | None, port: str | None = None) -> bool:
        """Give a command as a person would; None releases. It takes line port `port`, or else the active one."""
        with self._timeline:
            if selector not in self.selectors:
                raise InputError(f"{self.name} has no selector {selector!r}")
            group = self.selectors[selector]
            target = next((one for one in group.members if one.name == port), None) if port else group.active
            return group.obey(command, target)

    def open(self) -> ServerSession:
        with self._timeline:
            if self._dead:
                raise UnreachableError(f"{self.name} does not answer")
            return self.server.open()

    def close(self, session: ServerSession) -> None:
        with self._timeline:
            self.server.close(session)

    def listen(
        self, session: ServerSession, on_notification: Callable[[bytes], None], on_loss: Callable[[], None]
    ) -> None:
        with self._timeline:
            self._require_open(session)
            session.on_notification, session.on_loss = on_notification, on_loss
            while session.backlog:
                self._timeline.deliver(partial(on_notification, session.backlog.popleft()))

    def delay_s(self, request: bytes) -> float:
        """On the lab's clock. The transport lets it pass before it calls `handle`."""
        commits = (b"<commit" if self.server.writable == "candidate" else b"<edit-config") in request
        return self.habits.request_s + (self.habits.commit_s if commits else 0)

    def handle(self, session: ServerSession, request: bytes) -> bytes | None:
        """The reply, or None from a hung device. Raises `UnreachableError` once the session is lost."""
        self._require_open(session)
        if self.hung:
            return None
        attributes, operation = _unwrap(request)
        writes = isinstance(operation, Node) and (
            operation.name in ("edit-config", "commit") or operation.name.endswith("protection-switch")
        )
        if writes and self.before_write:
            self.before_write(request)
        with self._timeline:
            self._require_open(session)
            self.requests += 1
            self.writes += writes
            content = self._perform(session, operation, request)
            reply = f'<rpc-reply xmlns="{BASE}"{attributes}>{content}</rpc-reply>'.encode()
            self._record(request, reply)
            if writes and self._lost_replies.springs(request):
                self.server.close(session, lost=True)
        if writes:
            if self.after_write:
                self.after_write(request)
            self._require_open(session)
        return reply

    def _perform(self, session: ServerSession, operation: Node | RpcError, request: bytes) -> str:
        if isinstance(operation, RpcError):
            return operation.xml()
        try:
            if operation.name == "edit-config" and self._refusals.springs(request):
                raise RpcError("operation-failed", "the device refuses this edit")
            return self.server.perform(session, operation)
        except RpcError as error:
            return error.xml()

    def _require_open(self, session: ServerSession) -> None:
        if not session.is_open:
            raise UnreachableError(f"the session with {self.name} is lost")

    def _notify(self, content: str) -> None:
        if not self.hung:
            self._record(None, self.server.publish(content))

    def _record(self, request: bytes | None, reply: bytes) -> None:
        if self.transcript is not None:
            self.transcript.append(Exchange(self._timeline.now_s, request, reply))


class MemoryWire(Wire):
    """A session without SSH or threads. A hung device times out at once, since nobody can wait on a virtual clock."""

    def __init__(self, device: EmulatedDevice, clock: Clock) -> None:
        if device.hung:
            raise UnreachableError(f"{device.name} sent no hello")
        self.capabilities = device.server.capabilities
        self._device = device
        self._clock = clock
        self._session = device.open()
        self.session_id = str(self._session.number)
        self._unhandled: deque[tuple[bytes | None, float, Future[bytes]]] = deque()
        self._handling = RLock()
        self._free_s = -math.inf

    def send(self, request: bytes, timeout_s: float) -> Reply:
        """The device works on one request at a time, while others are on their way."""
        device, speed, outcome = self._device, self._clock.speed, Future[bytes]()
        way_s, delay_s = device.habits.round_trip_s / 2, device.delay_s(request)
        handled_s = self._free_s = max(self._clock.now_s() + way_s, self._free_s) + min(delay_s, timeout_s * speed)
        self._unhandled.append((request if delay_s <= timeout_s * speed else None, timeout_s, outcome))

        def reply() -> bytes:
            sleep_until(self._clock, handled_s)
            with self._handling:
                while not outcome.done():
                    earliest, waited_s, its_outcome = self._unhandled.popleft()
                    fulfil(its_outcome, partial(self._handle, earliest, waited_s))
            sleep_until(self._clock, handled_s + way_s)
            return outcome.result()

        return reply

    def _handle(self, request: bytes | None, timeout_s: float) -> bytes:
        if (reply := request and self._device.handle(self._session, request)) is None:
            self.close()
            raise UnreachableError(f"{self._device.name} gave no reply in {timeout_s:g} s")
        return reply

    def listen(self, on_notification: Callable[[bytes], None], on_loss: Callable[[], None]) -> None:
        self._device.listen(self._session, on_notification, on_loss)

    def close(self) -> None:
        self._device.close(self._session)


def _unwrap(request: bytes) -> tuple[str, Node | RpcError]:
    """The attributes that the reply must repeat, and the operation or what is wrong with it."""
    try:
        rpc = parse_element(request.lstrip())
    except RpcError as error:
        return "", error
    attributes = "".join(f" {name}={quoteattr(value)}" for name, value in rpc.items() if "}" not in name)
    if rpc.tag != f"{{{BASE}}}rpc" or len(rpc) != 1:
        return attributes, RpcError("malformed-message", "expected an rpc with one operation")
    if rpc.get("message-id") is None:
        return attributes, RpcError("missing-attribute", "an rpc needs a message-id")
    if any(part.get("type") == "xpath" for part in rpc[0]):
        return attributes, RpcError("operation-not-supported", "only subtree filters are supported")
    return attributes, to_node(rpc[0])
