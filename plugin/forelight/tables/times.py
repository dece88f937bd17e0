"""Cells as seconds. Dates count from 1970, in UTC unless they state an offset."""

import re
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from forelight.tables.columns import header_unit
from forelight.tables.numbers import refuse_first, to_numbers

_UNITS_PER_SECOND = {"s": 1, "sec": 1, "seconds": 1, "ms": 1e3, "us": 1e6, "µs": 1e6, "ns": 1e9}
_SECONDS_PER_UNIT = {"min": 60, "minutes": 60, "h": 3600, "hours": 3600, "days": 86_400}
_UNIX_YEARS_2000_TO_2100_S = (946_684_800, 4_102_444_800)
_SPREADSHEET_YEARS_2010_TO_2050 = (40_179, 54_789)

_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?\d*[.,]?\d+(?:[eE][-+]?\d+)?")
_YEAR_LAST = re.compile(r"^(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d),?")
_FRACTION = re.compile(r"(:\d\d:\d\d)(?:[ :](\d{1,3})$|,)")
_CLOCK = re.compile(r"(?:(\d+)\.)?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_SPELLED_DATE = re.compile(r"\d{4}[/.-]\d\d?[/.-]\d|(?=.*[A-Za-z]{3})(?=.*\b\d{4}\b)|\d\d?-[A-Za-z]{3}-\d\d")

DayOrder = Callable[[], bool | None]


def to_seconds(
    cells: "pd.Series[Any]", decimal_comma: bool = False, day_first: DayOrder | None = None
) -> NDArray[np.float64]:
    """Seconds from numbers, dates or clock times. `day_first` is asked only about dates such as 01/02/2024."""
    refuse_first(cells, cells.isna(), "is empty, and every row needs a time")
    if cells.dtype.kind == "M":
        return _since_1970(pd.to_datetime(cells, utc=True))
    if cells.empty or cells.dtype.kind in "fiu" or _NUMBER.fullmatch(str(cells.iloc[0]).strip()):
        seconds = _in_seconds(to_numbers(cells, decimal_comma), str(cells.name))
    else:
        codes, spellings = pd.factorize(cells)
        texts = [str(text).strip() for text in spellings]
        if _FRACTION.search(texts[0]) or _FRACTION.search(texts[-1]):
            texts = [_FRACTION.sub(_with_point, text) for text in texts]
        if any(map(_YEAR_LAST.match, texts)):
            order = day_first() if day_first else find_day_first(texts)
            unclear = np.array([order is None and _reads_both_ways(text) for text in texts])
            refuse_first(cells, unclear[codes], "may have the day or the month first: write dates as 2024-01-31")
            texts = [_YEAR_LAST.sub(lambda date: _year_first(date, bool(order)), text) for text in texts]
        seconds = (_clock_seconds(texts) if _CLOCK.fullmatch(texts[0]) else _date_seconds(texts))[codes]
    refuse_first(cells, ~np.isfinite(seconds), "is not a time: use seconds, or a date such as 2024-01-31 12:00:00")
    return seconds


def find_day_first(texts: Iterable[str]) -> bool | None:
    """Whether the day comes first, by the first date that shows it. Nobody writes month.day.year with points."""
    for text in texts:
        if date := _YEAR_LAST.match(text.strip()):
            if int(date[3]) > 12:
                return False
            if int(date[1]) > 12 or date[2] == ".":
                return True
    return None


def refuse_spreadsheet_days(cells: "pd.Series[Any]", seconds: NDArray[np.float64]) -> None:
    """A spreadsheet's serial dates would pass for seconds, and make everything 86,400 times too fast."""
    first, last = _SPREADSHEET_YEARS_2010_TO_2050
    if _unit(str(cells.name)) or not np.all((first < seconds) & (seconds < last)) or np.all(seconds % 1 == 0):
        return
    as_days_s = seconds * 86_400
    if np.all(np.abs(as_days_s - as_days_s.round()) < 0.1) or np.ptp(seconds) < 1e-4 * len(seconds):
        fix = f"save dates as 2024-01-31 12:00:00, or name the column '{cells.name} (days)' or '{cells.name} (s)'"
        refuse_first(cells, seconds > 0, f"may be a spreadsheet's day number: {fix}")


def _unit(header: str) -> str:
    unit = header_unit(header) or re.split(r"[_ /]", header.lower())[-1]
    return unit if unit in _UNITS_PER_SECOND or unit in _SECONDS_PER_UNIT else ""


def _in_seconds(numbers: NDArray[np.float64], header: str) -> NDArray[np.float64]:
    if unit := _unit(header):
        return numbers * _SECONDS_PER_UNIT.get(unit, 1) / _UNITS_PER_SECOND.get(unit, 1)
    first, last = _UNIX_YEARS_2000_TO_2100_S
    for scale in (1e3, 1e6, 1e9):
        if len(numbers) and first < numbers[0] / scale < last:
            return numbers / scale
    return numbers


def _with_point(time: re.Match[str]) -> str:
    """Instruments write milliseconds as a field of their own, not always padded: "10 90" is 10.090 s."""
    return f"{time[1]}.{time[2].zfill(3) if time[2] else ''}"


def _reads_both_ways(text: str) -> bool:
    date = _YEAR_LAST.match(text)
    return date is not None and int(date[1]) != int(date[3])


def _year_first(date: re.Match[str], day_first: bool) -> str:
    day, month = (date[1], date[3]) if day_first else (date[3], date[1])
    return f"{date[4] if len(date[4]) == 4 else '20' + date[4]}-{month:0>2}-{day:0>2}"


def _clock_seconds(texts: list[str]) -> NDArray[np.float64]:
    parts = [clock.groups("0") if (clock := _CLOCK.fullmatch(text)) else ("nan",) * 4 for text in texts]
    return np.asarray(np.array(parts, dtype=np.float64) @ [86_400.0, 3600, 60, 1])


def _date_seconds(texts: list[str]) -> NDArray[np.float64]:
    # The first test keeps pandas from reading "now" or a bare year as a date.
    dated = pd.Series([text if len(text) >= 8 else None for text in texts], dtype=object)
    seconds = _since_1970(pd.to_datetime(dated, format="ISO8601", utc=True, errors="coerce"))
    spelled = [row for row in np.flatnonzero(np.isnan(seconds)).tolist() if _SPELLED_DATE.match(texts[row])]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for spelling in (None, "mixed"):  # One inferred format is far quicker than a guess for each cell.
            if spelled:
                seconds[spelled] = _since_1970(
                    pd.to_datetime(dated.iloc[spelled], format=spelling, utc=True, errors="coerce")
                )
                spelled = [row for row in spelled if np.isnan(seconds[row])]
    return seconds


def _since_1970(dates: "pd.Series[pd.Timestamp]") -> NDArray[np.float64]:
    return np.array((dates - pd.Timestamp(0, tz="UTC")) // pd.Timedelta(microseconds=1), dtype=np.float64) / 1e6
