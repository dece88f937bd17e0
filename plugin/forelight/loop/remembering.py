"""The loop's memory: what goes to the history, and what comes back from it at a start or a change of leader."""

import json
import math
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from forelight.drivers.context import Context
from forelight.errors import HistoryError
from forelight.events import Event
from forelight.history.entries import Incident, Measured, Spell, ends_of, fibre
from forelight.loop.commissioning import Commissioning
from forelight.loop.detectors import ScoredBatch
from forelight.loop.history_writer import MAX_UNWRITTEN, WRITE_EVERY_S, HistoryWriter
from forelight.loop.incidents import CLOSED_KEPT, Incidents
from forelight.loop.outages import Outages
from forelight.loop.picture import Picture
from forelight.loop.watch import Watch
from forelight.restoration.health import Health
from forelight.restoration.records import Records
from forelight.scheduling import Urgency
from forelight.scheduling.owner import Owner, result_of
from forelight.stores.journal import Snapshot

START_WAITS_S = 2.0
"""For the history. After that the loop starts without it, and takes what it knew when it answers."""
LOSSES_EVERY_S = 10.0
BIN_EVERY_S = 750.0
BETWEEN_SHARDS_S = 2.0
_KEPT_EVENTS = (
    "alarm.cleared",
    "config.",
    "device.",
    "history.",
    "intervention.",
    "loop.",
    "maintenance.",
    "margin.",
    "network.",
    "operator.",
    "restoration.",
    "service.",
    "span.",
)
_TOO_MANY = ("restoration.step", "restoration.phase", "restoration.overrun", "loop.error", "loop.overloaded")


class _Recalled(NamedTuple):
    memory: dict[str, dict[str, str]]
    followed: list[Incident]
    latest: list[Incident]
    spells: list[Spell]


