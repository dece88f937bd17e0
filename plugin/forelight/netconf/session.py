"""One device's NETCONF session: opened on first use, kept open, and shared by polls and writes."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qs

from forelight.clock import Clock
from forelight.errors import DeviceError, ForelightError, QuietError, RefusedError, UnreachableError
from forelight.netconf.replies import message_id, read_data, read_ok, read_output, read_reply
from forelight.netconf.wire import Connect, Wire
from forelight.netconf.xml import NETCONF, Element
from forelight.network.inventory import Device
from forelight.scheduling.metering import meter_request
from forelight.scheduling.waiting import Turns

if TYPE_CHECKING:
    from forelight.netconf.gauges import Poll

Gate = Callable[[], None]
"""Raises `WritesStoppedError` when Forelight may not write."""

FIRST_BACK_OFF_S = 0.5
LONGEST_BACK_OFF_S = 30.0
WRITE_TIMEOUTS = 4
"""A commit reaches the hardware and the flash, so it may take this many times as long as a read."""

DISTANT_S = 0.05
"""To a nearer device, a commit waits for its edit's answer: that costs little, and a pause can still stop it."""

_FIRST_TAG = re.compile(r"<(?:[\w.-]+:)?([\w.-]+)")


def open_gate() -> None:
    """The gate of a caller that nothing can stop."""


