"""Alembic's scripts. Only a database of an earlier revision needs them."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection

from forelight.errors import HistoryError


def upgrade(connection: Connection, place: str) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError:
        raise HistoryError(f"the history {place} is from a later Forelight") from None
