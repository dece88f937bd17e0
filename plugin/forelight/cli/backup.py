"""`forelight backup`."""

from pathlib import Path
from typing import Annotated

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, app
from forelight.cli.targets import check_targets
from forelight.errors import HistoryError, InputError


@app.command()
def backup(
    target: Annotated[Path, typer.Argument(help="The file to write.")], config: ConfigOption = DEFAULT_CONFIG
) -> None:
    """Copy the database and the history into one file. The loop may be running."""
    from contextlib import ExitStack, closing

    from forelight.config import load_config
    from forelight.history.copying import pack
    from forelight.stores.database import Database
    from forelight.stores.opening import open_journal

    path = (settings := load_config(config)).database
    if not (path.exists() or settings.history.url):
        raise InputError(f"there is no database {path} yet")
    check_targets([target], [path])
    with ExitStack() as resources:
        database = resources.enter_context(closing(Database(path)))
        history = open_journal(settings, resources, database).history
        database.back_up(target)
        try:
            if not database.carries_history():
                pack(history, target)
        except HistoryError as error:
            raise HistoryError(f"{target} holds the records, but no history: {error}") from None
    print(f"copied {path} and its history to {target}")
