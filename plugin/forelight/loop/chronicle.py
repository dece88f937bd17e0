"""What the loop leaves in its journal. Evidence is taken at once, and explained off the critical path."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial

from forelight.alarms.alarm import Alarm
from forelight.alarms.signal import Evidence, SignalMonitor, explain
from forelight.diagnosis.service_classes import ServiceClasses, differs
from forelight.drivers.context import Context
from forelight.errors import StoreError
from forelight.network.lightpath import Lightpath
from forelight.restoration.health import Health
from forelight.restoration.run import MAX_YIELD_S
from forelight.stores.journal import AlarmEntry, Journal, Signal, Snapshot

EXPLAIN_AFTER_S = 0.5
MAX_UNWRITTEN = 10_000
SERVICES_PER_SNAPSHOT_S = 500
SERVICES_PER_SLICE = 200
SLICE_GAP_S = 0.1


class Chronicle:
    """`snapshot`, and `keep` for an alarm of the monitor's, must run on the monitor's thread."""

    def __init__(
        self,
        context: Context,
        health: Health,
        journal: Journal,
        monitor: SignalMonitor,
        is_traffic_lost: Callable[[], bool],
    ) -> None:
        self._scheduler = context.scheduler
        self._clock = context.scheduler.clock
        self._events = context.events
        self._health = health
        self._journal = journal
        self._monitor = monitor
        self._is_traffic_lost = is_traffic_lost
        self._unwritten: deque[tuple[Alarm, list[str], Callable[[], Evidence | None]]] = deque(maxlen=MAX_UNWRITTEN)
        self._plant = context.plant
        model = context.config.service_class_model
        self._classes = ServiceClasses(model) if model else None
        busy_s = len(context.plant.services) / SERVICES_PER_SNAPSHOT_S
        self.snapshot_period_s = max(context.config.poll_period_s, max(busy_s, 1.0) * self._clock.speed)

    def keep(self, alarm: Alarm, services: list[str], evidence: Evidence | None = None) -> None:
        is_given = evidence is not None or alarm.kind == "vibration"
        build_evidence = (lambda: evidence) if is_given else self._monitor.evidence_later(alarm.subject)
        self._unwritten.append((alarm, services, build_evidence))
        self._scheduler.run("journal", self._write_alarm, EXPLAIN_AFTER_S * self._clock.speed)

    def snapshot(self, working: Mapping[str, Lightpath]) -> None:
        """Only the forecasts are taken here, so that no alarm waits for a walk over all services."""
        ttfs_s = {subject: one.ttf_s for subject, one in self._monitor.outlooks(list(self._health.alarms)).items()}
        steps = self._write_snapshot(list(working.items()), ttfs_s)
        self._scheduler.run("journal snapshot", partial(next, steps, None))

    def _write_snapshot(self, working: list[tuple[str, Lightpath]], ttfs_s: Mapping[str, float]) -> Iterator[float]:
        """A slice at a time: a long walk would keep polls waiting for Python's one running thread."""
        signals: dict[str, Signal] = {}
        for first in range(0, len(working), SERVICES_PER_SLICE):
            if first:
                yield SLICE_GAP_S * self._clock.speed
            signals |= self._signals(dict(working[first : first + SERVICES_PER_SLICE]), ttfs_s)
        snapshot = Snapshot(time_s=self._clock.now_s(), signals=signals, blind=self._health.blind.copy())
        # The next one comes soon, and a store that fails is reported when a record has to be written.
        with suppress(StoreError):
            self._journal.save_snapshot(snapshot)

    def _signals(self, working: Mapping[str, Lightpath], ttfs_s: Mapping[str, float]) -> dict[str, Signal]:
        margins = self._health.margins_db(working.values())
        signals = {service: self._signal(path, margins.get(service), ttfs_s) for service, path in working.items()}
        if self._classes:
            healthy = {name: self._health.readings(working[name]) for name, one in signals.items() if not one.alarms}
            for name, looks_like in self._classes.looks_like(healthy).items():
                signals[name].looks_like = looks_like
                signals[name].class_differs = differs(self._plant.services[name], looks_like)
        return signals

    def _signal(self, path: Lightpath, margin_db: float | None, ttfs_s: Mapping[str, float]) -> Signal:
        alarms = self._health.alarms_on(path)
        ttf_s = min((ttfs_s.get(alarm.subject, math.inf) for alarm in alarms), default=math.inf)
        alarms += [alarm for alarm, _ in self._health.shaking_over(path)]
        return Signal(
            margin_db=margin_db and round(margin_db, 2),
            ttf_s=round(ttf_s, 1) if math.isfinite(ttf_s) else None,
            alarms=sorted({f"{alarm.stage} {alarm.kind}" for alarm in alarms}),
        )

    def _write_alarm(self) -> float | None:
        if not self._unwritten:
            return None
        alarm, services, build_evidence = self._unwritten[0]
        if self._clock.now_s() < alarm.time_s + MAX_YIELD_S and self._is_traffic_lost():
            return EXPLAIN_AFTER_S
        entry = AlarmEntry(alarm=alarm, services=services)
        if evidence := build_evidence():
            entry.evidence = evidence.model_dump(mode="json")
            entry.explanation = explain(evidence, self._monitor.model).model_dump(mode="json")
        else:
            entry.explanation = {"sentence": _shaking_sentence(alarm)}
        if detector := alarm.details.get("detector"):
            entry.explanation = {"sentence": f"{detector}: {alarm.details.get('reason', 'no reason given')}"}
        try:
            number = self._journal.add(entry)
        except StoreError:
            return self.snapshot_period_s
        self._unwritten.popleft()
        facts = {"alarm": number, "kind": alarm.kind, "stage": alarm.stage, **(entry.explanation or {})}
        self._events.emit("alarm.explained", self._clock.now_s(), alarm.subject, **facts)
        return 0 if self._unwritten else None


def _shaking_sentence(alarm: Alarm) -> str:
    details = alarm.details
    how = "again and again" if details.get("reason") == "repeated" else f"for {details.get('lasted_s', 0):.0f} s"
    size = f", by {details['swing_deg']:.0f} degrees" if "swing_deg" in details else ""
    pitch = f" at {details['frequency_hz']:.0f} Hz" if "frequency_hz" in details else ""
    return f"The polarisation has swung strongly {how}{size}{pitch}, as it does near digging."
