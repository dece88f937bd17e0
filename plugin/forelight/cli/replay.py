"""`forelight replay`, and the options of every command that reads recorded telemetry."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forelight.cli.app import JsonOption, MapOption, ModelOption, app
from forelight.cli.output import event_printer, plain

if TYPE_CHECKING:
    from forelight.telemetry.recording import Recording

FileArgument = Annotated[Path, typer.Argument(help="Recorded telemetry: a table, which may be compressed.")]
ModeOption = Annotated[str | None, typer.Option("--mode", help="The transceiver mode: a name, or a YAML file.")]
LimitOption = Annotated[float | None, typer.Option("--limit-db", help="The OSNR at which a signal fails. Default: 15.")]


def open_recording(
    file: Path, mode: str | None, limit_db: float | None, columns: list[str] | None, truth: bool = False
) -> "Recording":
    """Reads a file, and says what was assumed."""
    from forelight.tables import parse_map
    from forelight.telemetry.files import choose_mode, read_recording

    recording = read_recording(file, choose_mode(mode, limit_db), parse_map(columns), truth)
    summary = f"{file.name}: {len(recording):,} rows of {len(recording.names):,} lightpath(s)"
    print(plain("; ".join([summary, *recording.notes])), file=sys.stderr)
    return recording


def is_stokes(file: Path, columns: list[str] | None) -> bool:
    """A file that holds both kinds, or neither, is taken for telemetry."""
    from forelight.tables import parse_map
    from forelight.telemetry.files import holds_telemetry
    from forelight.telemetry.stokes.files import holds_stokes

    return not holds_telemetry(file, parse_map(columns)) and holds_stokes(file, parse_map(columns))


@app.command()
def replay(
    file: FileArgument,
    model: ModelOption = None,
    mode: ModeOption = None,
    limit_db: LimitOption = None,
    columns: MapOption = None,
    warning_horizon_s: Annotated[float | None, typer.Option(help="How long a standby takes. Default: 300.")] = None,
    confirm_horizon_s: Annotated[
        float | None, typer.Option(help="How near a confirmed failure is. Default: 60.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Print the alarms that a recording would have raised. It may hold telemetry or Stokes samples."""
    from forelight.alarms import replay as replaying
    from forelight.alarms.settings import AlarmSettings
    from forelight.events import EventStream
    from forelight.schema import validating
    from forelight.tables import parse_map

    horizons = {"warning_horizon_s": warning_horizon_s, "confirm_horizon_s": confirm_horizon_s}
    with validating():
        settings = AlarmSettings.model_validate({name: value for name, value in horizons.items() if value is not None})
    if is_stokes(file, columns):
        from forelight.alarms.vibration_replay import replay_stokes

        alarms = replay_stokes(file, model, parse_map(columns))
    else:
        alarms = replaying.replay(open_recording(file, mode, limit_db, columns), model, settings)
    events = EventStream(event_printer(as_json))
    for alarm in alarms:
        if not as_json:
            alarm.details.pop("contributions", None)
        alarm.publish(events)
    stages = [alarm.stage for alarm in alarms]
    print(f"{stages.count('warning')} warning(s), {stages.count('confirmed')} confirmed alarm(s)", file=sys.stderr)
