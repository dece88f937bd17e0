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
    from forelight.control.moves import Preview
    from forelight.restoration.record import Restoration

ServiceArgument = Annotated[str, typer.Argument(help="The service's name.")]
ServicesArgument = Annotated[list[str] | None, typer.Argument(metavar="[SERVICE]...", help="The services' names.")]
AllOption = Annotated[bool, typer.Option("--all", help="Choose all eligible services.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
RestorationArgument = Annotated[str, typer.Argument(help="A restoration, or a service to mean its latest.")]
WaitOption = Annotated[bool, typer.Option("--wait/--no-wait", help="Wait until the move ends.")]
OutageOption = Annotated[bool, typer.Option("--accept-outage", help="Move a service even if that loses traffic.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Only show the new routes and margins.")]
UrlOption = Annotated[
    str | None,
    typer.Option(envvar="FORELIGHT_URL", help="Use a running loop's API instead of a config. Needs FORELIGHT_TOKEN."),
]

_FOLLOW_S = 0.1
_HEARD_WITHIN_S = 3.0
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
    """Show each service's state, route and margin."""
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
    print_rows(({key: value for key, value in row.items() if key in used and key != "remedy"} for row in rows), as_json)
    held: dict[str, list[str]] = {}
    for row in rows:
        if row["remedy"]:
            held.setdefault(row["remedy"], []).append(row["service"])
    for remedy, names in held.items():
        print(plain(f"{', '.join(names)}: {remedy}"))


@app.command()
def reroute(
    services: ServicesArgument = None,
    link: Annotated[
        str | None, typer.Option(help="Choose all services on this link, span, site or risk group.")
    ] = None,
    every: AllOption = False,
    avoid: Annotated[
        list[str] | None, typer.Option(help="A span or link to avoid. Default: --link, or else the present route.")
    ] = None,
    accept_outage: OutageOption = False,
    dry_run: DryRunOption = False,
    wait: WaitOption = True,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move services to another route, make-before-break."""
    with control_of(config, url) as control:
        names, spans = chosen(control, services, link, every, lambda row: row["runs_there"])
        avoided = (*spans, *(avoid or ()))
        if dry_run:
            _print_plans([control.plan_move(name, False, avoided, accept_outage) for name in names], as_json)
            return
        moves = [control.reroute(name, getpass.getuser(), avoided, accept_outage).name for name in names]
        follow(control, moves, wait, as_json)


@app.command()
def revert(
    services: ServicesArgument = None,
    link: Annotated[str | None, typer.Option(help="Choose all services whose home route crosses this place.")] = None,
    every: AllOption = False,
    accept_outage: OutageOption = False,
    dry_run: DryRunOption = False,
    wait: WaitOption = True,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move services back to their home routes. Each is lit and verified first."""
    with control_of(config, url) as control:
        names, _ = chosen(control, services, link, every, lambda row: row["home_is_there"] and not row["at_home"])
        if dry_run:
            _print_plans([control.plan_move(name, True, (), accept_outage) for name in names], as_json)
            return
        follow(control, [control.revert(name, getpass.getuser(), accept_outage).name for name in names], wait, as_json)


@app.command()
def approve(name: RestorationArgument, config: ConfigOption = DEFAULT_CONFIG, url: UrlOption = None) -> None:
    """Let a proposed restoration go ahead."""
    with control_of(config, url) as control:
        record = control.approve(name, getpass.getuser())
    print(f"approved {record.name}")
    if record.status.hold and record.status.hold.by not in ("approval", "no-room"):
        print(plain(f"it is still held: {record.status.hold.reason}"), file=sys.stderr)


@app.command()
def reject(
    name: RestorationArgument,
    overrule: Annotated[bool, typer.Option("--overrule", help="Reject it even if someone has approved it.")] = False,
    yes: YesOption = False,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
) -> None:
    """Turn down a proposal, or roll back a move in flight. It asks first if the service is down."""
    from forelight.restoration.answers import revision, why_not_cancel

    with control_of(config, url) as control:
        record = control.restoration(name)
        service, is_open = record.request.service, not (record.finished or why_not_cancel(record))
        if is_open and any(row["service"] == service and row["state"] == "down" for row in control.services()):
            require_consent(plain(f"{service} is down, and without this move it stays down."), yes)
        seen = revision(record) if overrule or record.request.approval is None else None
        print(plain(_what_came_of(control, control.cancel(record.name, getpass.getuser(), seen))))


@app.command()
def pause(
    reason: Annotated[str, typer.Option(help="A note for other operators.")] = "",
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
) -> None:
    """Stop all writes to devices until `resume`. It survives restarts."""
    with control_of(config, url) as control:
        by = control.pause(getpass.getuser(), plain(reason)).by
    print("paused" if by == getpass.getuser() else plain(f"paused by {by}"))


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


def _what_came_of(control: "Control", cancelled: "Restoration") -> str:
    record, until_s = cancelled, time.monotonic() + _HEARD_WITHIN_S * control.overview()["running"]
    while not (record.finished or record.status.phase == "rollback") and time.monotonic() < until_s:
        time.sleep(_FOLLOW_S)
        record = control.restoration(record.name)
    status = record.status
    if status.phase == "completed" or not (record.finished or status.phase == "rollback" or status.can_roll_back):
        raise ForelightError(plain(f"{record.name} was not rolled back: {status.reason or 'it had gone too far'}"))
    if record.finished:
        return f"{record.name} was {status.phase}"
    return f"cancelling {record.name}" + (f", which is held: {status.hold.reason}" if status.hold else "")


def _print_plans(plans: list["Preview"], as_json: bool) -> None:
    print_rows(plans, as_json)
    if any(plan["problem"] for plan in plans):
        raise ForelightError("not every move could begin now")
