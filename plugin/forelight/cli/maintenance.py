"""`forelight maintenance`: planned work on the fibre."""

import getpass
import re
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, JsonOption, app
from forelight.cli.operate import OutageOption, UrlOption, YesOption, control_of, require_consent
from forelight.cli.output import plain, print_notes, print_rows
from forelight.errors import ForelightError, InputError

if TYPE_CHECKING:
    from forelight.control import Control
    from forelight.restoration.window import Maintenance

maintenance = typer.Typer(help="Clear a place for planned work.", no_args_is_help=True)
app.add_typer(maintenance, name="maintenance")

StayOption = Annotated[bool, typer.Option("--stay", help="Leave the services where they are afterwards.")]


@maintenance.command()
def add(
    places: Annotated[list[str], typer.Argument(metavar="PLACE...", help="Spans, links, sites or risk groups.")],
    start: Annotated[str | None, typer.Option(help="The start, such as 2030-03-06T22:00Z. Default: now.")] = None,
    end: Annotated[str | None, typer.Option(help="The end. Default: when it is cancelled.")] = None,
    reason: Annotated[str, typer.Option(help="A note for other operators.")] = "",
    stay: StayOption = False,
    accept_outage: OutageOption = False,
    force: Annotated[
        bool, typer.Option("--force", help="Add it even if overlapping windows leave a service no route.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    yes: YesOption = False,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Plan and add a maintenance window."""
    window: dict[str, Any] = {"places": tuple(places), "start": _time("--start", start), "end": _time("--end", end)}
    with control_of(config, url) as control:
        _print_plan(draft := control.plan_maintenance(**window, accept_outage=accept_outage), as_json)
        if dry_run:
            return
        if draft.status.plan and draft.status.plan.conflicts and not force:
            raise InputError("together with another window it cuts services off; choose other times, or give --force")
        require_consent("Forelight will move these services by itself.", yes)
        window |= {"reason": plain(reason), "return_home": not stay, "accept_outage": accept_outage, "force": force}
        work = control.add_maintenance(by=getpass.getuser(), **window)
        print_rows([work.summary()], as_json) if as_json else print(f"added {work.name}")
        _warn_if_idle(control)


@maintenance.command("list")
def list_windows(
    name: Annotated[str | None, typer.Argument(help="Show this window's plan.")] = None,
    with_finished: Annotated[bool, typer.Option("--all", help="Include finished windows.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the windows, and the services still in the way."""
    with control_of(config, url) as control:
        works = [control.maintenance(name)] if name else control.maintenances(with_finished)
        if as_json:
            print_rows((work.summary() for work in works), as_json)
        else:
            print_rows(
                ({key: value for key, value in one.summary().items() if key != "message"} for one in works), False
            )
            print_notes([f"{work.name}: {remark}" for work in works for remark in work.remarks], as_json)
        if name and (plan := works[0].status.plan):
            print_rows((move.model_dump() for move in plan.moves), as_json, "The plan")
        if not all(work.finished for work in works):
            _warn_if_idle(control)


@maintenance.command()
def cancel(
    name: Annotated[str, typer.Argument(help="The window's name.")],
    stay: StayOption = False,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
) -> None:
    """Call a window off, or end it now."""
    with control_of(config, url) as control:
        print(f"ending {control.cancel_maintenance(name, getpass.getuser(), stay).name}")
        _warn_if_idle(control)


@maintenance.command("import")
def import_notices(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="iCalendar files.")],
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add, update or cancel windows from carriers' notices."""
    from forelight.schema import read_document

    problems, rows, notes = list[ForelightError](), list[dict[str, Any]](), list[str]()
    with control_of(config, url) as control:
        for path in files:
            try:
                text = read_document(path).decode(errors="replace")
                taken = control.import_maintenance(text, getpass.getuser())
            except InputError as error:
                problems.append(error if str(path) in str(error) else InputError(f"{path}: {error}"))
                continue
            for row in taken:
                work, shown = row["maintenance"], ("maintenance", "places", "start", "end", "services")
                summary = {key: work.summary()[key] if work else None for key in shown}
                rows.append({"notice": row["notice"], "outcome": row["outcome"], **summary})
                if work and row["outcome"] in ("added", "updated"):
                    notes += [f"{work.name}: {remark}" for remark in work.remarks]
                if unknown := plain(row["unknown_circuits"]):
                    problems.append(
                        ForelightError(f"{path}: add {unknown} to `circuits` in the config, and import again")
                    )
        print_rows(rows, as_json)
        print_notes(notes, as_json)
        _warn_if_idle(control)
    if problems:
        raise type(max(problems, key=lambda one: one.exit_code))("\n".join(map(plain, problems)))


def _time(option: str, text: str | None) -> datetime | None:
    if text is None or text == "now":
        return None
    try:
        time = datetime.fromisoformat(re.sub(r"\s*UTC$", "Z", text.strip().upper()))
    except ValueError:
        raise InputError(f"{option} must be a time such as 2030-03-06T22:00Z, not {text!r}") from None
    if time.tzinfo is None:
        raise InputError(f"{option} needs a time of day and a zone, as in 2030-03-06T22:00Z or 2030-03-06T23:00+01:00")
    return time


def _print_plan(work: "Maintenance", as_json: bool) -> None:
    summary, plan = work.summary(), work.status.plan
    assert plan
    print_rows((move.model_dump() for move in plan.moves), as_json)
    going = sum(move.problem is None for move in plan.moves)
    if as_json:
        print_rows([{"services": len(plan.moves), "can_go": going, "moves_begin": summary["moves_begin"]}], as_json)
    elif plan.moves:
        times = f"To be clear by {summary['start']}, the moves must begin by {summary['moves_begin']}."
        print(f"\n{going} of {len(plan.moves)} can go. {times}")
    else:
        print("No service runs there now.")
    print_notes([*plan.conflicts, *plan.notes], as_json)


def _warn_if_idle(control: "Control") -> None:
    overview = control.overview()
    if not overview["running"] or overview["paused_by"]:
        state = "is paused" if overview["running"] else "is not running"
        print(f"The loop {state}, so nothing moves, and a window's phase may be out of date.", file=sys.stderr)
