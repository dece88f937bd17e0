"""`forelight retire`: let go of a service that has left the config."""

import getpass
import sys
from typing import Annotated

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, JsonOption, app
from forelight.cli.operate import ServiceArgument, UrlOption, control_of, follow
from forelight.cli.output import print_rows
from forelight.errors import InputError


@app.command()
def retire(
    service: ServiceArgument,
    remove: Annotated[bool, typer.Option("--remove", help="Delete what Forelight made. Its traffic ends.")] = False,
    release: Annotated[bool, typer.Option("--release", help="Leave it lit.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Forget a service that has left the config. Without an option, it only shows what Forelight made."""
    if remove and release:
        raise InputError("give --remove or --release, not both")
    with control_of(config, url) as control:
        if remove or release:
            follow(control, [control.retire(service, getpass.getuser(), remove).name], True, as_json)
        else:
            print_rows([found.model_dump() for path in control.retirable(service).values() for found in path], as_json)
    if not release:
        begun = "`forelight status` names the service until all of it is gone."
        print(begun if remove else "Nothing was changed; give --remove or --release.", file=sys.stderr)
