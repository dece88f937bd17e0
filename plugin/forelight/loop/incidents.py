"""One fault is one incident, however many services it touches. It lasts until its repair, or a person ends it."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from forelight.alarms.alarm import Alarm
from forelight.diagnosis.findings import Diagnoser, Finding
from forelight.diagnosis.line import MeasuredLoss
from forelight.diagnosis.symptoms import Examiner
from forelight.drivers.context import Context
from forelight.history.entries import Incident
from forelight.loop.repairs import Evidence
from forelight.loop.suspects import SOUND_FOR_S
from forelight.network.lightpath import Lightpath, derived_name
from forelight.restoration.admission import MAX_GATHER_S
from forelight.restoration.health import Health
from forelight.restoration.record import Phase, ServiceState, Status
from forelight.restoration.records import Records
from forelight.restoration.responder import Diagnosis

LATELY_S = 600.0
"""Services with more margin feel the same fault later. Digging leaves nothing to repair, and is over after this."""
PROGRESS_EVERY_S = 1.0
EVIDENCE_EVERY_S = 10.0
CLOSED_KEPT = 200
CUT_REVIEW_S = 5.0
REMEMBERED_AT_ONCE = 1000
"""Services. More take turns, so that no poll waits long for the walk."""
_CHANGES_LOAD = (Phase.SETTLE, Phase.BREAK, Phase.ROLLBACK)


class _Known(NamedTuple):
    finding: Finding
    incident: Incident
    alarms: list[Alarm]
    found_s: float
    lightpath: str


class Incidents:
    def __init__(self, context: Context, records: Records, health: Health, poll_now: Callable[[str], None]) -> None:
        self.on_change: Callable[[], None] = lambda: None
        """Called when there is something to save."""
        self._plant = context.plant
        self._clock = context.scheduler.clock
        self._events = context.events
        self._poll_period_s = context.config.poll_period_s
        self._records = records
        self._health = health
        self._poll_now = poll_now
        self.examiner = Examiner(context.plant, health.latest, self._is_unread)
        self._needed_s: dict[str, float] = {}
        self._diagnoser = Diagnoser(context.plant, self.examiner, context.config.diagnosis_model)
        self._evidence = Evidence(context.plant, records, health, self.is_sound)
        self._open: dict[str, Incident] = {}
        """One that a person has closed stays here while its alarms stand, or they would open another."""
        self._unsaved: dict[str, Incident] = {}
        self._untold: dict[str, str] = {}
        """Opened or updated in this review. It is told at the end, with all the services that have joined."""
        self._grown: set[str] = set()
        self._repaired_since_s: dict[str, float] = {}
        self._progressed_s = self._evidenced_s = -math.inf
        self._closed: deque[Incident] = deque(maxlen=CLOSED_KEPT)
        self._felt_s: dict[str, float] = {}
        self._findings: dict[str, _Known] = {}
        self._polled_s: dict[str, float] = {}
        self._unremembered: list[str] = []

    def all(self) -> list[Incident]:
        """Copies of those that can still change."""
        return [*self._closed, *(incident.model_copy() for incident in self._open.values())]

    def looking_repaired(self) -> frozenset[str]:
        return frozenset(self._repaired_since_s)

    def take_unsaved(self) -> dict[str, tuple[Incident, bool]]:
        """Each with whether it is still followed."""
        unsaved, self._unsaved = self._unsaved, {}
        return {name: (incident.model_copy(), name in self._open) for name, incident in unsaved.items()}

    def recall(self, followed: list[Incident], latest: list[Incident]) -> None:
        """Go on from the history's. They replace any that this loop has opened for the same faults meanwhile."""
        own, self._open = self._open, {incident.name: incident for incident in followed}
        for incident in followed:
            self._felt_s[incident.name] = incident.restored_s or self._clock.now_s()
            self._unsaved.pop(incident.name, None)
        for incident in (one for one in own.values() if one.name in self._unsaved):
            if any((one.place, one.spans) == (incident.place, incident.spans) for one in followed):
                del self._unsaved[incident.name]
            else:
                self._open[incident.name] = incident
        ended = {one.name: one for one in (*latest, *self._unsaved.values()) if one.name not in self._open}
        self._closed, self._findings = deque(ended.values(), maxlen=max(CLOSED_KEPT, len(ended))), {}

    def note_closed(self, stored: list[Incident]) -> None:
        for theirs in stored:
            if theirs.closed_by and (incident := self._open.get(theirs.name)) and incident.closed_s is None:
                self._change(incident, state="closed", closed_s=theirs.closed_s, closed_by=theirs.closed_by)
                self._announce("closed", incident)

    def follow(self, state: ServiceState) -> None:
        """A service may have been renamed."""
        for incident in self._open.values() if state.former_names else ():
            former = set(state.former_names).difference(self._records.services)
            self._change(incident, services=[state.name if one in former else one for one in incident.services])

    def name_of(self, service: str) -> str | None:
        return self._findings[service].incident.name if service in self._findings else None

    def of(self, service: str) -> Finding | None:
        """About its signal. None without an alarm, and while the powers along its route are being read."""
        return self._findings[service].finding if service in self._findings else None

    def is_sound(self, span: str) -> bool | None:
        """Whether its loss, and the gain of what feeds it, are back within 1 dB of their usual values, both ways.

        None if they cannot be measured now. A fault that shows in no power reading leaves a span sound.
        """
        return self.examiner.line.is_sound(span)

    def losses(self, span: str) -> list[MeasuredLoss]:
        return self.examiner.line.losses(span)

    def diagnosed_alarms(self, path: Lightpath) -> Iterator[tuple[Alarm, Diagnosis | None]]:
        known = self._findings.get(path.service)
        for alarm in self._health.alarms_on(path):
            yield alarm, known and (known.finding, known.incident.name)
        for alarm, spans in self._health.vibrating_over(path):
            finding, incident = self._digging(alarm, spans)
            yield alarm, (finding, incident.name)

    def _digging(self, alarm: Alarm, spans: frozenset[str]) -> tuple[Finding, Incident]:
        finding = Finding("digging", alarm.subject, spans, True, f"{alarm.subject} hears its fibre being shaken")
        return finding, self._file(finding, [alarm])

    def remember_normal(self) -> None:
        for run in self._records.runs():
            self.note_load(run.status, run.status.phase)
        self._unremembered = self._unremembered or list(self._records.services)
        names, self._unremembered = self._unremembered[:REMEMBERED_AT_ONCE], self._unremembered[REMEMBERED_AT_ONCE:]
        working = (state.working for name in names if (state := self._records.services.get(name)))
        self.examiner.remember(path for path in working if not self._health.alarms_on(path))
        faults = (one for one in self._open.values() if one.closed_s is None and (one.sure or one.state == "open"))
        self.examiner.line.remember(self._is_harmed, {span for one in faults for span in one.spans})
        self._health.cut_spans = self.examiner.line.cut_spans()

    def note_load(self, status: Status, phase: Phase) -> None:
        """Call it for each phase that a restoration has been in: some take no time."""
        path = status.old if phase == Phase.BREAK else status.new
        if phase in _CHANGES_LOAD and path:
            self.examiner.line.load_changed(path.route, self._clock.now_s())

    def review(self, alarmed_services: Collection[str], undecided: Collection[str] = ()) -> None:
        """The loss of the `undecided` may yet prove to be meant. Their powers are read meanwhile."""
        now_s, paths = self._clock.now_s(), [self._records.services[name].working for name in sorted(alarmed_services)]
        alarmed = {path.service: alarms for path in paths if (alarms := self._health.alarms_on(path))}
        lightpaths = {path.service: path.name for path in paths if path.service in alarmed}
        findings = {name: known for name, known in self._findings.items() if known.lightpath == lightpaths.get(name)}
        self._findings = findings
        due = [path for path in paths if path.service in alarmed and self._is_due(path, alarmed[path.service])]
        due = [path for path in due if path.service not in undecided]
        for path, fresh in zip(due, self._diagnoser.diagnose(due), strict=True):
            service, alarms = path.service, alarmed[path.service]
            finding = self._narrowed(fresh, findings[service].finding if service in findings else None)
            findings[service] = _Known(finding, self._file(finding, alarms, service), alarms, now_s, path.name)
        for path in paths:
            for shaking in self._health.vibrating_over(path):
                self._enrol(self._digging(*shaking)[1], path.service)
        self._felt_s |= {known.incident.name: now_s for known in findings.values()}
        for shaking in self._health.vibrating.values():
            self._digging(*shaking)
        for name in filter(self._open.__contains__, self._untold):
            self._announce(self._untold[name], self._open[name])
        self._untold.clear()
        if self._open and now_s >= self._progressed_s + PROGRESS_EVERY_S:
            self._progressed_s = now_s
            if is_thorough := now_s >= self._evidenced_s + EVIDENCE_EVERY_S - 1e-6:
                self._evidenced_s = now_s
            self._note_moves()
            for incident in list(self._open.values()):
                if is_thorough and incident.name in self._grown and incident.closed_s is None:
                    self._announce("updated", incident)
                self._progress(incident, now_s, is_thorough)

    @property
    def any_open(self) -> bool:
        return bool(self._open)

    def devices_along(self, path: Lightpath) -> set[str]:
        """Those whose readings locate a fault on it."""
        ways = (way for hops in self.examiner.directions(path) for hop in hops for way in self.examiner.line.ways(*hop))
        return {way.feeder for way in ways if way.feeder} | {port.device for port in path.ports}

    def _is_harmed(self, link: str, since_s: float) -> bool | None:
        paths = (self._records.services[name].working for name in self._records.reservations.services_on([link]))
        return self.examiner.is_harmed((path for path in paths if link in path.route), since_s)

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
            if incident.sure and incident.cause != "digging" and self._may_explain(incident, finding):
                # Its own evidence is missing, so it still avoids its whole route.
                return Finding(
                    incident.cause, incident.place, finding.spans.union(incident.spans), False, incident.reason
                )
        return finding

    def _file(self, finding: Finding, alarms: list[Alarm], service: str | None = None) -> Incident:
        facts: dict[str, Any] = finding._asdict() | {"spans": sorted(finding.spans)}
        own = self.name_of(service or "")
        known = sorted(self._open.values(), key=lambda one: one.name != own)
        incident = next((one for one in known if self._is_same_fault(one, finding, alarms, service)), None)
        if incident is None:
            name = derived_name("incident", alarms[0].subject, finding.place, self._clock.now_s())
            incident = self._open[name] = Incident(name=name, opened_s=alarms[0].time_s, **facts)
            self._change(incident, services=[service] if service else [], receivers=[alarms[0].subject])
            self._untold[name] = "opened"
        elif finding.sure and (finding.cause != "digging" or not incident.sure):
            if (incident.cause, incident.place, incident.sure) != (finding.cause, finding.place, True):
                self._untold.setdefault(incident.name, "updated")
            self._change(incident, **facts)
        elif not incident.sure and (shared := finding.spans.intersection(incident.spans)):
            self._narrow_down(incident, shared)
        self._felt_s[incident.name] = self._clock.now_s()
        if service:
            self._enrol(incident, service)
            if new := [one.subject for one in alarms if one.subject not in incident.receivers]:
                self._change(incident, receivers=[*incident.receivers, *dict.fromkeys(new)])
        return incident

    def _is_same_fault(self, incident: Incident, finding: Finding, alarms: list[Alarm], service: str | None) -> bool:
        if incident.closed_s is not None and max(alarm.time_s for alarm in alarms) > incident.closed_s:
            return False
        overlaps = not finding.spans.isdisjoint(incident.spans)
        if finding.sure and incident.sure:
            led_to_it = "digging" in (incident.cause, finding.cause) and overlaps and self._was_felt_lately(incident)
            return incident.place == finding.place or led_to_it
        is_own = not incident.sure and self.name_of(service or "") == incident.name
        if not finding.sure:
            return is_own or self._may_explain(incident, finding) or (overlaps and service in incident.services)
        # It would give the incident its place, which a later fault on the same route must not.
        is_later_cut = finding.cause == "cut" and max(one.since_s for one in alarms) > incident.opened_s + LATELY_S
        return (is_own or (overlaps and incident.state == "open")) and not is_later_cut

    def _may_explain(self, incident: Incident, finding: Finding) -> bool:
        """An incident that is only waiting for evidence of its repair says nothing about a new alarm."""
        shared = finding.spans.intersection(incident.spans)
        return bool(shared) and (self._was_felt_lately(incident) or any(self.is_sound(one) is False for one in shared))

    def _was_felt_lately(self, incident: Incident) -> bool:
        return self._clock.now_s() <= self._felt_s[incident.name] + LATELY_S

    def _note_moves(self) -> None:
        """Those that its alarms asked for, and those that people began while it was felt."""
        for record in self._records.recent():
            trigger, service = record.request.trigger, record.request.service
            name = (trigger and trigger.incident) or (None if record.finished else self.name_of(service))
            if (incident := self._open.get(name or "")) and record.name not in incident.moves:
                self._change(incident, moves=[*incident.moves, record.name])

    def _progress(self, incident: Incident, now_s: float, seeks_repair: bool) -> None:
        name, evidence = incident.name, self._evidence
        is_felt = self._felt_s[name] >= now_s
        # After a restart a service has neither alarms nor readings. One that has another fault is over this one.
        doubtful = (one for one in incident.services if self.name_of(one) in (name, None))
        is_clear = (incident.restored_s is not None and not is_felt) or all(map(evidence.is_clear_of, doubtful))
        is_clear = is_clear and not (is_felt and incident.cause == "digging")
        if incident.closed_s is not None:
            if is_clear and not is_felt:
                self._retire(incident)
            return
        if is_clear != (incident.restored_s is not None):
            state = "traffic restored" if is_clear else "open"
            self._change(incident, state=state, restored_s=now_s if is_clear else None)
        if incident.cause == "digging":
            is_over = not self._was_felt_lately(incident)
        elif is_clear and not (is_felt or seeks_repair):
            is_over = False
        elif is_clear and not is_felt and evidence.shows_repair(incident):
            is_over = now_s >= self._repaired_since_s.setdefault(name, now_s) + SOUND_FOR_S
        else:
            is_over = False
            self._repaired_since_s.pop(name, None)
        if is_over:
            self._change(incident, state="repaired", closed_s=now_s)
            self._retire(incident)
            self._announce("closed", incident)

    def _retire(self, incident: Incident) -> None:
        self._closed.append(self._open.pop(incident.name))
        self._repaired_since_s.pop(incident.name, None)
        del self._felt_s[incident.name]
        self._unsaved[incident.name] = incident
        self.on_change()

    def _change(self, incident: Incident, **changes: object) -> None:
        for key, value in changes.items():
            if getattr(incident, key) != value:
                setattr(incident, key, value)
                # Its figures follow each poll, and can wait for the next write.
                if key != "reason":
                    self.on_change()
                self._unsaved[incident.name] = incident

    def _narrow_down(self, incident: Incident, shared: frozenset[str]) -> None:
        """Without powers, the fault is likeliest where the lightpaths that suffer together all pass."""
        links = sorted(self._plant.links_of(shared))
        self._change(incident, spans=sorted(shared))
        if len(incident.services) > 1 and len(links) == 1 and incident.place != links[0]:
            self._change(incident, place=links[0], reason=f"the lightpaths that suffer share only {links[0]}")
            self._untold.setdefault(incident.name, "updated")

    def _enrol(self, incident: Incident, service: str) -> None:
        if service not in incident.services:
            self._change(incident, services=[*incident.services, service])
            self._grown.add(incident.name)

    def _announce(self, what: str, incident: Incident) -> None:
        self._grown.discard(incident.name)
        details = incident.model_dump(include={"cause", "place", "sure", "reason", "services", "state", "closed_by"})
        self._events.emit(f"incident.{what}", self._clock.now_s(), incident.name, **details)
