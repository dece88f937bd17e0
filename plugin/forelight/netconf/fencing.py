"""Shutting a former leader out of the devices. Frozen, it may hold a lock for ever, or be about to send a write.

A session writes only once the store lists it. Before a leader sends a device anything, it ends the other sessions
that are listed for that device. Session ids are used again after a reboot, so a session is known by its entry in the
device's own list (RFC 6022), with its login time. Without that list nothing is ended: it could be someone else's.
"""

import hashlib
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Protocol

from forelight.errors import RefusedError, WritesStoppedError
from forelight.netconf.replies import read_data, read_ok
from forelight.netconf.session import Gate, rpc
from forelight.netconf.wire import Connect, Reply, Wire
from forelight.netconf.xml import leaves

MONITORING = "urn:ietf:params:xml:ns:yang:ietf-netconf-monitoring"
_GET_SESSIONS = (
    f'<get><filter type="subtree"><netconf-state xmlns="{MONITORING}"><sessions/></netconf-state></filter></get>'
)
_HARMLESS = (b"<get", b"<unlock", b"<discard-changes")


class Writers(Protocol):
    """The sessions that may write, kept where the next leader finds them."""

    def listed(self, device: str) -> Collection[str] | None:
        """None unless this process leads. Asked before every request, so it must be quick."""

    def enlist(self, device: str, session: str, *, at_once: bool) -> None: ...

    def strike(self, device: str, session: str) -> None: ...


def fenced(connect: Connect, writers: Writers, gate: Gate, report: Callable[[str, str, str], None]) -> Connect:
    """`report` gets an event's name, the device, and the reason."""
    return lambda device: _FencedWire(connect(device), device.name, writers, gate, report)


class _FencedWire(Wire):
    def __init__(
        self, wire: Wire, device: str, writers: Writers, gate: Gate, report: Callable[[str, str, str], None]
    ) -> None:
        self.capabilities, self.session_id, self.feed = wire.capabilities, wire.session_id, wire.feed
        self._wire = wire
        self._device = device
        self._writers = writers
        self._gate = gate
        self._report = report
        self._is_introduced = False
        self._own: str | None = None
        self._spared: set[str] = set()

    def send(self, request: bytes, timeout_s: float) -> Reply:
        start = request.index(b">") + 1
        if not request.startswith(b"<create-subscription", start):
            self._fence(timeout_s)
            if not request.startswith(_HARMLESS, start):
                self._enlist()
        return self._wire.send(request, timeout_s)

    def listen(self, on_notification: Callable[[bytes], None], on_loss: Callable[[], None]) -> None:
        self._wire.listen(on_notification, on_loss)

    def close(self) -> None:
        self._wire.close()

    def _fence(self, timeout_s: float) -> None:
        listed = self._writers.listed(self._device)
        if listed is None:
            return
        if not self._is_introduced or set(listed) - {self._own} - self._spared:
            self._end_others(listed, self._open_sessions(timeout_s), timeout_s)
        if self._own and self._own not in listed:
            # Ahead of any alarm, so that a move does not wait for it.
            self._writers.enlist(self._device, self._own, at_once=False)

    def _end_others(self, listed: Collection[str], open_sessions: dict[str, str], timeout_s: float) -> None:
        self._own = self._own or next((mark for mark, id_ in open_sessions.items() if id_ == self.session_id), None)
        self._is_introduced = True
        if self._own not in open_sessions:
            self._spared.update(listed)
            self._report("device.unfenced", self._device, "it does not list its sessions (ietf-netconf-monitoring)")
        for other in set(listed) - {self._own} - self._spared:
            # The list is a leader's to act on, and the device may have taken long to answer.
            if self._writers.listed(self._device) is None:
                return
            try:
                if other in open_sessions:
                    self._kill(open_sessions[other], timeout_s)
                self._writers.strike(self._device, other)
            except RefusedError as error:
                # It may have ended by itself just now.
                if other in self._open_sessions(timeout_s):
                    self._spared.add(other)
                    self._report("device.unfenced", self._device, str(error))

    def _kill(self, session_id: str, timeout_s: float) -> None:
        request = rpc(0, f"<kill-session><session-id>{session_id}</session-id></kill-session>")
        read_ok(self._device, "kill-session", self._wire.exchange(request, timeout_s))
        self._report("device.fenced", self._device, f"ended session {session_id}, which a former leader had left")

    def _enlist(self) -> None:
        if self._own and self._own not in (self._writers.listed(self._device) or ()):
            self._writers.enlist(self._device, self._own, at_once=True)
        listed = self._writers.listed(self._device)
        if listed is None or not self._is_introduced or (self._own and self._own not in listed):
            raise WritesStoppedError("this process does not lead")
        # Time has passed since the session asked.
        self._gate()

    def _open_sessions(self, timeout_s: float) -> dict[str, str]:
        """Their ids, by a mark that no later session shares."""
        sessions = {}
        if any(capability.startswith(MONITORING) for capability in self.capabilities):
            with suppress(RefusedError):
                data = read_data(self._device, "get", self._wire.exchange(rpc(0, _GET_SESSIONS), timeout_s))
                for entry in map(leaves, data.iterfind("*/{*}sessions/{*}session")):
                    facts = [entry.get(name, "") for name in ("session-id", "login-time", "username", "source-host")]
                    if facts[0].isdecimal() and facts[1]:
                        sessions[hashlib.sha256(repr(facts).encode()).hexdigest()[:12]] = facts[0]
        return sessions
