"""The alarms of all replicas as one set. Each stands at the highest stage that any replica gives it."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import get_args

from forelight.alarms.alarm import Alarm, Kind
from forelight.clock import Clock
from forelight.loop.member_report import MemberReport, Sighting
from forelight.restoration.health import Health

Key = tuple[str, Kind]

_NEED_NO_TREND = ("loss-of-signal", "vibration")
_LONGEST_TRANSIT_S = 5.0
"""An alarm seems younger than it is, by the time that its report took."""


class AlarmPool:
    """Of a receiver that is another replica's to score, only a loss of signal counts: there are too few readings.

    Its other alarms are held back, in case that replica goes away.
    """

    def __init__(self, health: Health, clock: Clock, on_own_alarm: Callable[[], None]) -> None:
        self.own: dict[Key, Sighting] = {}
        self.heard: dict[Key, Sighting] = {}
        self.doubted: set[str] = set()
        """Receivers at which another replica's alarm may be older than this one's fresh start."""
        self.is_scored: Callable[[str], bool] = lambda subject: True
        self._health = health
        self._clock = clock
        self._on_own_alarm = on_own_alarm
        self._standing: dict[Key, Sighting] = {}
        self._trusted_from_s: dict[str, float] = {}
        self._first_heard: dict[tuple[str, Key, float], Alarm] = {}

    def forget(self, subject: str) -> None:
        self._trusted_from_s[subject] = self._clock.now_s() + _LONGEST_TRANSIT_S * self._clock.speed
        for kind in get_args(Kind):
            for sightings in (self.own, self.heard, self._standing):
                sightings.pop((subject, kind), None)

    def take_own(self, sighting: Sighting) -> Sighting | None:
        """Returns the change that it makes to what stands."""
        key = sighting.alarm.subject, sighting.alarm.kind
        if sighting.alarm.stage == "cleared":
            self.own.pop(key, None)
        else:
            self.own[key] = sighting
        self._on_own_alarm()
        return self._settle(key, sighting)

    def hear(self, reports: Mapping[str, MemberReport], sensors: Collection[str]) -> None:
        """Take the latest report of each other replica, in place of all that was heard before."""
        first_heard, self._first_heard = self._first_heard, {}
        self.heard, self.doubted = {}, set()
        for member, report in reports.items():
            for sighting in report.sightings:
                theirs = sighting.alarm
                key = theirs.subject, theirs.kind
                mark = member, key, theirs.time_s
                alarm = self._first_heard[mark] = first_heard.get(mark) or self._on_own_clock(theirs, report.sent_s)
                if sighting.lightpath is None:
                    is_about_ours = alarm.subject in sensors
                else:
                    is_about_ours = sighting.lightpath == self._health.watching.get(alarm.subject)
                # A path that was swung back to has its old name, and the others do not know that we darkened it.
                if is_about_ours and alarm.since_s < self._trusted_from_s.get(alarm.subject, -math.inf):
                    self.doubted.add(alarm.subject)
                elif is_about_ours and (key not in self.heard or alarm.stage == "confirmed"):
                    self.heard[key] = sighting.model_copy(update={"alarm": alarm})

    def changes(self, is_unread: Callable[[str], bool]) -> list[Sighting]:
        """To what stands, since the last call. Nothing clears at a receiver that has been handed over unread."""
        keys = sorted({*self.own, *self.heard, *(key for key in self._standing if not is_unread(key[0]))})
        return [change for change in map(self._settle, keys) if change]

    def counts(self, key: Key) -> bool:
        return key in self.own and (key[1] in _NEED_NO_TREND or self.is_scored(key[0]))

    def _settle(self, key: Key, latest: Sighting | None = None) -> Sighting | None:
        voices = [one for one in (self.own[key] if self.counts(key) else None, self.heard.get(key)) if one]
        before = self._standing.get(key)
        if voices:
            loudest = self._standing[key] = max(voices, key=lambda voice: voice.alarm.stage == "confirmed")
            return None if before and before.alarm.stage == loudest.alarm.stage else loudest
        if self._standing.pop(key, None) is None:
            return None
        if latest and latest.alarm.stage == "cleared":
            return latest
        now_s, details = self._clock.now_s(), {"reason": "no replica reports it any more"}
        alarm = Alarm(stage="cleared", kind=key[1], subject=key[0], time_s=now_s, since_s=now_s, details=details)
        return Sighting(alarm=alarm)

    def _on_own_clock(self, alarm: Alarm, sent_s: float) -> Alarm:
        """Only its age is taken from the other's clock."""
        ahead_s = self._clock.now_s() - sent_s
        return alarm.model_copy(update={"time_s": alarm.time_s + ahead_s, "since_s": alarm.since_s + ahead_s})
