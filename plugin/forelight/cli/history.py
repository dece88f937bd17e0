"""`forelight history` and `import-history`."""

import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, JsonOption, MapOption, app
from forelight.cli.operate import UrlOption, control_of
from forelight.cli.output import plain, print_rows
from forelight.cli.replay import FilesArgument, say
from forelight.cli.targets import check_targets
from forelight.clock import clock_text
from forelight.errors import InputError

if TYPE_CHECKING:
    from forelight.control.measured import Series

QuantityChoice = StrEnum("QuantityChoice", ["margin_db", "laser_current_ma", "span_loss_db"])

_WIDTH, _HEIGHT = 68, 10


@app.command()
def history(
    name: Annotated[str, typer.Argument(help="A service, a receiver as device/port, a span or a link.")],
    quantity: Annotated[
        QuantityChoice | None, typer.Option(help="What to chart. Default: the margin, or a span's loss.")
    ] = None,
    days: Annotated[float | None, typer.Option(min=0.0001, help="How far to look back. Default: all.")] = None,
    in_full: Annotated[bool, typer.Option("--full", help="Show individual readings instead of bins.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the values as CSV.")] = False,
    chart: Annotated[Path | None, typer.Option(help="Also draw it in this PNG or SVG file.")] = None,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Chart what was measured, in bins of 15 minutes."""
    check_targets([chart], [config])
    wanted: Any = quantity and quantity.value
    with control_of(config, url) as control:
        found = control.measurements(name, wanted, days, in_full)
    if not found:
        say(f"the history has no such readings of {name}")
        return
    if chart:
        _draw(found, chart)
    if as_json or as_csv:
        _print_values(found, as_json)
    else:
        print("\n\n".join(map(_text_chart, found)))


@app.command("import-history")
def import_history(
    files: FilesArgument,
    name: Annotated[str | None, typer.Option("--as", help="The service or receiver that the file measured.")] = None,
    columns: MapOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
    as_json: JsonOption = False,
) -> None:
    """Add past recordings to the history."""
    from forelight.tables import parse_map
    from forelight.telemetry.files import read_recording

    with control_of(config) as control:
        recording = read_recording(files, None, parse_map(columns))
        say(*(note for note in recording.notes if "--limit-db" not in note))
        if name and len(recording.names) > 1:
            raise InputError(f"--as names one lightpath, and the recording has {len(recording.names):,}")
        rows = control.import_history(replace(recording, names=(name,)) if name else recording)
    if not any(row["imported"] for row in rows):
        reason = rows[0]["left_out"] or "it has no OSNR, BER, Q or laser current"
        raise InputError(f"nothing was imported. Of {rows[0]['lightpath']!r}, left out: {reason}")
    print_rows(rows, as_json)


def _print_values(found: list["Series"], as_json: bool) -> None:
    import numpy as np

    from forelight.tables import write_csv

    table = {"time": np.concatenate([one["time_s"] for one in found])}
    table["subject"] = np.array([one["subject"] for one in found for _ in one["time_s"]], object)
    for statistic in ("minimum", "mean", "maximum"):
        table[f"{statistic}_{found[0]['quantity']}"] = np.concatenate([one[statistic] for one in found])
    if as_json:
        rows = zip(*(column.tolist() for column in table.values()), strict=True)
        print_rows((dict(zip(table, row, strict=True)) for row in rows), as_json)
    else:
        write_csv(sys.stdout, table)


def _text_chart(series: "Series") -> str:
    import numpy as np

    time_s, low, mean, high = map(np.array, (series["time_s"], series["minimum"], series["mean"], series["maximum"]))
    top, bottom = max(high.max(), low.min() + 0.1), low.min()
    columns = np.rint((time_s - time_s[0]) / max(time_s[-1] - time_s[0], 1) * (_WIDTH - 1)).astype(int)
    grid = np.full((_HEIGHT, _WIDTH), " ")
    for column in np.unique(columns):
        own = columns == column
        levels = np.array([high[own].max(), mean[own].mean(), low[own].min()])
        first, middle, last = np.rint((top - levels) / (top - bottom) * (_HEIGHT - 1)).astype(int)
        grid[first : last + 1, column], grid[middle, column] = "·", "•"
    labels = {0: f"{top:.1f}", _HEIGHT - 1: f"{bottom:.1f}"}
    start, end = clock_text(time_s[0]).strip(), clock_text(time_s[-1]).strip()
    return "\n".join(
        [
            f"{plain(series['subject'])}, {series['quantity']}   • mean   · lowest to highest",
            *(f"{labels.get(row, ''):>7} │{''.join(cells)}".rstrip() for row, cells in enumerate(grid)),
            f"{'':9}{start}{end:>{_WIDTH - len(start)}}",
        ]
    )


def _draw(found: list["Series"], path: Path) -> None:
    import numpy as np

    from forelight.reports.figures import new_figure, write_figure

    figure, axes = new_figure(9, 4)
    for series in found:
        steps_s = np.diff(series["time_s"], prepend=series["time_s"][0])
        gaps = np.flatnonzero(steps_s > 3 * np.median(steps_s))
        dates = np.array(series["time_s"]).astype("datetime64[s]")
        dates = np.insert(dates, gaps, dates[gaps])
        low, mean, high = (np.insert(series[key], gaps, np.nan) for key in ("minimum", "mean", "maximum"))
        (line,) = axes.plot(dates, mean, linewidth=0.8, marker="." if len(dates) < 100 else "", label=series["subject"])
        axes.fill_between(dates, low, high, color=line.get_color(), alpha=0.25, linewidth=0)
    axes.set(xlabel="UTC", ylabel=found[0]["quantity"])
    for text in axes.legend(frameon=False, fontsize=8).get_texts():
        text.set_parse_math(False)
    figure.autofmt_xdate()
    write_figure(figure, path)