class BackOff:
    """When to try again after failures: each wait is twice the last."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._until_s = float("-inf")
        self._wait_s = FIRST_BACK_OFF_S

    @property
    def waiting(self) -> bool:
        return self._clock.now_s() < self._until_s

    def fail(self) -> None:
        self._until_s = self._clock.now_s() + self._wait_s
        self._wait_s = min(2 * self._wait_s, LONGEST_BACK_OFF_S)

    def reset(self) -> None:
        self._until_s = float("-inf")
        self._wait_s = FIRST_BACK_OFF_S


class RawReply(NamedTuple):
    message: bytes
    """Without its message-id, so that equal answers are equal bytes."""
    sent_s: float
    wire: Wire


class Session:
    """Safe to share between workers. Filters and bodies are XML text: the content of `<filter>`, `<config>`, `<rpc>`.

    Requests are pipelined, so a poll and a write do not wait for each other's round trips.
    It never sleeps: while it backs off, every call raises `UnreachableError` with the last cause.
    """

    def __init__(
        self, device: Device, connect: Connect, clock: Clock, timeout_s: float, gate: Gate = open_gate
    ) -> None:
        self.device = device
        self.requests = 0
        self.login = "", -math.inf
        """The device's number for the latest session, and when that was opened."""
        self.open_writes = 0
        """Edits, commits and commands that the device is working on. Reads wait behind them."""
        self.queues: dict[bool | str, Any] = {}
        """The queues that `batches` keeps for this device: one for writes (True), and one for each lane of reads."""
        self._written_s = -math.inf
        self._connect = connect
        self._clock = clock
        self._timeout_s = timeout_s
        self._gate = gate
        self._wire: Wire | None = None
        self._echoing: Wire | None = None
        """The last wire on which a reply had a message-id."""
        self._subscription: Wire | None = None
        self._on_subscription_loss: Callable[[], None] = lambda: None
        self._back_off = BackOff(clock)
        self._last_cause = ""
        self._closed = False
        self._sender = Turns()
        # A NETCONF lock belongs to the session, so it does not keep this session's workers apart.
        self._writer = Turns()

    @property
    def capabilities(self) -> tuple[str, ...]:
        return self._current_wire().capabilities

    def offers(self, capability: str) -> bool:
        """Whether the hello lists a standard capability, such as `candidate`."""
        return _offers(self.capabilities, capability)

    def revision(self, module: str) -> str | None:
        return _revision(self.capabilities, module)

    def get(self, filter_xml: str) -> Element:
        return read_data(self.device.name, "get", self.get_raw(filter_xml).message)

    def get_raw(self, filter_xml: str) -> RawReply:
        """The reply unparsed, errors and all, for a caller that has a quicker way to read it."""
        return self._repeatable(lambda _: [_get(filter_xml)])[0]

    def poll_feed(self, on_dark: Callable[[str], None]) -> "Poll | None":
        """None if the device has to be polled with `get`."""
        wire = self._current_wire()
        try:
            poll = wire.feed.poll(on_dark) if wire.feed else None
        except (QuietError, RefusedError) as error:
            raise type(error)(f"{self.device.name}: {error}") from None
        except UnreachableError as error:
            self._drop(wire)
            raise self._failed(f"{self.device.name}: {error}") from None
        if poll:
            self._back_off.reset()
        return poll

    def get_config(self, filter_xml: str) -> Element:
        (reply,) = self._repeatable(lambda _: [_get_config(filter_xml)])
        return read_data(self.device.name, "get-config", reply.message)

    @contextmanager
    def transaction(self) -> Iterator["Transaction"]:
        """Holds the device's locks for the block."""
        transaction = Transaction(self)
        try:
            transaction._lock()
            yield transaction
        finally:
            transaction.release()()

    def subscribe(self, body_xml: str, on_notification: Callable[[bytes], None], on_loss: Callable[[], None]) -> None:
        """Send a `create-subscription` on a second connection, which lasts until it is lost or the session closes."""
        self._on_subscription_loss = on_loss
        wire = self._subscription = self._connect(self.device)
        try:
            if self._closed:
                raise UnreachableError(f"{self.device.name}: the session is closed")
            read_ok(self.device.name, "create-subscription", wire.exchange(rpc(1, body_xml), self._timeout_s))
            wire.listen(on_notification, on_loss)
        except BaseException:
            wire.close()
            raise

    def close(self) -> None:
        """Ends a request that is under way, too."""
        self._closed = True
        for wire in (self._wire, self._subscription):
            if wire is not None:
                self._drop(wire)

    def rest(self) -> None:
        """Leave the device alone, until the next request opens the session again."""
        self._end_subscription()
        if wire := self._wire:
            self._drop(wire)

    def _current_wire(self) -> Wire:
        if wire := self._wire:
            return wire
        with self._sender:
            return self._wire or self._open()

    def _open(self) -> Wire:
        if not self._closed:
            if self._back_off.waiting:
                raise UnreachableError(self._last_cause)
            try:
                wire = self._wire = self._connect(self.device)
            except ForelightError as error:
                self._end_subscription()  # It may hold the only session that the device allows.
                raise self._failed(f"{self.device.name}: {error}") from None
            if not self._closed:
                self.login = wire.session_id, self._clock.now_s()
                return wire
            self._drop(wire)
        raise UnreachableError(f"{self.device.name}: the session is closed")

    def _end_subscription(self) -> None:
        wire, self._subscription = self._subscription, None
        if wire is not None:
            wire.close()
            self._on_subscription_loss()

    def _failed(self, cause: str) -> UnreachableError:
        self._back_off.fail()
        self._last_cause = cause
        return UnreachableError(cause)

    def _drop(self, wire: Wire) -> None:
        if self._wire is wire:
            self._wire, self.open_writes = None, 0
        wire.close()

    def _repeatable(self, bodies_for: Callable[[Wire], list[str]]) -> list[RawReply]:
        """Requests that change nothing that outlasts a session, in one round trip."""

        def ask(wire: Wire) -> list[RawReply]:
            replies = [self._send(wire, body_xml) for body_xml in bodies_for(wire)]
            return [reply() for reply in replies]

        if wire := self._wire:
            with suppress(UnreachableError):  # The session had gone stale.
                return ask(wire)
        wire = self._current_wire()
        try:
            return ask(wire)
        except UnreachableError as error:
            raise self._failed(str(error)) from None

    def _send(self, wire: Wire, body_xml: str, *, writes: bool = False) -> Callable[[], RawReply]:
        """A new connection would not hold the locks, so this never opens one."""
        with self._sender:
            if self._wire is not wire:
                raise UnreachableError(f"{self.device.name}: the session was lost during a write")
            if writes:
                self._gate()
            self.requests = number = self.requests + 1
            sent_s, is_behind_a_write = self._clock.now_s(), self.open_writes
            request = rpc(number, body_xml)
            answered = meter_request(self.device.name, request if writes and _operation(body_xml) != "commit" else None)
            with self._dropping_if_lost(wire):
                reply = wire.send(request, self._timeout_s * (WRITE_TIMEOUTS if writes else 1))
            self.open_writes += writes

        def receive() -> RawReply:
            try:
                with self._dropping_if_lost(wire):
                    message = self._checked(wire, number, body_xml, reply())
            finally:
                answered()
                if writes:
                    self.open_writes, self._written_s = max(self.open_writes - 1, 0), self._clock.now_s()
            return RawReply(message, max(sent_s, self._written_s) if is_behind_a_write else sent_s, wire)

        return receive

    @contextmanager
    def _dropping_if_lost(self, wire: Wire) -> Iterator[None]:
        try:
            yield
        except UnreachableError as error:
            self._drop(wire)
            raise UnreachableError(f"{self.device.name}: {error}") from None

    def _clean_up(self, wire: Wire, *bodies_xml: str) -> Callable[[], None]:
        """Returns the wait for the replies. If the device will not do it, ending the session does it instead."""

        def finish() -> None:
            try:
                for reply in replies:
                    read_ok(self.device.name, "clean-up", reply().message)
            except DeviceError:
                self._drop(wire)

        replies = []
        with suppress(UnreachableError):
            replies += [self._send(wire, body_xml) for body_xml in bodies_xml]
        return finish

    def _checked(self, wire: Wire, number: int, body_xml: str, message: bytes) -> bytes:
        answered = message_id(message)
        # A reply without an id answers the oldest open request. But where ids have been echoed, it is no clear ok.
        if answered is None and self._echoing is wire and not body_xml.startswith("<get"):
            self._drop(wire)
            # A device that could not parse the request has no message-id to put in its error.
            read_reply(self.device.name, _operation(body_xml), message)
            raise UnreachableError(f"the reply to {_operation(body_xml)} has no message-id")
        if answered and answered[2].strip() != b"%d" % number:
            raise UnreachableError("the reply is not to the request that was sent, by its message-id")
        self._back_off.reset()
        if answered:
            self._echoing, message = wire, message.replace(answered[1], b"", 1)
        return message


