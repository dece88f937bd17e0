"""What the loop has learnt and must not lose in a restart, as JSON under a kind and a key."""

from collections.abc import Collection, Mapping

import sqlalchemy as sql

from forelight.history.connections import Connections
from forelight.history.tables import memory

_KEYS_AT_ONCE = 5000
_OF_KIND = sql.select(memory.c.key, memory.c.content).where(memory.c.kind == sql.bindparam("kind"))
_OF_KEYS = _OF_KIND.where(memory.c.key.in_(sql.bindparam("keys", expanding=True)))


class Memory:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def save(self, contents: Mapping[tuple[str, str], str | None]) -> None:
        """By kind and key. None forgets."""
        rows = [{"kind": kind, "key": key, "content": text} for (kind, key), text in sorted(contents.items()) if text]
        self._connections.put(memory, rows)
        for kind, key in (place for place, text in contents.items() if text is None):
            self._connections.delete(memory, memory.c.kind == kind, memory.c.key == key)

    def recall(self, kind: str, keys: Collection[str] | None = None) -> dict[str, str]:
        """By key: those given that are known, or else all."""
        if keys is None:
            return dict(self._connections.rows(_OF_KIND, kind=kind))
        listed = list(keys)
        parts = (listed[first : first + _KEYS_AT_ONCE] for first in range(0, len(listed), _KEYS_AT_ONCE))
        return dict(row for part in parts for row in self._connections.rows(_OF_KEYS, kind=kind, keys=part))
