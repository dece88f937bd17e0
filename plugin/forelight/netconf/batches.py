"""One queue for each device. After a cut, many restorations want the same of a device, and go as one batch.

An operation is a generator that yields requests and is sent their answers. All that have queued up for a device run in
step, in one transaction, with their reads merged into one request and their edits into another. So an operation may be
told more than it asked for, and must only edit objects that no other lightpath has.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from threading import Lock
from typing import Any, NamedTuple, TypeVar

from forelight.errors import RefusedError
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.openroadm_config import Configured, parse_configured
from forelight.netconf.session import Session, Transaction
from forelight.netconf.xml import Element
from forelight.scheduling import Scheduler
from forelight.scheduling.metering import DeviceMeter, charged_to, own_meter

MOST_BATCHES_A_LOCK = 4
"""After these, other clients get their turn."""

Result = TypeVar("Result")


class _Request(NamedTuple):
    send: Callable[[Any, str], object]
    """Given the transaction, or the session if nothing is written, and the merged parts."""
    parts: tuple[str, ...] = ()


Steps = Generator[_Request, Any, Result]


class State(NamedTuple):
    data: Element
    configured: Configured


def read_config(*filters: str) -> Steps[Configured]:
    """Filters and edits are children of `org-openroadm-device`."""
    there: Configured = yield _Request(_get_config, filters)
    return there


def read_state(*filters: str, with_alarms: bool) -> Steps[State]:
    state: State = yield _Request(_get_with_alarms if with_alarms else _get, filters)
    return state


def read_measurements() -> Steps[Element]:
    data: Element = yield _Request(_get_measurements)
    return data


def edit(*edits: str) -> Steps[None]:
    """Merges only: if the device refuses them together, each operation's are sent again, alone."""
    yield _Request(_edit, edits)


def alone(call: Callable[[Any], Result]) -> Steps[Result]:
    """For what cannot be merged. As a first request, it comes before any other operation has read anything."""
    result: Result = yield _Request(lambda via, _: call(via))
    return result


def together(operations: Sequence[Steps[Result]]) -> Steps[list[Result]]:
    """Several operations that each make the same one request."""
    requests = [next(steps) for steps in operations]
    answer = yield _Request(requests[0].send, tuple(part for request in requests for part in request.parts))
    ended = [_Operation(steps, None) for steps in operations]
    for operation in ended:
        operation.go_on(answer)
        operation.end()
    return [operation.outcome.result() for operation in ended]


def shared(read: Callable[[Any], Result]) -> Steps[Result]:
    """A read that is made once for all operations that ask for it together."""
    result: Result = yield _Request(_without_parts(read))
    return result


@cache
def _without_parts(read: Callable[[Any], object]) -> Callable[[Any, str], object]:
    return lambda via, _: read(via)


def current_transaction() -> Steps[object]:
    return alone(lambda via: via)


def start(
    scheduler: Scheduler, session: Session, steps: Steps[Result], *, writes: bool = True, lane: str = ""
) -> Future[Result]:
    """An operation that only reads takes no lock, and waits neither for those that write nor for another lane's."""
    operation, queue = _Operation(steps, own_meter()), _queue_of(session, writes, lane)
    queue.waiting.append(operation)
    queue.serve_soon(scheduler, session)
    return operation.outcome


@contextmanager
def keeping_locks(scheduler: Scheduler, session: Session) -> Iterator[None]:
    """The operations that the block starts, one after the other, share one transaction if they can."""
    queue = _queue_of(session, True)
    queue.keepers.append(None)
    try:
        yield
    finally:
        queue.keepers.pop()
        queue.serve_soon(scheduler, session)


def _get_config(via: Session | Transaction, parts: str) -> Configured:
    return parse_configured(via.get_config(parts))


def _get(via: Session | Transaction, parts: str) -> State:
    return State(data := via.get(parts), parse_configured(data))


def _get_with_alarms(via: Session | Transaction, parts: str) -> State:
    return _get(via, parts + xml.ALARMS)


