"""What the margin lost while a restart kept it unread. Left as it is, a drift would look like a step there.

So the gap is filled with a straight line, for the trend alone. Just before the new readings could raise a forecast,
they must show that the fall goes on. If they do not, the line is taken out again, and it was a step after all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from forelight.alarms.alarm import Alarm
from forelight.alarms.persistence import Persistence
from forelight.alarms.trend_detector import TrendDetector
from forelight.models.forecast.levels import margins_db
from forelight.models.forecast.trends import CHANNELS, States
from forelight.telemetry.recording import Bools, Floats, Indices

LEAST_FALL_DB = 0.3
MOST_FILLED = 120
LEAST_PACE_SHARE = 0.5


@dataclass
class _Filled:
    before: States
    db_per_s: float
    times_s: list[float] = field(default_factory=list)
    levels: list[Floats] = field(default_factory=list)
    """Of the readings since."""


class Gaps:
    def __init__(self, detector: TrendDetector, persistence: Persistence) -> None:
        self._detector, self._persistence = detector, persistence
        self._open: dict[int, _Filled | None] = {}

    def expect(self, slot: int) -> None:
        self._open[slot] = None

    def forget(self, slot: int) -> None:
        self._open.pop(slot, None)

    def take(self, names: Sequence[str], slots: Indices, time_s: Floats, levels: Floats, dark: Bools) -> list[Alarm]:
        """Call it before the detector gets the same rows."""
        alarms: list[Alarm] = []
        if not self._open:
            return alarms
        # Several readings of one slot at once are a backlog, and cannot be judged one by one.
        is_alone = np.bincount(slots)[slots] == 1
        for row, slot in enumerate(slots.tolist()):
            if slot not in self._open:
                continue
            filled, at_s = self._open.pop(slot), float(time_s[row])
            if filled and (dark[row] or not is_alone[row] or self._may_raise(filled, at_s)):
                alarms += self._judge(names, slot, filled, at_s, levels[row])
            elif filled := filled or (None if dark[row] or not is_alone[row] else self._fill(slot, at_s, levels[row])):
                filled.times_s.append(at_s)
                filled.levels.append(levels[row])
                self._open[slot] = filled
        return alarms

    def _fill(self, slot: int, time_s: float, levels: Floats) -> _Filled | None:
        trends = self._detector.trends
        (state,) = before = trends.states.take([slot])
        gap_s, fall_db = time_s - state["recent"][CHANNELS, -1], _fall_db(state["held"], levels)
        if not (fall_db >= LEAST_FALL_DB and 1 <= (missed := round(gap_s / state["period_s"]) - 1) <= MOST_FILLED):
            return None
        shares = np.arange(1, missed + 1) / (missed + 1)
        line = state["held"] + shares[:, None] * (levels - state["held"])
        for _ in trends.blocks(np.full(missed, slot), time_s - (1 - shares) * gap_s, line):
            pass
        return _Filled(before, fall_db / gap_s)

    def _may_raise(self, filled: _Filled, time_s: float) -> bool:
        return len(filled.times_s) + 1 >= self._persistence.k and time_s - filled.times_s[0] >= self._persistence.hold_s

    def _judge(self, names: Sequence[str], slot: int, filled: _Filled, time_s: float, levels: Floats) -> list[Alarm]:
        if _fall_db(filled.levels[0], levels) >= LEAST_PACE_SHARE * filled.db_per_s * (time_s - filled.times_s[0]):
            return []
        self._detector.go_back(slot, filled.before)
        slots = np.full(len(filled.levels), slot)
        return self._detector.detect(names, slots, np.array(filled.times_s), np.array(filled.levels), slots < 0).alarms


def _fall_db(earlier: Floats, later: Floats) -> float:
    return -float(np.diff(margins_db(np.array([earlier, later])))[0])