class Remembering:
    def __init__(
        self,
        context: Context,
        owner: Owner,
        records: Records,
        health: Health,
        watch: Watch,
        incidents: Incidents,
        picture: Picture,
        writer: HistoryWriter,
    ) -> None:
        self.on_change: Callable[[], None] = lambda: None
        """Called when there is something new to decide on, or to show."""
        self.commissioning = Commissioning(health)
        self.outages = Outages(
            context.plant,
            records,
            health,
            owner.clock,
            watch.path_of,
            incidents.name_of,
            watch.reading_lasts_s,
            context.config.poll_period_s,
        )
        self._context, self._owner, self._clock = context, owner, owner.clock
        self._records, self._health, self._watch, self._incidents = records, health, watch, incidents
        self._picture, self._writer, self._history = picture, writer, writer.history
        self._recall: Future[_Recalled] | None = None
        self._has_recalled = False
        self._events: deque[Event] = deque(maxlen=MAX_UNWRITTEN)
        self._requests: dict[str, str] = {}
        self._losses_s = -math.inf
        self._shards: list[int] = []
        writer.gather, writer.is_scribe = self._gather, self.is_scribe
        watch.on_scored = self._take
        incidents.on_change = self.outages.on_outage = writer.write_now

    def start(self) -> None:
        """Call it once the services are known, and before the first poll."""
        self._context.events.subscribe(self._note_event)
        self._context.resources.callback(self._context.events.unsubscribe, self._note_event)
        self._history.on_request = partial(self._owner.post, self._wake_requests)
        _ = self._history.connections  # Its imports are no part of the wait.
        self._recall = self._owner.start(None, self._read, list(self._health.watching))
        if wait([self._recall], START_WAITS_S).done and not self._recall.exception():
            self._apply(self._recall.result())
        self._writer.write_soon()
        self._owner.run("bins", self._bin, BIN_EVERY_S / 3)
        self._wake_requests()

    def is_scribe(self) -> bool:
        return self._records.leading or not self._history.is_shared

    def follow(self, service: str) -> None:
        self.outages.follow(service)
        if state := self._records.services.get(service):
            self.commissioning.follow(state)
            self._incidents.follow(state)

    def take_over(self) -> None:
        """Call it on taking the lead. An earlier leader may have written since this loop began."""
        if self._history.is_shared:
            self.outages.start_afresh()
            self._picture.leaders = None
            subjects = [] if self._has_recalled else list(self._health.watching)
            self._has_recalled, self._recall = False, self._owner.start(None, self._read, subjects)
            self._writer.write_now()

    def resume(self, subjects: Collection[str]) -> None:
        """Another replica has scored these until now."""

        async def fetch() -> None:
            with suppress(HistoryError):
                self._resume(await self._owner.call(None, lambda: self._history.memory.recall("trend", subjects)))

        if subjects:
            self._owner.run(("trends", min(subjects)), fetch)

    def _take(self, scores: ScoredBatch | None) -> None:
        if scores and (levels := scores.levels):
            self._writer.measure(Measured("margin_db", levels.subjects, levels.time_s, levels.margin_db))
            self._writer.measure(Measured("laser_current_ma", levels.subjects, levels.time_s, levels.laser_current_ma))
            self.commissioning.take(levels)
        if self.is_scribe():
            self.outages.review(scores.new_readings if scores else ())
        if scores and (scores.alarms or scores.carried):
            self._writer.write_now()
        elif scores and scores.new_readings:
            self._writer.write_soon()

    def _note_event(self, event: Event) -> None:
        """On any thread."""
        if event["event"].startswith(_KEPT_EVENTS) and event["event"] not in _TOO_MANY:
            self._events.append(event)

    async def _gather(self) -> None:
        """Nothing is written before all has been recalled, or a fresh start would replace what was known."""
        while not self._has_recalled:
            recall = self._recall = self._recall or self._owner.start(None, self._read, list(self._health.watching))
            try:
                recalled = await result_of(recall)
            except HistoryError:
                self._recall = None
                raise
            if recall is self._recall:
                self._apply(recalled)
        now_s, before = self._clock.now_s(), self._health.watching.copy()
        checkpoints = await result_of(self._watch.ask(lambda monitor: monitor.checkpoints(now_s)))
        unwritten, is_scribe = self._writer.unwritten, self._has_recalled and self.is_scribe()
        for subject, text in checkpoints.items():
            is_ours = not (self._history.is_shared and (pool := self._watch.pool)) or pool.is_scored(subject)
            if is_ours and (path := before.get(subject)) and path == self._health.watching.get(subject):
                unwritten.memory["trend", subject] = f"{text}\n{path}"
        events = [self._events.popleft() for _ in range(len(self._events))]
        if not is_scribe:
            return
        unwritten.events += events
        unwritten.incidents |= self._incidents.take_unsaved()
        unwritten.spells.update(self.outages.take_unsaved())
        unwritten.memory["loop", "seen"] = repr(now_s)
        if self._history.is_shared and (picture := self._picture.latest):
            unwritten.memory["picture", "leader"] = picture.model_dump_json(exclude_defaults=True)
        for kind, part in (("baseline", self._incidents.examiner), ("commissioned", self.commissioning)):
            unwritten.memory |= {(kind, key): text for key, text in part.take_unsaved().items()}
        if now_s >= self._losses_s + LOSSES_EVERY_S:
            self._losses_s, losses = now_s, self._incidents.examiner.line.lit_losses_db()
            subjects = [fibre(way.span, way.taker) for way in losses]
            self._writer.measure(Measured("span_loss_db", subjects, [now_s] * len(losses), list(losses.values())))

    def _read(self, subjects: Collection[str]) -> _Recalled:
        """On a worker."""
        history = self._history
        memory = {kind: history.memory.recall(kind) for kind in ("loop", "baseline", "commissioned", "request")}
        memory["trend"], spells = history.memory.recall("trend", subjects), history.spells.lasting_past(math.inf)
        return _Recalled(memory, history.incidents.followed(), history.incidents.latest(CLOSED_KEPT), spells)

    def _apply(self, recalled: _Recalled) -> None:
        self._has_recalled, self._recall, memory = True, None, recalled.memory
        self._requests = memory["request"]
        self._resume(memory["trend"])
        self._incidents.examiner.recall(memory["baseline"])
        self.commissioning.recall(memory["commissioned"])
        self._incidents.recall(recalled.followed, recalled.latest)
        if self.is_scribe():
            self.outages.recall(recalled.spells, float(memory["loop"].get("seen", 0)))
        self.on_change()

    def _resume(self, trends: dict[str, str]) -> None:
        """What was learnt of another lightpath at the same receiver does not count."""
        saved = ((subject, *text.split("\n")) for subject, text in trends.items())
        self._watch.resume(
            {subject: text for subject, text, path in saved if path == self._health.watching.get(subject)}
        )

    def _wake_requests(self) -> None:
        self._owner.run("requests", self._take_requests)

    async def _take_requests(self) -> float | None:
        """What people have asked for through the history, perhaps from another process."""
        history = self._history
        with suppress(HistoryError):
            if self._has_recalled:
                requests = await self._owner.call(Urgency.POLL, lambda: history.memory.recall("request"))
                new = {key for key, text in requests.items() if text != self._requests.get(key)}
                if "close" in new or not self.is_scribe():
                    latest = await self._owner.call(Urgency.POLL, lambda: history.incidents.latest(CLOSED_KEPT))
                    if self.is_scribe():
                        self._incidents.note_closed(latest)
                    else:  # So that it opens none again when it takes the lead.
                        self._incidents.recall([one for one in latest if one.closed_s is None], latest)
                    self.on_change()
                if not self.is_scribe():
                    self._picture.leaders = await self._owner.call(Urgency.POLL, self._read_picture)
                for name, service in self._context.plant.services.items() if new else ():
                    if (key := f"reset {ends_of(service)}") in new:
                        self._reset(name, json.loads(requests[key])["by"])
                self._requests = requests
        return WRITE_EVERY_S * self._clock.speed if history.is_shared or history.settings.file else None

    def _read_picture(self) -> Snapshot | None:
        """On a worker. It holds for longer by the time that it takes to come here."""
        if not (text := self._history.memory.recall("picture").get("leader")):
            return None
        picture = Snapshot.model_validate_json(text)
        return picture.model_copy(update={"valid_for_s": picture.valid_for_s + 2 * WRITE_EVERY_S})

    def _reset(self, service: str, by: str) -> None:
        state = self._records.services[service]
        self._health.start_afresh(state.working)
        self._watch.follow(state, "its margin was reset")
        self._incidents.examiner.forget(state.working)
        self.commissioning.reset(state.working)
        self._context.events.emit("margin.reset", self._clock.now_s(), service, by=by)
        self.on_change()

    async def _bin(self) -> float:
        """One shard at a time, so that a large network's polls are not held up."""
        if not self.is_scribe():
            return BIN_EVERY_S / 3
        try:
            self._shards = await self._owner.call(Urgency.POLL, self._bin_next, self._shards, self._clock.now_s())
        except HistoryError as error:
            self._shards = []
            self._writer.note_problem(str(error))
        return BETWEEN_SHARDS_S if self._shards else BIN_EVERY_S

    def _bin_next(self, shards: list[int], now_s: float) -> list[int]:
        """On a worker. Returns those that are left."""
        history = self._history
        if not shards:
            history.prune(now_s)
            history.alarms.prune(now_s - self._context.config.restoration.retention_days * 86_400)
        shards = shards or history.measurements.unbinned_shards()
        history.measurements.bin_blocks(shards[:1])
        return shards[1:]
