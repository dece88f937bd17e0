"""The loop's picture of each service, for `status`, the console and the metrics. It says how long it holds."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

from forelight.alarms.alarm import Alarm
from forelight.diagnosis.service_classes import ServiceClasses, differs
from forelight.drivers.context import Context
from forelight.errors import StoreError
from forelight.loop.watch import Watch
from forelight.network.lightpath import Lightpath
from forelight.restoration.health import Health
from forelight.restoration.record import ServiceState
from forelight.restoration.records import Records
from forelight.scheduling import Urgency
from forelight.scheduling.owner import Owner, result_of
from forelight.stores.journal import Journal, Signal, Snapshot, State
from forelight.telemetry.reading import Reading

SHORTEST_GAP_S = 1.0
ROUTINE_SHARE = 0.01
"""Of the time, the most that goes into renewing all of it. Services that have news are renewed at once."""
PERIODS_VALID = 3


class Picture:
    def __init__(
        self, context: Context, owner: Owner, records: Records, health: Health, watch: Watch, journal: Journal
    ) -> None:
        self.latest: Snapshot | None = None
        self.leaders: Snapshot | None = None
        """On a follower that reads only its own share: it fills in the other services."""
        self.problem: Callable[[], str | None] = lambda: None
        self.notices: Callable[[], list[str]] = list
        self.receivers: Callable[[], Mapping[str, ServiceState]] = dict
        self.differences: Callable[[], list[dict[str, str]]] = list
        self._context, self._owner, self._clock = context, owner, owner.clock
        self._records, self._health, self._watch, self._journal = records, health, watch, journal
        model = context.config.service_class_model
        self._classes = ServiceClasses(model) if model else None
        self._taken_s = self._all_taken_s = -math.inf
        self._all_take_s = 0.0
        self._states: Mapping[str, ServiceState] = {}

    def renew(self) -> None:
        due_s = self._taken_s + SHORTEST_GAP_S * self._clock.speed
        self._owner.run("picture", self._take, max(due_s - self._clock.now_s(), 0))

    async def _take(self) -> float:
        self._taken_s, alarmed = self._clock.now_s(), list(self._health.alarms)
        outlooks = await result_of(self._watch.ask(lambda monitor: monitor.outlooks(alarmed)))
        ttfs_s = {subject: one.ttf_s for subject, one in outlooks.items()}
        painter = _Painter(self._context, self._health.copy(), self._classes, ttfs_s)
        is_all = self._health.vibrating or self._taken_s >= self._all_taken_s + self._period_s() - 1e-6
        before, self._states = self._states, {**self._records.services, **self.receivers()}
        is_all = is_all or not before.keys() <= self._states.keys()
        states = list(self._states.values()) if is_all else self._with_news(before)
        self.latest, takes_s = await self._owner.call(
            Urgency.POLL, self._write, painter, states, bool(is_all), self.problem(), self.notices()
        )
        if is_all:
            self._all_taken_s, self._all_take_s = self._taken_s, takes_s
        return max(self._all_taken_s + self._period_s() - self._clock.now_s(), 0)

    def _with_news(self, before: Mapping[str, ServiceState]) -> list[ServiceState]:
        health, shown = self._health, self.latest.signals if self.latest else {}
        paths = (self._watch.path_of.get(subject) for subject in (*health.alarms, *health.stale))
        names = {path.service for path in paths if path}.union(health.selected)
        names.update(name for name, signal in shown.items() if signal.state != "healthy" or signal.route)
        return [state for name, state in self._states.items() if name in names or state is not before.get(name)]

    def _period_s(self) -> float:
        gap_s = max(SHORTEST_GAP_S, self._all_take_s / ROUTINE_SHARE) * self._clock.speed
        return max(self._context.config.poll_period_s, gap_s)

    def _write(
        self,
        painter: "_Painter",
        states: Collection[ServiceState],
        is_all: bool,
        problem: str | None,
        notices: list[str],
    ) -> tuple[Snapshot, float]:
        """On a worker. Returns the picture, and the CPU time that it took."""
        began_s = self._clock.thread_cpu_s()
        signals = (self.latest.signals if self.latest and not is_all else {}) | painter.signals(states)
        theirs = leaders.signals_now(self._clock) if (leaders := self.leaders) else {}
        signals |= {name: one for name, one in theirs.items() if name in signals and signals[name].state == "unknown"}
        takes_s = self._clock.thread_cpu_s() - began_s
        snapshot = Snapshot(
            time_s=painter.now_s,
            wall_s=self._clock.wall_s() - (self._clock.now_s() - painter.now_s) / self._clock.speed,
            valid_for_s=PERIODS_VALID * max(self._period_s() / self._clock.speed, takes_s / ROUTINE_SHARE),
            autonomy=self._context.config.autonomy,
            problem=problem,
            notices=notices,
            differences=self.differences(),
            signals=signals,
            blind=(leaders.blind if leaders else {}) | painter.health.unreachable,
        )
        # Whoever reads the last one that was saved sees that it is old.
        with suppress(StoreError):
            self._journal.save_snapshot(snapshot)
        return snapshot, takes_s


class _Painter:
    def __init__(
        self, context: Context, health: Health, classes: ServiceClasses | None, ttfs_s: Mapping[str, float]
    ) -> None:
        self.health, self._classes, self._ttfs_s = health, classes, ttfs_s
        self._services, self.now_s = context.plant.services, context.scheduler.clock.now_s()

    def signals(self, states: Collection[ServiceState]) -> dict[str, Signal]:
        carrying = {state.name: self.health.carrying(state) for state in states}
        margins_db = self.health.margins_db(path for paths in carrying.values() for path in paths)
        signals = {one.name: self._signal(one, carrying[one.name], margins_db.get(one.name)) for one in states}
        if self._classes:
            healthy = {
                name: self.health.readings(carrying[name][0])
                for name in signals
                if name in self._services and not signals[name].alarms
            }
            for name, looks_like in self._classes.looks_like(healthy).items():
                signals[name].looks_like = looks_like
                signals[name].class_differs = differs(self._services[name], looks_like)
        return signals

    def _signal(self, service: ServiceState, paths: tuple[Lightpath, ...], margin_db: float | None) -> Signal:
        health = self.health
        alarms = [alarm for path in paths for alarm in health.alarms_on(path)]
        readings = [reading for path in paths for reading in health.readings(path)]
        state: State = "down" if (margin_db or 0) < 0 else self._state(paths, alarms, readings)
        ttf_s = min((self._ttfs_s.get(alarm.subject, math.inf) for alarm in alarms), default=math.inf)
        alarms += [alarm for path in paths for alarm, _ in health.vibrating_over(path)]
        names = {alarm.label for alarm in alarms}
        state = "alarmed" if alarms and state != "down" else state
        standby = next((path for path in service.lit if path not in paths), None) if service.standby else None
        if standby:
            names |= {f"{alarm.label} on the standby" for alarm in health.alarms_on(standby)}
            standby_state = self._state([standby], health.alarms_on(standby), health.readings(standby))
            state = "unprotected" if state == "healthy" and standby_state != "healthy" else state
        is_whole = len(readings) == 2 * len(paths) and not any(reading.loss_of_signal for reading in readings)
        times_s = [reading.measured_s for reading in readings]
        times_s += self._stale_since_s(paths)
        return Signal(
            state=state,
            margin_db=round(margin_db, 2) if is_whole and margin_db is not None else None,
            age_s=round(self.now_s - min(times_s), 1) if times_s else None,
            ttf_s=round(ttf_s, 1) if math.isfinite(ttf_s) and state != "stale" else None,
            alarms=sorted(names),
            route=paths[0].route if len(paths) == 1 and paths[0] is not service.working else None,
        )

    def _state(self, paths: Sequence[Lightpath], alarms: list[Alarm], readings: list[Reading]) -> State:
        if any(one.loss_of_signal or one.uncorrectable_blocks for one in readings):
            return "down"
        if alarms:
            return "down" if any(map(self.health.is_down, paths)) else "alarmed"
        if len(readings) < 2 * len(paths):
            return "stale" if self._stale_since_s(paths) else "unknown"
        return "healthy"

    def _stale_since_s(self, paths: Sequence[Lightpath]) -> list[float]:
        stale = self.health.stale
        return [stale[port.subject] for path in paths for port in path.ports if stale and port.subject in stale]
