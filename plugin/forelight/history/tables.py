"""The tables as they are today. A change here needs a revision in `migrations/versions`, and `REVISION` set to it."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, String, Table, Text

REVISION = "1"

metadata = MetaData()
_Serial = BigInteger().with_variant(Integer, "sqlite")

version = Table("alembic_version", metadata, Column("version_num", String(32), primary_key=True))
alarms = Table(
    "alarms",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("time_s", Double, nullable=False),
    Column("services", Text, nullable=False),
    Column("entry", Text, nullable=False),
    Column("verdict", Text),
    Column("evidence", Text),
    Index("alarms_by_time", "time_s"),
    sqlite_autoincrement=True,
)
series = Table(
    "series",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("quantity", Text, nullable=False),
    Column("subject", Text, nullable=False),
)
blocks = Table(
    "blocks",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("shard", Integer, nullable=False),
    Column("is_binned", Boolean, nullable=False),
    Column("first_s", Double, nullable=False),
    Column("last_s", Double, nullable=False),
    Column("points", LargeBinary, nullable=False),
    Index("blocks_by_shard", "shard", "is_binned", "last_s"),
)
weeks = Table(
    "weeks",
    metadata,
    Column("series", BigInteger, primary_key=True),
    Column("week", Integer, primary_key=True),
    Column("means", LargeBinary, nullable=False),
    Column("spreads", LargeBinary, nullable=False),
    Index("weeks_by_week", "week"),
)
memory = Table(
    "memory",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("content", Text, nullable=False),
)
incidents = Table(
    "incidents",
    metadata,
    Column("name", Text, primary_key=True),
    Column("opened_s", Double, nullable=False),
    Column("closed_s", Double),
    Column("closed_by", Text),
    Column("is_followed", Boolean, nullable=False),
    Column("content", Text, nullable=False),
    Index("incidents_by_time", "opened_s"),
)
spells = Table(
    "spells",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("ends", Text, primary_key=True),
    Column("start_s", Double, primary_key=True),
    Column("end_s", Double),
    Column("service", Text, nullable=False),
    Column("incident", Text),
    Index("spells_by_end", "end_s"),
)
events = Table(
    "events",
    metadata,
    Column("time_s", Double, primary_key=True),
    Column("event", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("content", Text, nullable=False),
)
