"""The NETCONF operations (RFC 6241 and 5277), for any data model and without a transport."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import count
from typing import Protocol

from forelight.emulator.datastore import Changes, Datastore
from forelight.emulator.schemas import MONITORING, Schemas
from forelight.emulator.timeline import Stage, Timeline
from forelight.emulator.xmltree import Node, RpcError

BASE_1_0 = "urn:ietf:params:netconf:base:1.0"
BASE_1_1 = "urn:ietf:params:netconf:base:1.1"
NOTIFICATION = "urn:ietf:params:xml:ns:netconf:notification:1.0"
_STREAM_LIST = "urn:ietf:params:xml:ns:netmod:notification"
_OK = "<ok/>"


class Model(Protocol):
    """What a kind of device adds to the server."""

    store: Datastore
    modules: tuple[str, ...]
    streams: tuple[str, ...]
    notify: Callable[[str], None]

    def check_entry(self, entry: Node) -> None:
        """Refuse a value that the schema does not allow."""

    def check(self, changes: Changes) -> None:
        """Refuse changes that the equipment cannot carry out."""

    def changed(self, before: Changes) -> None:
        """Make the equipment follow the entries that have just changed."""

    def with_state(self, entry: Node) -> Node: ...

    def state(self, patterns: Sequence[Node] | None) -> str:
        """The trees that hold state alone."""

    def call(self, rpc: Node) -> str:
        """One of the model's own operations."""

    def restart(self) -> None:
        """Forget what a reboot forgets."""


@dataclass(eq=False)
class ServerSession:
    number: int
    login_s: float
    is_open: bool = True
    subscribed: bool = False
    on_notification: Callable[[bytes], None] | None = None
    on_loss: Callable[[], None] | None = None
    backlog: deque[bytes] = field(default_factory=lambda: deque(maxlen=10_000))


@dataclass
class _Unconfirmed:
    undo: Changes
    session: ServerSession
    persist: str


