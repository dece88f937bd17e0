"""When each service was watched, and when it was down. All other time is unknown."""

from collections.abc import Iterable

import sqlalchemy as sql

from forelight.history.connections import Connections
from forelight.history.entries import Spell
from forelight.history.tables import spells


class Spells:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def save(self, changed: Iterable[Spell]) -> None:
        self._connections.put(spells, [spell._asdict() for spell in changed])

    def lasting_past(self, since_s: float, ends: str | None = None) -> list[Spell]:
        """Oldest first. With an outage come the spells in which it was watched, however early they ended."""
        is_its = spells.c.kind.in_(["watched", "down"]) & (spells.c.ends == ends) if ends else sql.true()
        is_late = spells.c.end_s.is_(None) | (spells.c.end_s >= since_s)
        ((first_s,),) = self._connections.rows(
            sql.select(sql.func.min(spells.c.start_s)).where(is_its, is_late, spells.c.kind == "down")
        )
        if first_s is not None:
            is_late |= (spells.c.kind == "watched") & (spells.c.end_s >= first_s)
        wanted = spells.select().where(is_its, is_late).order_by(spells.c.start_s, spells.c.ends)
        return list(map(Spell._make, self._connections.rows(wanted)))

    def prune(self, before_s: float) -> None:
        self._connections.delete(spells, spells.c.end_s < before_s)
