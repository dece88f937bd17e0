"""Incidents. The loop writes what is known of each, and either the loop or a person its end."""

import sqlalchemy as sql

from forelight.errors import InputError
from forelight.history.connections import Connections
from forelight.history.entries import Incident
from forelight.history.tables import incidents

_CLOSE = incidents.update().where(incidents.c.name == sql.bindparam("which"), incidents.c.closed_s.is_(None))


class Incidents:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def save(self, incident: Incident, is_followed: bool) -> None:
        """One that the loop still follows is recalled at its next start."""
        row = {"name": incident.name, "opened_s": incident.opened_s, "content": incident.model_dump_json()}
        self._connections.put(incidents, [row | {"is_followed": is_followed}])
        if incident.closed_s is not None:
            self.close(incident.name, incident.closed_s, incident.closed_by)

    def close(self, name: str, time_s: float, by: str | None) -> None:
        """The first end stays."""
        with self._connections.writing() as connection:
            connection.execute(_CLOSE, {"which": name, "closed_s": time_s, "closed_by": by})

    def followed(self) -> list[Incident]:
        """Oldest first."""
        return self._select(incidents.c.is_followed)

    def latest(self, count: int) -> list[Incident]:
        """All that have not ended, and the last `count` that have, oldest first."""
        ended = sql.select(incidents.c.name).where(incidents.c.closed_s.is_not(None))
        last = ended.order_by(incidents.c.opened_s.desc()).limit(count)
        return self._select(incidents.c.closed_s.is_(None) | incidents.c.name.in_(last))

    def named(self, name: str) -> Incident:
        for incident in self._select(incidents.c.name == name):
            return incident
        raise InputError(f"there is no incident {name!r}")

    def prune(self, before_s: float) -> None:
        self._connections.delete(incidents, incidents.c.closed_s < before_s)

    def _select(self, condition: sql.ColumnElement[bool]) -> list[Incident]:
        wanted = sql.select(incidents.c.content, incidents.c.closed_s, incidents.c.closed_by).where(condition)
        return [
            Incident.model_validate_json(content).model_copy(
                update={"closed_s": closed_s, "closed_by": by, "state": "closed"} if by else {}
            )
            for content, closed_s, by in self._connections.rows(wanted.order_by(incidents.c.opened_s, incidents.c.name))
        ]
