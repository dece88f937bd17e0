"""Opening the store and the history that a config names."""

import fcntl
from contextlib import ExitStack, closing, suppress

from forelight.config import Config
from forelight.errors import HistoryError
from forelight.history import History
from forelight.restoration.store import Store
from forelight.stores.database import Database
from forelight.stores.journal import Journal
from forelight.stores.sqlite import lock


def open_store(config: Config, resources: ExitStack, database: Database | None = None) -> tuple[Store, Database]:
    """What it opens closes with `resources`. Unless given, the database is the config's."""
    database = database or resources.enter_context(closing(Database(config.database)))
    return resources.enter_context(closing(config.store.load("stores")(config, database))), database


def open_journal(config: Config, resources: ExitStack, database: Database, history: History | None = None) -> Journal:
    """Unless given, the history is the config's, or in memory if the database is."""
    history = history or resources.enter_context(closing(History.of(config) if database.path else History()))
    # While the history is away, the database keeps what it carries until the next time.
    with suppress(HistoryError):
        _hand_over(database, history)
    return Journal(database, history)


def _hand_over(database: Database, history: History) -> None:
    """Not while a loop runs on the database: one of format 1 still writes its alarms there."""
    if database.path and database.carries_history() and (held := lock(database.path, fcntl.LOCK_EX)):
        from forelight.history.copying import unpack
        from forelight.history.tables import metadata

        with held:
            if database.carries_history():
                unpack(database.path, history)
                database.drop_tables(metadata.tables)
