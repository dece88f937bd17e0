"""Replicas share the polling and scoring. In any doubt a device is watched twice, rather than not at all.

A replica scores its own share, and every device that its owner does not answer for. It polls those on every beat, and
so it does along any path that has an alarm or is being moved. It polls the rest seldom: enough to know what is normal.
A follower that shares a history learns that from there, and leaves the rest alone.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

from forelight.alarms.alarm import Alarm
from forelight.drivers.context import Context
from forelight.loop.alarm_pool import AlarmPool
from forelight.loop.member_report import MemberReport, Sighting
from forelight.loop.polling import FIRST_REPLY_S, Poller
from forelight.loop.shards import owners
from forelight.loop.watch import Watch
from forelight.network.inventory import receiver
from forelight.network.lightpath import Lightpath
from forelight.restoration.health import Health
from forelight.restoration.records import Records
from forelight.restoration.store import Members
from forelight.scheduling import Urgency
from forelight.scheduling.owner import Owner

LOOK_S = 0.5
OVERLAP_POLLS = 15
"""A device that has gone to another replica is scored here as well, until that one has a trend."""


class Replicas:
    def __init__(
        self,
        context: Context,
        owner: Owner,
        members: Members,
        records: Records,
        health: Health,
        watch: Watch,
        poller: Poller,
        devices_along: Callable[[Lightpath], set[str]],
        on_vibration: Callable[[Alarm, frozenset[str]], None],
    ) -> None:
        self.shares_history: Callable[[], bool] = lambda: False
        self.on_handover: Callable[[list[str]], None] = lambda receivers: None
        """Called with those that another replica has scored until now."""
        self.on_rest: Callable[[set[str]], None] = lambda devices: None
        self._context, self._owner, self._clock = context, owner, owner.clock
        self._members = members
        self._records = records
        self._health = health
        self._watch = watch
        self._poller = poller
        self._devices_along = devices_along
        self._on_vibration = on_vibration
        self._pool = watch.pool = AlarmPool(health, self._clock, self._note_own_alarm)
        self._pool.is_scored = lambda subject: self._device_of.get(subject) not in self._unscored
        self._sensors = {sensor.name: sensor.port for sensor in context.config.sensors}
        self._reports: dict[str, tuple[str, MemberReport]] = {}
        self._replica_of: dict[str, str] = {}
        self._along: dict[str, set[str]] = {}
        self._wanted_s: dict[str, float] = {}
        self._unscored: frozenset[str] = frozenset()
        self._unread_until_s: dict[str, float] = {}
        self._has_news = False
        self._follow_plant()
        context.plant.on_change(self._follow_plant)

    def _follow_plant(self) -> None:
        plant = self._context.plant
        ends = (end for service in plant.services.values() for end in service.ends)
        self._device_of = {receiver(end.device, port): end.device for end in ends for port in end.ports}
        self._device_of |= {one.subject: one.device for one in plant.receivers.values()}
        if plant.devices.keys() != self._replica_of.keys():
            self._replica_of = owners(plant.devices, [self._members.name, *self._reports])
        self._along = {}

    def start(self) -> None:
        self._members.join(partial(self._owner.post, self._wake))
        self._owner.post(self._wake)

    def on_own_vibration(self, alarm: Alarm, spans: frozenset[str]) -> None:
        if change := self._pool.take_own(Sighting(alarm=alarm, spans=spans)):
            self._raise([change])

    def _note_own_alarm(self) -> None:
        if self._reports:
            self._has_news = True
            self._wake()

    def _wake(self) -> None:
        self._owner.run("replicas", self.review)

    def review(self) -> float:
        reports = self._read_reports()
        self._pool.hear(reports, self._sensors)
        self._choose_scored(reports)
        self._choose_polled()
        self._raise(self._pool.changes(self._is_unread))
        # Only the leader is in a hurry to hear.
        self._members.publish(self._report().packed(), at_once=self._has_news and not self._records.leading)
        self._has_news = False
        return LOOK_S * self._clock.speed

    def _read_reports(self) -> dict[str, MemberReport]:
        before, name = self._reports, self._members.name
        self._reports = {
            member: before[member] if before.get(member, [None])[0] == text else (text, MemberReport.unpacked(text))
            for member, text in self._members.others().items()
        }
        if self._reports.keys() != before.keys():
            self._replica_of = owners(self._context.plant.devices, [name, *self._reports])
            self._has_news = True
            facts = {"replicas": len(self._reports) + 1, "devices": list(self._replica_of.values()).count(name)}
            self._context.events.emit("loop.sharing", self._clock.now_s(), "loop", **facts)
        return {member: report for member, (_, report) in self._reports.items()}

    def _choose_scored(self, reports: dict[str, MemberReport]) -> None:
        now_s, pool = self._clock.now_s(), self._pool
        # An alarm stays with the replica that saw it build up.
        subjects = pool.doubted.union(key[0] for key in pool.own if key[1] != "loss-of-signal" and pool.counts(key))
        kept = set(map(self._device_of.get, subjects))
        for device, replica in self._replica_of.items():
            if device in kept or replica not in reports or device not in reports[replica].devices:
                self._wanted_s[device] = now_s
        since_s = now_s - OVERLAP_POLLS * self._context.config.poll_period_s
        before, self._unscored = (
            self._unscored,
            frozenset(device for device in self._replica_of if self._wanted_s.get(device, -math.inf) < since_s),
        )

        if self.shares_history() and (taken := before - self._unscored):
            self._unread_until_s |= dict.fromkeys(taken, now_s + FIRST_REPLY_S * self._clock.speed)
            self.on_handover([subject for subject, device in self._device_of.items() if device in taken])

    def _is_unread(self, subject: str) -> bool:
        return self._clock.now_s() < self._unread_until_s.get(self._device_of.get(subject, ""), -math.inf)

    def _choose_polled(self) -> None:
        poller, fleet = self._poller, self._context.fleet
        if self.shares_history() and not self._records.leading:
            seldom = idle = self._unscored - {self._device_of.get(port or "") for port in self._sensors.values()}
        else:
            seldom, idle = self._unscored and self._unscored.difference(self._of_interest()), frozenset()
        awakened, poller.seldom, poller.idle = (poller.seldom - seldom) | (poller.idle - idle), seldom, idle
        read = idle & {*self._health.polled_s, *self._health.unreachable}
        if resting := {device for device in read if not self._owner.is_running(("poll", device))}:
            self.on_rest(resting)
            for device in sorted(resting):
                self._owner.start(Urgency.POLL, fleet[device].rest)
        for device in sorted(awakened):
            # A diagnosis must not compare its old powers with its neighbours' new ones.
            self._health.polled_s[device] = -math.inf
            self._poller.poll_now(device)

    def _of_interest(self) -> Iterator[str]:
        services, alarmed = self._records.services, {subject for subject, _ in (*self._pool.own, *self._pool.heard)}
        paths = [path for subject in alarmed if (path := self._watch.path_of.get(subject))]
        for status in [run.status for run in self._records.runs()] if self._records.leading else ():
            paths += filter(None, (status.old, status.new))
            neighbours = (services[name].working for name in status.neighbour_margins_db if name in services)
            yield from (port.device for path in neighbours for port in path.ports)
        self._along = {path.name: self._along.get(path.name) or self._devices_along(path) for path in paths}
        for devices in self._along.values():
            yield from devices
        yield from self._health.unreachable
        yield from (self._device_of[port] for port in self._sensors.values() if port in self._device_of)

    def _raise(self, changes: list[Sighting]) -> None:
        for change in changes:
            if change.alarm.kind == "vibration":
                self._on_vibration(change.alarm, change.spans)
            else:
                self._watch.note_sighting(change)

    def _report(self) -> MemberReport:
        """A replica that is alone, or may not know where the services run, answers for nothing."""
        if not self._reports or self._records.store.problem():
            return MemberReport()
        sightings = [sighting for key, sighting in self._pool.own.items() if self._pool.counts(key)]
        for sighting in sightings:
            if sighting.evidence is None and (build := self._watch.evidence_of.get(sighting.alarm.subject)):
                sighting.evidence = build()
        answering = self._health.polled_s.keys() - self._unscored - self._health.unreachable.keys()
        return MemberReport(sent_s=self._clock.now_s(), devices=frozenset(answering), sightings=sightings)
