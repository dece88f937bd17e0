"""`forelight train classifier` and `forelight classify`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from forelight.cli.app import JsonOption, MapOption, OutOption, ReportOption, SeedOption, app, train
from forelight.cli.output import plain, print_rows
from forelight.cli.replay import say
from forelight.cli.targets import check_targets

TablesArgument = Annotated[list[Path], typer.Argument(help="The tables, or their folder.")]
Names = list[str] | None


@train.command("classifier")
def train_classifier(
    tables: TablesArgument,
    label: Annotated[str, typer.Option(help="The column that holds the class.")],
    out: OutOption,
    normal: Annotated[
        str | None, typer.Option(help="The label of healthy rows, which faults are then compared with.")
    ] = None,
    group: Annotated[Names, typer.Option(help="Columns that together name a recording or device.")] = None,
    ignore: Annotated[Names, typer.Option(help="Columns not to learn from; * matches anything.")] = None,
    keep: Annotated[Names, typer.Option(help="Columns to use even if they seem to leak the label.")] = None,
    method: Annotated[
        Names,
        typer.Option(help="Compare only these: tree, forest, extra-trees, boosting, xgboost, lightgbm, svm, mlp."),
    ] = None,
    sure_at: Annotated[float, typer.Option(min=0, max=1, help='Under this probability, answer "unsure".')] = 0.9,
    columns: MapOption = None,
    report: ReportOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Train classifiers on a labelled table, and keep the best."""
    check_targets([out, report], tables)
    from forelight.models.classifier import training
    from forelight.models.classifier.loading import describe, load_for_training
    from forelight.tables import parse_map

    frame = load_for_training(tables, label, _split(group), _split(ignore), parse_map(columns))
    say(describe(tables, frame))
    result = training.train(
        frame,
        label,
        normal=normal,
        group=_split(group),
        ignore=_split(ignore),
        keep=_split(keep),
        methods=_split(method),
        sure_at=sure_at,
        seed=seed,
        progress=lambda line: print(line, file=sys.stderr),
    )
    result.classifier.save(out)
    if as_json:
        print_rows(({"finding": finding} for finding in result.findings), as_json)
    else:
        print(*map(plain, result.findings), sep="\n")
    print_rows(result.comparison(), as_json, f"Cross-validation in {result.folds}")
    kept = {"method": result.classifier.method, "features": len(result.classifier.features)}
    print_rows([kept | result.scores.summary()], as_json, f"Kept in {out}")
    if report:
        from forelight.models.classifier.report import training_report

        training_report(result, ", ".join(table.name for table in tables)).write(report)


@app.command()
def classify(
    model: Annotated[Path, typer.Argument(help="A model from `train classifier`.")],
    tables: TablesArgument,
    baseline: Annotated[
        Path | None, typer.Option(help="Healthy rows to subtract, for a model trained with --normal.")
    ] = None,
    columns: MapOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the class of each row or fault event, as CSV."""
    from forelight.models.classifier import Classifier
    from forelight.models.classifier.evaluation import classify_tables
    from forelight.tables import parse_map, write_csv

    answers = classify_tables(Classifier.load(model), tables, baseline, parse_map(columns), say)
    if as_json:
        names = list(answers.columns)
        print_rows((dict(zip(names, row, strict=True)) for row in answers.itertuples(index=False)), as_json)
    else:
        write_csv(sys.stdout, answers)


def _split(options: Names) -> list[str]:
    return [name.strip() for option in options or () for name in option.split(",") if name.strip()]
