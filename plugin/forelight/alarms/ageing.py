"""The `ageing` alarm: a margin or a laser will run out within weeks. It only notifies."""

from collections.abc import Iterator, Sequence

import numpy as np

from forelight.alarms.alarm import Alarm, Stage
from forelight.alarms.settings import AlarmSettings
from forelight.models.ageing.days import BIN_S, BINS_A_DAY, Bins, coarser
from forelight.models.ageing.outlook import Outlook, Row
from forelight.models.ageing.series import Series
from forelight.models.ageing.trend import Trends
from forelight.telemetry.recording import Bools

_REPLAYED_EVERY_S = 43_200
_CLEAR_AFTER_S = 7 * 86_400
_CHANCE = 0.999
_LEAST_LOSS = 0.5
_HORIZONS_AT_MOST, _HORIZONS_TO_CLEAR = 2, 3
_DETAILS: tuple[str, ...] = ("margin_db", "db_per_month", "days_left", "days_low", "days_high")
_LASER_DETAILS = ("laser_percent_per_month", "laser_days_left", "laser_days_low", "laser_days_high")


class AgeingAlarms:
    def __init__(self, settings: AlarmSettings) -> None:
        self._horizon_days = settings.ageing_horizon_days
        self.doubted_s: dict[str, float] = {}
        """For each receiver whose alarm stands: when its outlook last gave no reason to clear it."""

    def review(self, outlook: Outlook) -> list[Alarm]:
        """Each change of stage."""
        margin_ends = self._ends_soon(outlook.margin) & _has_sunk(outlook.past.margin_db)
        laser_ends = self._ends_soon(outlook.laser) & _has_sunk(outlook.past.laser_room)
        is_safe = ~np.isnan(np.fmin(outlook.margin["chance"], outlook.laser["chance"]))
        for found in (outlook.margin, outlook.laser):
            is_safe &= ~(found["level"] < -found["per_day"] * _HORIZONS_TO_CLEAR * self._horizon_days)
        alarms = []
        for place, name in enumerate(outlook.past.names):
            now_s = float(outlook.past.end_s[place])
            if name not in self.doubted_s:
                if margin_ends[place] or laser_ends[place]:
                    self.doubted_s[name], row = now_s, outlook.row(place)
                    alarms.append(_alarm("confirmed", name, now_s, _details(row, is_margin=margin_ends[place])))
            elif not is_safe[place]:
                self.doubted_s[name] = now_s
            elif now_s - self.doubted_s[name] >= _CLEAR_AFTER_S:
                alarms.append(self.clear(name, now_s, "no end has been near for a week"))
        return alarms

    def clear(self, name: str, now_s: float, reason: str) -> Alarm:
        del self.doubted_s[name]
        return _alarm("cleared", name, now_s, {"reason": reason})

    def _ends_soon(self, found: Trends) -> Bools:
        """It is asked again and again, so it must be all but sure. What is past its limit has other alarms."""
        return np.asarray(
            (found["chance"] >= _CHANCE)
            & (found["lost"] >= _LEAST_LOSS)
            & (found["days_left"] > 0)
            & (found["days_left"] <= self._horizon_days)
            & (found["days_high"] <= _HORIZONS_AT_MOST * self._horizon_days)
        )


def _details(row: Row, is_margin: bool) -> Row:
    if is_margin:
        shown, start = _DETAILS, f"The margin loses {row['db_per_month']:.2f} dB a month, and runs out"
    else:
        shown, start = _LASER_DETAILS, f"The laser takes {row['laser_percent_per_month']:.1f}% more a month, and ends"
    left, low, high = (row[key] for key in shown[-3:])
    return {key: row[key] for key in shown} | {"reason": f"{start} in about {left:.0f} days ({low:.0f} to {high:.0f})."}


def _alarm(stage: Stage, name: str, now_s: float, details: Row) -> Alarm:
    return Alarm(stage=stage, kind="ageing", subject=name, time_s=now_s, since_s=now_s, details=details)


def replay_ageing(series: Series, names: Sequence[str], settings: AlarmSettings) -> Iterator[Alarm]:
    """Each review sees only what came before it, and only lightpaths that were read since the last one."""
    alarms, every = AgeingAlarms(settings), _REPLAYED_EVERY_S // BIN_S
    first_laser_ma = series.first_laser_ma(len(names))
    for end, read in series.read_between(every):
        past = series.past(names, read, np.full(len(read), end), first_laser_ma)
        matters = (
            _has_sunk(past.margin_db) | _has_sunk(past.laser_room) | [name in alarms.doubted_s for name in past.names]
        )
        if matters.any():
            yield from alarms.review(Outlook.of(past.only(np.flatnonzero(matters))))


def _has_sunk(bins: Bins) -> Bools:
    """Whether the last day was clearly worse than the best one. It spares a replay the outlook of quiet lightpaths."""
    days = coarser(bins, BINS_A_DAY)
    return np.asarray(np.fmax.reduce(days, axis=1) - days[:, -1] >= _LEAST_LOSS / 2)
