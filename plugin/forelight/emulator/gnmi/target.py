"""One device's answers to `Capabilities`, `Get`, `Set` and `Subscribe`, without a transport."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import parse_qs

from forelight.emulator.device import EmulatedDevice
from forelight.emulator.gnmi.edits import edit_request
from forelight.emulator.gnmi.trees import Found, leaves, select, suits, typed
from forelight.emulator.server import ServerSession
from forelight.emulator.timeline import Stage, Timeline
from forelight.emulator.transceiver import Transceiver
from forelight.emulator.xmltree import Node, parse
from forelight.errors import UnreachableError
from forelight.gnmi.channel import Send, StatusError
from forelight.gnmi.paths import ANY, Path, path_message, path_text, pb, read_path
from forelight.gnmi.values import BadMessageError, leaves_of, parsed

_LOOK_S = 1.0
_CODES = {"invalid-value": "INVALID_ARGUMENT", "in-use": "ABORTED", "operation-not-supported": "INVALID_ARGUMENT"}


@dataclass
class GnmiHabits:
    encodings: tuple[str, ...] = ("PROTO", "JSON_IETF")
    least_sample_s: float = 0.1
    has_on_change: bool = True
    bundles: bool = False
    """Whether a whole sample is one notification. Otherwise each entry of a list has its own, under a prefix."""


class GnmiTarget:
    def __init__(self, device: EmulatedDevice, timeline: Timeline, ports: Sequence[Transceiver]) -> None:
        self.device, self.timeline, self.ports = device, timeline, ports
        self.habits = GnmiHabits()
        self.calls: list[tuple[str, Any]] = []
        """Each method and its request, while the device keeps a transcript."""

    def delay_s(self, method: str) -> float:
        return self.device.habits.request_s + (self.device.habits.commit_s if method == "Set" else 0)

    def call(self, method: str, request: bytes) -> bytes | None:
        """None from a hung device."""
        kind, perform = {
            "Capabilities": (pb.CapabilityRequest, self._capabilities),
            "Get": (pb.GetRequest, self._get),
            "Set": (pb.SetRequest, self._set),
        }[method]
        with self._session() as session:
            response = None if self.device.hung else perform(session, self._read(method, kind, request))
            return None if response is None else bytes(response.SerializeToString())

    def subscribe(self, request: bytes, send: Send) -> "_Subscription":
        wanted = self._read("Subscribe", pb.SubscribeRequest, request).subscribe
        if not wanted.subscription:
            raise StatusError("INVALID_ARGUMENT", "the first request must list subscriptions")
        self._check_encoding(wanted.encoding)
        return _Subscription(self, wanted, send)

    def path(self, prefix: Any, path: Any) -> Path:
        if prefix.origin + path.origin not in ("", "openconfig"):
            raise StatusError("INVALID_ARGUMENT", "the origin is openconfig, in the prefix or in the path")
        whole, model = read_path(prefix) + read_path(path), self.device.server.model
        if whole and whole[0].name not in (ANY, "system", *(root.name for root in model.store.layout.roots)):
            raise StatusError("UNIMPLEMENTED", f"this device has no model with {path_text(whole)}")
        return whole

    def find(self, paths: Sequence[Path]) -> list[list[Found]]:
        """What each path selects, with its state."""
        model, names = self.device.server.model, {path[0].name if path else ANY for path in paths}
        patterns = None if ANY in names else [Node("", name) for name in sorted(names)]
        with self.timeline:
            roots = model.store.trees(patterns, {}, model.with_state, False)
            roots += parse(f"<state>{state}</state>").children if (state := model.state(patterns)) else ()
        return [list(select(roots, path)) for path in paths]

    def notifications(
        self, found: Iterable[Found], encoding: int, target: str, deleted: Iterable[Path] = ()
    ) -> list[Any]:
        by_prefix: dict[Path, Any] = {}

        def place(path: Path) -> tuple[Any, Any]:
            entry = next((at + 1 for at, step in enumerate(path[:-1]) if step.keys), 0)
            prefix = () if self.habits.bundles else path[:entry]
            if prefix not in by_prefix:
                stamp_ns = round(1e9 * self.timeline.now_s)
                by_prefix[prefix] = pb.Notification(timestamp=stamp_ns, prefix=path_message(prefix, "openconfig"))
                by_prefix[prefix].prefix.target = target
            return by_prefix[prefix], path_message(path[len(prefix) :])

        for notification, rest in map(place, deleted):
            notification.delete.append(rest)
        for one in found:
            for path, node in leaves(*one) if encoding == pb.PROTO or not one[1].children else [one]:
                notification, rest = place(path)
                notification.update.add(path=rest, val=typed(node, encoding))
        return list(by_prefix.values())

    @contextmanager
    def _session(self) -> Iterator[ServerSession]:
        with _unavailable():
            session = self.device.open()
            try:
                yield session
            finally:
                self.device.close(session)

    def _read(self, method: str, kind: Any, request: bytes) -> Any:
        try:
            message = parsed(kind, request)
        except BadMessageError:
            raise StatusError("INVALID_ARGUMENT", f"that is no request for {method}") from None
        if self.device.transcript is not None:
            self.calls.append((method, message))
        return message

    def _check_encoding(self, encoding: int) -> None:
        # JSON is what a client asks for by saying nothing.
        if not any((encoding or pb.JSON_IETF) == getattr(pb, name) for name in self.habits.encodings):
            raise StatusError("UNIMPLEMENTED", f"the encodings are {', '.join(self.habits.encodings)}")

    def _capabilities(self, _session: ServerSession, _request: Any) -> Any:
        response = pb.CapabilityResponse(gNMI_version="0.8.0", supported_encodings=self.habits.encodings)
        for facts in (parse_qs(module.partition("?")[2]) for module in self.device.server.model.modules):
            response.supported_models.add(name=facts["module"][0], version=facts["revision"][0])
        return response

    def _get(self, _session: ServerSession, request: Any) -> Any:
        self.device.requests += 1
        self._check_encoding(request.encoding)
        paths = [self.path(request.prefix, path) for path in request.path]
        selected = self.find(paths)
        if request.type != pb.GetRequest.ALL:
            unwanted = "state" if request.type == pb.GetRequest.CONFIG else "config"
            every = ([leaf for one in found for leaf in leaves(*one)] for found in selected)
            selected = [[leaf for leaf in own if all(step.name != unwanted for step in leaf[0])] for own in every]
        for path, found in zip(paths, selected, strict=True):
            if not found:
                raise StatusError("NOT_FOUND", f"there is no {path_text(path)}")
        everything = (one for found in selected for one in found)
        return pb.GetResponse(notification=self.notifications(everything, request.encoding, request.prefix.target))

    def _set(self, session: ServerSession, request: Any) -> Any:
        """Deletes, then replacements, then updates: all, or none."""
        with self.timeline:
            running = self.device.server.model.store.trees(None, {}, None, False)
        response, changes = pb.SetResponse(prefix=request.prefix), list[tuple[Path, str | None]]()
        for path in request.delete:
            changes += ((found, None) for found, _ in select(running, self.path(request.prefix, path)))
            response.response.add(path=path, op="DELETE")
        for operation, updates in (("REPLACE", request.replace), ("UPDATE", request.update)):
            for update in updates:
                path = self.path(request.prefix, update.path)
                if not (path and suits(path[-1].name, update.val)):
                    raise StatusError("INVALID_ARGUMENT", f"the value is not of the type of {path_text(path)}")
                new = dict(leaves_of(path, update.val))
                old = dict(leaf for found in select(running, path) for leaf in leaves(*found))
                changes += ((leaf, None) for leaf in old if operation == "REPLACE" and leaf not in new)
                changes += ((leaf, text) for leaf, text in new.items() if not _repeats(old.get(leaf), text))
                response.response.add(path=update.path, op=operation)
        if (reply := self.device.handle(session, edit_request(running, changes))) is None:
            return None
        if error := parse(reply).child("rpc-error"):
            raise StatusError(_CODES.get(error.get("error-tag"), "FAILED_PRECONDITION"), error.get("error-message"))
        response.timestamp = round(1e9 * self.timeline.now_s)
        return response


def _repeats(leaf: Node | None, text: str) -> bool:
    """An identity, which stays as it is."""
    return bool(leaf and leaf.prefix and leaf.text.rpartition(":")[2] == text.rpartition(":")[2])


@contextmanager
def _unavailable() -> Iterator[None]:
    try:
        yield
    except UnreachableError as error:
        raise StatusError("UNAVAILABLE", str(error)) from None


class _Subscription:
    """What is sent on change is looked at every second, and whenever a receiver's light changes."""

    def __init__(self, target: GnmiTarget, wanted: Any, send: Send) -> None:
        self._target, self._wanted, self._timeline = target, wanted, target.timeline
        self._send: Send = lambda response: target.timeline.deliver(partial(send, response))
        self._groups: dict[float | None, list[Path]] = {}
        """By their interval. Those without one are sent when they change."""
        for one in wanted.subscription:
            self._groups.setdefault(self._interval_s(one), []).append(target.path(wanted.prefix, one.path))
        self._sent: dict[float | None, dict[Path, Node]] = {}
        self._looks: dict[float | None, Callable[[], None]] = {one: partial(self._look, one) for one in self._groups}
        with self._timeline, _unavailable():
            self._session = target.device.open()
            target.device.listen(self._session, lambda _: None, self._lost)
            self._send_all(is_silent=wanted.updates_only)
            for port in target.ports if wanted.mode == wanted.STREAM and None in self._looks else ():
                port.watchers[self._looks[None]] = Stage.WITNESS
            if wanted.mode == wanted.ONCE and not target.device.hung:
                self._send(None)

    def poll(self) -> None:
        if self._wanted.mode == self._wanted.POLL:
            with self._timeline:
                self._send_all(is_silent=False)

    def cancel(self) -> None:
        with self._timeline:
            self._target.device.close(self._session)
            for look in self._looks.values():
                self._timeline.book(None, Stage.WITNESS, look)
                for port in self._target.ports:
                    port.watchers.pop(look, None)

    def _interval_s(self, subscription: Any) -> float | None:
        habits = self._target.habits
        if self._wanted.mode != self._wanted.STREAM:
            return _LOOK_S
        if subscription.mode == pb.ON_CHANGE:
            if not habits.has_on_change:
                raise StatusError("INVALID_ARGUMENT", "this device only samples")
            return None
        if (interval_s := subscription.sample_interval / 1e9 or max(habits.least_sample_s, 1)) < habits.least_sample_s:
            raise StatusError("INVALID_ARGUMENT", f"the least sample_interval is {habits.least_sample_s:g} s")
        return float(interval_s)

    def _lost(self) -> None:
        self.cancel()
        with self._timeline:
            self._send(StatusError("UNAVAILABLE", "the connection is lost"))

    def _send_all(self, is_silent: bool) -> None:
        for interval_s in self._groups:
            self._look(interval_s, is_silent)
        if not self._target.device.hung:
            self._send(pb.SubscribeResponse(sync_response=True).SerializeToString())

    def _look(self, interval_s: float | None, is_silent: bool = False) -> None:
        if self._wanted.mode == self._wanted.STREAM and self._session.is_open:
            next_s = self._timeline.now_s + (interval_s or _LOOK_S) * self._timeline.clock.speed
            self._timeline.book(next_s, Stage.WITNESS, self._looks[interval_s])
        if self._session.is_open and not self._target.device.hung:
            for response in self.news(interval_s):
                if not is_silent:
                    self._send(response)

    def news(self, interval_s: float | None) -> list[bytes]:
        found = [one for selected in self._target.find(self._groups[interval_s]) for one in selected]
        before, now = self._sent.get(interval_s, {}), dict(leaf for one in found for leaf in leaves(*one))
        self._sent[interval_s] = now
        if interval_s is None:
            found = [(path, leaf) for path, leaf in now.items() if before.get(path) != leaf]
        notifications = self._target.notifications(
            found, self._wanted.encoding, self._wanted.prefix.target, _gone(before, now)
        )
        return [pb.SubscribeResponse(update=one).SerializeToString() for one in notifications]


def _gone(before: Mapping[Path, Node], now: Mapping[Path, Node]) -> Iterable[Path]:
    """A list's entry that has gone whole is deleted as one."""
    if not (gone := [path for path in before if path not in now]):
        return ()
    kept = {path[:length] for path in now for length in range(len(path))}

    def highest(path: Path) -> Path:
        entries = (path[: at + 1] for at, step in enumerate(path) if step.keys)
        return next((entry for entry in entries if entry not in kept), path)

    return dict.fromkeys(map(highest, gone))
