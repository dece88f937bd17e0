"""When each service was watched, and when it was down. All other time is unknown."""

from collections.abc import Iterable

from forelight.history.connections import Connections
from forelight.history.entries import Spell
from forelight.history.tables import spells


class Spells:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def save(self, changed: Iterable[Spell]) -> None:
        self._connections.put(spells, [spell._asdict() for spell in changed])

    def lasting_past(self, since_s: float) -> list[Spell]:
        """Oldest first."""
        wanted = spells.select().where(spells.c.end_s.is_(None) | (spells.c.end_s > since_s))
        return list(map(Spell._make, self._connections.rows(wanted.order_by(spells.c.start_s, spells.c.ends))))

    def prune(self, before_s: float) -> None:
        self._connections.delete(spells, spells.c.end_s < before_s)
