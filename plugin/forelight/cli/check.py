"""`forelight check`: is the config right, and is every service ready to move?"""

import sys
from typing import Annotated

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, JsonOption, app
from forelight.cli.output import plain, print_notes, print_rows
from forelight.errors import ForelightError, InputError


@app.command()
def check(
    offline: Annotated[bool, typer.Option("--offline", help="Contact no device.")] = False,
    repair: Annotated[
        bool, typer.Option("--repair", help="Remove Forelight's leftover objects, and rebuild its damaged paths.")
    ] = False,
    watch_s: Annotated[
        float, typer.Option("--watch", min=0, max=3600, help="The most seconds to wait for readings to refresh.")
    ] = 20,
    config: ConfigOption = DEFAULT_CONFIG,
    as_json: JsonOption = False,
) -> None:
    """Check the config, and whether each service can move."""
    from forelight.config import load_config
    from forelight.onboarding import check as checking
    from forelight.onboarding.attachment import attach

    if offline and repair:
        raise InputError("--repair needs the devices, so it does not go with --offline")
    with attach(load_config(config)) as attached:
        for outcome in checking.repair(attached) if repair else ():
            print(plain(outcome), file=sys.stderr)
        report = checking.check(attached, offline=offline, watch_s=watch_s)
    services = [row._asdict() for row in report.services]
    for column in ("looks_like", "class_differs") if not any(row["looks_like"] for row in services) else ():
        for row in services:
            del row[column]
    missing = [
        {"service": row["service"], "missing": one} for row in services if not as_json for one in row.pop("missing")
    ]
    tables = {
        "Devices": [row._asdict() for row in report.devices],
        "Services": services,
        "In the way of a move without a hit": missing,
        "Not in the config": [{"device": name, "missing": what} for name, what in report.missing],
        "Problems": [finding._asdict() for finding in report.findings],
    }
    for title, rows in tables.items():
        print_rows(rows, as_json, title)
    print_notes(report.notes, as_json)
    if not report.is_well:
        raise ForelightError(f"problems: {len(report.findings)}; services that are not ready: {len(report.unready)}")
    print("Nothing is wrong" + " in the files" * offline, file=sys.stderr)
