"""`forelight outlook`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, JsonOption, MapOption, app
from forelight.cli.operate import UrlOption, control_of
from forelight.cli.output import print_rows
from forelight.cli.replay import LimitOption, ModeOption, say
from forelight.errors import InputError

Row = dict[str, Any]


@app.command()
def outlook(
    files: Annotated[list[Path] | None, typer.Argument(help="Recorded telemetry. Default: the history.")] = None,
    spans: Annotated[bool, typer.Option("--spans", help="Show spans instead of lightpaths.")] = False,
    mode: ModeOption = None,
    limit_db: LimitOption = None,
    columns: MapOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Estimate how many days of margin each lightpath has left."""
    if files:
        if spans:
            raise InputError("--spans takes no file: only the history has the spans' losses")
        rows = _of_files(files, mode, limit_db, columns)
    else:
        if mode or limit_db is not None or columns:
            raise InputError("--mode, --limit-db and --map are for a file: the config has each service's mode")
        with control_of(config, url) as control:
            found = control.outlook()
        rows = found["spans"] if spans else found["lightpaths"]
        if all(row["state"] == "too-short" for row in rows):
            say("the history is too short for an outlook; `forelight import-history` adds past recordings")
    print_rows(rows if as_json else _for_people(rows), as_json)


def _of_files(paths: list[Path], mode: str | None, limit_db: float | None, columns: list[str] | None) -> list[Row]:
    from forelight.models.ageing.outlook import Outlook, worst_first
    from forelight.models.ageing.series import Series
    from forelight.models.ageing.trend import LEAST_DAYS
    from forelight.tables import parse_map
    from forelight.telemetry.files import RecordedFiles, choose_mode

    files = RecordedFiles(paths, choose_mode(mode, limit_db), parse_map(columns))
    series, names = Series.read(files)
    say(*files.notes)
    rows = Outlook.of(series.latest(names)).rows()
    if all(row["state"] == row["laser_state"] == "too-short" for row in rows):
        raise InputError(
            f"{files.name}: an outlook takes OSNR, BER, Q or laser current on at least {LEAST_DAYS} days of one "
            "lightpath. For the next minutes, use `forelight forecast`"
        )
    return worst_first(rows)


def _for_people(rows: list[Row]) -> list[Row]:
    """Without the columns that say nothing."""
    has_lasers = any(row.get("laser_state", "too-short") != "too-short" for row in rows)
    hidden = ("time", "steps", "receiver", "laser_state", "laser_days_low", "laser_days_high")
    return [
        {
            key: round(value) if value is not None and "days_" in key else value
            for key, value in row.items()
            if key not in hidden and (has_lasers or not key.startswith("laser_"))
        }
        for row in rows
    ]