class Transaction:
    """Reads and writes under the device's locks, until `release`. The locks are taken with its first request."""

    def __init__(self, session: Session) -> None:
        session._gate()
        session._writer.__enter__()
        self._session = session
        self._name = session.device.name
        self._wire: Wire | None = None
        self._held: list[str] = []
        self._failure: ForelightError | None = None
        self._may_pipeline_commits = False

    def release(self) -> Callable[[], None]:
        """Sends the unlocks, and returns the wait for their replies. The next transaction need not wait for them."""
        unlocks = [f"<unlock><target><{datastore}/></target></unlock>" for datastore in reversed(self._held)]
        try:
            return self._session._clean_up(self._wire, *unlocks) if self._wire else lambda: None
        finally:
            self._session._writer.__exit__()

    def get(self, filter_xml: str) -> Element:
        return read_data(self._name, "get", self._read(_get(filter_xml)))

    def get_config(self, filter_xml: str) -> Element:
        return read_data(self._name, "get-config", self._read(_get_config(filter_xml)))

    def action(self, body_xml: str) -> Element:
        return read_output(self._name, _operation(body_xml), self._write(body_xml))

    def edit(self, config_xml: str) -> None:
        """Merge and commit. The prefix `nc` is declared, for `nc:operation`."""
        self._edit(config_xml, "<commit/>")

    @contextmanager
    def provisional_edit(self, config_xml: str) -> Iterator[None]:
        """An edit that the block's own edit must follow. If none does, a device with confirmed commit undoes it."""
        wire = self._lock()[0]
        capabilities = wire.capabilities
        if not (_offers(capabilities, "confirmed-commit") and _offers(capabilities, "candidate")):
            self.edit(config_xml)
            yield
            return
        within = f"<confirm-timeout>{math.ceil(WRITE_TIMEOUTS * self._session._timeout_s)}</confirm-timeout>"
        # A commit behind a refused edit would confirm the provisional one.
        self._may_pipeline_commits = False
        self._edit(config_xml, f"<commit><confirmed/>{within}</commit>")
        try:
            yield
        except Exception:
            # The end of the session undoes it at once. Otherwise any later commit would confirm it.
            self._session._drop(wire)
            raise

    def _edit(self, config_xml: str, commit_xml: str) -> None:
        """With `rollback-on-error` and the lock, a refused edit leaves nothing to commit, so both can go together."""
        wire = self._lock()[0]
        target, can_roll_back = _writable(wire)[0], _offers(wire.capabilities, "rollback-on-error")
        option = "<error-option>rollback-on-error</error-option>" if can_roll_back else ""
        config = f'<config xmlns:nc="{NETCONF}">{config_xml}</config>'
        # Outside the `try`, so that a stopped writer sends nothing at all, not even a discard.
        send, edit_xml = (
            partial(self._session._send, wire, writes=True),
            f"<target><{target}/></target>{option}{config}",
        )
        edited, committed = send(f"<edit-config>{edit_xml}</edit-config>"), None
        if target == "candidate" and can_roll_back and self._may_pipeline_commits:
            with suppress(ForelightError):  # It is raised again below, once the edit has been answered.
                committed = send(commit_xml)
        answers = [reply().message for reply in (edited, committed) if reply]
        try:
            read_ok(self._name, "edit-config", answers[0])
            if target == "candidate":
                read_ok(self._name, "commit", answers[1] if committed else self._write(commit_xml))
        except BaseException:
            if target == "candidate":
                self._session._clean_up(wire, "<discard-changes/>")()
            raise

    def _write(self, body_xml: str) -> bytes:
        return self._session._send(self._lock()[0], body_xml, writes=True)().message

    def _read(self, body_xml: str) -> bytes:
        wire, messages = self._lock(body_xml)
        return messages[0] if messages else self._session._send(wire, body_xml)().message

    def _lock(self, *reads_xml: str) -> tuple[Wire, list[bytes]]:
        """If the locks are still to be taken, the reads go in the same round trip: without them they do no harm."""
        if self._failure:
            raise self._failure
        if self._wire:
            return self._wire, []

        def datastores(wire: Wire) -> tuple[str, ...]:
            self._wire = wire
            return _writable(wire) if self._session.device.lock else ()

        try:
            replies = self._session._repeatable(
                lambda wire: [*(f"<lock><target><{one}/></target></lock>" for one in datastores(wire)), *reads_xml]
            )
        except ForelightError as error:
            self._failure = error
            if self._wire:  # Some of the locks may have been granted.
                self._session._drop(self._wire)
            raise
        assert self._wire
        clock = self._session._clock
        is_distant = any(clock.now_s() - reply.sent_s >= DISTANT_S * clock.speed for reply in replies)
        self._may_pipeline_commits = self._session.device.lock and is_distant
        for datastore in datastores(self._wire):
            try:
                read_ok(self._name, "lock", replies.pop(0).message)
                self._held.append(datastore)
            except DeviceError as error:
                self._failure = self._failure or error
        return self._lock()[0], [reply.message for reply in replies]


