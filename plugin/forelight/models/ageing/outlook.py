"""The outlook as people read it: a row for each receiver, with its margin and its laser."""

import math
from typing import Any, NamedTuple

from forelight.models.ageing.courses import SIGHT_DAYS
from forelight.models.ageing.series import LASER_PERCENT, Past
from forelight.models.ageing.trend import Trend, Trends, trends

Row = dict[str, Any]

DAYS_A_MONTH = 30.44

_DAYS_TO_CALL_LEVEL = 14
_CHANCE_TO_DOUBT = 0.3
_STATES = ("spent", "ageing", "unsure", "level", "too-short")


class Outlook(NamedTuple):
    past: Past
    margin: Trends
    laser: Trends

    @classmethod
    def of(cls, past: Past) -> "Outlook":
        return cls(past, trends(past.margin_db), trends(past.laser_room))

    def rows(self) -> list[Row]:
        return list(map(self.row, range(len(self.margin))))

    def row(self, place: int) -> Row:
        margin, laser = Trend._make(self.margin[place].item()), Trend._make(self.laser[place].item())
        return {
            "lightpath": self.past.names[place],
            **figures(margin),
            "margin_db": rounded(margin.level, 2),
            "swing_db": rounded(margin.swing, 2),
            **{f"laser_{key}": value for key, value in figures(laser, "percent", LASER_PERCENT).items()},
            "days_read": margin.days_read,
            "steps": margin.steps,
            "time": float(self.past.end_s[place]),
        }


def figures(trend: Trend, unit: str = "db", scale: float = 1) -> Row:
    """What is lost counts as positive."""
    return {
        "state": _state(trend),
        f"{unit}_per_month": rounded(-trend.per_day * DAYS_A_MONTH * scale, 3),
        "days_left": rounded(trend.days_left, 2),
        "days_low": rounded(trend.days_low, 2),
        "days_high": rounded(trend.days_high, 2),
    }


def _state(trend: Trend) -> str:
    if not trend.days_read:
        return "too-short"
    if math.isfinite(trend.days_left):
        return "ageing" if trend.days_left else "spent"
    could_end = trend.chance >= _CHANCE_TO_DOUBT and trend.level < -trend.per_day * SIGHT_DAYS
    return "unsure" if could_end or trend.days_read < _DAYS_TO_CALL_LEVEL else "level"


def worst_first(rows: list[Row]) -> list[Row]:
    def urgency(row: Row) -> tuple[float, int, float]:
        days = [row[key] for key in ("days_left", "laser_days_left") if row.get(key) is not None]
        return min(days, default=math.inf), _STATES.index(row["state"]), -(row["db_per_month"] or 0)

    return sorted(rows, key=urgency)


def rounded(value: float, digits: int) -> float | None:
    return round(value, digits) + 0.0 if math.isfinite(value) else None
