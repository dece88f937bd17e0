"""Polls every device on one beat. A slow device skips its own turns, and delays no other."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from forelight.errors import ForelightError
from forelight.events import EventStream
from forelight.restoration.health import Health
from forelight.restoration.roles import ReadingSource
from forelight.scheduling import Scheduler
from forelight.telemetry.reading import Reading

SILENT_POLLS = 3


class Delivery(NamedTuple):
    readings: list[Reading]
    asked_s: float
    answered_s: float
    polled: tuple[str, float] | None = None
    """The device, and the time on the readings' clock. None for what a device sent by itself."""


class Poller:
    def __init__(
        self,
        source: ReadingSource,
        devices: Iterable[str],
        period_s: float,
        scheduler: Scheduler,
        health: Health,
        events: EventStream,
        deliver: Callable[[Delivery], None],
    ) -> None:
        self.devices = list(devices)
        self.polls = 0
        self.skipped_polls = 0
        self._source = source
        self._period_s = period_s
        self._scheduler = scheduler
        self._clock = scheduler.clock
        self._health = health
        self._events = events
        self._deliver = deliver
        self._next_beat_s = 0.0
        self._asked_s: dict[str, float] = {}

    def start(self) -> None:
        self._next_beat_s = self._clock.now_s()
        self._scheduler.run("beat", self._beat)

    def poll_now(self, device: str) -> None:
        self._scheduler.run(("poll", device), partial(self._poll, device))

    def _beat(self) -> float:
        now_s = self._clock.now_s()
        for device in self.devices:
            if not self._scheduler.is_running(("poll", device)):
                self._asked_s[device] = now_s
                self.poll_now(device)
                continue
            self.skipped_polls += 1
            silent_s = now_s - self._asked_s.setdefault(device, now_s)
            if silent_s >= max(SILENT_POLLS * self._period_s, 3.0 * self._clock.speed):
                self._note(device, f"{device} has not answered for {silent_s:.0f} s")
        missed_beats = max(int((now_s - self._next_beat_s) / self._period_s), 0)
        self.skipped_polls += missed_beats * len(self.devices)
        self._next_beat_s += (missed_beats + 1) * self._period_s
        return self._next_beat_s - self._clock.now_s()

    def _poll(self, device: str) -> None:
        asked_s, polled = self._clock.monotonic_s(), (device, self._clock.now_s())
        try:
            readings = self._source.read(device)
            self.polls += 1
            self._note(device, None)
            self._deliver(Delivery(readings, asked_s, self._clock.monotonic_s(), polled))
            self._source.subscribe(device, self._notified)
        except ForelightError as error:
            self._note(device, str(error))

    def _notified(self, reading: Reading) -> None:
        now_s = self._clock.monotonic_s()
        self._deliver(Delivery([reading], now_s, now_s))

    def _note(self, device: str, problem: str | None) -> None:
        if problem and device not in self._health.blind:
            self._health.blind[device] = problem
            self._events.emit("device.lost", self._clock.now_s(), device, reason=problem)
        elif not problem and device in self._health.blind:
            del self._health.blind[device]
            self._events.emit("device.back", self._clock.now_s(), device)
