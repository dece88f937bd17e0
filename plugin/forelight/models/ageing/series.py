"""Recorded telemetry as two-hour means, which are small enough to keep whole."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from forelight.models.ageing.courses import WINDOW_DAYS
from forelight.models.ageing.days import BIN_S, BINS_A_DAY, Bins
from forelight.models.forecast.levels import is_dark, levels_db, margins_db
from forelight.telemetry.files import RecordedFiles
from forelight.telemetry.recorded.pieces import OutOfOrder
from forelight.telemetry.recording import MEASURES, Floats, Indices, Recording, run_starts

WINDOW_BINS = WINDOW_DAYS * BINS_A_DAY
LASER_PERCENT = 10
"""Of a laser's first current, in one unit of its room. One percent then counts like a tenth of a dB."""

_WORN_LASER_PERCENT = 150
_BINS_A_PATH = 2**36
_LONGEST_PAUSE_BINS = 14 * BINS_A_DAY


class Past(NamedTuple):
    """The last weeks of some receivers, a row for each."""

    names: Sequence[str]
    margin_db: Bins
    laser_room: Bins
    end_s: Floats

    def only(self, rows: Indices) -> "Past":
        return Past([self.names[row] for row in rows], self.margin_db[rows], self.laser_room[rows], self.end_s[rows])


class Means:
    """Of one quantity, for numbered lightpaths."""

    def __init__(self) -> None:
        self._parts = [(np.zeros(0, np.intp), np.zeros(0), np.zeros(0))]

    def add(self, path: Indices, time_s: Floats, values: Floats) -> None:
        known = np.isfinite(values) & (np.abs(time_s) < BIN_S * _BINS_A_PATH / 2)
        keys = _key(path[known], (time_s[known] // BIN_S).astype(np.intp))
        self._parts.append(_summed(keys, values[known], np.ones(len(keys))))

    def table(self) -> tuple[Indices, Floats, Floats]:
        """In order: a key for lightpath and bin, the sum of the values, and their number."""
        if len(self._parts) > 1:
            keys, sums, counts = map(np.concatenate, zip(*self._parts, strict=True))
            order = keys.argsort(kind="stable")
            self._parts = [_summed(keys[order], sums[order], counts[order])]
        return self._parts[0]

    def before(self, paths: Indices, ends: Indices, length: int = WINDOW_BINS) -> Bins:
        """For each lightpath, so many bins up to its end."""
        keys, sums, counts = self.table()
        first_keys = _key(paths, ends - length)
        starts = np.searchsorted(keys, first_keys)
        sizes = np.searchsorted(keys, first_keys + length) - starts
        row = np.repeat(np.arange(len(paths)), sizes)
        places = np.arange(len(row)) + (starts - sizes.cumsum() + sizes)[row]
        bins = np.full((len(paths), length), np.nan, np.float32)
        bins[row, keys[places] - first_keys[row]] = sums[places] / counts[places]
        return bins

    def reach(self, paths: int) -> tuple[Floats, Floats]:
        """Each lightpath's first bin, and the one after its last. NaN if it has none."""
        path, number = np.divmod(self.table()[0], _BINS_A_PATH)
        first, end, starts = *np.full((2, paths), np.nan), run_starts(path)
        first[path[starts]], end[path[starts]] = number[starts], np.roll(number[starts - 1], -1) + 1
        return first - _BINS_A_PATH // 2, end - _BINS_A_PATH // 2


class Series:
    """Takes a recording, whole or in pieces. Rows without light do not count."""

    def __init__(self) -> None:
        self._margin, self._laser = Means(), Means()

    @classmethod
    def read(cls, files: RecordedFiles) -> tuple["Series", Sequence[str]]:
        """With the lightpaths' names."""
        series = cls()
        with suppress(OutOfOrder):
            for piece in files.pieces():
                series.take(piece)
            return series, files.names
        series = cls()
        series.take(recording := files.whole())
        return series, recording.names

    def take(self, piece: Recording) -> None:
        margin_db, laser_ma = lit_values(piece)
        self._margin.add(piece.path, piece.time_s, margin_db)
        self._laser.add(piece.path, piece.time_s, laser_ma)

    def reach(self, paths: int) -> tuple[Floats, Floats]:
        (first, end), (laser_first, laser_end) = self._margin.reach(paths), self._laser.reach(paths)
        return np.fmin(first, laser_first), np.fmax(end, laser_end)

    def read_between(self, every: int) -> Iterator[tuple[int, Indices]]:
        """The end of each stretch of so many bins that is over, and the lightpaths that were read in it."""
        path, number = np.divmod(np.append(self._margin.table()[0], self._laser.table()[0]), _BINS_A_PATH)
        number -= _BINS_A_PATH // 2
        ends = (number // every + 1) * every
        order = ends.argsort(kind="stable")
        starts, last = run_starts(ends[order]), number.max(initial=-_BINS_A_PATH)
        for end, rows in zip(ends[order[starts]].tolist(), np.split(order, starts[1:]), strict=False):
            if end <= last + 1:
                yield end, np.unique(path[rows])

    def first_laser_ma(self, paths: int) -> Floats:
        first = np.nan_to_num(self._laser.reach(paths)[0]).astype(np.intp)
        return first_level(self._laser.before(np.arange(paths), first + BINS_A_DAY, BINS_A_DAY))

    def past(self, names: Sequence[str], paths: Indices, ends: Indices, first_laser_ma: Floats) -> Past:
        room = laser_room(self._laser.before(paths, ends), first_laser_ma[paths])
        return Past([names[path] for path in paths], self._margin.before(paths, ends), room, BIN_S * ends.astype(float))

    def latest(self, names: Sequence[str]) -> Past:
        """Up to the end of the recording. A lightpath that stopped long before that ends where it stopped."""
        ends = self.reach(len(names))[1]
        last = np.nan_to_num(np.fmax.reduce(ends))
        judged = np.where(last - ends > _LONGEST_PAUSE_BINS, ends, last).astype(np.intp)
        return self.past(names, np.arange(len(names)), judged, self.first_laser_ma(len(names)))


def lit_values(recording: Recording) -> tuple[Floats, Floats]:
    """Each row's margin and laser current, or NaN."""
    values, laser_ma = recording.values, recording.values[:, MEASURES.index("laser_current_ma")]
    margin_db = np.where(is_dark(values), np.nan, margins_db(levels_db(values, recording.mode)))
    return margin_db, np.where(laser_ma > 0, laser_ma, np.nan)


def laser_room(current_ma: Bins, first_ma: Floats) -> Bins:
    """How much further each laser's current may rise."""
    return np.asarray((_WORN_LASER_PERCENT - 100 * current_ma / first_ma[:, None].astype(np.float32)) / LASER_PERCENT)


def first_level(bins: Bins) -> Floats:
    """The mean of each row's first day's worth of values, or NaN."""
    counted = ~np.isnan(bins)
    counted &= counted.cumsum(axis=1, dtype=np.int16) <= BINS_A_DAY
    return np.asarray(bins.sum(axis=1, where=counted) / np.where(counted.any(axis=1), counted.sum(axis=1), np.nan))


def _key(path: Indices, number: Indices) -> Indices:
    return path * _BINS_A_PATH + number + _BINS_A_PATH // 2


def _summed(keys: Indices, sums: Floats, counts: Floats) -> tuple[Indices, Floats, Floats]:
    starts = run_starts(keys)
    return keys[starts], np.add.reduceat(sums, starts), np.add.reduceat(counts, starts)
