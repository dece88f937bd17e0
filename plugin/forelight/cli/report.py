"""`forelight report` and `forelight export`: what the restorations did."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, JsonOption, app
from forelight.cli.operate import RestorationArgument, UrlOption, control_of
from forelight.cli.output import print_rows, print_timed_rows
from forelight.errors import InputError

if TYPE_CHECKING:
    from forelight.restoration.record import Restoration

_BAR_CELLS = 30


@app.command()
def report(
    name: Annotated[str | None, typer.Argument(help="A restoration or a service. Default: the latest.")] = None,
    last: Annotated[
        int, typer.Option(min=1, max=1000, help="How many restorations the steps' percentiles cover.")
    ] = 1000,
    shadow: Annotated[bool, typer.Option("--shadow", help="Score the proposals made while only observing.")] = False,
    days: Annotated[float | None, typer.Option(min=0.001, help="How far back --shadow looks.")] = None,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show where a restoration's time went."""
    from forelight.restoration.latency import waterfall

    if (days and not shadow) or (name and shadow):
        raise InputError("--days goes with --shadow, and a name does not")
    with control_of(config, url) as control:
        if shadow:
            score = control.shadow(days)
            print_timed_rows(score["proposals"], as_json, "What it would have done, and what then happened")
            print_rows([score["totals"]], as_json, "In all")
            return
        latency = control.latency(last)
        shown = [control.restoration(chosen)] if (chosen := name or latency["latest"]) else []
    for record in shown:
        if as_json:
            print_rows([record.summary(), *waterfall(record)], as_json)
        else:
            print_waterfall(record)
    if latency["finished"]:
        print_rows(latency["steps"], as_json, f"Software and device time in {latency['finished']} restoration(s)")
    elif not (shown or as_json):
        print("No restoration has run yet.")


@app.command()
def export(name: RestorationArgument, config: ConfigOption = DEFAULT_CONFIG, url: UrlOption = None) -> None:
    """Print one move's whole record, as JSON."""
    from pydantic_core import to_json

    with control_of(config, url) as control:
        print(to_json(control.export(name), indent=2, inf_nan_mode="null").decode())


def print_waterfall(record: "Restoration") -> None:
    from forelight.restoration.latency import waterfall

    status = record.status
    rows: list[dict[str, Any]] = []
    cell_ms = max(status.wall_ms, 1e-9) / _BAR_CELLS
    for row in waterfall(record):
        is_mostly_waiting = row["wait_ms"] > row["duration_ms"] / 2
        bar = ("-" if is_mostly_waiting else "#") * max(round(row["duration_ms"] / cell_ms), 1)
        rows.append(
            {key: row[key] for key in ("step", "software_ms", "device_ms", "wait_ms", "budget_ms")}
            | ({"step": f"{row['step']} ({row['by']})"} if row["by"] else {})
            | {"budget": "OVER" if row["over_budget"] else "ok" if row["budget_ms"] else ""}
            | {"waterfall": " " * min(int(row["start_ms"] / cell_ms), _BAR_CELLS - 1) + bar}
        )
    totals = {key: sum(row[key] for row in rows) for key in ("software_ms", "device_ms", "wait_ms")}
    rows.append({"step": "total", **totals, "budget": "", "waterfall": f"{status.wall_ms:.1f} ms of wall time"})
    move = f"{status.old.route_text} to {status.new.route_text}, {status.method}" if status.old and status.new else None
    print_rows(rows, False, ": ".join(filter(None, (record.name, status.phase, move, status.reason))))
