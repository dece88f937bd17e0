"""`forelight replay`, and the options of every command that reads recorded telemetry."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from forelight.cli.app import JsonOption, MapOption, ModelOption, app
from forelight.cli.output import event_printer, plain
from forelight.errors import InputError

if TYPE_CHECKING:
    from forelight.alarms.alarm import Alarm
    from forelight.alarms.settings import AlarmSettings
    from forelight.alarms.vibration_settings import VibrationSettings
    from forelight.telemetry.recording import Recording

FilesArgument = Annotated[list[Path], typer.Argument(help="The recording's files or folder.")]
ModeOption = Annotated[str | None, typer.Option("--mode", help="The transceiver mode: a name, or a YAML file.")]
LimitOption = Annotated[float | None, typer.Option("--limit-db", help="The OSNR at which a signal fails. Default: 15.")]
AerialOption = Annotated[bool, typer.Option("--aerial", help="The cable is aerial, so ignore its sway.")]
AntiAliasedOption = Annotated[bool, typer.Option("--anti-aliased", help="The polarimeter filters before it samples.")]
RateOption = Annotated[
    float | None, typer.Option("--rate", help="Stokes samples per second, overriding their time stamps.")
]


def open_recording(
    files: Path | list[Path], mode: str | None, limit_db: float | None, columns: list[str] | None, truth: bool = False
) -> "Recording":
    """Reads files, and says what was read."""
    from forelight.tables import parse_map
    from forelight.telemetry.files import choose_mode, read_recording

    recording = read_recording(files, choose_mode(mode, limit_db), parse_map(columns), truth)
    say(*recording.notes)
    return recording


def say(*notes: str) -> None:
    print(plain("; ".join(notes)), file=sys.stderr)


def is_stokes(file: Path, columns: list[str] | None) -> bool:
    """A file that holds both kinds, or neither, is taken for telemetry."""
    from forelight.tables import files_in, parse_map
    from forelight.telemetry.files import holds_telemetry
    from forelight.telemetry.stokes.files import BINARY_SUFFIXES, holds_stokes

    mapping = parse_map(columns)
    (first, *_), _ = files_in(
        [file], lambda text: holds_stokes(text, mapping) or holds_telemetry(text, mapping), BINARY_SUFFIXES
    )
    return holds_stokes(first, mapping) and not holds_telemetry(first, mapping)


@app.command()
def replay(
    files: FilesArgument,
    model: ModelOption = None,
    mode: ModeOption = None,
    limit_db: LimitOption = None,
    columns: MapOption = None,
    rate_hz: RateOption = None,
    warning_horizon_s: Annotated[
        float | None, typer.Option(help="Warn this long before a failure. Default: 300.")
    ] = None,
    confirm_horizon_s: Annotated[
        float | None, typer.Option(help="Confirm this long before a failure. Default: 60.")
    ] = None,
    aerial: AerialOption = False,
    anti_aliased: AntiAliasedOption = False,
    as_json: JsonOption = False,
) -> None:
    """Print the alarms that a recording would have raised."""
    from forelight.alarms.settings import AlarmSettings
    from forelight.events import EventStream
    from forelight.schema import validating

    horizons = {"warning_horizon_s": warning_horizon_s, "confirm_horizon_s": confirm_horizon_s}
    with validating():
        settings = AlarmSettings.model_validate({name: value for name, value in horizons.items() if value is not None})
    if is_stokes(files[0], columns):
        alarms, doubts = stokes_alarms(files, model, columns, aerial, anti_aliased, rate_hz)
    elif rate_hz is not None:
        raise InputError("--rate is for Stokes samples: telemetry needs a column of times")
    else:
        alarms, doubts = _signal_alarms(files, model, mode, limit_db, columns, settings)
    events = EventStream(event_printer(as_json))
    for alarm in alarms:
        if not as_json:
            alarm.details.pop("contributions", None)
        alarm.publish(events)
    stages = [alarm.stage for alarm in alarms]
    outcome = f"{stages.count('warning')} warning(s), {stages.count('confirmed')} confirmed alarm(s)"
    say(f"{outcome}; not fully judged: {doubts}" if doubts else outcome)


def _signal_alarms(
    paths: list[Path],
    model: Path | None,
    mode: str | None,
    limit_db: float | None,
    columns: list[str] | None,
    settings: "AlarmSettings",
) -> tuple[list["Alarm"], str]:
    """With the lightpaths that could not be judged."""
    from forelight.alarms.replay import replay_files
    from forelight.tables import parse_map
    from forelight.telemetry.files import RecordedFiles, choose_mode
    from forelight.telemetry.recorded.summary import some

    files = RecordedFiles(paths, choose_mode(mode, limit_db), parse_map(columns))
    replayed = replay_files(files, model, settings)
    say(*files.notes)
    unjudged = replayed.doubts | {"not read": list(map(repr, files.lost_columns))}
    doubts = "; ".join(f"{some(names)} ({reason})" for reason, names in unjudged.items() if names)
    if not (replayed.judged or replayed.alarms):
        raise InputError(f"{files.name}: no lightpath can be judged: {doubts}")
    return replayed.alarms, doubts


def stokes_alarms(
    files: list[Path],
    model: Path | None,
    columns: list[str] | None,
    aerial: bool,
    anti_aliased: bool,
    rate_hz: float | None = None,
    settings: "VibrationSettings | None" = None,
) -> tuple[list["Alarm"], str]:
    """With what could not be judged."""
    from forelight.alarms.vibration_replay import replay_stokes
    from forelight.models.vibration.scoring import Site
    from forelight.tables import parse_map
    from forelight.telemetry.stokes.files import StokesFiles

    recording = StokesFiles(files, parse_map(columns), rate_hz)
    replayed = replay_stokes(recording, model, settings, Site(aerial, anti_aliased))
    say(str(recording))
    return replayed
