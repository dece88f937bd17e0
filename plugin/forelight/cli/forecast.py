"""`forelight forecast`, `train forecast` and `generate`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from forelight.cli.app import JsonOption, MapOption, ModelOption, OutOption, SeedOption, app, train
from forelight.cli.output import print_rows
from forelight.cli.replay import FilesArgument, LimitOption, ModeOption, open_recording
from forelight.errors import InputError


@app.command()
def forecast(
    files: FilesArgument,
    model: ModelOption = None,
    mode: ModeOption = None,
    limit_db: LimitOption = None,
    columns: MapOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print each row's time to failure and 90% range, as CSV."""
    from forelight.models.forecast import offline
    from forelight.models.forecast.model import open_model
    from forelight.tables import write_csv

    forecaster = open_model(model)
    table = offline.forecast_table(open_recording(files, mode, limit_db, columns), forecaster)
    if as_json:
        print_rows((dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)), as_json)
    else:
        write_csv(sys.stdout, table)


@train.command("forecast")
def train_forecast(
    out: OutOption,
    files: Annotated[list[Path] | None, typer.Argument(help="Recorded telemetry with failures in it.")] = None,
    verdicts: Annotated[Path | None, typer.Option(help="Operators' verdicts on alarms, as JSON lines.")] = None,
    start: Annotated[Path | None, typer.Option("--from", help="The model to refine. Default: the shipped one.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the old model even if that is better.")] = False,
    roll_back: Annotated[bool, typer.Option("--roll-back", help="Restore the previous model at --out.")] = False,
    mode: ModeOption = None,
    limit_db: LimitOption = None,
    columns: MapOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Train a time-to-failure model. It replaces the one at --out only if it is better."""
    from rich.console import Console
    from rich.progress import Progress

    from forelight.alarms.verdicts import judged_alarms, read_verdicts
    from forelight.models.forecast import releases, training
    from forelight.models.forecast.model import open_model

    if roll_back:
        if files or verdicts:
            raise InputError("--roll-back trains nothing, so it takes no data")
        releases.roll_back(out)
        print_rows([{"model": str(out), "outcome": "rolled back"}], as_json)
        return
    incumbent = releases.incumbent(out)
    # Verdicts alone refine the model that they judged.
    first = open_model(start or (None if files else incumbent))
    judged = judged_alarms(read_verdicts(verdicts)) if verdicts else []
    recording = open_recording(files, mode, limit_db, columns, truth=True) if files else None
    with Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task("training", total=1)
        trained = training.train(recording, judged, first, seed, lambda done: progress.update(task, completed=done))
    print_rows([releases.release(trained, out, incumbent, force)], as_json)


@app.command()
def generate(
    lightpaths: Annotated[int, typer.Option(min=1, max=20_000, help="How many to simulate.")] = 100,
    faults: Annotated[list[str] | None, typer.Option("--fault", help="A class of fault. Default: all of them.")] = None,
    period_s: Annotated[
        float, typer.Option(min=0.1, max=3600, help="The sample period. Faults last 600 to 2,400 periods.")
    ] = 1.0,
    seed: SeedOption = 0,
) -> None:
    """Print simulated, labelled telemetry, as CSV. Signals fail at 15 dB OSNR."""
    from forelight.models.forecast.simulation import population_of, simulate
    from forelight.telemetry.files import write_recording

    write_recording(sys.stdout, simulate(population_of(faults or (), period_s), lightpaths, seed))
