"""What the history holds of one service, receiver or span, and the way in for past recordings."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from typing_extensions import TypedDict

from forelight.config import Config
from forelight.errors import InputError
from forelight.history import History
from forelight.history.entries import Quantity, span_of
from forelight.models.ageing.sharing import link_of
from forelight.network.inventory import Receiver, Service
from forelight.restoration.record import ServiceState

if TYPE_CHECKING:
    from forelight.telemetry.recording import Floats, Recording


class NetworkOutlook(TypedDict):
    lightpaths: list[dict[str, Any]]
    spans: list[dict[str, Any]]


class Series(TypedDict):
    subject: str
    quantity: Quantity
    time_s: list[float]
    minimum: list[float]
    mean: list[float]
    maximum: list[float]


def series_of(
    config: Config,
    history: History,
    name: str,
    quantity: Quantity | None,
    period_s: tuple[float, float],
    in_full: bool,
    points: int | None,
) -> Iterator[Series]:
    """Without a quantity: a margin, or else a span's loss."""
    name, measurements = config.spelling_of(name), history.measurements
    if subjects := _receivers(config).get(name):
        quantity = quantity or "margin_db"
    else:
        quantity = quantity or "span_loss_db"
        fibres = measurements.subjects("span_loss_db")
        subjects = [one for one in fibres if name in (span_of(one), link_of(span_of(one)))]
    if not subjects:
        raise InputError(f"{name!r} is no service or receiver of the config, and no span or link of the history")
    for subject in subjects:
        if in_full:
            time_s, values = measurements.readings(quantity, subject, *period_s)
            columns = [column[values == values] for column in (time_s, values, values, values)]  # lit, so not NaN
        else:
            columns = list(measurements.bins(quantity, subject, *period_s))
        if points and len(columns[0]) > points:
            columns = _thinned(columns, points)
        if len(columns[0]):
            time, low, mean, high = (column.round(3).tolist() for column in columns)
            yield {
                "subject": subject,
                "quantity": quantity,
                "time_s": time,
                "minimum": low,
                "mean": mean,
                "maximum": high,
            }


def import_recording(
    config: Config, history: History, states: Mapping[str, ServiceState], recording: "Recording", now_s: float
) -> list[dict[str, Any]]:
    """A service's readings go to the receiver at the z end of its working path. Returns a row for each lightpath."""
    from forelight.history.survey import lit_receivers
    from forelight.models.ageing.series import lit_values

    lit, bounds, rows = lit_receivers(config, states.values()), recording.bounds, []
    subject_of = {path.service: subject for subject, path in lit.items() if not path.is_standby}
    owners = {subject: one for one in config.watched_by_name.values() for subject in _subjects(one)}
    oldest_s = now_s - history.settings.keep_days * 86_400
    for name, start, end in zip(recording.names, bounds, bounds[1:], strict=False):
        subject = subject_of.get(config.spelling_of(name)) or _respelt(name, owners)
        time_s = recording.time_s[start:end]
        is_kept = (oldest_s <= time_s) & (time_s <= now_s + 86_400)
        row: dict[str, Any] = {"lightpath": name, "receiver": subject, "imported": 0, "left_out": None}
        rows.append(row)
        if subject is None or (mode := owners[subject].mode) is None:
            row["left_out"] = "the config has no service, receiver or device/port of this name with a mode"
            continue
        if not is_kept.all():
            days = history.settings.keep_days
            row["left_out"] = f"{(~is_kept).sum():,} rows that are not dated within the last {days:g} days"
        own = replace(recording, values=recording.values[start:end][is_kept], mode=config.modes_by_name[mode])
        margin_db, current_ma = lit_values(own)
        columns: dict[Quantity, Any] = {"margin_db": margin_db, "laser_current_ma": current_ma}
        for quantity, values in columns.items():
            if known := sum(map(math.isfinite, values.tolist())):
                history.measurements.add_past(quantity, subject, time_s[is_kept], values)
                row["imported"] = max(row["imported"], known)
    return rows


def _thinned(columns: list["Floats"], points: int) -> list["Floats"]:
    import numpy as np

    time_s, low, mean, high = columns
    starts = np.unique(np.searchsorted(time_s, np.linspace(time_s[0], time_s[-1], points, endpoint=False)))
    means = np.add.reduceat(mean, starts) / np.diff(starts, append=len(mean))
    return [time_s[starts], np.minimum.reduceat(low, starts), means, np.maximum.reduceat(high, starts)]


def _respelt(name: str, subjects: Mapping[str, object]) -> str | None:
    """A table's columns for device and port come joined by a space."""
    spellings = [name, *(f"{name[:cut]}/{name[cut + 1 :]}" for cut, letter in enumerate(name) if letter == " ")]
    return next((one for one in spellings if one in subjects), None)


def _subjects(watched: Service | Receiver) -> list[str]:
    return [watched.subject] if isinstance(watched, Receiver) else sorted(watched.receivers)


def _receivers(config: Config) -> dict[str, list[str]]:
    named = {name: _subjects(one) for name, one in config.watched_by_name.items()}
    return {subject: [subject] for subjects in named.values() for subject in subjects} | named
