"""What was known when an alarm fired, and why the model thought what it did."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat

from forelight.alarms.history import Point
from forelight.errors import InputError
from forelight.models.forecast.features import FIRST_NAMES, NAMES, Features, descent_of
from forelight.models.forecast.model import ForecastModel, open_model
from forelight.models.forecast.shapley import shapley
from forelight.models.forecast.threads import one_thread

_SMALL_FALL_DB = 0.3
_LARGEST_FEATURE = 20
_CAUSES = {
    "margin": "how little margin is left",
    "fall from usual": "how far the margin is under its usual level",
    "recent trend": "the trend of the latest readings",
    "long trend": "the long-term trend",
    "curvature": "the change in the rate of fall",
    "noise": "how unsteady the signal has become",
    "laser current": "the laser's drive current",
    "power and BER": "the received power and the BER",
}


class Evidence(BaseModel):
    """A time to failure of None means that none was in sight."""

    model_config = ConfigDict(allow_inf_nan=False)

    version: Literal[1] = 1
    subject: str
    time_s: float
    mode: str
    limit_db: float
    dark: bool = False
    margin_db: float | None = None
    usual_margin_db: float | None = None
    ttf_s: float | None = None
    ttf_low_s: float | None = None
    ttf_high_s: float | None = None
    period_s: PositiveFloat = 1.0
    features: dict[str, float] = {}
    """Empty if no light was ever seen."""
    history: list[Point] = []

    def feature_row(self) -> Features:
        if self.features.keys() not in (set(NAMES), set(FIRST_NAMES)):
            raise InputError(f"the evidence on {self.subject} holds other features than this Forelight computes")
        row = [self.features.get(name, 0) for name in NAMES]
        return np.clip(row, -_LARGEST_FEATURE, _LARGEST_FEATURE).astype(np.float32)


class Explanation(BaseModel):
    """SHAP values of the expected log(1 + seconds to failure). With `base`, they add up to `value`."""

    sentence: str
    base: float = 0.0
    """For a quiet lightpath."""
    value: float = 0.0
    contributions: dict[str, float] = {}
    """Strongest first. A negative one brings the failure nearer."""


def explain(evidence: Evidence, model: ForecastModel | Path | None = None) -> Explanation:
    """Exact SHAP values and one sentence. A loss of signal is seen and not forecast, so it has only the sentence."""
    if evidence.dark or not evidence.features:
        return Explanation(sentence="The receiver sees no light." if evidence.dark else "There are no readings yet.")
    with one_thread():
        base, values = shapley(open_model(model), evidence.feature_row(), evidence.period_s)
    contributions = dict(sorted(values.items(), key=lambda item: -abs(item[1])))
    sentence = _sentence(evidence, min(values, key=values.__getitem__))
    return Explanation(sentence=sentence, base=base, value=base + sum(values.values()), contributions=contributions)


def duration_text(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 3 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def _sentence(evidence: Evidence, cause: str) -> str:
    margin_db, usual_db = evidence.margin_db or 0.0, evidence.usual_margin_db or 0.0
    if margin_db < 0:
        return f"The signal is {-margin_db:.1f} dB below its limit, where its usual margin is {usual_db:.1f} dB."
    state = f"The margin is {margin_db:.1f} dB"
    if usual_db - margin_db > _SMALL_FALL_DB:
        state = f"The margin has fallen from {usual_db:.1f} to {margin_db:.1f} dB"
    if evidence.ttf_s is None:
        fall = descent_of(evidence.feature_row(), margin_db, usual_db - margin_db)
        rate = float(fall.db_per_s[0])
        if usual_db - margin_db > min(1, usual_db / 2) and not fall.levelled_off[0] and rate > 0:
            return f"{state}; unless it levels off, it runs out in {duration_text(margin_db / rate)}."
        return f"{state}, and no failure is in sight."
    early = duration_text(evidence.ttf_low_s or 0)
    spread = f"{early} or more" if evidence.ttf_high_s is None else f"{early} to {duration_text(evidence.ttf_high_s)}"
    return f"{state}; failure is expected in {duration_text(evidence.ttf_s)} ({spread}), mainly from {_CAUSES[cause]}."
