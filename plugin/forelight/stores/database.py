"""One SQLite file, shared by a running loop and the commands that talk to it."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

from pydantic import ValidationError

from forelight.errors import InputError, StoreError
from forelight.schema import Document, describe

FORMAT_VERSION = 2
APPLICATION_ID = 0x464C4954

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS restorations (
    name TEXT PRIMARY KEY, request TEXT NOT NULL, status TEXT NOT NULL, finished_s REAL
);
CREATE INDEX IF NOT EXISTS restorations_by_end ON restorations (finished_s);
CREATE TABLE IF NOT EXISTS services (name TEXT PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS windows (
    name TEXT PRIMARY KEY, request TEXT NOT NULL, status TEXT NOT NULL, finished_s REAL
);
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, content TEXT NOT NULL);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Database:
    def __init__(self, path: Path | None) -> None:
        """Without a path, it lives in memory."""
        self.path = path
        self._lock = RLock()
        try:
            self._connection = sqlite3.connect(path or ":memory:", isolation_level=None, check_same_thread=False)
            self._prepare()
        except sqlite3.Error as error:
            raise InputError(f"cannot open the database {path}: {error}") from None

    def rows(self, statement: str, *values: object) -> list[Any]:
        with self._guarded():
            return self._connection.execute(statement, values).fetchall()

    def write_many(self, statement: str, rows: Iterable[tuple[object, ...]]) -> None:
        with self.transaction():
            self._connection.executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """No other thread or process writes meanwhile."""
        with self._guarded(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    def decoded(self, model: type[Document], content: str, what: str) -> Document:
        """The JSON in a row. Skipping a damaged one would forget a pause, or a path that is lit."""
        try:
            return model.model_validate_json(content)
        except ValidationError as error:
            raise StoreError(f"{what} in the database {self.path} is damaged: {describe(error)}") from None

    def note(self, name: str) -> str | None:
        return next((content for (content,) in self.rows("SELECT content FROM notes WHERE name = ?", name)), None)

    def set_note(self, name: str, content: str | None) -> None:
        if content is None:
            self.rows("DELETE FROM notes WHERE name = ?", name)
        else:
            self.rows("INSERT OR REPLACE INTO notes VALUES (?, ?)", name, content)

    def back_up(self, target: Path) -> None:
        """A consistent copy, also while a loop is writing."""
        if target.exists():
            raise InputError(f"{target} exists already")
        self.rows("VACUUM INTO ?", str(target))

    def carries_history(self) -> bool:
        """A backup does, and so does a database of format 1."""
        return bool(self.rows("SELECT 1 FROM sqlite_schema WHERE name = 'alarms'"))

    def drop_tables(self, names: Iterable[str]) -> None:
        drops = "".join(f"DROP TABLE IF EXISTS {name};" for name in names)
        with self._guarded(), self._connection:
            self._connection.executescript(f"BEGIN; {drops} PRAGMA user_version = {FORMAT_VERSION}; COMMIT; VACUUM;")

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _prepare(self) -> None:
        execute = self._connection.execute
        application_id, version, tables = execute(
            "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application_id != APPLICATION_ID:
            raise InputError(f"{self.path} is not a Forelight database")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format {version}, from a later Forelight; this one reads {FORMAT_VERSION}"
            )
        execute("PRAGMA journal_mode = WAL")
        # What a device has been told must never be more than what the disk remembers.
        execute("PRAGMA synchronous = FULL")
        # A new file has no table, and one from an earlier release lacks the latest.
        if not execute("SELECT 1 FROM sqlite_schema WHERE name = 'windows'").fetchone():
            self._connection.executescript(_SCHEMA)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            raise StoreError(f"the database {self.path} failed: {error}") from None
