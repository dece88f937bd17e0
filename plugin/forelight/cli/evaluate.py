"""`forelight evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from forelight.cli.app import JsonOption, MapOption, ReportOption, SeedOption, app
from forelight.cli.output import print_rows
from forelight.cli.replay import LimitOption, ModeOption, say
from forelight.cli.targets import check_targets


@app.command()
def evaluate(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    data: Annotated[list[Path], typer.Argument(help="Labelled data that the model has not seen.")],
    report: ReportOption = None,
    columns: MapOption = None,
    mode: ModeOption = None,
    limit_db: LimitOption = None,
    label: Annotated[str | None, typer.Option(help="The column that holds the true class.")] = None,
    baselines: Annotated[bool, typer.Option("--baselines", help="Also train and score the published methods.")] = False,
    training_data: Annotated[list[Path] | None, typer.Option("--train", help="Training data for --baselines.")] = None,
    seed: SeedOption = 0,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="How often to repeat a comparison.")] = 3,
    as_json: JsonOption = False,
) -> None:
    """Score a forecast, vibration or classifier model."""
    check_targets([report], [model, *data, *(training_data or ())])

    from forelight.models.request import EvaluationRequest
    from forelight.studies import evaluation
    from forelight.tables import parse_map

    asked = EvaluationRequest(
        model=model,
        data=tuple(data),
        report=report,
        columns=parse_map(columns),
        mode=mode,
        limit_db=limit_db,
        label=label,
        seed=seed,
        baselines=baselines or bool(training_data),
        training_data=tuple(training_data or ()),
        seeds=seeds,
        say=say,
    )
    print_rows(evaluation.evaluate(asked), as_json)
