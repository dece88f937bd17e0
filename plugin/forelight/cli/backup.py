"""`forelight backup`."""

from pathlib import Path
from typing import Annotated

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, app
from forelight.cli.targets import check_targets
from forelight.errors import InputError


@app.command()
def backup(
    target: Annotated[Path, typer.Argument(help="The file to write.")], config: ConfigOption = DEFAULT_CONFIG
) -> None:
    """Copy the database, also while the loop runs."""
    from contextlib import closing

    from forelight.config import load_config
    from forelight.stores.database import Database

    path = load_config(config).database
    if not path.exists():
        raise InputError(f"there is no database {path} yet")
    check_targets([target], [path])
    with closing(Database(path)) as database:
        database.back_up(target)
    print(f"copied {path} to {target}")
