"""The embedded store. The loop that holds the lock file beside the database is the leader."""

import fcntl
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from forelight.config import Config
from forelight.errors import ForelightError, InputError
from forelight.restoration.record import Pause, Request, Restoration, ServiceState, Status
from forelight.restoration.window import Maintenance, Window, WindowStatus
from forelight.scheduling import Scheduler
from forelight.schema import Strict
from forelight.stores.database import Database

LOOK_FOR_CHANGES_S = 0.1
_LOCK_WAITS_S = (0, 0.03, 0.07, 0.2)
_AMEND = "UPDATE restorations SET request = json_patch(request, ?) WHERE name = ?"


def build(config: Config, database: Database) -> "SqliteStore":
    config.store.options(Strict)
    return SqliteStore(database)


class SqliteStore:
    members = writers = None

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock_file: IO[str] | None = None
        self._term: str | None = None
        self._windows: dict[tuple[str, ...], Maintenance] = {}
        self._on_change: Callable[[], None] = lambda: None

    def restorations(self, since_s: float = 0.0) -> list[Restoration]:
        return self._select("finished_s IS NULL OR finished_s >= ?", since_s)

    def latest(self, count: int) -> list[Restoration]:
        return self._select("rowid IN (SELECT rowid FROM restorations ORDER BY rowid DESC LIMIT ?)", count)

    def requests(self) -> dict[str, Request]:
        rows = self._database.rows("SELECT name, request FROM restorations WHERE finished_s IS NULL ORDER BY rowid")
        return {name: self._database.decoded(Request, request, f"restoration {name}") for name, request in rows}

    def restoration(self, name: str) -> Restoration | None:
        return next(iter(self._select("name = ?", name)), None)

    def create(self, restoration: Restoration) -> None:
        request, status = restoration.request.model_dump_json(), restoration.status.model_dump_json()
        self._database.rows("INSERT INTO restorations VALUES (?, ?, ?, NULL)", restoration.name, request, status)
        self._on_change()

    def amend(self, name: str, changes: dict[str, Any]) -> None:
        self._database.rows(_AMEND, json.dumps(changes), name)
        self._on_change()

    def revise(self, name: str, changes_to: Callable[[Restoration], dict[str, Any]]) -> Restoration:
        with self._database.transaction():
            if (record := self.restoration(name)) is None:
                raise InputError(f"there is no restoration {name!r}")
            self._database.rows(_AMEND, json.dumps(changes_to(record)), name)
            (revised,) = self._select("name = ?", name)
        self._on_change()
        return revised

    def save_status(self, restoration: Restoration) -> None:
        status = restoration.status
        statement = "UPDATE restorations SET status = ?, finished_s = ? WHERE name = ?"
        self._database.rows(statement, status.model_dump_json(), status.finished_s, restoration.name)

    def prune(self, before_s: float) -> None:
        self._database.rows("DELETE FROM restorations WHERE finished_s < ?", before_s)
        self._database.rows("DELETE FROM windows WHERE finished_s < ?", before_s)

    def windows(self) -> list[Maintenance]:
        rows = self._database.rows("SELECT name, request, status FROM windows ORDER BY rowid")
        self._windows = known = {row: self._windows.get(row) or self._decoded_window(*row) for row in rows}
        return list(known.values())

    def put_window(self, name: str, window: Window) -> None:
        statement = "INSERT INTO windows VALUES (?, ?, '{}', NULL) ON CONFLICT DO UPDATE SET request = excluded.request"
        self._database.rows(statement, name, window.model_dump_json())
        self._on_change()

    def save_window_status(self, work: Maintenance) -> None:
        statement = "UPDATE windows SET status = ?, finished_s = ? WHERE name = ?"
        self._database.rows(statement, work.status.model_dump_json(), work.status.finished_s, work.name)

    def services(self) -> dict[str, ServiceState]:
        rows = self._database.rows("SELECT name, state FROM services")
        return {name: self._database.decoded(ServiceState, state, f"service {name}") for name, state in rows}

    def save_services(self, *states: ServiceState) -> None:
        rows = [(state.name, state.model_dump_json()) for state in states]
        self._database.write_many("INSERT OR REPLACE INTO services VALUES (?, ?)", rows)

    def drop_service(self, name: str) -> None:
        self._database.rows("DELETE FROM services WHERE name = ?", name)

    def pause(self) -> Pause | None:
        note = self._database.note("pause")
        return self._database.decoded(Pause, note, "the pause") if note else None

    def set_pause(self, pause: Pause | None) -> None:
        self._database.set_note("pause", pause.model_dump_json() if pause else None)
        self._on_change()

    def serve(self, scheduler: Scheduler, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        if path := self._database.path:
            # `has_leader` takes the lock for an instant, in any process.
            for wait_s in _LOCK_WAITS_S:
                time.sleep(wait_s)
                if lock_file := lock(path, fcntl.LOCK_EX):
                    self._lock_file = lock_file
                    break
            else:
                raise ForelightError(f"another loop is already running on {path}")
            self._watch_other_processes(scheduler)
        self._term = "embedded"

    def term(self) -> str | None:
        return self._term

    def resign(self) -> None:
        """A file has one loop, so there is nobody to hand over to."""

    def problem(self) -> str | None:
        return None  # A file's failure shows only when it is used.

    def has_leader(self) -> bool:
        if self._term or self._database.path is None:
            return self._term is not None
        probe = lock(self._database.path, fcntl.LOCK_SH)
        if probe:
            probe.close()
        return probe is None

    def close(self) -> None:
        self._term = None
        if self._lock_file:
            self._lock_file.close()

    def _watch_other_processes(self, scheduler: Scheduler) -> None:
        seen: object = None

        def look() -> float:
            nonlocal seen
            # SQLite changes this number when another connection commits, and has no way to announce that.
            version = self._database.rows("PRAGMA data_version")
            if version != seen:
                seen = version
                self._on_change()
            return LOOK_FOR_CHANGES_S * scheduler.clock.speed

        scheduler.run("store changes", look)

    def _decoded_window(self, name: str, window: str, status: str) -> Maintenance:
        return Maintenance(
            name=name,
            window=self._database.decoded(Window, window, f"window {name}"),
            status=self._database.decoded(WindowStatus, status, f"window {name}"),
        )

    def _select(self, condition: str, value: object) -> list[Restoration]:
        statement = f"SELECT name, request, status FROM restorations WHERE {condition} ORDER BY rowid"
        return [
            Restoration(
                name=name,
                request=self._database.decoded(Request, request, f"restoration {name}"),
                status=self._database.decoded(Status, status, f"restoration {name}"),
            )
            for name, request, status in self._database.rows(statement, value)
        ]


def lock(database: Path, mode: int) -> IO[str] | None:
    """The system frees this lock when its process ends, however it ends."""
    file = Path(f"{database.resolve()}.lock").open("w")  # noqa: SIM115
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file
