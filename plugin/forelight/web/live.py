"""What the console shows of a running loop. Its cost does not grow with the number of consoles that are open."""

import secrets
import time
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache, partial
from threading import RLock
from typing import Any, TypeVar, cast

from pydantic import BaseModel
from pydantic_core import to_json

from forelight.alarms.signal import Evidence, SignalMonitor
from forelight.control import Control
from forelight.control.moves import choices
from forelight.control.service_rows import ServiceRow
from forelight.errors import InputError, StoreError
from forelight.events import Event
from forelight.history.entries import AlarmEntry
from forelight.loop.loop import Loop
from forelight.maintenance.places import known_spans
from forelight.restoration.record import Restoration, ServiceState
from forelight.restoration.window import Maintenance
from forelight.telemetry.reading import Reading
from forelight.web.feed import Feed

FRESH_S = 0.9
HISTORY_FRESH_S = 15.0
ROUTES_FRESH_S = 3.0
LISTED = 100
MONITOR_TIMEOUT_S = 5.0
_ROUTINE = ("restoration.step", "alarm.explained")

Value = TypeVar("Value")


class ReceiverView(BaseModel):
    standby: bool
    alarmed: bool
    evidence: Evidence
    reading: Reading | None


class LiveView:
    def __init__(self, loop: Loop, control: Control, feed: Feed) -> None:
        self._loop = loop
        self._control = control
        self._lock = RLock()
        self._kept: dict[Hashable, tuple[float, Any]] = {}
        self._events: deque[Event] = deque(maxlen=LISTED)
        self._feed = feed
        self._seen = 0
        self._epoch = secrets.token_hex(4)
        """Tells this process's versions of the inventory from an earlier one's."""
        self._spans_at = lru_cache(maxsize=1000)(lambda version, places: sorted(known_spans(loop.plant, places)))

    def forget(self) -> None:
        """An operator sees the effect of an action at once."""
        self._kept = {key: (0.0, value) for key, (_, value) in self._kept.copy().items()}

    def state_json(self) -> bytes:
        with self._lock:
            return self._cached("state", FRESH_S, lambda: to_json(self._state(), inf_nan_mode="null", fallback=str))

    def receivers(self, service: str) -> list[ReceiverView]:
        state = self._loop.records.view.services.get(service) or self._loop.receivers.states.get(service)
        if state is None:
            raise InputError(f"there is no service {service!r}")
        return self._cached(("receivers", service), FRESH_S, partial(self._receivers, state))

    def _state(self) -> dict[str, Any]:
        loop, control = self._loop, self._control
        events, self._seen, _ = self._feed.after(self._seen)
        self._events.extendleft(event for event in events if event["event"] not in _ROUTINE)
        if any(event["event"] == "alarm.explained" for event in events):
            self._kept["alarms"] = (0.0, self._kept.get("alarms", (0.0, []))[1])
        services, picture = self._stored("services", 0, control.services, []), loop.picture.latest
        drains = {name: state.drain for name, state in loop.records.view.services.items() if state.drain}
        return {
            "time_s": loop.clock.now_s(),
            "speed": loop.clock.speed,
            "autonomy": loop.config.autonomy,
            "leading": loop.records.leading,
            "inventory": f"{self._epoch}-{loop.plant.version}",
            "devices": len(loop.plant.devices),
            "blind_devices": loop.view.health.unreachable,
            "store_problem": loop.store_problem,
            "loop_problem": None if loop.store_problem else loop.problem,
            "playbook_problem": loop.playbook_file.problem,
            "notices": picture.notices if picture else [],
            "differences": picture.differences if picture else [],
            "pause": self._stored("pause", 0, control.store.pause, None),
            "services": services,
            "without_way_round": self._cached("ways round", ROUTES_FRESH_S, loop.without_way_round),
            "cut_spans": sorted(loop.view.health.cut_spans.values()),
            "drains": drains,
            "maintenances": self._maintenances(),
            "restorations": self._restorations(),
            "alarms": self._alarms(services),
            "incidents": loop.incidents(),
            "looking_repaired": loop.view.looking_repaired,
            "vibration": loop.vibration_levels(),
            "events": list(self._events),
        }

    def _alarms(self, services: list[ServiceRow]) -> list[dict[str, Any]]:
        """Newest first. Of those with one subject and kind, only the latest can still stand."""
        history = self._control.history
        entries = self._stored(
            "alarms", HISTORY_FRESH_S, partial(history.alarms.latest, limit=LISTED, with_evidence=False), []
        )
        latest = {(entry.alarm.subject, entry.alarm.kind): entry for entry in reversed(entries)}
        labels = {row["service"]: row["alarms"] for row in services if row["alarms"]}
        standing = {entry.id for entry in latest.values() if self._stands(entry, labels)}
        return [entry.summary() | {"standing": entry.id in standing} for entry in entries]

    def _stands(self, entry: AlarmEntry, labels: dict[str, list[str]]) -> bool:
        health, subject, kind = self._loop.view.health, entry.alarm.subject, entry.alarm.kind
        if kind == "ageing":
            return subject in self._stored(
                "ageing", FRESH_S, partial(self._control.history.memory.recall, "ageing"), {}
            )
        if kind == "vibration":
            return subject in health.vibrating
        if self._loop.records.leading:
            return subject in health.unheard or kind in health.alarms.get(subject, ())
        # A follower reads only its share of the receivers, and has the rest from the leader's picture.
        return any(kind in label.split() for service in entry.services for label in labels.get(service, ()))

    def _maintenances(self) -> list[dict[str, Any]]:
        """Those to come by their start, and then the latest that have finished."""

        def listed(work: Maintenance) -> dict[str, Any]:
            window = work.window
            return {
                "name": work.name,
                "places": window.places,
                "spans": self._spans_at(self._loop.plant.version, window.places),
                "start_s": window.start_s,
                "end_s": window.end_s,
                "phase": work.status.phase,
                "services_left": work.services_left,
                "finished": work.finished,
            }

        works = sorted(self._loop.planned_work.view, key=lambda work: work.window.start)
        finished = [work for work in reversed(works) if work.finished]
        return [listed(work) for work in (*(one for one in works if not one.finished), *finished[:LISTED])]

    def _restorations(self) -> list[dict[str, Any]]:
        """Newest first: all that are unfinished, and the latest others. A leader knows recent ones from memory."""
        records = self._loop.records
        is_leading = records.leading
        stored = self._stored(
            "restorations",
            HISTORY_FRESH_S if is_leading else 0,
            lambda: {record.name: _listed(record) for record in self._control.store.latest(LISTED)},
            {},
        )
        recent = records.view.recent if is_leading else self._stored("unfinished", 0, self._control.unfinished, [])
        rows = (stored | {record.name: _listed(record) for record in recent}).values()
        newest_first = sorted(rows, key=lambda row: -(row["created_s"] or self._loop.clock.now_s()))
        return [row for place, row in enumerate(newest_first) if place < LISTED or not row["finished"]]

    def _receivers(self, state: ServiceState) -> list[ReceiverView]:
        health = self._loop.view.health
        standby_of = {port.subject: path is not state.working for path in state.lit for port in path.ports}

        def look(monitor: SignalMonitor) -> list[Evidence]:
            found = []
            for subject in standby_of:
                with suppress(KeyError):  # The service has moved since.
                    found.append(monitor.evidence(subject))
            return found

        return [
            ReceiverView(
                standby=standby_of[evidence.subject],
                alarmed=evidence.subject in health.alarms,
                evidence=evidence,
                reading=health.latest.get(evidence.subject),
            )
            for evidence in self._loop.watch.ask(look).result(MONITOR_TIMEOUT_S)
        ]

    def _stored(self, key: str, fresh_s: float, read: Callable[[], object], nothing: object) -> Any:
        """While the store is away, the console keeps what it last knew."""
        try:
            return self._cached(key, fresh_s, read)
        except StoreError:
            return self._kept.get(key, (0.0, nothing))[1]

    def _cached(self, key: Hashable, fresh_s: float, make: Callable[[], Value]) -> Value:
        # A value that was begun before `forget` lands in the dictionary that it replaced.
        kept = self._kept
        if time.monotonic() >= kept.get(key, (0.0, None))[0]:
            value = make()
            kept[key] = (time.monotonic() + fresh_s, value)
        return cast(Value, kept[key][1])


def _listed(record: Restoration) -> dict[str, Any]:
    request, status = record.request, record.status
    return (
        record.summary()
        | choices(record)
        | {
            "goal": request.goal,
            "trigger": request.trigger,
            "finished": record.finished,
            "created_s": status.created_s,
            "switched_s": status.switched_s,
            "held_by": status.hold.by if status.hold else None,
            "old_route": status.old.route if status.old else None,
            "expected_margin_db": status.expected_margin_db,
        }
    )
