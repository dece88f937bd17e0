"""`forelight playbook`: check a playbook, and try it on a recording."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from forelight.cli.app import DEFAULT_CONFIG, JsonOption, MapOption, ModelOption, app
from forelight.cli.output import event_printer, plain, print_rows, print_timed_rows
from forelight.cli.replay import (
    AerialOption,
    AntiAliasedOption,
    LimitOption,
    ModeOption,
    is_stokes,
    open_recording,
    say,
    stokes_alarms,
)

playbooks = typer.Typer(help="Check a playbook, or try it on a recording.", no_args_is_help=True)
app.add_typer(playbooks, name="playbook")

_DETOUR_HOPS = 3

CauseChoice = StrEnum("CauseChoice", ["laser", "amplifier", "nonlinear", "filter", "span-loss", "cut", "unsure"])
OptionalConfig = Annotated[
    Path | None,
    typer.Option("--config", "-c", envvar="FORELIGHT_CONFIG", help=f"The config. Default: {DEFAULT_CONFIG}, if any."),
]
_WHICH = "The playbook. Default: the config's, or else the shipped one."


def _config_path(given: Path | None) -> Path | None:
    return given or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None)


@playbooks.command()
def check(
    playbook: Annotated[Path | None, typer.Argument(help=_WHICH)] = None,
    config: OptionalConfig = None,
    as_json: JsonOption = False,
) -> None:
    """Check a playbook, and list its rules. With a config, its services and spans must exist."""
    from forelight.playbooks.coverage import rule_rows, unanswered_failures
    from forelight.playbooks.schema import load_playbook

    if config := _config_path(config):
        from forelight.config import load_config
        from forelight.config.plant import load_plant
        from forelight.control import open_control
        from forelight.loop.playbook_file import checked_playbook

        settings = load_config(config)
        names = load_playbook(playbook or settings.playbook).service_names
        if settings.store.name == "kubernetes" and not names <= settings.services_by_name.keys():
            with open_control(settings) as control:
                settings = control.config  # With the services that are declared as resources.
        checked = checked_playbook(playbook or settings.playbook, load_plant(settings))
    else:
        checked = load_playbook(playbook)
    rows = rule_rows(checked)
    print_rows(rows, as_json)
    notes = [
        f"Rule {row['rule']} can never match: earlier ones take its alarms." for row in rows if not row["reachable"]
    ]
    notes += [f"No rule moves every service on a confirmed {kind}." for kind in unanswered_failures(checked)]
    limit = "" if config else " Without a config, its names of services and spans were not checked."
    print(*map(plain, notes), f"Playbook {checked.digest} is valid.{limit}", sep="\n", file=sys.stderr)


@playbooks.command("test")
def try_on_recording(
    file: Annotated[Path, typer.Argument(help="Recorded telemetry or Stokes samples.")],
    playbook: Annotated[Path | None, typer.Option(help=_WHICH)] = None,
    config: OptionalConfig = None,
    set_up_s: Annotated[
        float | None,
        typer.Option(min=0, max=86_400, help=f"The standby's set-up time. Default: that of {_DETOUR_HOPS} hops."),
    ] = None,
    cause: Annotated[CauseChoice, typer.Option(help="The fault's cause, which rules may match.")] = CauseChoice.unsure,
    model: ModelOption = None,
    mode: ModeOption = None,
    limit_db: LimitOption = None,
    columns: MapOption = None,
    aerial: AerialOption = False,
    anti_aliased: AntiAliasedOption = False,
    as_json: JsonOption = False,
) -> None:
    """Show what a playbook would have done on a recording."""
    from forelight.alarms.replay import replay
    from forelight.config import Config, load_config
    from forelight.loop.horizons import SAFETY_FACTOR
    from forelight.playbooks.hindsight import totals
    from forelight.playbooks.schema import load_playbook
    from forelight.studies.dry_run import try_playbook

    settings = load_config(path) if (path := _config_path(config)) else Config(network=Path())
    rules = load_playbook(playbook or settings.playbook)
    set_up_s = settings.waits.set_up_s(_DETOUR_HOPS) if set_up_s is None else set_up_s
    if is_stokes(file, columns):
        model = model or settings.vibration_model
        alarms, doubts = stokes_alarms([file], model, columns, aerial, anti_aliased, settings=settings.vibration)
        if doubts:
            say(f"not fully judged: {doubts}")
        trial = try_playbook(rules, alarms, set_up_s, max((alarm.time_s for alarm in alarms), default=0), "digging")
    else:
        recording = open_recording(file, mode, limit_db, columns)
        horizon_s = max(settings.alarms.confirm_horizon_s + SAFETY_FACTOR * set_up_s, settings.alarms.warning_horizon_s)
        tuned = settings.alarms.model_copy(update={"warning_horizon_s": horizon_s})
        alarms = replay(recording, model or settings.forecast_model, tuned, reasons=False)
        labels = {service.name: service.labels for service in settings.services}
        trial = try_playbook(rules, alarms, set_up_s, float(recording.time_s.max()), cause.value, labels)

    show, rows = event_printer(as_json), [proposal.row() for proposal in trial.proposals]
    for step in trial.steps:
        show(step)
    print_timed_rows(rows, as_json, "What it would have done, and what the recording then shows")
    print_rows([totals(trial.proposals)], as_json, "In all")
    print(f"Assumed: a safe route that takes {set_up_s:g} s to light.", file=sys.stderr)
    if rules.guards.places:
        print("Guards on spans were not tried: a recording has no routes.", file=sys.stderr)
    if trial.unused_rules:
        print(f"Rules that no alarm matched: {plain(trial.unused_rules)}", file=sys.stderr)
