"""Every reading has an age. One that is older than its device's pace explains is stale, and counts for nothing."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from forelight.clock import Clock
from forelight.events import EventStream
from forelight.restoration.health import Health
from forelight.telemetry.reading import Reading

SHORTEST_GAP_S = 0.5
UNMEASURED = "the device answers, but has no new measurement of the signal"
LATE = "the device's polls are late"


class Freshness:
    """Keeps `Health.latest` to readings that still hold, and `Health.stale` to the watched receivers that have none."""

    def __init__(
        self, health: Health, clock: Clock, events: EventStream, lasts_s: Callable[[str], float], period_s: float
    ) -> None:
        """`lasts_s` says for how long a reading of a device holds."""
        self._health = health
        self._clock = clock
        self._events = events
        self.lasts_s = lasts_s
        self._period_s = period_s
        self._device_of: dict[str, str] = {}
        self._awaited_since_s: dict[str, float] = {}
        """The watched receivers that have had no measurement yet."""

    def watch(self, subject: str, device: str) -> None:
        self._device_of[subject] = device
        reading = self._health.latest.get(subject)
        if reading is None or reading.loss_of_signal or reading.measured_s == -math.inf:
            # That was before its path was lit.
            self._health.latest.pop(subject, None)
            self._awaited_since_s[subject] = self._clock.now_s()

    def forget(self, subject: str) -> None:
        for known in (self._health.latest, self._health.stale, self._awaited_since_s):
            known.pop(subject, None)

    def rest(self, devices: Collection[str]) -> None:
        """They are no longer polled, so their receivers are not known, rather than stale."""
        for device in devices:
            self._health.polled_s.pop(device, None)
            self._health.unreachable.pop(device, None)
        for subject in [subject for subject, device in self._device_of.items() if device in devices]:
            self.forget(subject)
            if subject in self._health.watching:
                self._awaited_since_s[subject] = self._clock.now_s()

    def take(self, device: str, readings: Iterable[Reading]) -> bool:
        """Returns whether a receiver that had no reading now has one."""
        latest, watching, arrived = self._health.latest, self._health.watching, []
        since_s = self._clock.now_s() - self.lasts_s(device)
        for reading in readings:
            subject = reading.subject
            if (reading.measured_s if subject in watching else reading.time_s) < since_s:
                continue
            if (known := latest.get(subject)) is None:
                self._device_of[subject] = device
                arrived.append(subject)
            if known is None or reading.time_s >= known.time_s:
                latest[subject] = reading
        for subject in arrived:
            self._awaited_since_s.pop(subject, None)
        if back := [subject for subject in arrived if self._health.stale.pop(subject, None) is not None]:
            self._events.emit("reading.fresh", self._clock.now_s(), device, receivers=back)
        return any(subject in watching for subject in arrived)

    def unmeasured(self) -> list[str]:
        """The stale receivers whose devices' polls are on time. A late poll says nothing about a receiver."""
        if not (stale := self._health.stale):
            return []
        on_time = set(filter(self._is_on_time, self._health.polled_s))
        return [subject for subject in stale if self._device_of[subject] in on_time]

    def expire(self, now_s: float) -> tuple[bool, float]:
        """Returns whether a watched receiver has gone stale, and when to look again."""
        health, next_s = self._health, now_s + 2 * self._period_s
        lasts_s = {device: self.lasts_s(device) for device in set(self._device_of.values())}
        measured_s = {
            subject: reading.measured_s if subject in health.watching else reading.time_s
            for subject, reading in health.latest.items()
        }
        stale: defaultdict[str, list[str]] = defaultdict(list)
        for subject, since_s in (measured_s | self._awaited_since_s).items():
            device, is_awaited = self._device_of[subject], subject in self._awaited_since_s
            if is_awaited and device not in health.polled_s and device not in health.unreachable:
                self._awaited_since_s[subject] = now_s
            # A first BER from a counter takes three readings.
            elif (expiry_s := since_s + lasts_s[device] * (2 if is_awaited else 1)) > now_s:
                next_s = min(next_s, expiry_s)
            else:
                self.forget(subject)
                if subject in health.watching:
                    health.stale[subject] = since_s
                    stale[device].append(subject)
        for device, subjects in stale.items():
            reason = health.unreachable.get(device, UNMEASURED if self._is_on_time(device) else LATE)
            self._events.emit("reading.stale", now_s, device, receivers=subjects, reason=reason)
        return bool(stale), max(next_s, now_s + SHORTEST_GAP_S * self._clock.speed)

    def _is_on_time(self, device: str) -> bool:
        return self._health.polled_s.get(device, -math.inf) >= self._clock.now_s() - self.lasts_s(device)
