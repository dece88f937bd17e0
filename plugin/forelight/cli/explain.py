"""Why an alarm was raised, and what the operator makes of it."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, JsonOption, app
from forelight.cli.operate import UrlOption, control_of
from forelight.errors import InputError, StoreError


class VerdictChoice(StrEnum):
    RIGHT = "right"
    FALSE = "false"
    UNSURE = "unsure"


@app.command()
def alarms(
    service: Annotated[str | None, typer.Argument(help="Show only this service.")] = None,
    last: Annotated[int, typer.Option(min=1, max=1000, help="How many to list.")] = 20,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the latest alarms, with their numbers and reasons."""
    from forelight.cli.output import print_rows
    from forelight.clock import clock_text

    with control_of(config, url) as control:
        rows = [entry.summary() for entry in reversed(control.alarms(service, last))]
    print_rows(rows if as_json else (row | {"time": clock_text(row["time"])} for row in rows), as_json)


@app.command()
def explain(
    alarm: Annotated[str | None, typer.Argument(help="An alarm's number, or a service. Default: the latest.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Also draw it in this PNG or SVG file.")] = None,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Draw the history, forecast and reasons behind an alarm."""
    from pydantic import ValidationError

    from forelight.alarms.signal import Evidence, Explanation, draw_text, save_figure
    from forelight.cli.output import plain, print_rows
    from forelight.clock import clock_text
    from forelight.schema import describe

    with control_of(config, url) as control:
        entry = control.alarm(alarm)
    summary = entry.summary()
    if as_json:
        print_rows([summary | {"evidence": entry.evidence, "explanation": entry.explanation}], as_json)
    else:
        when = clock_text(summary["time"]).strip()
        print(plain(f"Alarm {entry.id}, {when}: {summary['stage']} {summary['kind']} at {summary['subject']}"))
    if entry.evidence is None:
        if plot:
            raise InputError(f"alarm {entry.id} has no signal history to draw")
        if not as_json:
            print(plain(summary["reason"]))
        return
    try:
        evidence, explanation = Evidence.model_validate(entry.evidence), Explanation.model_validate(entry.explanation)
    except ValidationError as error:
        raise StoreError(f"cannot read the evidence of alarm {entry.id}: {describe(error)}") from None
    if not as_json:
        print(draw_text(evidence, explanation))
    if plot:
        save_figure(evidence, explanation, plot)


@app.command()
def verdict(
    alarm: Annotated[str, typer.Argument(help="An alarm's number, or a service to mean its latest.")],
    judgement: Annotated[VerdictChoice, typer.Argument(help="Was a failure really coming?")],
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
) -> None:
    """Judge an alarm, for the next training."""
    with control_of(config, url) as control:
        entry = control.judge(alarm, judgement.value)
    print(f"alarm {entry.id}: {judgement}")


@app.command()
def verdicts(config: ConfigOption = DEFAULT_CONFIG, url: UrlOption = None) -> None:
    """Print the judged alarms, for `train forecast`."""
    from forelight.cli.output import print_rows

    with control_of(config, url) as control:
        print_rows(control.verdicts(), as_json=True)
