"""`forelight inject`: faults, repairs and other people's changes, for a running `forelight emulate`."""

from pathlib import Path
from typing import Annotated

import typer

from forelight.cli.app import JsonOption, app
from forelight.cli.output import print_rows
from forelight.errors import InputError


@app.command()
def inject(
    kind: Annotated[
        str,
        typer.Argument(
            help="A fault such as fibre-cut, a change (shut-down, put-in-service, cease, move, reboot), list or repair."
        ),
    ],
    settings: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KEY=VALUE]...",
            help="Scenario keys, such as place=A-B. Without number=N, repair mends every fault.",
        ),
    ] = None,
    folder: Annotated[Path, typer.Option("--dir", help="The emulator's folder.")] = Path(),
    as_json: JsonOption = False,
) -> None:
    """Put a fault or a change into an emulated network."""
    from forelight.emulator.hatch_client import send_order

    if bare := [setting for setting in settings or () if "=" not in setting]:
        raise InputError(f"write {bare[0]!r} as KEY=VALUE, such as place=A-B or service=svc-1")
    print_rows(send_order(folder, kind, dict(setting.split("=", 1) for setting in settings or ())), as_json)
