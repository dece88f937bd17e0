"""One fault is one incident, however many services it touches."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel

from forelight.alarms.alarm import Alarm
from forelight.diagnosis.findings import Diagnoser, Finding
from forelight.diagnosis.line import MeasuredLoss
from forelight.diagnosis.symptoms import Examiner
from forelight.drivers.context import Context
from forelight.network.lightpath import Lightpath, derived_name
from forelight.restoration.admission import MAX_GATHER_S
from forelight.restoration.health import Health
from forelight.restoration.record import Phase, Status
from forelight.restoration.records import Records
from forelight.restoration.responder import Diagnosis

CLOSE_AFTER_S = 600.0
"""Services with more margin feel the same fault later."""
CLOSED_KEPT = 200
CUT_REVIEW_S = 5.0
REMEMBERED_AT_ONCE = 1000
"""Services. More take turns, so that no poll waits long for the walk."""
_CHANGES_LOAD = (Phase.SETTLE, Phase.BREAK, Phase.ROLLBACK)


class Incident(BaseModel):
    name: str
    opened_s: float
    closed_s: float | None = None
    cause: str
    place: str | None
    spans: list[str]
    sure: bool
    reason: str
    services: list[str] = []


class _Known(NamedTuple):
    finding: Finding
    incident: Incident
    alarms: list[Alarm]
    found_s: float


class Incidents:
    def __init__(self, context: Context, records: Records, health: Health, poll_now: Callable[[str], None]) -> None:
        self._plant = context.plant
        self._clock = context.scheduler.clock
        self._events = context.events
        self._poll_period_s = context.config.poll_period_s
        self._records = records
        self._health = health
        self._poll_now = poll_now
        self._examiner = Examiner(context.plant, health.latest, self._is_unread)
        self._needed_s: dict[str, float] = {}
        self._diagnoser = Diagnoser(context.plant, self._examiner, context.config.diagnosis_model)
        self._open: dict[str, Incident] = {}
        self._closed: deque[Incident] = deque(maxlen=CLOSED_KEPT)
        self._felt_s: dict[str, float] = {}
        self._findings: dict[str, _Known] = {}
        self._polled_s: dict[str, float] = {}
        self._unremembered: list[str] = []

    def all(self) -> list[Incident]:
        """Copies of those that can still change."""
        return [*self._closed, *(incident.model_copy() for incident in self._open.values())]

    def of(self, service: str) -> Finding | None:
        """About its signal. None without an alarm, and while the powers along its route are being read."""
        return self._findings[service].finding if service in self._findings else None

    def is_sound(self, span: str) -> bool | None:
        """Whether its loss, and the gain of what feeds it, are back within 1 dB of their usual values, both ways.

        None if they cannot be measured now. A fault that shows in no power reading leaves a span sound.
        """
        return self._examiner.line.is_sound(span)

    def losses(self, span: str) -> list[MeasuredLoss]:
        return self._examiner.line.losses(span)

    def diagnosed_alarms(self, path: Lightpath) -> Iterator[tuple[Alarm, Diagnosis | None]]:
        known = self._findings.get(path.service)
        for alarm in self._health.alarms_on(path):
            yield alarm, known and (known.finding, known.incident.name)
        for alarm, spans in self._health.vibrating_over(path):
            finding, incident = self._digging(alarm, spans)
            yield alarm, (finding, incident.name)

    def _digging(self, alarm: Alarm, spans: frozenset[str]) -> tuple[Finding, Incident]:
        finding = Finding("digging", alarm.subject, spans, True, f"{alarm.subject} hears its fibre being shaken")
        return finding, self._file(finding, alarm)

    def remember_normal(self) -> None:
        for run in self._records.runs():
            self.note_load(run.status, run.status.phase)
        self._unremembered = self._unremembered or list(self._records.services)
        names, self._unremembered = self._unremembered[:REMEMBERED_AT_ONCE], self._unremembered[REMEMBERED_AT_ONCE:]
        working = (self._records.services[name].working for name in names)
        self._examiner.remember(path for path in working if not self._health.alarms_on(path))
        self._examiner.line.remember(self._is_harmed)
        self._health.cut_spans = self._examiner.line.cut_spans()

    def note_load(self, status: Status, phase: Phase) -> None:
        """Call it for each phase that a restoration has been in: some take no time."""
        path = status.old if phase == Phase.BREAK else status.new
        if phase in _CHANGES_LOAD and path:
            self._examiner.line.load_changed(path.route, self._clock.now_s())

    def review(self, alarmed_services: Collection[str], undecided: Collection[str] = ()) -> None:
        """The loss of the `undecided` may yet prove to be meant. Their powers are read meanwhile."""
        now_s, paths = self._clock.now_s(), [self._records.services[name].working for name in sorted(alarmed_services)]
        alarmed = {path.service: alarms for path in paths if (alarms := self._health.alarms_on(path))}
        findings = {service: known for service, known in self._findings.items() if service in alarmed}
        due = [path for path in paths if path.service in alarmed and self._is_due(path, alarmed[path.service])]
        due = [path for path in due if path.service not in undecided]
        for path, fresh in zip(due, self._diagnoser.diagnose(due), strict=True):
            service, alarms = path.service, alarmed[path.service]
            finding = self._narrowed(fresh, findings[service].finding if service in findings else None)
            findings[service] = _Known(finding, self._file(finding, alarms[0], service), alarms, now_s)
        for path in paths:
            for shaking in self._health.vibrating_over(path):
                self._enrol(self._digging(*shaking)[1], path.service)
        self._findings = findings
        self._felt_s |= {known.incident.name: now_s for known in findings.values()}
        for shaking in self._health.vibrating.values():
            self._digging(*shaking)
        for incident in [one for one in self._open.values() if now_s > self._felt_s[one.name] + CLOSE_AFTER_S]:
            incident.closed_s = now_s
            self._closed.append(self._open.pop(incident.name))
            del self._felt_s[incident.name]
            self._announce("closed", incident)

    @property
    def any_open(self) -> bool:
        return bool(self._open)

    def devices_along(self, path: Lightpath) -> set[str]:
        """Those whose readings locate a fault on it."""
        ways = (
            way for hops in self._examiner.directions(path) for hop in hops for way in self._examiner.line.ways(*hop)
        )
        return {way.feeder for way in ways if way.feeder} | {port.device for port in path.ports}

    def _is_harmed(self, link: str, since_s: float) -> bool | None:
        paths = (self._records.services[name].working for name in self._records.reservations.services_on([link]))
        return self._examiner.is_harmed((path for path in paths if link in path.route), since_s)

    def _is_unread(self, device: str) -> bool:
        """Whether its last readings may be from before a fault that is known of."""
        return device in self._health.unreachable or self._health.has_no_news(
            device, self._needed_s.get(device, -math.inf)
        )

    def _is_due(self, path: Lightpath, alarms: list[Alarm]) -> bool:
        """A path is looked at again for each new alarm and each new poll, but a cut is slow to change."""
        if (known := self._findings.get(path.service)) and known.alarms == alarms:
            is_cut = known.finding.sure and known.finding.cause == "cut"
            period_s = max(self._poll_period_s, CUT_REVIEW_S if is_cut else 0)
            if self._clock.now_s() // period_s == known.found_s // period_s:
                return False
        return not self._awaits_powers(path, alarms)

    def _awaits_powers(self, path: Lightpath, alarms: list[Alarm]) -> bool:
        """A sudden fault is heard before the line has been polled, so poll it now."""
        began_s = max(alarm.since_s for alarm in alarms)
        stale = {device for device in self.devices_along(path) if self._health.has_no_news(device, began_s)}
        self._needed_s |= dict.fromkeys(stale, began_s)
        if self._clock.now_s() >= max(alarm.time_s for alarm in alarms) + MAX_GATHER_S:
            return False
        for device in sorted(stale):
            if self._polled_s.get(device, -1.0) < began_s:
                self._polled_s[device] = self._clock.now_s()
                self._poll_now(device)
        self._health.awaited |= bool(stale)
        return bool(stale)

    def _narrowed(self, finding: Finding, earlier: Finding | None) -> Finding:
        """An unsure finding takes over what is known of a fault on the same route."""
        if finding.sure or (earlier and earlier.sure):
            return finding if finding.sure else earlier or finding
        for incident in self._open.values():
            if incident.sure and incident.cause != "digging" and finding.spans.intersection(incident.spans):
                # Its own evidence is missing, so it still avoids its whole route.
                return Finding(
                    incident.cause, incident.place, finding.spans.union(incident.spans), False, incident.reason
                )
        return finding

    def _file(self, finding: Finding, alarm: Alarm, service: str | None = None) -> Incident:
        facts: dict[str, Any] = finding._asdict() | {"spans": sorted(finding.spans)}
        incident = next((one for one in self._open.values() if _is_same_fault(one, finding, service)), None)
        if incident is None:
            name = derived_name("incident", alarm.subject, self._clock.now_s())
            incident = self._open[name] = Incident(name=name, opened_s=alarm.time_s, **facts)
            incident.services = [service] if service else []
            self._announce("opened", incident)
        elif finding.sure and (finding.cause != "digging" or not incident.sure):
            is_news = (incident.cause, incident.place) != (finding.cause, finding.place)
            for key, value in facts.items():
                setattr(incident, key, value)
            if is_news:
                self._announce("updated", incident)
        elif not incident.sure and (shared := finding.spans.intersection(incident.spans)):
            self._narrow_down(incident, shared)
        self._felt_s[incident.name] = self._clock.now_s()
        if service:
            self._enrol(incident, service)
        return incident

    def _narrow_down(self, incident: Incident, shared: frozenset[str]) -> None:
        """Without powers, the fault is likeliest where the lightpaths that suffer together all pass."""
        links = sorted(self._plant.links_of(shared))
        incident.spans = sorted(shared)
        if len(incident.services) > 1 and len(links) == 1 and incident.place != links[0]:
            incident.place, incident.reason = links[0], f"the lightpaths that suffer share only {links[0]}"
            self._announce("updated", incident)

    def _enrol(self, incident: Incident, service: str) -> None:
        if service not in incident.services:
            incident.services = [*incident.services, service]

    def _announce(self, what: str, incident: Incident) -> None:
        details = incident.model_dump(include={"cause", "place", "sure", "reason", "services"})
        self._events.emit(f"incident.{what}", self._clock.now_s(), incident.name, **details)


def _is_same_fault(incident: Incident, finding: Finding, service: str | None) -> bool:
    if finding.sure and incident.sure:
        led_to_it = "digging" in (incident.cause, finding.cause) and not finding.spans.isdisjoint(incident.spans)
        return incident.place == finding.place or led_to_it
    return not finding.spans.isdisjoint(incident.spans) or (not incident.sure and service in incident.services)
