"""The operator's day: looking at services, moving them, and stopping the loop from doing so."""

import getpass
import os
import sys
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, JsonOption, app
from forelight.cli.output import plain, print_rows
from forelight.errors import ForelightError

if TYPE_CHECKING:
    from forelight.control import Control

ServiceArgument = Annotated[str, typer.Argument(help="The service's name.")]
RestorationArgument = Annotated[str, typer.Argument(help="A restoration's name, or a service's for its latest.")]
WaitOption = Annotated[bool, typer.Option("--wait/--no-wait", help="Follow the move to its end.")]
OutageOption = Annotated[bool, typer.Option("--accept-outage", help="Swing a service that has one line port.")]
UrlOption = Annotated[
    str | None,
    typer.Option(envvar="FORELIGHT_URL", help="A running loop's API, in place of a config. Needs FORELIGHT_TOKEN."),
]

_FOLLOW_S = 0.1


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
    for problem in overview["blind_devices"].values():
        print(plain(f"blind: {problem}"))
    used = {key for row in rows for key, value in row.items() if value or value is False}
    print_rows(({key: value for key, value in row.items() if key in used} for row in rows), as_json)


@app.command()
def reroute(
    service: ServiceArgument,
    avoid: Annotated[list[str] | None, typer.Option(help="A span or link. Default: the whole present route.")] = None,
    accept_outage: OutageOption = False,
    wait: WaitOption = True,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move a service to another route, make-before-break."""
    with control_of(config, url) as control:
        _follow(
            control, control.reroute(service, getpass.getuser(), tuple(avoid or ()), accept_outage).name, wait, as_json
        )


@app.command()
def revert(
    service: ServiceArgument,
    accept_outage: OutageOption = False,
    wait: WaitOption = True,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move a service back to its home route. That is lit and verified first."""
    with control_of(config, url) as control:
        _follow(control, control.revert(service, getpass.getuser(), accept_outage).name, wait, as_json)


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


def _follow(control: "Control", name: str, wait: bool, as_json: bool) -> None:
    record, shown = control.restoration(name), ""
    while wait and not record.finished:
        line = f"{name}: {record.status.phase}" + (f" ({record.status.hold.reason})" if record.status.hold else "")
        if line != shown:
            print(plain(shown := line), file=sys.stderr)
        time.sleep(_FOLLOW_S)
        record = control.restoration(name)
        if not record.finished and not control.overview()["running"]:
            raise ForelightError(f"the loop has stopped; {name} goes on when it runs again")
    print_rows([record.summary()], as_json)
    if record.finished and record.status.phase != "completed":
        raise ForelightError(plain(f"{name} was {record.status.phase}: {record.status.reason}"))
