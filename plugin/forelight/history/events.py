"""The events that are worth keeping, among them what operators did."""

import json
import math
from collections.abc import Collection, Iterable

import sqlalchemy as sql

from forelight.events import Event, to_json
from forelight.history.connections import Connections
from forelight.history.tables import events


class Events:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def add(self, happened: Iterable[Event]) -> None:
        """Of one name, subject and millisecond, the first is kept."""
        rows = [
            {"time_s": one["time"], "event": one["event"], "subject": one["subject"], "content": to_json(one)}
            for one in happened
        ]
        self._connections.put(events, rows, replace=False)

    def between(self, since_s: float = -math.inf, until_s: float = math.inf) -> list[Event]:
        """Oldest first."""
        wanted = sql.select(events.c.content).where(events.c.time_s.between(since_s, until_s))
        return [json.loads(content) for (content,) in self._connections.rows(wanted.order_by(events.c.time_s))]

    def latest(self, names: Collection[str], since_s: float, until_s: float, count: int) -> list[Event]:
        """Newest first."""
        wanted = sql.select(events.c.content).where(
            events.c.time_s.between(since_s, until_s), events.c.event.in_(names)
        )
        rows = self._connections.rows(wanted.order_by(events.c.time_s.desc(), events.c.subject).limit(count))
        return [json.loads(content) for (content,) in rows]

    def prune(self, before_s: float) -> None:
        self._connections.delete(events, events.c.time_s < before_s)
