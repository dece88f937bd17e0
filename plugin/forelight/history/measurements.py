"""Each receiver's and span's measurements: the recent ones in full, and all of them in bins of 15 minutes.

A series is one quantity of one subject. The subject of `margin_db` and `laser_current_ma` is a receiver, `device/port`.
That of `span_loss_db` is one fibre of a span, as `fibre` names it. Times are on the readings' clock.

Live readings are appended in blocks, which costs little. `bin_blocks` later adds them to the bins.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sql
from numpy.typing import NDArray

from forelight.history.bins import BIN_S, BINS_A_WEEK, WEEK_S, Bins, Totals, means_of, merged, packed, unpacked
from forelight.history.connections import Connections
from forelight.history.entries import Measured, Quantity, fibre, span_of
from forelight.history.tables import blocks, series, weeks
from forelight.telemetry.recording import Floats, run_starts

__all__ = ["Means", "Measured", "Measurements", "Quantity", "fibre", "span_of"]

STEPS: dict[str, float] = {"margin_db": 0.01, "span_loss_db": 0.01, "laser_current_ma": 0.05}
"""To which a bin's values are rounded."""
MAX_FULL_BYTES = 500_000_000

_POINT = np.dtype([("series", "<i8"), ("after_s", "<f4"), ("value", "<f4")])
_SHARDS, _MIXED, _MOST_MIXED = 64, -1, 256
"""A large block is split by series, so that reading one series reads little else."""
_AT_ONCE = 500
_ADD_BLOCK = blocks.insert()


class Means(NamedTuple):
    subjects: list[str]
    time_s: Floats
    """When each bin begins, without gaps."""
    mean: NDArray[np.float32]
    """A line for each subject and a column for each bin. NaN where a bin is empty."""


@lru_cache(maxsize=200_000)
def _series_id(quantity: str, subject: str) -> int:
    """The same in every database, so that replicas and backups need not agree on numbers."""
    return int.from_bytes(blake2b(f"{quantity} {subject}".encode(), digest_size=8).digest()) >> 1


