"""Carries what the loop has seen to the history, every few seconds. While that is away, it waits here."""

import math
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from forelight.errors import HistoryError
from forelight.events import Event, EventStream
from forelight.history import History
from forelight.history.entries import AlarmEntry, Incident, Measured, Spell
from forelight.scheduling import Urgency
from forelight.scheduling.owner import Owner

WRITE_EVERY_S = 4.0
GATHER_S = 0.5
"""The replies to one round of polls are written together."""
MAX_UNWRITTEN = 10_000
MAX_UNWRITTEN_READINGS = 500_000


@dataclass
class Unwritten:
    alarms: deque[tuple[AlarmEntry, Callable[[], None]]] = field(default_factory=lambda: deque(maxlen=MAX_UNWRITTEN))
    """Each with the call to make once it has its number."""
    events: deque[Event] = field(default_factory=lambda: deque(maxlen=MAX_UNWRITTEN))
    incidents: dict[str, tuple[Incident, bool]] = field(default_factory=dict)
    spells: dict[tuple[str, str, float], Spell] = field(default_factory=dict)
    memory: dict[tuple[str, str], str | None] = field(default_factory=dict)

    def extend(self, later: "Unwritten") -> None:
        self.alarms += later.alarms
        self.events += later.events
        self.incidents |= later.incidents
        self.spells |= later.spells
        self.memory |= later.memory


class HistoryWriter:
    def __init__(self, owner: Owner, events: EventStream, history: History) -> None:
        self.history, self.unwritten = history, Unwritten()
        self.gather: Callable[[], Awaitable[None]] | None = None
        """Awaited before each write, to add to `unwritten`."""
        self.is_scribe: Callable[[], bool] = lambda: True
        """Of the replicas that share a history, only one writes what all of them know."""
        self.on_change: Callable[[], None] = lambda: None
        self.problem: str | None = None
        self.lost_readings = 0
        self._owner, self._clock, self._events = owner, owner.clock, events
        self._measured: deque[Measured] = deque()
        self._readings = self._lost_before = 0
        self._written_s = self._away_since_s = -math.inf

    def measure(self, measured: Measured) -> None:
        if len(measured.subjects):
            self._measured.append(measured)
            self._readings += len(measured.subjects)
        while self._readings > MAX_UNWRITTEN_READINGS:
            lost = len(self._measured.popleft().subjects)
            self._readings, self.lost_readings = self._readings - lost, self.lost_readings + lost

    def write_soon(self) -> None:
        speed = self._clock.speed
        due_in_s = self._written_s + WRITE_EVERY_S * speed - self._clock.now_s()
        self._owner.run("history", self._write_all, max(due_in_s, GATHER_S * speed))

    def write_now(self) -> None:
        """For what a kill must not lose."""
        self.write_soon() if self.problem else self._owner.run("history", self._write_all)

    def note_problem(self, problem: str | None) -> None:
        now_s, before, self.problem = self._clock.now_s(), self.problem, problem
        if problem and not before:
            self._away_since_s, self._lost_before = now_s, self.lost_readings
            self._events.emit("history.away", now_s, "history", reason=problem)
        elif before and not problem:
            gap = {"away_s": round(now_s - self._away_since_s, 1), "lost": self.lost_readings - self._lost_before}
            self._events.emit("history.back", now_s, "history", **gap)
        if problem != before:
            self.on_change()

    async def _write_all(self) -> float | None:
        self._written_s = self._clock.now_s()
        try:
            if self.gather:
                await self.gather()
            await self._hand_over()
        except HistoryError as error:
            self.note_problem(str(error))
            return WRITE_EVERY_S * self._clock.speed
        self.note_problem(None)
        return None

    async def _hand_over(self) -> None:
        batch, self.unwritten, measured, self._measured = self.unwritten, Unwritten(), self._measured, deque()
        self._readings = 0
        try:
            numbers = await self._owner.call(Urgency.POLL, self._write, batch, measured)
        except HistoryError:
            batch.extend(self.unwritten)
            self.unwritten, self._measured, later, self._readings = batch, deque(), self._measured, 0
            for one in (*measured, *later):
                self.measure(one)
            raise
        for (entry, then), number in zip(batch.alarms, numbers, strict=True):
            entry.id = number
            then()

    def _write(self, batch: Unwritten, measured: deque[Measured]) -> list[int]:
        """On a worker."""
        history = self.history
        with history.connections.writing():
            numbers = [history.alarms.add(entry) for entry, _ in batch.alarms]
            history.measurements.add(measured)
            history.events.add(batch.events)
            history.spells.save(batch.spells.values())
            history.memory.save(batch.memory)
            for incident, is_followed in batch.incidents.values():
                history.incidents.save(incident, is_followed)
        return numbers
