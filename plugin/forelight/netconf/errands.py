"""Errands: what one restoration wants of one device. After a cut, many want the same at once, and go together.

An errand is a generator that yields requests and is sent their answers. All that have queued up for a device run in
step, in one transaction, with their reads merged into one request and their edits into another. So an errand may be
told more than it asked for, and must only edit objects that no other lightpath has.
"""

import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, wait
from contextlib import nullcontext
from dataclasses import dataclass, field
from threading import Condition
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from forelight.errors import RefusedError
from forelight.metering import DeviceMeter, charged_to, own_meter
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.openroadm_config import Configured, parse_configured
from forelight.netconf.session import Session, Transaction
from forelight.netconf.xml import Element
from forelight.scheduling import Scheduler

NEXT_STEP_S = 0.15
STRAGGLERS_S = 0.02
LONGEST_LOCK_S = 1.0
"""After this, no further errands join a transaction, so that other clients get their turn."""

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


def edit(*edits: str) -> Steps[None]:
    """Merges only: if the device refuses them together, each errand's are sent again, alone."""
    yield _Request(_edit, edits)


def alone(call: Callable[[Any], Result]) -> Steps[Result]:
    """For what cannot be merged. As an errand's first request, it comes before any other errand has read anything."""
    result: Result = yield _Request(lambda via, _: call(via))
    return result


def start(scheduler: Scheduler, session: Session, steps: Steps[Result], *, writes: bool = True) -> Future[Result]:
    """An errand that only reads takes no lock, and does not wait for those that write."""
    errand = _Errand(steps, own_meter())
    _queues.setdefault(session, (_Queue(writes=False), _Queue(writes=True)))[writes].add(errand, session, scheduler)
    return errand.outcome


def results(errands: Iterable[Future[Result]]) -> list[Result]:
    """Every errand has ended before the first error is raised."""
    wait(started := list(errands))
    return [errand.result() for errand in started]


def _get_config(via: Session | Transaction, parts: str) -> Configured:
    return parse_configured(via.get_config(parts))


def _get(via: Session | Transaction, parts: str) -> State:
    return State(data := via.get(parts), parse_configured(data))


def _get_with_alarms(via: Session | Transaction, parts: str) -> State:
    return _get(via, parts + xml.ALARMS)


def _edit(write: Transaction, parts: str) -> None:
    write.edit(parts)


_MERGED = (_get_config, _get, _get_with_alarms, _edit)
"""In the order in which they are sent, after all that go alone."""


@dataclass(eq=False)
class _Errand:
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
    def __init__(self, writes: bool) -> None:
        self._writes = writes
        self._changed = Condition()
        self._waiting: list[_Errand] = []
        self._is_served = False

    def add(self, errand: _Errand, session: Session, scheduler: Scheduler) -> None:
        with self._changed:
            self._waiting.append(errand)
            self._changed.notify()
            was_served, self._is_served = self._is_served, True
        try:
            if not was_served:
                scheduler.start(lambda: self._serve(session))
        except BaseException as error:
            # The process is ending, and nobody may be left waiting.
            while stranded := self._take(or_stop=True):
                for other in stranded:
                    other.outcome.set_exception(error)
            raise

    def _serve(self, session: Session) -> None:
        while errands := self._take(or_stop=True):
            meters = [errand.meter for errand in errands]
            try:
                with charged_to(meters), session.transaction() if self._writes else nullcontext(session) as via:
                    unlock_by_s = time.monotonic() + LONGEST_LOCK_S
                    errands += self._take(or_stop=False)  # Those that came while the device was being locked.
                    _run_in_step(errands, via, session.device.name)
                    while self._writes and _is_sound_convoy(errands) and time.monotonic() < unlock_by_s:
                        for errand in errands:
                            errand.end()
                        errands = self._take_next_step(len(errands))
                        meters[:] = [errand.meter for errand in errands]
                        _run_in_step(errands, via, session.device.name)
            except Exception as error:
                for errand in errands:
                    errand.error = error
            for errand in errands:
                errand.end()

    def _take_next_step(self, count: int) -> list[_Errand]:
        """A convoy is soon back. Keeping the lock for it spares two requests in five."""
        with self._changed:
            if self._changed.wait_for(lambda: self._waiting, NEXT_STEP_S):
                self._changed.wait_for(lambda: len(self._waiting) >= count, STRAGGLERS_S)
        return self._take(or_stop=False)

    def _take(self, *, or_stop: bool) -> list[_Errand]:
        with self._changed:
            errands, self._waiting = self._waiting, []
            self._is_served = bool(errands) or not or_stop
        return errands


_queues: WeakKeyDictionary[Session, tuple[_Queue, _Queue]] = WeakKeyDictionary()


def _is_sound_convoy(errands: list[_Errand]) -> bool:
    return len(errands) > 1 and not any(errand.error for errand in errands)


def _run_in_step(errands: list[_Errand], via: Session | Transaction, device: str) -> None:
    for errand in errands:
        errand.go_on()
    while asking := [(errand, errand.request) for errand in errands if errand.request]:
        send = min((request.send for _, request in asking), key=lambda one: one in _MERGED and 1 + _MERGED.index(one))
        _send([(errand, request) for errand, request in asking if request.send is send], via, device)


def _send(asking: list[tuple[_Errand, _Request]], via: Session | Transaction, device: str) -> None:
    send, answer, error = asking[0][1].send, None, None
    try:
        with charged_to([errand.meter for errand, _ in asking]):
            answer = send(via, xml.device(*dict.fromkeys(part for _, request in asking for part in request.parts)))
    except Exception as raised:
        error = raised
    for errand, request in asking:
        if isinstance(error, RefusedError) and len(asking) > 1:
            _send([(errand, request)], via, device)
            continue
        if send is _edit and errand.meter and len(asking) > 1:
            errand.meter.wrote(device, xml.device(*request.parts))
        errand.go_on(answer, error)