@lru_cache(maxsize=256)
def _revision(capabilities: tuple[str, ...], module: str) -> str | None:
    for capability in capabilities:
        query = parse_qs(capability.partition("?")[2])
        if query.get("module") == [module] and "revision" in query:
            return query["revision"][0]
    return None


@lru_cache(maxsize=256)
def _offers(capabilities: tuple[str, ...], name: str) -> bool:
    return any(f":netconf:capability:{name}:" in capability for capability in capabilities)


def _writable(wire: Wire) -> tuple[str, ...]:
    """The datastores to lock. The first is the one to edit."""
    if not _offers(wire.capabilities, "candidate"):
        return ("running",)
    return ("candidate", "running") if _offers(wire.capabilities, "writable-running") else ("candidate",)


def rpc(number: int, body_xml: str) -> bytes:
    return f'<rpc xmlns="{NETCONF}" message-id="{number}">{body_xml}</rpc>'.encode()


def _get(filter_xml: str) -> str:
    return f'<get><filter type="subtree">{filter_xml}</filter></get>'


def _get_config(filter_xml: str) -> str:
    return f'<get-config><source><running/></source><filter type="subtree">{filter_xml}</filter></get-config>'


def _operation(body_xml: str) -> str:
    tag = _FIRST_TAG.search(body_xml)
    return tag[1] if tag else "the request"
