"""`forelight replay`, and the options of every command that reads recorded telemetry."""

from typing import Annotated

import typer

from forelight.errors import InputError

ModeOption = Annotated[str | None, typer.Option("--mode", help="The transceiver mode: a name, or a YAML file.")]
LimitOption = Annotated[float | None, typer.Option("--limit-db", help="The OSNR at which a signal fails. Default: 15.")]


def column_map(pairs: list[str] | None) -> dict[str, str]:
    if malformed := [pair for pair in pairs or () if "=" not in pair]:
        raise InputError(f"--map takes COLUMN=HEADER, not {malformed[0]!r}")
    return dict(pair.split("=", 1) for pair in pairs or ())
