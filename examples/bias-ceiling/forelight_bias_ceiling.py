"""An example detector: it warns when a laser's bias current passes the ceiling in its data sheet."""

from collections.abc import Sequence

from pydantic import BaseModel, PositiveFloat

from forelight import Alarm, Context, Detector, Mode, Observation, Plugin, Reading

READINGS_IN_A_ROW = 3
CLEARS_AT_SHARE = 0.95


class Options(BaseModel, extra="forbid"):
    ceiling_ma: PositiveFloat


class BiasCeiling:
    def __init__(self, ceiling_ma: float) -> None:
        self._ceiling_ma = ceiling_ma
        self._readings_over: dict[str, int] = {}

    def watch(self, subject: str, mode: Mode, warning_horizon_s: float | None) -> None:
        self._readings_over.setdefault(subject, 0)

    def forget(self, subject: str) -> None:
        self._readings_over.pop(subject, None)

    def observe(self, readings: Sequence[Reading]) -> Observation:
        return Observation([alarm for reading in readings if (alarm := self._judge(reading))])

    def _judge(self, reading: Reading) -> Alarm | None:
        subject, time_s, current_ma = reading.subject, reading.time_s, reading.laser_current_ma
        if subject not in self._readings_over or current_ma is None:
            return None
        count = self._readings_over[subject]
        was_raised = count >= READINGS_IN_A_ROW
        is_over = current_ma > self._ceiling_ma * (CLEARS_AT_SHARE if was_raised else 1)
        count = self._readings_over[subject] = count + 1 if is_over else 0
        if (count >= READINGS_IN_A_ROW) == was_raised:
            return None
        return Alarm(
            stage="cleared" if was_raised else "warning",
            kind="failure-forecast",
            subject=subject,
            time_s=time_s,
            since_s=time_s,
            details={"reason": f"the laser draws {current_ma:.0f} mA, and its ceiling is {self._ceiling_ma:g} mA"},
        )


def build(context: Context, plugin: Plugin) -> Detector:
    return BiasCeiling(plugin.options(Options).ceiling_ma)