class Measurements:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._named: set[int] = set()
        """The series that are known to be in their table, unless a transaction has failed since."""
        self._failures = 0

    def add(self, batches: Iterable[Measured]) -> None:
        """Keep the last few seconds' readings in full. They reach the bins with the next `bin_blocks`.

        NaN is kept only for a margin, where it says that there was no light.
        """
        if self._failures != self._connections.failures:
            self._named, self._failures = set(), self._connections.failures
        ids, times_s, values = list[int](), list[float](), list[float]()
        unnamed: dict[int, tuple[Quantity, str]] = {}
        for quantity, subjects, time_s, measured in batches:
            time_s, measured = np.asarray(time_s, float).tolist(), np.asarray(measured, float).tolist()
            if quantity != "margin_db" and math.isnan(sum(measured)):
                is_known = [not math.isnan(value) for value in measured]
                subjects = list(compress(subjects, is_known))
                time_s, measured = (list(compress(column, is_known)) for column in (time_s, measured))
            ids += (own := [_series_id(quantity, subject) for subject in subjects])
            times_s += time_s
            values += measured
            if not self._named.issuperset(own):
                unnamed |= {one: (quantity, subject) for one, subject in zip(own, subjects, strict=True)}
        if not ids:
            return
        points, first_s = np.empty(len(ids), _POINT), min(times_s)
        points["series"], points["after_s"], points["value"] = ids, np.subtract(times_s, first_s), values
        parts = {_MIXED: points} if len(ids) <= _MOST_MIXED else dict(_grouped(points["series"] % _SHARDS, points))
        common = {"is_binned": False, "first_s": float(first_s), "last_s": float(max(times_s))}
        with self._connections.writing() as connection:
            self._name(unnamed)
            connection.execute(_ADD_BLOCK, [common | {"shard": one, "points": parts[one].tobytes()} for one in parts])
        self._named.update(unnamed)

    def add_past(self, quantity: Quantity, subject: str, time_s: Floats, values: Floats) -> None:
        """Add readings of any period and in any order straight to one series' bins, as from a recording.

        NaN is left out. A bin that has readings already is merged with these, so adding a file twice does no harm.
        """
        with self._connections.writing(alone=True):
            self._name({_series_id(quantity, subject): (quantity, subject)})
            self._add_to_bins({_series_id(quantity, subject): Totals.of(time_s, values)})

    def unbinned_shards(self) -> list[int]:
        return [
            one for (one,) in self._connections.rows(sql.select(blocks.c.shard).where(~blocks.c.is_binned).distinct())
        ]

    def bin_blocks(self, shards: Iterable[int] | None = None) -> None:
        """Add to the bins all that `add` has kept since the last call, in one short transaction for each shard."""
        for shard in self.unbinned_shards() if shards is None else shards:
            due = blocks.c.id.in_(
                sql.select(blocks.c.id).where(blocks.c.shard == shard, ~blocks.c.is_binned).limit(_AT_ONCE)
            )
            statement = blocks.update().where(due).values(is_binned=True).returning(blocks.c.first_s, blocks.c.points)
            rows: Sequence[Any] = range(_AT_ONCE)
            while len(rows) == _AT_ONCE:
                with self._connections.writing(alone=True) as connection:
                    points, time_s = _points(rows := connection.execute(statement).all())
                    by_series = _grouped(points["series"], np.column_stack([time_s, points["value"]]))
                    self._add_to_bins({one: Totals.of(*readings.T) for one, readings in by_series})

    def subjects(self, quantity: Quantity) -> list[str]:
        """All that have ever had a reading of it, sorted."""
        rows = self._connections.rows(sql.select(series.c.subject).where(series.c.quantity == quantity))
        return sorted(subject for (subject,) in rows)

    def readings(
        self, quantity: Quantity, subject: str, since_s: float = -math.inf, until_s: float = math.inf
    ) -> tuple[Floats, Floats]:
        """The times and values of one series in full, oldest first, as far back as they are kept."""
        is_within = blocks.c.is_binned.in_([False, True]) & (blocks.c.last_s >= since_s) & (blocks.c.first_s <= until_s)
        time_s, values = self._in_blocks(_series_id(quantity, subject), is_within)
        time_s, rows = np.unique(time_s.round(3), return_index=True)
        is_wanted = (since_s <= time_s) & (time_s <= until_s)
        return time_s[is_wanted], values[rows[is_wanted]]

    def bins(self, quantity: Quantity, subject: str, since_s: float = -math.inf, until_s: float = math.inf) -> Bins:
        """One series' bins that overlap the period, up to its very last reading."""
        one = _series_id(quantity, subject)
        fresh = Totals.of(*self._in_blocks(one, ~blocks.c.is_binned))
        wanted = sql.select(weeks.c.week, weeks.c.means, weeks.c.spreads).where(weeks.c.series == one)
        rows = self._connections.rows(wanted.where(weeks.c.week.between(_week(since_s), _week(until_s))))
        totals = merged(fresh, *(unpacked(*row, STEPS[quantity]) for row in rows))  # type: ignore[call-arg]
        return totals.take(((totals.number + 1) * BIN_S > since_s) & (totals.number * BIN_S <= until_s)).bins()

    def means(
        self, quantity: Quantity, since_s: float, until_s: float, subjects: Collection[str] | None = None
    ) -> Iterator[Means]:
        """The mean of each bin that overlaps the period, for all subjects or else for those given that have a series.

        They come sorted, 500 at a time, so that memory stays small. Readings that wait for `bin_blocks` are left out:
        in a running loop, those of the last 15 minutes at most.
        """
        names = sorted(set(known := self.subjects(quantity)).intersection(known if subjects is None else subjects))
        first_week, last_week = _week(since_s), _week(until_s)
        time_s = np.arange(since_s // BIN_S, until_s // BIN_S + 1, dtype=float) * BIN_S
        begin = int(since_s // BIN_S) - first_week * BINS_A_WEEK
        wanted = sql.select(weeks.c.series, weeks.c.week, weeks.c.means)
        for start in range(0, len(names), _AT_ONCE):
            some = names[start : start + _AT_ONCE]
            lines = {_series_id(quantity, name): line for line, name in enumerate(some)}
            rows = self._connections.rows(
                wanted.where(weeks.c.series.in_(lines), weeks.c.week.between(first_week, last_week))
            )
            grid = np.full((len(some), last_week - first_week + 1, BINS_A_WEEK), np.nan, np.float32)
            places = [lines[row[0]] for row in rows], [row[1] - first_week for row in rows]
            grid[places] = means_of([row[2] for row in rows], STEPS[quantity])
            yield Means(some, time_s, grid.reshape(len(some), -1)[:, begin : begin + len(time_s)])

    def first_weeks(
        self, quantity: Quantity, subjects: Sequence[str]
    ) -> Iterator[tuple[list[str], NDArray[np.float32]]]:
        """The means of the oldest week of each subject that has one, some subjects at a time."""
        others = weeks.alias()
        oldest = sql.select(sql.func.min(others.c.week)).where(others.c.series == series.c.id).scalar_subquery()
        is_oldest = (weeks.c.series == series.c.id) & (weeks.c.week == oldest)
        wanted = sql.select(series.c.subject, weeks.c.means).join_from(series, weeks, is_oldest)
        for start in range(0, len(subjects), _AT_ONCE):
            ids = [_series_id(quantity, name) for name in subjects[start : start + _AT_ONCE]]
            if rows := self._connections.rows(wanted.where(series.c.id.in_(ids))):
                yield [row[0] for row in rows], means_of([row[1] for row in rows], STEPS[quantity])

    def prune(self, bins_before_s: float, full_before_s: float) -> None:
        self._connections.delete(weeks, weeks.c.week < _week(bins_before_s))
        sizes = sql.func.sum(sql.func.length(blocks.c.points)).over(order_by=blocks.c.id.desc())
        kept = sql.select(blocks.c.id, sizes.label("newer_bytes")).subquery()
        surplus = sql.select(sql.func.max(kept.c.id)).where(kept.c.newer_bytes > MAX_FULL_BYTES).scalar_subquery()
        self._connections.delete(
            blocks, blocks.c.is_binned, (blocks.c.last_s < full_before_s) | (blocks.c.id <= surplus)
        )

    def _name(self, unnamed: dict[int, tuple[Quantity, str]]) -> None:
        rows = [{"id": one, "quantity": quantity, "subject": name} for one, (quantity, name) in sorted(unnamed.items())]
        self._connections.put(series, rows, replace=False)

    def _in_blocks(self, one: int, condition: sql.ColumnElement[bool]) -> tuple[Floats, Floats]:
        wanted = sql.select(blocks.c.first_s, blocks.c.points).where(blocks.c.shard.in_([_MIXED, one % _SHARDS]))
        found = [np.empty((0, 2))]
        with self._connections.reading() as connection:
            for rows in connection.execute(wanted.where(condition)).partitions(_AT_ONCE):
                points, time_s = _points(rows)
                is_its = points["series"] == one
                found.append(np.column_stack([time_s[is_its], points["value"][is_its]]))
        time_s, values = np.concatenate(found).T
        return time_s, values

    def _add_to_bins(self, added: dict[int, Totals]) -> None:
        known = self._connections.rows(sql.select(series.c.id, series.c.quantity).where(series.c.id.in_(added)))
        steps = {one: STEPS[quantity] for one, quantity in known}
        new = {
            (one, week): added[one].take(rows)
            for one in steps
            for week, rows in _grouped(added[one].number // BINS_A_WEEK, np.arange(len(added[one].number)))
        }
        stored = weeks.select().where(weeks.c.series.in_(steps), weeks.c.week.in_({week for _, week in new}))
        for one, week, means, spreads in self._connections.rows(stored):
            if (one, week) in new:
                new[one, week] = merged(new[one, week], unpacked(week, means, spreads, steps[one]))
        columns = weeks.columns.keys()
        rows = [dict(zip(columns, (*key, *packed(new[key], steps[key[0]])), strict=True)) for key in new]
        self._connections.put(weeks, rows)


def _week(time_s: float) -> int:
    return int(min(max(time_s, -1e15), 1e15) // WEEK_S)


def _points(rows: Sequence[Any]) -> tuple[NDArray[np.void], Floats]:
    """Of some blocks, with the time of each."""
    points = np.frombuffer(b"".join(row[1] for row in rows), _POINT)
    first_s = np.repeat([row[0] for row in rows], [len(row[1]) // _POINT.itemsize for row in rows])
    return points, first_s + points["after_s"]


def _grouped(keys: NDArray[Any], items: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    if len(keys):
        order = keys.argsort(kind="stable")
        starts = run_starts(keys := keys[order])
        yield from zip(keys[starts].tolist(), np.split(items[order], starts[1:]), strict=True)