def _get_measurements(via: Session | Transaction, _parts: str) -> Element:
    return via.get(xml.MEASUREMENTS)


def _edit(write: Transaction, parts: str) -> None:
    write.edit(parts)


_MERGED = (_get_config, _get, _get_with_alarms, _get_measurements, _edit)
"""In the order in which they are sent, after all that go alone."""


@dataclass(eq=False)
class _Operation:
    steps: Steps[Any]
    meter: DeviceMeter | None
    outcome: Future[Any] = field(default_factory=Future)
    request: _Request | None = None
    result: object = None
    error: Exception | None = None

    def go_on(self, answer: object = None, error: Exception | None = None) -> None:
        try:
            self.request = self.steps.throw(error) if error else self.steps.send(answer)
        except StopIteration as ended:
            self.request, self.result = None, ended.value
        except Exception as raised:
            self.request, self.error = None, raised

    def end(self) -> None:
        self.outcome.set_exception(self.error) if self.error else self.outcome.set_result(self.result)


class _Queue:
    """One worker at a time serves it. Whatever arrives meanwhile is the next batch."""

    def __init__(self, writes: bool) -> None:
        self.waiting: list[_Operation] = []
        self.keepers: list[None] = []
        self._writes = writes
        self._lock = Lock()
        self._is_served = False
        self._transaction: Transaction | None = None
        self._batches = 0

    def serve_soon(self, scheduler: Scheduler, session: Session) -> None:
        with self._lock:
            if self._is_served or not (self.waiting or (self._transaction and not self.keepers)):
                return
            self._is_served = True
        try:
            scheduler.start(partial(self._serve, scheduler, session))
        except RuntimeError as error:
            # The process is ending, and nobody may be left waiting.
            self._is_served = False
            for operation in self._take():
                operation.outcome.set_exception(error)

    def _take(self) -> list[_Operation]:
        with self._lock:
            return [self.waiting.pop(0) for _ in range(len(self.waiting))]

    def _serve(self, scheduler: Scheduler, session: Session) -> None:
        batch, await_unlocks = self._take(), None
        try:
            if batch and self._writes and self._transaction is None:
                self._transaction, self._batches = Transaction(session), 0
            self._batches += 1
            _run_in_step(batch, self._transaction or session, session.device.name)
        except Exception as error:
            for operation in batch:
                operation.error = error
        is_kept = self.keepers and self._batches < MOST_BATCHES_A_LOCK and not any(one.error for one in batch)
        if self._transaction and not is_kept:
            await_unlocks, self._transaction = self._transaction.release(), None
        self._is_served = False
        for operation in batch:
            operation.end()
        self.serve_soon(scheduler, session)
        if await_unlocks:
            await_unlocks()


def _queue_of(session: Session, writes: bool, lane: str = "") -> _Queue:
    key = writes or lane
    queue: _Queue = session.queues.get(key) or session.queues.setdefault(key, _Queue(writes))
    return queue


def _run_in_step(batch: list[_Operation], via: Session | Transaction, device: str) -> None:
    for operation in batch:
        operation.go_on()
    while asking := [(operation, operation.request) for operation in batch if operation.request]:
        send = min((request.send for _, request in asking), key=lambda one: one in _MERGED and 1 + _MERGED.index(one))
        _send([(operation, request) for operation, request in asking if request.send is send], via, device)


def _send(asking: list[tuple[_Operation, _Request]], via: Session | Transaction, device: str) -> None:
    send, answer, error = asking[0][1].send, None, None
    try:
        with charged_to([operation.meter for operation, _ in asking]):
            answer = send(via, xml.device(*dict.fromkeys(part for _, request in asking for part in request.parts)))
    except Exception as raised:
        error = raised
    for operation, request in asking:
        if isinstance(error, RefusedError) and len(asking) > 1:
            _send([(operation, request)], via, device)
            continue
        if send is _edit and operation.meter and len(asking) > 1:
            operation.meter.wrote(device, xml.device(*request.parts))
        operation.go_on(answer, error)
