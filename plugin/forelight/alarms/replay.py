"""A recording through the same detector as live readings."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from forelight.alarms.ageing import replay_ageing
from forelight.alarms.alarm import Alarm
from forelight.alarms.evidence import Evidence, explain
from forelight.alarms.settings import AlarmSettings
from forelight.alarms.trend_detector import FIGURES, Detection, TrendDetector
from forelight.models.ageing.series import Series
from forelight.models.forecast.features import NAMES, Features, period_s_of
from forelight.models.forecast.levels import MARGIN
from forelight.models.forecast.model import ForecastModel, open_model
from forelight.models.forecast.offline import recorded_levels
from forelight.models.forecast.threads import one_thread
from forelight.models.forecast.trends import READINGS_BEFORE_USUAL
from forelight.telemetry.files import RecordedFiles
from forelight.telemetry.recorded.pieces import OutOfOrder
from forelight.telemetry.recorded.summary import time_text
from forelight.telemetry.recording import Bools, Floats, Recording

_ROWS_AT_ONCE = 65_536
_SEEN = np.dtype(
    [("readings", int), ("first_s", float), ("last_s", float), ("rows", int), ("blank_rows", int), ("telling", bool)]
)
"""Of a lightpath: its readings of a margin and their span, its rows up to the last reading and since, and whether any
held more than a BER of 0."""


class Replayed(NamedTuple):
    alarms: list[Alarm]
    doubts: dict[str, list[str]]
    """Lightpaths on which a failure could have gone unseen, under the reason."""
    judged: int
    """How many had readings enough for any alarm of their margin."""


def detections(recording: Recording, model: ForecastModel, settings: AlarmSettings) -> Iterator[Detection]:
    """One for each stretch of rows, in order."""
    return _detections(TrendDetector(settings, model, len(recording.names)), recording, recorded_levels(recording))


def replay(
    recording: Recording,
    model: ForecastModel | Path | None = None,
    settings: AlarmSettings | None = None,
    reasons: bool = True,
) -> list[Alarm]:
    """Every change of stage, in time order. With `reasons`, each forecast carries its sentence and SHAP values."""
    run = _Run(open_model(model), settings or AlarmSettings(), reasons)
    run.take(recording)
    return run.result(recording.names).alarms


def replay_files(
    files: RecordedFiles, model: ForecastModel | Path | None = None, settings: AlarmSettings | None = None
) -> Replayed:
    """The same. Files in time order are read in pieces, and any others whole."""
    start = partial(_Run, open_model(model), settings or AlarmSettings(), reasons=True)
    run = start()
    with suppress(OutOfOrder):
        for piece in files.pieces():
            run.take(piece)
        return _with_dips(run.result(files.names), files.dips_s)
    run, recording = start(), files.whole()
    run.take(recording)
    return _with_dips(run.result(list(dict.fromkeys((*recording.names, *files.names)))), files.dips_s)


def _with_dips(replayed: Replayed, dips_s: Mapping[str, float]) -> Replayed:
    """A dip needs no word if alarms had begun by then, and went on to report a failure."""
    first_s = {alarm.subject: alarm.time_s for alarm in reversed(replayed.alarms)}
    failed = {alarm.subject for alarm in replayed.alarms if alarm.kind in ("below-limit", "loss-of-signal")}
    unseen = [
        f"{name} at {time_text(time_s)}"
        for name, time_s in dips_s.items()
        if name not in failed or time_s < first_s[name]
    ]
    reason = "the worst value of a bin is past the limit, but alarms follow its mean or instant value"
    return replayed._replace(doubts={reason: unseen} | replayed.doubts) if unseen else replayed


class _Run:
    """Lightpaths keep their numbers from piece to piece, and get their names at the end."""

    def __init__(self, model: ForecastModel, settings: AlarmSettings, reasons: bool) -> None:
        self._model, self._settings, self._reasons = model, settings, reasons
        self._detector = TrendDetector(settings, model)
        self._alarms: list[tuple[int, Alarm]] = []
        self._seen = np.zeros(0, _SEEN)
        self._series = Series()

    def take(self, piece: Recording) -> None:
        self._detector.grow(len(piece.names))
        self._seen = np.append(self._seen, np.zeros(len(piece.names) - len(self._seen), _SEEN))
        columns = recorded_levels(piece)
        self._count(piece, *columns)
        self._series.take(piece)
        for start, found in zip(count(0, _ROWS_AT_ONCE), _detections(self._detector, piece, columns), strict=False):
            for alarm, row in zip(found.alarms, found.alarm_rows, strict=True):
                if self._reasons and alarm.kind == "failure-forecast" and alarm.stage != "cleared":
                    alarm = _with_reason(alarm, found.features[row], piece, self._model)
                self._alarms.append((int(piece.path[start + row]), alarm))

    def result(self, names: Sequence[str]) -> Replayed:
        self._alarms.sort(key=lambda pair: (pair[1].time_s, pair[0]))
        alarms = [alarm.model_copy(update={"subject": names[path]}) for path, alarm in self._alarms]
        alarms = sorted([*alarms, *replay_ageing(self._series, names, self._settings)], key=lambda alarm: alarm.time_s)
        seen, persistence = (
            np.append(self._seen, np.zeros(len(names) - len(self._seen), _SEEN)),
            self._settings.persistence,
        )
        too_short = (seen["readings"] < persistence.k) | (seen["last_s"] - seen["first_s"] < persistence.hold_s)
        doubts = {
            "no OSNR, BER or Q": seen["readings"] == 0,
            "the BER is always 0, as it is after FEC or without light": ~seen["telling"],
            f"under {persistence.k} readings or {persistence.hold_s:g} s of them": too_short,
            f"only the limit was checked, as a forecast takes {READINGS_BEFORE_USUAL + 1} readings": seen["readings"]
            <= READINGS_BEFORE_USUAL,
            "the last rows have no OSNR, BER or Q": seen["blank_rows"]
            > np.maximum(READINGS_BEFORE_USUAL, 3 * seen["rows"] / np.maximum(seen["readings"], 1)),
        }
        first = np.select(list(doubts.values()), list(doubts), "")
        named = {reason: [names[path] for path in np.flatnonzero(first == reason).tolist()] for reason in doubts}
        return Replayed(
            alarms, {reason: each for reason, each in named.items() if each}, int((seen["telling"] & ~too_short).sum())
        )

    def _count(self, piece: Recording, time_s: Floats, levels: Floats, dark: Bools) -> None:
        seen, bounds = self._seen, piece.bounds
        readings = np.flatnonzero(dark | ~np.isnan(levels[:, MARGIN]))
        counts = np.diff(ends := np.searchsorted(readings, bounds))
        seen["blank_rows"] += np.diff(bounds)
        paths = np.flatnonzero(counts)
        firsts, lasts = readings[ends[paths]], readings[ends[paths + 1] - 1]
        seen["first_s"][paths] = np.where(seen["readings"][paths], seen["first_s"][paths], time_s[firsts])
        seen["last_s"][paths] = time_s[lasts]
        blank_rows = bounds[paths + 1] - 1 - lasts
        seen["rows"][paths] += seen["blank_rows"][paths] - blank_rows
        seen["blank_rows"][paths] = blank_rows
        seen["readings"] += counts
        osnr_db, ber, q_db = piece.values.T[:3]
        seen["telling"][piece.path[dark | (ber > 0) | ~(np.isnan(osnr_db) & np.isnan(q_db))]] = True


def _detections(
    detector: TrendDetector, recording: Recording, columns: tuple[Floats, Floats, Bools]
) -> Iterator[Detection]:
    time_s, levels, dark = columns
    with one_thread():
        for start in range(0, len(recording), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            yield detector.detect(recording.names, recording.path[rows], time_s[rows], levels[rows], dark[rows])


def _with_reason(alarm: Alarm, row: Features, recording: Recording, model: ForecastModel) -> Alarm:
    evidence = Evidence(
        subject=alarm.subject,
        time_s=alarm.time_s,
        mode=recording.mode.name,
        limit_db=recording.mode.osnr_limit_db,
        period_s=period_s_of(row),
        features=dict(zip(NAMES, row.tolist(), strict=True)),
        **{name: alarm.details.get(name) for name in FIGURES},
    )
    why = explain(evidence, model)
    shap = {cause: float(np.round(value, 3)) for cause, value in why.contributions.items()}
    return alarm.model_copy(update={"details": alarm.details | {"reason": why.sentence, "contributions": shap}})
