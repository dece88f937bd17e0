"""`forelight vibration`, `train vibration` and `send-stokes`."""

import os
import sys
from collections import Counter
from itertools import dropwhile
from pathlib import Path
from typing import Annotated

import typer

from forelight.cli.app import JsonOption, MapOption, ModelOption, OutOption, SeedOption, app, train
from forelight.cli.output import print_rows
from forelight.cli.replay import AerialOption, AntiAliasedOption, RateOption, say
from forelight.cli.targets import check_targets
from forelight.errors import InputError

TOKEN_VARIABLE = "FORELIGHT_STOKES_TOKEN"

StokesArgument = Annotated[list[Path], typer.Argument(help="Tables, PM1000 or PAX1000 files, or their folder.")]


@app.command()
def vibration(
    files: StokesArgument,
    model: ModelOption = None,
    columns: MapOption = None,
    rate_hz: RateOption = None,
    details: Annotated[bool, typer.Option("--details", help="Add amplitude, angular speed and frequency.")] = False,
    aerial: AerialOption = False,
    anti_aliased: AntiAliasedOption = False,
    as_json: JsonOption = False,
) -> None:
    """Print a recording's vibration level over time, as CSV."""
    from forelight.models.vibration.levels import Level, highest
    from forelight.models.vibration.model import VibrationModel
    from forelight.models.vibration.scoring import TOO_SLOW, Look, Site, score_recording
    from forelight.models.vibration.windows import NOTHING_HEARD
    from forelight.tables import parse_map
    from forelight.telemetry.stokes.files import StokesFiles

    judge, recording = VibrationModel.load(model), StokesFiles(files, parse_map(columns), rate_hz)
    names = ["time", *Look._fields[1 : -1 if details else 2]]
    looks = score_recording(recording, judge, Site(aerial, anti_aliased))
    levels: set[Level] = set()
    for look in dropwhile(lambda look: look.level == "silent", looks):
        if not (levels or as_json):
            print(",".join(names))
        levels.add(look.level)
        row = [round(look.time_s, 3), look.level, *(v and round(v, 2) for v in look[2:6][: len(names) - 2])]
        if as_json:
            print_rows([dict(zip(names, row, strict=True))], as_json)
        else:
            print(",".join("" if value is None else str(value) for value in row))
    if not levels:
        raise InputError(f"{recording}; {NOTHING_HEARD}")
    summary = f"{recording}; highest level {highest(levels)}; model trained on {judge.trained_on}"
    say(f"{summary}; {TOO_SLOW}" if "unsure" in levels else summary)


@train.command("vibration")
def train_vibration(
    folder: Annotated[
        Path, typer.Argument(help="Recordings, sorted by highest level into green/, yellow/, orange/ and red/.")
    ],
    out: OutOption,
    start: Annotated[Path | None, typer.Option("--from", help="A model to fine-tune, or the word shipped.")] = None,
    columns: MapOption = None,
    rate_hz: RateOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Train a vibration model."""
    from forelight.models.vibration.folders import describe, labelled_files
    from forelight.models.vibration.model import VibrationModel
    from forelight.models.vibration.training import examples_of, train_model
    from forelight.tables import parse_map

    base = VibrationModel.load(None if start == Path("shipped") else start) if start else None
    files = labelled_files([folder], parse_map(columns), rate_hz)
    check_targets([out], (file.path for file in files))
    examples = examples_of(files)
    say(describe(files))
    model = train_model(examples, f"{len(files):,} recordings in {folder.resolve().name}", base, seed)
    model.save(out)
    counts = Counter(str(file.level) for file in files)
    print_rows([{"model": str(out), **counts, "red_after_s": model.red_after_s, "pause_s": model.pause_s}], as_json)


@app.command(epilog=f"The token, if the listener asks for one, comes from {TOKEN_VARIABLE}.")
def send_stokes(
    file: Annotated[Path, typer.Argument(help="A recording, or - for live lines of time,[s0,]s1,s2,s3.")],
    sensor: Annotated[str, typer.Option(help="The sensor's name in the config.")],
    host: Annotated[str, typer.Option(help="Where Forelight listens.")] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=1, max=65_535, help="Its port. Default: 8415.")] = None,
    ca_file: Annotated[Path | None, typer.Option(help="The certificate to trust.")] = None,
    speed: Annotated[float, typer.Option(min=0.01, help="Play a recording this many times faster.")] = 1.0,
    columns: MapOption = None,
    rate_hz: RateOption = None,
) -> None:
    """Stream Stokes samples to a running Forelight."""
    from forelight.tables import parse_map
    from forelight.telemetry.stokes.files import Tally, read_stokes
    from forelight.telemetry.stokes.sender import StokesSender, read_lines
    from forelight.telemetry.stokes_settings import DEFAULT_PORT

    token, tally = os.environ.get(TOKEN_VARIABLE, "").strip(), Tally()
    with StokesSender(sensor, host, port or DEFAULT_PORT, token, ca_file) as sender:
        if file == Path("-"):
            sender.relay(tally.count(read_lines(sys.stdin.buffer)), lambda error: print(error, file=sys.stderr))
        else:
            sender.play(tally.count(read_stokes(file, parse_map(columns), rate_hz)), speed)
    print(f"Read {tally}", file=sys.stderr)
