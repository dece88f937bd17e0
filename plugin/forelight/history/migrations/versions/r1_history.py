"""From the alarms of a database of format 1, which is always SQLite, to a whole history."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    op.add_column("alarms", Column("evidence", Text))
    op.execute(
        "UPDATE alarms SET evidence = json_extract(entry, '$.evidence'), entry = json_remove(entry, '$.evidence') "
        "WHERE json_valid(entry)"
    )
    op.create_table(
        "series",
        Column("id", BigInteger, primary_key=True, autoincrement=False),
        *(Column(name, Text, nullable=False) for name in ("quantity", "subject")),
    )
    op.create_table(
        "blocks",
        Column("id", Integer, primary_key=True),
        Column("shard", Integer, nullable=False),
        Column("is_binned", Boolean, nullable=False),
        *(Column(name, Double, nullable=False) for name in ("first_s", "last_s")),
        Column("points", LargeBinary, nullable=False),
        Index("blocks_by_shard", "shard", "is_binned", "last_s"),
    )
    op.create_table(
        "weeks",
        Column("series", BigInteger, primary_key=True),
        Column("week", Integer, primary_key=True),
        *(Column(name, LargeBinary, nullable=False) for name in ("means", "spreads")),
        Index("weeks_by_week", "week"),
    )
    op.create_table(
        "memory",
        *(Column(name, Text, primary_key=True) for name in ("kind", "key")),
        Column("content", Text, nullable=False),
    )
    op.create_table(
        "incidents",
        Column("name", Text, primary_key=True),
        Column("opened_s", Double, nullable=False),
        Column("closed_s", Double),
        Column("closed_by", Text),
        Column("is_followed", Boolean, nullable=False),
        Column("content", Text, nullable=False),
        Index("incidents_by_time", "opened_s"),
    )
    op.create_table(
        "spells",
        *(Column(name, Text, primary_key=True) for name in ("kind", "ends")),
        Column("start_s", Double, primary_key=True),
        Column("end_s", Double),
        Column("service", Text, nullable=False),
        Column("incident", Text),
        Index("spells_by_end", "end_s"),
    )
    op.create_table(
        "events",
        Column("time_s", Double, primary_key=True),
        *(Column(name, Text, primary_key=True) for name in ("event", "subject")),
        Column("content", Text, nullable=False),
    )
