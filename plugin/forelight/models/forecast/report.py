"""The HTML report of a forecast's evaluation."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from forelight.models.forecast.comparison import BASELINE_ROWS
from forelight.models.forecast.examples import Labelled
from forelight.models.forecast.model import ForecastModel
from forelight.models.forecast.scoring import LEAD_S, AlarmRecord, Truth, count_bound
from forelight.models.forecast.shapley import GROUPS, shapley
from forelight.reports import COLOURS, Report, new_figure
from forelight.telemetry.recording import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = dict[str, Any]
_EXPLAINED_ROWS = 300
_HEADINGS = {
    "mae_s": "error, all rows (s)",
    "mae_failing_s": "onset to failure (s)",
    "mae_near_s": "near failure (s)",
    "coverage": "range holds",
    "confirmed_ahead": f"confirmed {LEAD_S:g} s ahead",
}


def write_report(
    path: Path,
    model: ForecastModel,
    known: Truth,
    forecasts_s: Floats,
    alarms: AlarmRecord,
    rows: list[Row],
    compared: list[Row],
    crossed: list[Row],
) -> None:
    recording = known.recording
    report = Report("Time-to-failure forecast", f"{len(recording):,} rows of {len(recording.names):,} lightpaths")
    report.headline({heading.capitalize(): rows[-1][name] for name, heading in _HEADINGS.items()})
    report.section(
        "This model",
        f"Mean absolute errors. Truth and forecasts are capped at {known.cap_s:,.0f} s, and near failure means "
        f"the last {known.near_s:,.0f} s. A step gives no sign beforehand, "
        "so steps count only in the error over all rows.",
    )
    report.table(
        [_shown({key: row[key] for key in ("class", "n", *_HEADINGS)}) for row in rows], highlight=len(rows) - 1
    )
    if known.failing.any():
        report.figure(_example_figure(known, forecasts_s), "The lightpath with the median error.")
    if compared:
        _add_comparison(report, compared, crossed)
    _add_alarms(report, alarms)
    report.section(
        "What the model relies on", "The mean size of each cause's SHAP value, on rows where a level has fallen."
    )
    report.figure(_importance_figure(model, known))
    report.write(path)


def _shown(row: Row) -> Row:
    shown = {}
    for key, value in row.items():
        if (interval := row.get(f"{key}_ci95")) is not None:
            value = f"{value:,.1f} ± {interval:,.1f}"
        if not key.endswith("_ci95"):
            shown[_HEADINGS.get(key, key)] = value
    return shown


def _add_comparison(report: Report, compared: list[Row], crossed: list[Row]) -> None:
    report.section(
        "Beside the published methods",
        "Means and 95% intervals over seeds. All learn from the same lightpaths, are scored on others, and "
        "share one cap. "
        f"Forelight refines its shipped model. The baselines learn from up to {BASELINE_ROWS:,} sampled rows. "
        "XGBoost, the LSTM and the CNN appear where xgboost and torch are installed.",
    )
    for name in dict.fromkeys(row["class"] for row in compared):
        table = [_shown({k: v for k, v in row.items() if k != "class"}) for row in compared if row["class"] == name]
        report.table(table, f"Class: {name}", highlight=0)
    if crossed:
        report.section(
            "Trained on one class, tested on another",
            "The error in seconds between onset and failure, for one seed. Forelight starts from nothing here.",
        )
        report.table(crossed)


def _add_alarms(report: Report, alarms: AlarmRecord) -> None:
    report.section(
        "Alarms", f"False alarms are counted in the {alarms.healthy_hours:,.1f} hours of lightpaths that never fail."
    )
    counts = {
        "confirmed, without the persistence filter": alarms.unfiltered,
        "confirmed, with it": alarms.confirmed,
        "warnings, with it": alarms.warnings,
    }
    if alarms.healthy_hours:
        scale = 1000 / alarms.healthy_hours
        report.table(
            {"false alarms": name, "count": count, "in 1,000 h": count * scale, "95% bound": count_bound(count) * scale}
            for name, count in counts.items()
        )
    if alarms.leads_s:
        figure, axes = new_figure()
        axes.hist(list(alarms.leads_s.values()), bins=30)
        axes.axvline(LEAD_S, color=COLOURS[3])
        axes.set(xlabel="seconds from the confirmed alarm to the failure", ylabel="lightpaths")
        report.figure(figure, "Lead times. A failure that was not confirmed beforehand, such as a step, stands at 0.")


def _example_figure(known: Truth, forecasts_s: Floats) -> "Figure":
    recording = known.recording
    paths = recording.path[known.failing]
    failing = np.unique(paths)
    errors_s = (
        np.bincount(paths, known.errors_s(forecasts_s[:, 0])[known.failing])[failing] / np.bincount(paths)[failing]
    )
    rows = np.flatnonzero(recording.path == failing[np.argsort(errors_s)[len(failing) // 2]])
    rows = rows[:: len(rows) // 1000 + 1]
    time_s, shown_s = recording.time_s[rows] - recording.time_s[rows[0]], np.minimum(forecasts_s[rows], known.cap_s)
    figure, axes = new_figure()
    axes.fill_between(time_s, shown_s[:, 1], shown_s[:, 2], alpha=0.2, color=COLOURS[0], label="90% range")
    axes.plot(time_s, shown_s[:, 0], color=COLOURS[0], label="forecast")
    axes.plot(time_s, np.minimum(known.ttf_s[rows], known.cap_s), color=COLOURS[3], label="truth")
    axes.set(xlabel="time (s)", ylabel="time to failure (s)")
    axes.legend(frameon=False)
    return figure


def _importance_figure(model: ForecastModel, known: Truth) -> "Figure":
    sample = Labelled.of(known.recording).examples(
        np.random.default_rng(0), 10 * _EXPLAINED_ROWS / len(known.recording)
    )
    rows = np.random.default_rng(0).permutation(np.flatnonzero(sample.stirring))[:_EXPLAINED_ROWS]
    values = [list(shapley(model, sample.features[row], sample.period_s.item(row))[1].values()) for row in rows]
    importance = np.abs(values or [[0] * len(GROUPS)]).mean(axis=0)
    figure, axes = new_figure(height_in=2.8)
    axes.barh(np.array(GROUPS)[importance.argsort()], np.sort(importance))
    axes.set_xlabel("mean |SHAP value| of log time")
    return figure
