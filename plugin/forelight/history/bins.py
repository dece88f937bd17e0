"""Bins of 15 minutes, and the rows that each hold a week of them for one series."""

import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forelight.telemetry.recording import Floats, Indices, run_starts

BIN_S = 900
BINS_A_WEEK = 672
WEEK_S = BIN_S * BINS_A_WEEK

_EMPTY = -32768
_MOST = 32767


class Bins(NamedTuple):
    """Of one series, oldest first. Only bins that hold a reading are there."""

    time_s: Floats
    """When each begins: a multiple of `BIN_S`."""
    minimum: Floats
    mean: Floats
    maximum: Floats


class Totals(NamedTuple):
    """Bins in a form that adds up. `number` counts them from time 0."""

    number: Indices
    minimum: Floats
    total: Floats
    maximum: Floats
    readings: Floats

    @classmethod
    def of(cls, time_s: Floats, values: Floats) -> "Totals":
        is_known = np.isfinite(values) & np.isfinite(time_s)
        values = values[is_known].astype(float)
        return merged(cls((time_s[is_known] // BIN_S).astype(np.intp), values, values, values, np.ones(len(values))))

    def take(self, rows: NDArray[np.bool_] | Indices | slice) -> "Totals":
        return Totals._make(column[rows] for column in self)

    def bins(self) -> Bins:
        return Bins(self.number.astype(float) * BIN_S, self.minimum, self.total / self.readings, self.maximum)


def merged(*parts: Totals) -> Totals:
    """In order, with each bin once."""
    both = Totals._make(map(np.concatenate, zip(*parts, strict=True)))
    if not len(both.number):
        return both
    both = both.take(both.number.argsort(kind="stable"))
    starts, joins = run_starts(both.number), (np.minimum, np.minimum, np.add, np.maximum, np.add)
    return Totals._make(join.reduceat(column, starts) for join, column in zip(joins, both, strict=True))


def packed(week: Totals, step: float) -> tuple[bytes, bytes]:
    """The means, and how far the extremes lie from them with the counts. Values are whole multiples of `step`.

    The means are not compressed, as an outlook reads millions of them at once.
    """
    places = week.number % BINS_A_WEEK
    low, mean, high = np.rint(np.array(week.bins()[1:]) / step).clip(-_MOST, _MOST)
    means, spreads = np.full(BINS_A_WEEK, _EMPTY, "<i2"), np.zeros((3, BINS_A_WEEK), "<u2")
    means[places], spreads[:, places] = mean, (mean - low, high - mean, week.readings.clip(max=_MOST))
    # With the high bytes apart from the low ones, it packs better and faster.
    return means.tobytes(), zlib.compress(spreads.view(np.uint8).reshape(-1, 2).T.tobytes(), 1)


def unpacked(week: int, means: bytes, spreads: bytes, step: float) -> Totals:
    low_bytes, high_bytes = np.frombuffer(zlib.decompress(spreads), np.uint8).reshape(2, 3, BINS_A_WEEK)
    places = np.flatnonzero((mean := np.frombuffer(means, "<i2")) != _EMPTY)
    (under, over, count), level = (low_bytes + 256.0 * high_bytes)[:, places], mean[places] * step
    return Totals(week * BINS_A_WEEK + places, level - under * step, level * count, level + over * step, count)


def means_of(rows: list[bytes], step: float) -> NDArray[np.float32]:
    """A line for each row, with NaN for an empty bin."""
    means = np.frombuffer(b"".join(rows), "<i2").reshape(-1, BINS_A_WEEK)
    return np.where(means == _EMPTY, np.float32("nan"), means * np.float32(step))
