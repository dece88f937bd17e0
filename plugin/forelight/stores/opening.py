"""Opening the store that a config names."""

from contextlib import ExitStack, closing

from forelight.config import Config
from forelight.restoration.store import Store
from forelight.stores.database import Database


def open_store(config: Config, resources: ExitStack, database: Database | None = None) -> tuple[Store, Database]:
    """What it opens closes with `resources`. Unless given, the database is the config's."""
    database = database or resources.enter_context(closing(Database(config.database)))
    return resources.enter_context(closing(config.store.load("stores")(config, database))), database
