"""Levels from OpenConfig `sop-roc`: one angular speed for each poll, with no swing and no spectrum."""

import math
from collections import deque
from statistics import median_low

from forelight.models.vibration.levels import Bout, Level
from forelight.models.vibration.scoring import Look

_READINGS_KEPT, _READINGS_NEEDED = 300, 5
_RED_READINGS = 3
_STRONG_TIMES_USUAL = 3
_PAUSE_S = 1.5


class CoarseTrack:
    """Judges each reading against the top of the receiver's own usual readings, which the first few establish."""

    def __init__(self, rise_krad_s: float, red_after_s: float) -> None:
        self._rise_krad_s, self._red_after_s = rise_krad_s, red_after_s
        self._usual_krad_s: deque[float] = deque(maxlen=_READINGS_KEPT)
        self._steps_s: deque[float] = deque(maxlen=_READINGS_NEEDED)
        self._latest_s: float | None = None
        self._bout, self._strong_readings = Bout(_PAUSE_S), 0

    @property
    def period_s(self) -> float:
        """The usual time between readings, which an outage does not stretch."""
        return median_low(self._steps_s) if self._steps_s else 0.0

    def take(self, time_s: float, rate_krad_s: float | None) -> Look | None:
        """No rate means no light. A reading that is served twice, or is not a speed, gives no look."""
        if time_s == self._latest_s or not (rate_krad_s is None or 0 <= rate_krad_s < math.inf):
            return None
        if self._latest_s is not None and time_s > self._latest_s:
            self._steps_s.append(time_s - self._latest_s)
        self._latest_s = time_s
        if rate_krad_s is None:
            return Look(time_s, "dark")
        if len(self._usual_krad_s) < _READINGS_NEEDED:
            self._usual_krad_s.append(rate_krad_s)
            return Look(time_s, "silent")
        top_krad_s = sorted(self._usual_krad_s)[(len(self._usual_krad_s) - 1) * 9 // 10]
        rise_krad_s = max(self._rise_krad_s, (_STRONG_TIMES_USUAL - 1) * top_krad_s)
        share = (rate_krad_s - top_krad_s) / rise_krad_s
        strong = share >= 1
        self._bout.update(time_s, strong, self.period_s)
        self._strong_readings = self._strong_readings * bool(self._bout.lasted_s) + strong
        # Lone high readings are learnt too, or a receiver that often spikes would alarm for ever.
        if not self._bout.lasted_s:
            self._usual_krad_s.append(rate_krad_s)
        level: Level = "orange" if strong else "yellow" if share >= 0.25 else "green"
        if self._bout.lasted_s >= self._red_after_s and self._strong_readings >= _RED_READINGS:
            level = "red"
        lasted_s = self._bout.lasted_s if self._bout.active else None
        return Look(time_s, level, lasted_s, speed_deg_s=math.degrees(1000 * rate_krad_s))
