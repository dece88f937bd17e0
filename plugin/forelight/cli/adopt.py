"""`forelight adopt`: take over a service that someone else built, or give it back."""

import getpass
import sys
from typing import Annotated

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, JsonOption, app
from forelight.cli.operate import ServiceArgument, UrlOption, control_of
from forelight.cli.output import plain, print_rows
from forelight.errors import ForelightError


@app.command()
def adopt(
    service: ServiceArgument,
    release: Annotated[bool, typer.Option("--release", help="Give its paths back, as they are now.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Take over a service's path. Forelight may then remove it once traffic has left. It first shows every object."""
    with control_of(config, url) as control:
        shown = control.releasable(service) if release else control.adoptable(service)
        objects = [found.model_dump() for path in shown.values() for found in path]
        print_rows(objects, as_json)
        sys.stdout.flush()
        question = "Forelight will leave these alone." if release else "Forelight may delete these after a move."
        try:
            is_agreed = yes or typer.confirm(f"{question} Go ahead?", err=True)
        except typer.Abort:
            is_agreed = False
        if not is_agreed:
            raise ForelightError("nothing was changed; answer y, or give --yes")
        if release:
            control.release(service, getpass.getuser())
        else:
            control.adopt(service, shown, getpass.getuser())
    print(plain(f"{'Released' if release else 'Adopted'} {service}: {len(objects)} objects"), file=sys.stderr)
