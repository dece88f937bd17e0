"""One transaction for several restorations. After a cut, many ask one OpenROADM device the same things at once.

Whoever finds the session free sends all the reads, or all the edits, that have queued up, as one request. So a caller
may be given more than it asked for, and must only write objects that no other lightpath has.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from typing import Any, Literal, Self
from weakref import WeakKeyDictionary

from forelight.errors import RefusedError
from forelight.metering import DeviceMeter, charged_to, current_meter
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.openroadm_config import Configured, parse_configured
from forelight.netconf.session import Session, Transaction
from forelight.netconf.xml import Element

_Kind = Literal["config", "state", "state and alarms", "edit"]


@dataclass
class Answer:
    data: Element

    @cached_property
    def configured(self) -> Configured:
        return parse_configured(self.data)


@dataclass
class _Call:
    parts: tuple[str, ...]
    meter: DeviceMeter | None
    is_done: bool = False
    answer: Any = None
    error: BaseException | None = None


class SharedTransaction:
    """Filters and edits are children of `org-openroadm-device`."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._entry, self._turn = Lock(), Lock()
        self._users = 0
        self._locks = ExitStack()
        self._transaction: Transaction
        self._queues: dict[_Kind, deque[_Call]] = {}

    @contextmanager
    def joined(self, session: Session) -> Iterator[Self]:
        with self._entry:
            if not self._users:
                self._transaction = self._locks.enter_context(session.transaction())
            self._users += 1
        try:
            yield self
        finally:
            with self._entry:
                self._users -= 1
                if not self._users:
                    self._locks.close()
                    del self._transaction

    def read(self, *filters: str) -> Configured:
        answer: Answer = self._together("config", filters, lambda parts: Answer(self._transaction.get_config(parts)))
        return answer.configured

    def read_state(self, *filters: str, with_alarms: bool) -> Answer:
        alarms = xml.ALARMS if with_alarms else ""
        kind: _Kind = "state and alarms" if with_alarms else "state"
        answer: Answer = self._together(kind, filters, lambda parts: Answer(self._transaction.get(parts + alarms)))
        return answer

    def edit(self, *edits: str) -> None:
        """Merges only: if the device refuses them together, each caller's are sent again, alone."""
        self._together("edit", edits, self._transaction.edit)

    def action(self, body_xml: str) -> Element:
        return self._transaction.action(body_xml)

    def _together(self, kind: _Kind, parts: tuple[str, ...], send: Callable[[str], object]) -> Any:
        meter = current_meter.get()
        call, queue = (
            _Call(parts, meter if isinstance(meter, DeviceMeter) else None),
            self._queues.setdefault(kind, deque()),
        )
        queue.append(call)
        with self._turn:
            if not call.is_done:
                self._send([queue.popleft() for _ in range(len(queue))], send, is_edit=kind == "edit")
        if call.error:
            raise call.error
        return call.answer

    def _send(self, calls: list[_Call], send: Callable[[str], object], is_edit: bool) -> None:
        answer = error = None
        try:
            with charged_to([call.meter for call in calls]):
                answer = send(xml.device(*dict.fromkeys(part for call in calls for part in call.parts)))
        except BaseException as raised:
            error = raised
        for call in calls:
            if isinstance(error, RefusedError) and len(calls) > 1:
                self._send([call], send, is_edit)
                continue
            call.is_done, call.answer, call.error = True, answer, error
            if is_edit and call.meter and len(calls) > 1:
                call.meter.wrote(self._name, xml.device(*call.parts))


_shared: WeakKeyDictionary[Session, SharedTransaction] = WeakKeyDictionary()


@contextmanager
def shared_transaction(session: Session) -> Iterator[SharedTransaction]:
    with _shared.setdefault(session, SharedTransaction(session.device.name)).joined(session) as transaction:
        yield transaction
