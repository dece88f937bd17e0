"""What the loop saw, in SQLite or PostgreSQL. No restoration waits for it.

Nothing is imported or opened until a part is used, so commands that need no history start quickly. All calls do I/O,
are safe on any thread, and raise `HistoryError` while the database is away.
"""

import json
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Self

from forelight.config import Config
from forelight.config.history import HistorySettings

if TYPE_CHECKING:
    from forelight.history.alarms import Alarms
    from forelight.history.connections import Connections
    from forelight.history.events import Events
    from forelight.history.incidents import Incidents
    from forelight.history.measurements import Measurements
    from forelight.history.memory import Memory
    from forelight.history.spells import Spells


class History:
    def __init__(self, settings: HistorySettings | None = None) -> None:
        """Without a file or a URL, it lives in memory."""
        self.settings = settings or HistorySettings()
        self.is_shared = self.settings.url is not None
        """Other replicas read and write it too."""
        self.on_request: Callable[[], None] = lambda: None
        """A loop in this process sets it, to hear at once of what a person asks for."""

    @classmethod
    def of(cls, config: Config) -> Self:
        settings = config.history
        if settings.url or settings.file:
            return cls(settings)
        url = os.environ.get("FORELIGHT_HISTORY_URL")
        return cls(settings.model_copy(update={"url": url} if url else {"file": Path(f"{config.database}.history")}))

    @cached_property
    def connections(self) -> "Connections":
        from forelight.history.connections import Connections

        return Connections(self.settings)

    @cached_property
    def measurements(self) -> "Measurements":
        from forelight.history.measurements import Measurements

        return Measurements(self.connections)

    @cached_property
    def alarms(self) -> "Alarms":
        from forelight.history.alarms import Alarms

        return Alarms(self.connections)

    @cached_property
    def incidents(self) -> "Incidents":
        from forelight.history.incidents import Incidents

        return Incidents(self.connections)

    @cached_property
    def spells(self) -> "Spells":
        from forelight.history.spells import Spells

        return Spells(self.connections)

    @cached_property
    def events(self) -> "Events":
        from forelight.history.events import Events

        return Events(self.connections)

    @cached_property
    def memory(self) -> "Memory":
        from forelight.history.memory import Memory

        return Memory(self.connections)

    def request(self, key: str, by: str, time_s: float) -> None:
        """Tell the loops of something that a person wants. Each sees it within a few seconds."""
        self.memory.save({("request", key): json.dumps({"by": by, "time_s": time_s, "once": token_hex(4)})})
        self.on_request()

    def prune(self, now_s: float) -> None:
        before_s = now_s - self.settings.keep_days * 86_400
        self.measurements.prune(before_s, now_s - self.settings.full_hours * 3600)
        for part in (self.incidents, self.spells, self.events):
            part.prune(before_s)

    def close(self) -> None:
        if "connections" in vars(self):
            self.connections.close()
