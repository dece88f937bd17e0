"""A history can travel inside a database of records: in a backup, and as the alarms of a database of format 1."""

from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from forelight.config.history import HistorySettings
from forelight.history import History, tables
from forelight.history.connections import Connections

_ROWS_AT_ONCE = 500


def pack(history: History, database: Path) -> None:
    """Copy the history into a database that carries none."""
    with closing(Connections(HistorySettings(file=database), is_new=True)) as target:
        _copy(history.connections, target)


def unpack(database: Path, history: History) -> None:
    """Add what the database carries to the history. What that has already stays, so it can be repeated."""
    with closing(Connections(HistorySettings(file=database))) as source:
        _copy(source, history.connections)


def _copy(source: Connections, target: Connections) -> None:
    with source.reading() as reader, target.writing(alone=True) as writer:
        # One view of all tables, also while a loop writes.
        is_sqlite = source.dialect == "sqlite"
        reader.exec_driver_sql("BEGIN" if is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        if not is_sqlite:
            reader.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        for table in tables.metadata.sorted_tables:
            if table is not tables.version:
                found = reader.execute(
                    table.select().order_by(*table.primary_key).execution_options(yield_per=_ROWS_AT_ONCE)
                ).mappings()
                place = _Numbering(writer, table).place if table.autoincrement_column is not None else list
                for rows in found.partitions():
                    target.put(table, place([dict(row) for row in rows]), replace=False)
                if table.autoincrement_column is not None and target.dialect == "postgresql":
                    sequence = sql.func.pg_get_serial_sequence(table.name, "id")
                    writer.execute(sql.select(sql.func.setval(sequence, sql.func.max(table.c.id))))


class _Numbering:
    """A row keeps its number, unless the target has given that to another."""

    def __init__(self, writer: sql.Connection, table: sql.Table) -> None:
        self._marks = ["time_s", "entry"] if table is tables.alarms else ["first_s", "shard"]
        rows = writer.execute(sql.select(table.c.id, *(table.c[name] for name in self._marks))).all()
        self._known = {tuple(row[1:]) for row in rows}
        self._last = max((row[0] for row in rows), default=0)

    def place(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        new = [row for row in rows if tuple(row[name] for name in self._marks) not in self._known]
        for row in new:
            row["id"] = self._last = max(row["id"], self._last + 1)
        return new
