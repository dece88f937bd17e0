"""Forecasts for a whole recording, each from its own row and earlier ones only."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forelight.models.forecast.features import features
from forelight.models.forecast.levels import LASER, MARGIN, PENALTY, is_dark, levels_db
from forelight.models.forecast.model import ForecastModel, open_model
from forelight.models.forecast.threads import one_thread
from forelight.models.forecast.trends import States, Trends
from forelight.telemetry.recording import Bools, Floats, Indices, Recording

_STAND_IN_MARGIN_DB = 8.0
_ROWS_IN_CACHE = 8192


def recorded_levels(recording: Recording) -> tuple[Floats, Floats, Bools]:
    """Each row's time, its levels, and whether it is dark. A row that is no point on a trend has no margin."""
    time_s, levels = recording.distinct_times_s(), np.empty((len(recording), PENALTY + 1))
    for start in range(0, len(recording), _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        levels[rows] = levels_db(recording.values[rows], recording.mode)
    dark = is_dark(recording.values)
    if np.isnan(levels[:, MARGIN]).all():
        levels[~np.isnan(levels[:, LASER]), MARGIN] = _STAND_IN_MARGIN_DB
    levels[dark, MARGIN] = np.nan
    if ((time_s[1:] <= time_s[:-1]) & (recording.path[1:] == recording.path[:-1])).any():
        lit = np.flatnonzero(~np.isnan(levels[:, MARGIN]))
        # Complex numbers order by lightpath, then by time.
        newest = np.maximum.accumulate(recording.path[lit] + 1j * time_s[lit])
        levels[lit[1:][newest[1:] == newest[:-1]], MARGIN] = np.nan
    return time_s, levels, dark


def states_of(path: Indices, time_s: Floats, levels: Floats) -> Iterator[tuple[Indices, States]]:
    """The rows that have a margin, and the state after each."""
    points = np.flatnonzero(~np.isnan(levels[:, MARGIN]))
    with one_thread():
        for rows, states in Trends(path.max(initial=0) + 1).advance(path[points], time_s[points], levels[points]):
            yield points[rows], states


def forecast(recording: Recording, model: ForecastModel | Path | None = None) -> Floats:
    """For each row: time to failure, and the two ends of its 90% range, in seconds.

    A dark row has failed. A row that adds no reading repeats the forecast before it.
    """
    model = open_model(model)
    result = np.full((len(recording), 3), np.nan)
    result[recording.bounds[:-1]] = np.inf
    time_s, levels, dark = recorded_levels(recording)
    for rows, states in states_of(recording.path, time_s, levels):
        result[rows] = model.foresee_s(states, features(states))
    result[dark] = 0
    return result[np.maximum.accumulate(np.where(np.isnan(result[:, 0]), 0, np.arange(len(result))))]


def forecast_table(recording: Recording, model: ForecastModel | Path | None = None) -> dict[str, NDArray[Any]]:
    """The forecasts as named columns, in the order of the file."""
    times_s = forecast(recording, model)
    times_s = np.where(times_s < 100, times_s.round(2), times_s.round(1))
    columns = {"lightpath": np.array(recording.names, object)[recording.path], "time": recording.time_s}
    columns |= dict(zip(("ttf_s", "ttf_low_s", "ttf_high_s"), times_s.T, strict=True))
    rows = slice(None) if recording.file_row is None else np.argsort(recording.file_row, kind="stable")
    return {name: column[rows] for name, column in columns.items()}
