"""The way to the database: transactions, the schema's revision, and errors in the user's words."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from pathlib import Path
from threading import RLock
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import SQLAlchemyError

from forelight.config.history import HistorySettings
from forelight.errors import HistoryError
from forelight.history import tables

RESERVE_BYTES = 100_000_000
"""Of the disk, left for the records of restorations."""
_LOCK = 0x464C4954
_POSTGRES = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "keepalives_idle": 10, "client_encoding": "utf8"}
_POSTGRES_LIMITS = "SET lock_timeout = '20s'; SET idle_in_transaction_session_timeout = '60s'"
"""A replica that freezes must not keep the others from writing."""


class Connections:
    def __init__(self, settings: HistorySettings, *, is_new: bool = False) -> None:
        """With `is_new`, the history's tables are made beside any others."""
        self._settings, self._is_new = settings, is_new
        self._lock = RLock()
        url, file = settings.url, settings.file
        self._engine = _postgres(url, settings.password_file) if url else _sqlite(file) if file else _in_memory()[0]
        self._is_open = False
        self._only: sql.Connection | None = None
        """A database in memory is one connection."""
        self._writing: ContextVar[sql.Connection | None] = ContextVar("writing", default=None)
        self.failures = 0
        self.dialect = self._engine.dialect.name
        self.place = settings.url.rpartition("@")[2].partition("?")[0] if settings.url else str(settings.file)

    @contextmanager
    def reading(self) -> Iterator[sql.Connection]:
        if connection := self._writing.get():
            yield connection
            return
        try:
            if not self._is_open:
                self._open()
            if self._only is None:
                with self._engine.connect() as connection:
                    yield connection
                return
            with self._lock:
                try:
                    yield self._only
                finally:
                    self._only.rollback()
        except (SQLAlchemyError, OSError) as error:
            self.failures += 1
            cause = " ".join(str(getattr(error, "orig", None) or error).split())
            raise HistoryError(f"the history {self.place} failed: {cause}") from None

    @contextmanager
    def writing(self, *, alone: bool = False, frees_space: bool = False) -> Iterator[sql.Connection]:
        """One transaction, which those begun inside it join. With `alone`, no other that asks for this overlaps it."""
        if connection := self._writing.get():
            yield connection
            return
        with self.reading() as connection:
            if (file := self._settings.file) and not frees_space and shutil.disk_usage(file).free < RESERVE_BYTES:
                raise HistoryError(
                    f"the history {self.place} leaves the last {RESERVE_BYTES // 10**6} MB of its disk free"
                )
            if alone:
                _begin_alone(connection)
            token = self._writing.set(connection)
            try:
                yield connection
            finally:
                self._writing.reset(token)
            connection.commit()

    def rows(self, statement: sql.Executable, **values: object) -> list[Any]:
        with self.reading() as connection:
            return list(connection.execute(statement, values).all())

    def put(self, table: sql.Table, rows: list[dict[str, Any]], *, replace: bool = True) -> None:
        """A row whose key is taken replaces the given columns, or else is left out."""
        if rows:
            with self.writing() as connection:
                connection.execute(_upsert(self.dialect, table, tuple(rows[0]) if replace else ()), rows)

    def delete(self, table: sql.Table, *conditions: sql.ColumnElement[bool]) -> None:
        with self.writing(frees_space=True) as connection:
            connection.execute(table.delete().where(*conditions))

    def close(self) -> None:
        with self._lock:
            if self._only:
                self._only.close()
            else:
                self._engine.dispose()

    def _open(self) -> None:
        with self._lock:
            if self._is_open:
                return
            if self._settings.url or self._settings.file:
                with self._engine.connect() as connection:
                    self._prepare(connection)
            else:
                self._only = self._engine.connect()
                self._only.connection.deserialize(_in_memory()[1])
            self._is_open = True

    def _prepare(self, connection: sql.Connection) -> None:
        if _revision(connection) == tables.REVISION:
            return
        _begin_alone(connection)
        if not (found := sql.inspect(connection).get_table_names()) or self._is_new:
            _create(connection)
        elif tables.alarms.name not in found:
            raise HistoryError(f"{self.place} is not a Forelight history")
        else:
            from forelight.history.migrations import upgrade

            upgrade(connection, self.place)
        connection.commit()


def _revision(connection: sql.Connection) -> str | None:
    return (
        connection.scalar(tables.version.select()) if sql.inspect(connection).has_table(tables.version.name) else None
    )


def _create(connection: sql.Connection) -> None:
    tables.metadata.create_all(connection, checkfirst=False)
    connection.execute(tables.version.insert().values(version_num=tables.REVISION))


def _begin_alone(connection: sql.Connection) -> None:
    is_sqlite = connection.dialect.name == "sqlite"
    connection.exec_driver_sql("BEGIN IMMEDIATE" if is_sqlite else f"SELECT pg_advisory_xact_lock({_LOCK})")


@cache
def _upsert(dialect: str, table: sql.Table, columns: tuple[str, ...]) -> Any:
    insert, keys = import_module(f"sqlalchemy.dialects.{dialect}").insert(table), table.primary_key.columns.keys()
    if changes := {name: insert.excluded[name] for name in columns if name not in keys}:
        return insert.on_conflict_do_update(index_elements=keys, set_=changes)
    return insert.on_conflict_do_nothing()


@cache
def _in_memory() -> tuple[sql.Engine, bytes]:
    """Studies make thousands. They share the compiled statements, and begin as copies of one empty database."""
    engine = sql.create_engine("sqlite://", poolclass=sql.NullPool, connect_args={"check_same_thread": False})
    with engine.connect() as connection:
        _create(connection)
        connection.commit()
        return engine, connection.connection.serialize()


def _sqlite(file: Path) -> sql.Engine:
    engine = sql.create_engine(sql.URL.create("sqlite", database=str(file)), connect_args={"timeout": 20})

    @sql.event.listens_for(engine, "connect")
    def tune(connection: sqlite3.Connection, _: object) -> None:
        # Large pages hold the rows of bins with little waste. A commit outlasts a kill without waiting for the disk.
        for pragma in ("page_size = 16384", "journal_mode = WAL", "synchronous = NORMAL"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgres(url: str, password_file: Path | None) -> sql.Engine:
    engine = sql.create_engine("postgresql+psycopg://", pool_pre_ping=True, hide_parameters=True)

    @sql.event.listens_for(engine, "do_connect")
    def connect(dialect: Any, *_: object) -> Any:
        password = {"password": password_file.read_text().strip()} if password_file else {}
        try:
            connection = dialect.loaded_dbapi.connect(url, **_POSTGRES, **password)
        except dialect.loaded_dbapi.ProgrammingError:  # Its message would repeat the URL, password and all.
            raise HistoryError("history.url is not a PostgreSQL URL") from None
        connection.execute(_POSTGRES_LIMITS)
        connection.commit()
        return connection

    return engine
