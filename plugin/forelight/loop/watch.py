"""From readings to standing alarms. All that arrived since the last turn is scored in one batch."""

import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from functools import partial

from forelight.alarms.alarm import Alarm
from forelight.alarms.signal import Evidence, SignalMonitor
from forelight.drivers.context import Context
from forelight.loop.alarm_pool import AlarmPool
from forelight.loop.detectors import ScoredBatch, Scorer
from forelight.loop.freshness import Freshness
from forelight.loop.history_writer import HistoryWriter
from forelight.loop.journal_writer import JournalWriter, LateEvidence
from forelight.loop.member_report import Sighting
from forelight.network.lightpath import Lightpath
from forelight.network.modes import Mode, plain_limit
from forelight.restoration.health import Health
from forelight.restoration.ledger import AlarmTrace
from forelight.restoration.record import ServiceState
from forelight.scheduling import Result
from forelight.scheduling.owner import Owner
from forelight.scheduling.waiting import fulfil
from forelight.telemetry.reading import Reading
from forelight.telemetry.reads import Read

OUT_OF_USE = "the path is no longer in use"
BACKLOG_POLLS = 30
"""Past this many unscored polls for each device, the oldest readings are dropped, except losses of signal."""


class Watch:
    def __init__(
        self, context: Context, owner: Owner, health: Health, writer: HistoryWriter, freshness: Freshness
    ) -> None:
        self.on_alarm: Callable[[], None] = lambda: None
        self.on_change: Callable[[], None] = lambda: None
        """Called when `status` should show something new."""
        self.on_readings: Callable[[list[Reading]], None] = lambda readings: None
        self.on_scored: Callable[[ScoredBatch | None], None] = lambda scores: None
        """Called once the health has taken a batch, or has let old readings go."""
        self.expecting: Callable[[frozenset[str]], str | None] = lambda spans: None
        """Names the window of planned work that is open over any of these spans."""
        self.pool: AlarmPool | None = None
        self.dropped_readings = 0
        self.path_of: dict[str, Lightpath] = {}
        self.evidence_of: dict[str, Callable[[], Evidence]] = {}
        """As of each receiver's latest alarm."""
        self.traces: dict[str, AlarmTrace] = {}
        """By service, of the alarms that have not been answered yet."""
        self._plant, self._events, self._clock = context.plant, context.events, owner.clock
        self._owner = owner
        self._health = health
        self._freshness, self.reading_lasts_s = freshness, freshness.lasts_s
        self._scorer = Scorer(context)
        self._journal_writer = JournalWriter(owner, context.events, writer, self._scorer.panel.monitor.model)
        self._backlog: list[Read] = []
        self._for_detectors: list[Callable[[], None]] = []
        self._answers: list[Callable[[], None]] = []
        self._states: dict[str, ServiceState] = {}
        self._modes: dict[str, Mode | None] = {}
        self._forgotten_s: dict[str, float] = {}
        self._just_forgotten: set[str] = set()
        self._horizons_s: dict[str, float] = {}
        self._expiry_s = -math.inf

    def deliver(self, read: Read, can_wait_s: float = 0.0) -> None:
        self._backlog.append(read)
        is_urgent = not can_wait_s or self._health.awaited or read.shows_loss_of_signal
        self._owner.run("score", self._score, 0.0 if is_urgent else can_wait_s)

    def ask(self, question: Callable[[SignalMonitor], Result]) -> Future[Result]:
        """Any thread may ask. The answer comes once the readings that wait are scored, and the old ones are dropped."""
        seen, answer = Future[Result](), Future[Result]()

        def look() -> None:
            self._tell_detectors(fulfil, seen, partial(question, self._scorer.panel.monitor))
            self._answers.append(partial(fulfil, answer, partial(seen.result, 0)))

        self._owner.post(look)
        return answer

    def resume(self, checkpoints: Mapping[str, str]) -> None:
        """Go on from where an earlier loop was. Its alarms stand again once their receivers have been read."""
        for subject, checkpoint in checkpoints.items():
            self._tell_detectors(self._scorer.panel.monitor.resume, subject, checkpoint, self._clock.now_s())
        self._health.unheard |= {one for one, text in checkpoints.items() if SignalMonitor.has_alarms(text)}

    def follow(self, state: ServiceState, reason: str = OUT_OF_USE) -> None:
        """Watch the receivers of a service's lit paths, and no others: a dark standby raises no alarm."""
        paths, before = {port.subject: path for path in state.lit for port in path.ports}, self._states.get(state.name)
        mode = self._plant.mode_of(state.working)
        for subject in sorted({*self._subjects_of(state.name), *(paths.keys() & self.path_of.keys())}):
            is_same = subject in paths and paths[subject].name == self._health.watching.get(subject)
            if not is_same or self._modes[subject] is not mode:
                self._forget(subject, reason)
        self._states[state.name] = state
        self.path_of.update(paths)
        new = [(path, port) for path in state.lit for port in path.ports if port.subject not in self._health.watching]
        for path, port in new:
            self._freshness.watch(port.subject, port.device)
            self._health.watching[port.subject], self._modes[port.subject] = path.name, mode
            self._watch(port.subject, state.name)
        # An adoption shows nowhere in the picture, and a first start has thousands.
        if new or not before or [path.name for path in before.lit] != [path.name for path in state.lit]:
            self.on_change()

    def unfollow(self, service: str) -> None:
        """A service that was renamed keeps its trends, as its receivers have passed to the new name by now."""
        for subject in sorted(self._subjects_of(service)):
            self._forget(subject)
        if self._states.pop(service, None):
            self.on_change()

    def set_horizons(self, horizons_s: dict[str, float]) -> None:
        before, self._horizons_s = self._horizons_s, horizons_s
        for subject, path in self.path_of.items():
            if horizons_s.get(path.service) != before.get(path.service):
                self._watch(subject, path.service)

    def alarmed_services(self) -> set[str]:
        return self._services_at(self._health.alarms)

    def unmeasured_services(self) -> set[str]:
        return self._services_at(self._freshness.unmeasured())

    def _services_at(self, subjects: Iterable[str]) -> set[str]:
        """Without the receivers that are only watched."""
        return {path.service for subject in subjects if (path := self.path_of.get(subject)) and path.route}

    def note_vibration(self, alarm: Alarm, services: list[str]) -> None:
        alarm.publish(self._events, services=services)
        if alarm.stage != "cleared":
            self._journal_writer.keep(alarm, services, None)
            self.traces |= dict.fromkeys(services, self._trace_from_now(alarm))

    def note_sighting(self, sighting: Sighting) -> None:
        """A change that another replica has brought about."""
        alarm, evidence = sighting.alarm, sighting.evidence
        self._raise(alarm, self._trace_from_now(alarm), (lambda: evidence) if evidence else None)
        self.on_alarm()

    def _subjects_of(self, service: str) -> list[str]:
        ports = (port for path in self._states[service].lit for port in path.ports) if service in self._states else ()
        return [port.subject for port in ports if (path := self.path_of.get(port.subject)) and path.service == service]

    def _trace_from_now(self, alarm: Alarm) -> AlarmTrace:
        now_s = self._clock.monotonic_s()
        return AlarmTrace(now_s - (alarm.time_s - alarm.since_s) / self._clock.speed, now_s, now_s, now_s, now_s)

    def _tell_detectors(self, call: Callable[..., None], *arguments: object) -> None:
        self._for_detectors.append(partial(call, *arguments))
        self._owner.run("score", self._score)

    async def _score(self) -> float:
        reads, first, self._for_detectors = self._take_backlog(), self._for_detectors, []
        self._just_forgotten, asked = set(), len(self._answers)
        began_s, readings = self._clock.now_s(), [reading for read in reads for reading in read.readings]
        scores = await self._owner.call(None, self._scorer.score, first, readings) if first or readings else None
        for read in reads:
            if gone := self._just_forgotten:
                read = read._replace(readings=[one for one in read.readings if one.subject not in gone])
            if self._freshness.take(read.device, read.readings):
                self.on_change()
            if read.polled_s is not None:
                self._health.polled_s[read.device] = max(read.polled_s, self._health.polled_s.get(read.device, 0))
        if scores:
            self.on_readings(scores.new_readings)
            for alarm in scores.carried:
                if alarm.subject not in self._just_forgotten:
                    self._take_own(alarm, self._trace_from_now(alarm), None, is_news=False)
            read_of = {one.subject: read for read in reads for one in read.readings} if scores.alarms else {}
            for alarm, evidence in scores.alarms:
                if alarm.subject not in self._just_forgotten:
                    _, _, asked_s, answered_s, _ = read_of.get(alarm.subject, reads[-1])
                    counted_s = asked_s - (alarm.time_s - alarm.since_s) / self._clock.speed
                    self._take_own(alarm, AlarmTrace(counted_s, asked_s, answered_s, *scores[2:4]), evidence)
        unheard = self._health.unheard
        if unheard and scores and scores.levels:
            self._health.unheard = unheard.difference(scores.levels.subjects)
        if (scores and (scores.alarms or scores.carried)) or self._health.awaited or unheard != self._health.unheard:
            self.on_alarm()
        # Only now, when the readings that were waiting have been taken.
        if began_s >= self._expiry_s - 1e-6:
            has_gone_stale, self._expiry_s = self._freshness.expire(began_s)
            if has_gone_stale:
                self.on_alarm()
                self.on_change()
        self.on_scored(scores)
        for _ in range(asked):  # After an error above, they stay for the next turn.
            self._answers.pop(0)()
        return max(self._expiry_s - self._clock.now_s(), 0)

    def _take_backlog(self) -> list[Read]:
        reads, self._backlog, dropped = self._backlog, [], 0
        for index, read in enumerate(reads[: -BACKLOG_POLLS * max(len(self._plant.devices), 10)]):
            reads[index] = read._replace(readings=[one for one in read.readings if one.loss_of_signal])
            dropped += len(read.readings) - len(reads[index].readings)
        if dropped:
            self.dropped_readings += dropped
            self._events.emit("loop.overloaded", self._clock.now_s(), "loop", dropped=dropped)
        last_forgotten_s = next(reversed(self._forgotten_s.values()), -math.inf)
        return [self._without_old_darkness(read) if read.asked_s <= last_forgotten_s else read for read in reads]

    def _without_old_darkness(self, read: Read) -> Read:
        """After a swing, a loss of signal that was still on its way here is not the new path's."""
        old = {subject for subject, at_s in self._forgotten_s.items() if read.asked_s <= at_s}
        return read._replace(readings=[one for one in read.readings if not (one.loss_of_signal and one.subject in old)])

    def _take_own(self, alarm: Alarm, trace: AlarmTrace, evidence: LateEvidence, is_news: bool = True) -> None:
        if evidence:
            self.evidence_of[alarm.subject] = evidence
        if self.pool is None:
            self._raise(alarm, trace, is_news=is_news)
        elif change := self.pool.take_own(
            Sighting(alarm=alarm, lightpath=self._health.watching.get(alarm.subject, ""))
        ):
            self._raise(change.alarm, trace, is_news=is_news)

    def _raise(
        self, alarm: Alarm, trace: AlarmTrace | None, evidence: LateEvidence = None, is_news: bool = True
    ) -> None:
        subject, path = alarm.subject, self.path_of[alarm.subject]
        if alarm.stage != "cleared":
            alarm = alarm.during(self.expecting(self._plant.spans(path)))
        elif raised := self._health.alarms.get(subject, {}).get(alarm.kind):
            alarm = alarm.during(raised.details.get("maintenance"))
        standing = {kind: other for kind, other in self._health.alarms.get(subject, {}).items() if kind != alarm.kind}
        if trace and alarm.stage != "cleared":
            standing[alarm.kind], self.traces[path.service] = alarm, trace
            if is_news:
                self._journal_writer.keep(alarm, [path.service], evidence or self.evidence_of.get(subject))
        if standing:
            self._health.alarms[subject] = standing
        else:
            self._health.alarms.pop(subject, None)
        is_standby = path is not self._states[path.service].working
        if is_news:
            alarm.publish(self._events, service=path.service, **{"standby": True} if is_standby else {})
        self.on_change()

    def _forget(self, subject: str, reason: str = OUT_OF_USE) -> None:
        now_s, details = self._clock.now_s(), {"reason": reason}
        for kind in self._health.alarms.get(subject, ()):
            alarm = Alarm(stage="cleared", kind=kind, subject=subject, time_s=now_s, since_s=now_s, details=details)
            self._raise(alarm, None)
        self._tell_detectors(self._scorer.panel.forget, subject)
        self._freshness.forget(subject)
        if self.pool:
            self.pool.forget(subject)
        for known in (self._health.watching, self.path_of, self.evidence_of, self._modes, self._forgotten_s):
            known.pop(subject, None)
        self._forgotten_s[subject] = self._clock.monotonic_s()
        self._just_forgotten.add(subject)
        self._health.unheard -= {subject}

    def _watch(self, subject: str, service: str) -> None:
        mode = self._modes[subject] or plain_limit()
        self._tell_detectors(self._scorer.panel.watch, subject, mode, self._horizons_s.get(service))
