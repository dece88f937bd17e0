"""What happened: `forelight incidents`, `outages` and `margins`."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, JsonOption, app
from forelight.cli.operate import UrlOption, control_of
from forelight.cli.output import plain, print_rows, print_timed_rows
from forelight.cli.targets import check_targets
from forelight.clock import clock_text
from forelight.errors import InputError

if TYPE_CHECKING:
    from forelight.history.entries import Incident


@app.command()
def incidents(
    name: Annotated[str | None, typer.Argument(help="The incident to show.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write its HTML report here.")] = None,
    close: Annotated[bool, typer.Option("--close", help="Close it without evidence of a repair.")] = False,
    count: Annotated[int, typer.Option(min=1, max=1000, help="How many ended incidents to list.")] = 20,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """List incidents, or show one's timeline."""
    if name is None and (report or close):
        raise InputError("name the incident; `forelight incidents` lists them")
    check_targets([report], [config])
    with control_of(config, url) as control:
        if name is None:
            found = control.incidents(count)
            print_rows((one.model_dump() if as_json else _listed(one) for one in found), as_json)
            if not (found or as_json):
                print("There has been no incident.")
            return
        if close:
            control.close_incident(name, getpass.getuser())
        story = control.incident(name)
    if report:
        from forelight.control.incident_report import incident_report

        incident_report(story).write(report)
    if as_json:
        print_rows([{**story, "incident": story["incident"].model_dump()}], as_json)
        return
    print_rows([_listed(story["incident"])], as_json)
    print(f"\n{plain(story['incident'].reason)}")
    print_timed_rows(story["timeline"], as_json, "Timeline")
    print_rows(story["tolls"], as_json, "Time down, and an estimate of it without Forelight")


@app.command()
def outages(
    service: Annotated[str | None, typer.Argument(help="Show only this service.")] = None,
    days: Annotated[float, typer.Option(min=0.0001, max=36_500, help="How far to look back.")] = 30,
    availability: Annotated[bool, typer.Option("--availability", help="Show only each service's totals.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show when each service was down, and its availability."""
    with control_of(config, url) as control:
        spells = [] if availability else control.outages(service, days)
        totals = control.availability(service, days) if availability or not as_json else []
    if as_json:
        print_rows([*spells, *totals], as_json)
        return
    print_rows(({"start": clock_text(row["start_s"]), **_without(row, "start_s")} for row in spells), as_json)
    shares = (
        {**row, "availability": None if (share := row["availability"]) is None else f"{share:.4%}"} for row in totals
    )
    print_rows(
        shares, as_json, f"Over the last {days:g} days. Time that nobody watched is unknown, and does not count."
    )


@app.command()
def margins(
    reset: Annotated[
        str | None, typer.Option(metavar="SERVICE", help="Accept this service's present levels as normal.")
    ] = None,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare each margin with that at commissioning."""
    with control_of(config, url) as control:
        if reset is not None:
            control.reset_margin(reset, getpass.getuser())
            print_rows([{"service": reset, "reset": True}], True) if as_json else print(
                plain(f"{reset} learns its margin anew over the next minute")
            )
            return
        rows = control.margins()
    dated = (
        {
            **_without(row, "commissioned_s"),
            "since": None if (at_s := row["commissioned_s"]) is None else clock_text(at_s),
        }
        for row in rows
    )
    print_rows(rows if as_json else dated, as_json)


def _listed(incident: "Incident") -> dict[str, Any]:
    return {
        "incident": incident.name,
        "opened": clock_text(incident.opened_s),
        **incident.model_dump(include={"state", "cause", "place"}),
        "services": incident.services if len(incident.services) <= 3 else len(incident.services),
        "moves": len(incident.moves),
    }


def _without(row: Any, key: str) -> dict[str, Any]:
    return {name: value for name, value in row.items() if name != key}