def timestamp(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


class NetconfServer:
    def __init__(self, model: Model, timeline: Timeline, *, has_candidate: bool, has_base_1_1: bool) -> None:
        self.model = model
        self.writable = "candidate" if has_candidate else "running"
        self.sessions: dict[int, ServerSession] = {}
        self.locks: dict[str, ServerSession] = {}
        self._schemas: Schemas | None = None
        self._timeline = timeline
        self._numbers = count(1)
        self._started_s = timeline.now_s - 86_400
        self._candidate: Changes = {}
        self._unconfirmed: _Unconfirmed | None = None
        features = ["rollback-on-error:1.0", "notification:1.0", "interleave:1.0"]
        features += ["candidate:1.0", "confirmed-commit:1.0"] if has_candidate else ["writable-running:1.0"]
        features += ["confirmed-commit:1.1"] if has_candidate and has_base_1_1 else []
        self.capabilities = (
            *((BASE_1_0, BASE_1_1) if has_base_1_1 else (BASE_1_0,)),
            *(f"urn:ietf:params:netconf:capability:{feature}" for feature in features),
            f"{MONITORING}?module=ietf-netconf-monitoring&revision=2010-10-04",
            *model.modules,
        )
        self._operations: dict[str, Callable[[ServerSession, Node], str]] = {
            "get": self._get,
            "get-config": self._get_config,
            "edit-config": self._edit_config,
            "lock": self._lock,
            "unlock": self._unlock,
            "close-session": self._close_session,
            "kill-session": self._kill_session,
            "create-subscription": self._subscribe,
        }
        if has_candidate:
            self._operations |= {
                "commit": self._commit,
                "cancel-commit": self._cancel_commit,
                "discard-changes": self._discard_changes,
            }

    def hand_out(self, schemas: Schemas) -> None:
        self._schemas = schemas
        self._operations["get-schema"] = lambda _, request: schemas.get(request)

    def open(self) -> ServerSession:
        session = ServerSession(next(self._numbers), self._timeline.now_s)
        self.sessions[session.number] = session
        return session

    def close(self, session: ServerSession, *, lost: bool = False) -> None:
        # After a reboot, another session may have its number.
        if self.sessions.get(session.number) is not session:
            return
        del self.sessions[session.number]
        session.is_open = False
        for datastore in [name for name, holder in self.locks.items() if holder is session]:
            self._release(datastore)
        if self._unconfirmed and self._unconfirmed.session is session and not self._unconfirmed.persist:
            self._roll_back()
        if lost and session.on_loss:
            self._timeline.deliver(session.on_loss)

    def restart(self) -> None:
        self._candidate, self._numbers, self._started_s = {}, count(1), self._timeline.now_s
        self._roll_back()
        self.model.restart()

    def perform(self, session: ServerSession, operation: Node) -> str:
        """The content of the reply. Raises `RpcError`."""
        handler = self._operations.get(operation.name)
        return handler(session, operation) if handler else self.model.call(operation)

    def publish(self, content: str) -> bytes:
        time = timestamp(self._timeline.now_s)
        message = f'<notification xmlns="{NOTIFICATION}"><eventTime>{time}</eventTime>{content}</notification>'.encode()
        for session in self.sessions.values():
            if session.subscribed and session.on_notification:
                self._timeline.deliver(partial(session.on_notification, message))
            elif session.subscribed:
                session.backlog.append(message)
        return message

    def apply(self, changes: Changes) -> Changes:
        """Change the running configuration, unchecked. Returns what would undo it."""
        undo = self.model.store.apply(changes)
        self.model.changed(undo)
        return undo

    def _checked_apply(self, changes: Changes) -> Changes:
        self.model.store.check(changes)
        self.model.check(changes)
        return self.apply(changes)

    def _get(self, _session: ServerSession, request: Node) -> str:
        patterns = _patterns(request)
        data = self.model.store.read(patterns, {}, self.model.with_state) + self.model.state(patterns)
        if any(pattern[:2] == (_STREAM_LIST, "netconf") for pattern in patterns or ()):
            streams = "".join(
                f"<stream><name>{name}</name><description>Alarms and protection switches</description>"
                "<replaySupport>false</replaySupport></stream>"
                for name in self.model.streams
            )
            data += f'<netconf xmlns="{_STREAM_LIST}"><streams>{streams}</streams></netconf>'
        if any(pattern[:2] == (MONITORING, "netconf-state") for pattern in patterns or ()):
            listed = "".join(
                f"<session><session-id>{one.number}</session-id><transport>netconf-ssh</transport>"
                f"<username>admin</username><login-time>{timestamp(one.login_s)}</login-time></session>"
                for one in self.sessions.values()
            )
            schemas = self._schemas.listed() if self._schemas else ""
            started = f"<statistics><netconf-start-time>{timestamp(self._started_s)}</netconf-start-time></statistics>"
            state = f"{schemas}<sessions>{listed}</sessions>{started}"
            data += f'<netconf-state xmlns="{MONITORING}">{state}</netconf-state>'
        return f"<data>{data}</data>"

    def _get_config(self, _session: ServerSession, request: Node) -> str:
        pending = self._candidate if self._datastore(request, "source") == "candidate" else {}
        return f"<data>{self.model.store.read(_patterns(request), pending, None)}</data>"

    def _edit_config(self, session: ServerSession, request: Node) -> str:
        if self._datastore(request, "target") != self.writable:
            raise RpcError("operation-not-supported", "running is not writable: edit candidate, then commit")
        self._require_access(session, self.writable)
        config = request.child("config")
        if config is None:
            raise RpcError("missing-element", "edit-config needs a config")
        if BASE_1_1 not in self.capabilities and _uses_remove(config):
            raise RpcError("bad-attribute", "base 1.0 has no operation 'remove'")
        changes = self.model.store.changes_for(config, request.get("default-operation") or "merge", self._candidate)
        for entry in filter(None, changes.values()):
            self.model.check_entry(entry)
        if self.writable == "candidate":
            self._candidate |= changes
        else:
            self._checked_apply(changes)
        return _OK

    def _commit(self, session: ServerSession, request: Node) -> str:
        self._require_access(session, "candidate")
        self._require_access(session, "running")
        self._require_confirmer(session, request)
        timeout = request.get("confirm-timeout") or "600"
        if not (timeout.isdecimal() and len(timeout) <= 10 and int(timeout)):
            raise RpcError("invalid-value", "confirm-timeout is a positive number of seconds")
        undo = self._checked_apply(self._candidate) | (self._unconfirmed.undo if self._unconfirmed else {})
        self._candidate = {}
        self._unconfirmed = _Unconfirmed(undo, session, request.get("persist")) if request.child("confirmed") else None
        deadline_s = self._timeline.now_s + int(timeout) if self._unconfirmed else None
        self._timeline.book(deadline_s, Stage.EQUIPMENT, self._roll_back)
        return _OK

    def _cancel_commit(self, session: ServerSession, request: Node) -> str:
        if self._unconfirmed is None:
            raise RpcError("operation-failed", "no confirmed commit is pending")
        self._require_confirmer(session, request)
        self._roll_back()
        return _OK

    def _require_confirmer(self, session: ServerSession, request: Node) -> None:
        pending = self._unconfirmed
        if request.get("persist-id") != (pending.persist if pending else ""):
            raise RpcError("invalid-value", "persist-id does not match the pending confirmed commit")
        if pending and not pending.persist and pending.session is not session:
            raise RpcError("in-use", f"session {pending.session.number} has a confirmed commit pending")

    def _roll_back(self) -> None:
        pending, self._unconfirmed = self._unconfirmed, None
        self._timeline.book(None, Stage.EQUIPMENT, self._roll_back)
        if pending:
            self.apply(pending.undo)

    def _discard_changes(self, session: ServerSession, _request: Node) -> str:
        self._require_access(session, "candidate")
        self._candidate = {}
        return _OK

    def _lock(self, session: ServerSession, request: Node) -> str:
        datastore = self._datastore(request, "target")
        holder = self.locks.get(datastore)
        if datastore == "running" and self._unconfirmed and self._unconfirmed.session is not session:
            holder = self._unconfirmed.session
        if holder or (datastore == "candidate" and self._candidate):
            cause = f"is locked by session {holder.number}" if holder else "holds uncommitted changes"
            info = f"<session-id>{holder.number if holder else 0}</session-id>"
            raise RpcError("lock-denied", f"{datastore} {cause}", info=info)
        self.locks[datastore] = session
        return _OK

    def _unlock(self, session: ServerSession, request: Node) -> str:
        datastore = self._datastore(request, "target")
        if self.locks.get(datastore) is not session:
            raise RpcError("operation-failed", f"this session does not hold the lock on {datastore}")
        self._release(datastore)
        return _OK

    def _release(self, datastore: str) -> None:
        del self.locks[datastore]
        if datastore == "candidate":
            self._candidate = {}

    def _require_access(self, session: ServerSession, datastore: str) -> None:
        holder = self.locks.get(datastore, session)
        if holder is not session:
            raise RpcError("in-use", f"{datastore} is locked by session {holder.number}")

    def _close_session(self, session: ServerSession, _request: Node) -> str:
        self.close(session)
        return _OK

    def _kill_session(self, session: ServerSession, request: Node) -> str:
        others = {str(number): other for number, other in self.sessions.items() if other is not session}
        if request.get("session-id") not in others:
            raise RpcError("invalid-value", "session-id names no other session")
        self.close(others[request.get("session-id")], lost=True)
        return _OK

    def _subscribe(self, session: ServerSession, request: Node) -> str:
        if (request.get("stream") or "NETCONF") not in self.model.streams:
            raise RpcError("invalid-value", f"the streams are {', '.join(self.model.streams)}")
        if session.subscribed:
            raise RpcError("operation-failed", "this session has a subscription already")
        session.subscribed = True
        return _OK

    def _datastore(self, request: Node, role: str) -> str:
        choice = request.child(role)
        name = choice.children[0].name if choice and choice.children else ""
        if name not in ("running", self.writable):
            raise RpcError("invalid-value", f"{role} names no datastore of this device")
        return name


def _patterns(request: Node) -> Sequence[Node] | None:
    subtree = request.child("filter")
    return subtree.children if subtree else None


def _uses_remove(edit: Node) -> bool:
    return edit.operation == "remove" or any(map(_uses_remove, edit.children))
