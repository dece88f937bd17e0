"""The operator's day: looking at services, moving them, and stopping the loop from doing so."""

import getpass
import os
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, JsonOption, app
from forelight.cli.output import plain, print_rows
from forelight.errors import ForelightError, InputError

if TYPE_CHECKING:
    from forelight.control import Control
    from forelight.control.maintenance import Selected
    from forelight.restoration.record import Restoration

ServiceArgument = Annotated[str, typer.Argument(help="The service's name.")]
ServicesArgument = Annotated[list[str] | None, typer.Argument(metavar="[SERVICE]...", help="The services' names.")]
AllOption = Annotated[bool, typer.Option("--all", help="Every service to which it applies.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
RestorationArgument = Annotated[str, typer.Argument(help="A restoration's name, or a service's for its latest.")]
WaitOption = Annotated[bool, typer.Option("--wait/--no-wait", help="Follow the move to its end.")]
OutageOption = Annotated[bool, typer.Option("--accept-outage", help="Swing a service that has one line port.")]
UrlOption = Annotated[
    str | None,
    typer.Option(envvar="FORELIGHT_URL", help="A running loop's API, in place of a config. Needs FORELIGHT_TOKEN."),
]

_FOLLOW_S = 0.1
_DIFFERENCES_SHOWN = 10


def control_of(config: Path, url: str | None = None) -> AbstractContextManager["Control"]:
    if url:
        from forelight.web.remote import remote_control

        return remote_control(url, os.environ.get("FORELIGHT_TOKEN", ""))
    from forelight.config import load_config
    from forelight.control import open_control

    return open_control(load_config(config))


@app.command()
def status(config: ConfigOption = DEFAULT_CONFIG, url: UrlOption = None, as_json: JsonOption = False) -> None:
    """Show each service's route, signal and move."""
    with control_of(config, url) as control:
        overview, rows = control.overview(), control.services()
    if as_json:
        print_rows([*rows, overview], as_json)
        return
    pause = ": ".join(filter(None, (overview["paused_by"], overview["pause_reason"])))
    paused = f", paused by {pause}" if pause else ""
    print(plain(f"loop {'running' if overview['running'] else 'not running'}, autonomy {overview['autonomy']}{paused}"))
    if overview["problem"]:
        print(plain(f"the loop is in trouble: {overview['problem']}"))
    for notice in overview["notices"]:
        print(plain(notice))
    for one in overview["differences"][:_DIFFERENCES_SHOWN]:
        print(plain(f"{one['kind']} {one['subject']}: {one['detail']}"))
    if overview["differences"]:
        print(f"differences between the network and the config: {len(overview['differences'])}; see `forelight sync`")
    for problem in overview["blind_devices"].values():
        print(plain(f"blind: {problem}"))
    used = {key for row in rows for key, value in row.items() if value or value is False}
    print_rows(({key: value for key, value in row.items() if key in used} for row in rows), as_json)


@app.command()
def reroute(
    services: ServicesArgument = None,
    link: Annotated[str | None, typer.Option(help="All that run over this link, span, site or risk group.")] = None,
    every: AllOption = False,
    avoid: Annotated[
        list[str] | None, typer.Option(help="A span or link. Default: --link, or else the whole present route.")
    ] = None,
    accept_outage: OutageOption = False,
    wait: WaitOption = True,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move services to another route, make-before-break."""
    with control_of(config, url) as control:
        names, spans = chosen(control, services, link, every, lambda row: row["runs_there"])
        avoided = (*spans, *(avoid or ()))
        moves = [control.reroute(name, getpass.getuser(), avoided, accept_outage).name for name in names]
        follow(control, moves, wait, as_json)


@app.command()
def revert(
    services: ServicesArgument = None,
    link: Annotated[str | None, typer.Option(help="All that are away from a home route over this place.")] = None,
    every: AllOption = False,
    accept_outage: OutageOption = False,
    wait: WaitOption = True,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move services back to their home routes. Each is lit and verified first."""
    with control_of(config, url) as control:
        names, _ = chosen(control, services, link, every, lambda row: row["home_is_there"] and not row["at_home"])
        follow(control, [control.revert(name, getpass.getuser(), accept_outage).name for name in names], wait, as_json)


@app.command()
def approve(name: RestorationArgument, config: ConfigOption = DEFAULT_CONFIG, url: UrlOption = None) -> None:
    """Let a proposed restoration go ahead."""
    with control_of(config, url) as control:
        print(f"approved {control.approve(name, getpass.getuser()).name}")


@app.command()
def reject(name: RestorationArgument, config: ConfigOption = DEFAULT_CONFIG, url: UrlOption = None) -> None:
    """Turn down a proposal, or roll back a move in flight."""
    with control_of(config, url) as control:
        print(f"cancelling {control.cancel(name, getpass.getuser()).name}")


@app.command()
def pause(
    reason: Annotated[str, typer.Option(help="Shown to other operators.")] = "",
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
) -> None:
    """Stop all writes to devices until `resume`. It survives restarts."""
    with control_of(config, url) as control:
        control.pause(getpass.getuser(), plain(reason))
    print("paused")


@app.command()
def resume(config: ConfigOption = DEFAULT_CONFIG, url: UrlOption = None) -> None:
    """End a pause."""
    with control_of(config, url) as control:
        control.resume()
    print("resumed")


def chosen(
    control: "Control", services: list[str] | None, link: str | None, every: bool, suits: Callable[["Selected"], bool]
) -> tuple[list[str], list[str]]:
    """The services that a command means, the most important first, and the spans of `link`."""
    if sum(map(bool, (services, link, every))) != 1:
        raise InputError("give the names of services, or --link, or --all")
    if services and len(services) == 1:
        return services, []
    from forelight.schema import canonical

    selection = control.services_at(link)
    rows = {canonical(row["service"]): row for row in selection["services"]}
    for name in services or ():
        if canonical(name) not in rows:
            raise InputError(f"there is no service {name!r}")
    named = set(map(canonical, services or ()))
    if not (names := [row["service"] for key, row in rows.items() if (key in named if named else suits(row))]):
        print("There is no service to which that applies.", file=sys.stderr)
    return names, selection["spans"]


def require_consent(question: str, yes: bool) -> None:
    sys.stdout.flush()
    try:
        is_agreed = yes or typer.confirm(f"{question} Go ahead?", err=True)
    except typer.Abort:
        is_agreed = False
    if not is_agreed:
        raise ForelightError("nothing was changed; answer y, or give --yes")


def follow(control: "Control", names: list[str], wait: bool, as_json: bool) -> None:
    records = [_followed(control, name) if wait else control.restoration(name) for name in names]
    print_rows([record.summary() for record in records], as_json)
    if failed := [record for record in records if record.finished and record.status.phase != "completed"]:
        raise ForelightError(
            "\n".join(plain(f"{one.name} was {one.status.phase}: {one.status.reason}") for one in failed)
        )


def _followed(control: "Control", name: str) -> "Restoration":
    record, shown = control.restoration(name), ""
    while not record.finished:
        line = f"{name}: {record.status.phase}" + (f" ({record.status.hold.reason})" if record.status.hold else "")
        if line != shown:
            print(plain(shown := line), file=sys.stderr)
        time.sleep(_FOLLOW_S)
        record = control.restoration(name)
        if not record.finished and not control.overview()["running"]:
            raise ForelightError(f"the loop has stopped; {name} goes on when it runs again")
    return record
