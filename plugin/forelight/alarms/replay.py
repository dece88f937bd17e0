"""A recording through the same detector as live readings."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from forelight.alarms.alarm import Alarm
from forelight.alarms.detector import FIGURES, Detection, Detector
from forelight.alarms.evidence import Evidence, explain
from forelight.alarms.settings import AlarmSettings
from forelight.models.forecast.features import NAMES, Features, period_s_of
from forelight.models.forecast.model import ForecastModel, open_model
from forelight.models.forecast.offline import recorded_levels
from forelight.models.forecast.threads import one_thread
from forelight.telemetry.recording import Recording

_ROWS_AT_ONCE = 131_072


def detections(recording: Recording, model: ForecastModel, settings: AlarmSettings) -> Iterator[Detection]:
    """One for each stretch of rows, in order."""
    detector = Detector(settings, model, len(recording.names))
    columns = (recording.path, *recorded_levels(recording))
    with one_thread():
        for start in range(0, len(recording), _ROWS_AT_ONCE):
            slots, time_s, levels, dark = (column[start : start + _ROWS_AT_ONCE] for column in columns)
            yield detector.detect(recording.names, slots, time_s, levels, dark)  # type: ignore[arg-type]


def replay(
    recording: Recording,
    model: ForecastModel | Path | None = None,
    settings: AlarmSettings | None = None,
    reasons: bool = True,
) -> list[Alarm]:
    """Every change of stage, in time order. With `reasons`, each forecast carries its sentence and SHAP values."""
    model, alarms = open_model(model), []
    for found in detections(recording, model, settings or AlarmSettings()):
        for alarm, row in zip(found.alarms, found.alarm_rows, strict=True):
            is_forecast = alarm.kind == "failure-forecast" and alarm.stage != "cleared"
            alarms.append(
                _with_reason(alarm, found.features[row], recording, model) if reasons and is_forecast else alarm
            )
    return sorted(alarms, key=lambda alarm: alarm.time_s)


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
