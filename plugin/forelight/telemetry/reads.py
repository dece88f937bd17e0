"""Reads of devices, made by workers for the decision job. Polls and verification share them, and learn each pace."""

import math
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple, Protocol

from forelight.scheduling import Urgency
from forelight.scheduling.owner import Owner
from forelight.telemetry.pace import Pace
from forelight.telemetry.reading import Reading

OnReading = Callable[[Reading], None]


class ReadingSource(Protocol):
    def read(self, device: str, /) -> list[Reading]: ...

    def subscribe(self, device: str, on_reading: OnReading, /) -> None:
        """Pass on readings that the device sends by itself. It is called after every poll."""


class Read(NamedTuple):
    device: str
    readings: list[Reading]
    asked_s: float
    answered_s: float
    """Both on the monotonic clock."""
    polled_s: float | None = None
    """On the readings' clock. None for what a device sent by itself."""

    @property
    def shows_loss_of_signal(self) -> bool:
        return any(reading.loss_of_signal for reading in self.readings)


class _Begun(NamedTuple):
    at_s: float
    urgency: Urgency
    outcome: Future[Read]


class Reads:
    def __init__(self, source: ReadingSource, owner: Owner, is_transponder: Callable[[str], bool]) -> None:
        self.paces: defaultdict[str, Pace] = defaultdict(Pace)
        self.clock = owner.clock
        self._source = source
        self._owner = owner
        self._is_transponder = is_transponder
        self._latest: dict[str, _Begun] = {}

    def begin(
        self, device: str, urgency: Urgency, on_reading: OnReading | None = None, can_wait_s: float = 0.0
    ) -> Future[Read]:
        """With `on_reading`, the worker goes on to subscribe, which the read does not wait for.

        For `can_wait_s`, the decision job need not be woken for readings that show no loss of signal.
        """
        outcome: Future[Read] = Future()
        self._latest[device] = _Begun(self.clock.monotonic_s(), urgency, outcome)
        self._owner.start(urgency, self._read, device, outcome, on_reading, can_wait_s)
        return outcome

    def since(self, device: str, since_s: float, urgency: Urgency) -> Future[Read]:
        """One that begins, or has begun, no earlier than the monotonic `since_s`."""
        latest = self._latest.get(device)
        if latest and (latest.urgency <= urgency if self.is_held_back(device) else latest.at_s >= since_s):
            return latest.outcome
        return self.begin(device, urgency)

    def is_held_back(self, device: str) -> bool:
        """Whether its latest read is still waiting for a worker."""
        return (latest := self._latest.get(device)) is not None and not (
            latest.outcome.running() or latest.outcome.done()
        )

    def open_since_s(self, device: str) -> float:
        latest = self._latest.get(device)
        return latest.at_s if latest and latest.outcome.running() else math.inf

    def _read(self, device: str, outcome: Future[Read], on_reading: OnReading | None, can_wait_s: float) -> None:
        outcome.set_running_or_notify_cancel()
        asked_s, polled_s = self.clock.monotonic_s(), self.clock.now_s()
        try:
            read = Read(device, self._source.read(device), asked_s, self.clock.monotonic_s(), polled_s)
            self._owner.post(partial(self._finish, outcome, read), 0 if read.shows_loss_of_signal else can_wait_s)
        except Exception as error:
            outcome.set_exception(error)
            return
        if on_reading:
            self._source.subscribe(device, on_reading)

    def _finish(self, outcome: Future[Read], read: Read) -> None:
        outcome.set_result(read)
        device, readings, asked_s, answered_s, polled_s = read
        assert polled_s is not None
        if self._is_transponder(device):
            lit = ((one.subject, one.measured_s) for one in readings if not one.loss_of_signal)
            measured = next((one for one in lit if one[1] > -math.inf), None)
        else:
            measured = next(((one.subject, one.time_s) for one in readings), None)
        self.paces[device].note(polled_s, polled_s + (answered_s - asked_s) * self.clock.speed, measured)
