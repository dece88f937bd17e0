"""What is remembered of each lightpath: a fixed-size state that every reading moves on.

One routine advances many lightpaths by a block of readings each. A live poll is a block of one and a file is long
blocks, so the two cannot disagree.

Spikes are taken out against a running median. The rest goes through three exponential averages in series, at eight
window lengths. Time goes through the same averages, so a slope is a difference of levels over a difference of times,
and is exact for a straight line however uneven the stamps are. Averages blur a swing, so the margin's shape is also
kept, as polynomial coefficients.
"""

from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from forelight.models.forecast.filters import averages_in_series, legendre_memory
from forelight.models.forecast.levels import MARGIN, PENALTY
from forelight.telemetry.recording import Floats, Indices, run_starts

WINDOWS = np.array([2.5, 6, 14, 32, 72, 170, 400, 1000])
"""In readings."""
SHAPES = ((48, 8), (180, 16), (700, 8))
"""Windows over which the margin's shape is kept, and in how many terms."""
DEPTHS_DB = np.array([0.08, 0.2, 0.5, 1.2, 3.0])
RECENT = 15
CHANNELS = 4
WEIGHT, CLOCK, SQUARE, JITTER = range(CHANNELS, CHANNELS + 4)
"""What is averaged beside the four levels."""

STATE = np.dtype(
    [
        ("sums", float, (CHANNELS + 4, 3 * len(WINDOWS))),
        ("shapes", float, sum(terms for _, terms in SHAPES)),
        ("recent", float, (CHANNELS + 1, RECENT)),  # each level less its first value, then the time
        ("first", float, CHANNELS),
        ("held", float, CHANNELS + 1),
        ("usual", float, CHANNELS),  # less the first value, too
        ("above_at", float, len(DEPTHS_DB)),  # when the margin was last within each depth of usual
        ("count", float),
        ("clock_s", float),  # time, with long pauses cut short
        ("period_s", float),
    ]
)
States = NDArray[Any]
Latest = States | Mapping[str, Floats]
"""States, or just their `first`, `usual` and `count`, and the last of `recent`."""

_OPAQUE = np.dtype((np.void, STATE.itemsize))  # numpy copies these whole, and structures field by field
_STATES_AT_ONCE = 1024
_ROWS_A_BLOCK = 8192
_WIDEST_BLOCK = 4096  # `_average` overflows at three times this.
_AVERAGES = averages_in_series(WINDOWS, 3)
_SHAPES = legendre_memory(SHAPES)
_LONGEST_PAUSE = 64
READINGS_BEFORE_USUAL = 12
_USUAL_SINKS_DB_PER_S = np.array([0.02, 0.005, 0.02, 0.02]) / 86_400  # as fast as a sound part ages
DEPTH_WINDOW = 2


class Trends:
    """The states of lightpaths, each in a numbered slot."""

    def __init__(self, slots: int = 0) -> None:
        self.states: States = np.zeros(0, STATE)
        self.grow(slots)

    def grow(self, slots: int) -> None:
        known = len(self.states)
        self.states = np.concatenate([self.states.view(_OPAQUE), np.zeros(slots - known, _OPAQUE)]).view(STATE)
        self.reset(slice(known, slots))

    def reset(self, slots: int | slice) -> None:
        self.states[slots] = 0
        self.states["first"][slots] = self.states["held"][slots] = np.nan

    def restamp(self, slot: int, next_time_s: float) -> None:
        """Move a slot's past, so that a reading at `next_time_s` comes one period after it."""
        times_s = self.states["recent"][slot, CHANNELS]
        times_s += next_time_s - self.states["period_s"][slot] - times_s[-1]

    def advance(self, slots: Indices, time_s: Floats, levels: Floats) -> Iterator[tuple[Indices, States]]:
        """Yields rows, and the state after each. A slot's rows are adjacent and in time order, and have a margin."""
        for rows, block in self.blocks(slots, time_s, levels):
            for places, states in block.states(np.arange(len(rows))):
                yield rows[places], states

    def blocks(self, slots: Indices, time_s: Floats, levels: Floats) -> Iterator[tuple[Indices, "Block"]]:
        """The same, for a caller that needs the whole state of few rows."""
        for rows in _rectangles(slots):
            owners = slots[rows[:, 0]]
            block = Block(self.states.take(owners), time_s.take(rows), levels.take(rows, axis=0).transpose(2, 0, 1))
            self.states.view(_OPAQUE)[owners] = block.ends.view(_OPAQUE)
            yield rows.ravel(), block


class Block:
    """As many readings of each of some lightpaths. A state is large, so only those that are asked for are built.

    Arrays run by channel, then by lightpath, then by reading. Long blocks skip the levels that they lack.
    """

    def __init__(self, before: States, time_s: Floats, levels: Floats) -> None:
        self._before, (paths, self._width) = before, time_s.shape
        self._count = count = before["count"][:, None] + np.arange(1, self._width + 1)
        self._held = held = _hold(before["held"].T, np.ascontiguousarray(levels))
        absolute = held[:CHANNELS].copy()
        absolute[MARGIN] -= np.fmax(held[PENALTY], 0)
        self._first = _first_seen(before["first"].T, absolute)
        heard = slice(None) if self._width == 1 else np.flatnonzero(~np.isnan(self._first[..., -1]).all(axis=1))

        self._series = series = np.zeros((CHANNELS + 1, paths, RECENT - 1 + self._width))
        latest = series[..., RECENT - 1 :]
        np.subtract(absolute, self._first, out=latest[:CHANNELS], where=~np.isnan(absolute))
        latest[CHANNELS] = time_s
        series[..., : RECENT - 1] = np.where(
            count[:, :1] > 1, before["recent"].swapaxes(0, 1)[..., 1:], latest[..., :1]
        )

        steps_s = series[CHANNELS, :, 1:] - series[CHANNELS, :, :-1]
        self._period_s = _median_step(steps_s, count)
        passed_s = np.minimum(steps_s[:, RECENT - 2 :], _LONGEST_PAUSE * self._period_s).cumsum(axis=1)
        self._clock_s = before["clock_s"][:, None] + passed_s

        self._inputs = np.zeros((paths, CHANNELS + 4, self._width))
        inputs = self._inputs.swapaxes(0, 1)
        inputs[:CHANNELS][heard], inputs[JITTER] = _without_spikes(series[:CHANNELS][heard], count)
        inputs[WEIGHT], inputs[CLOCK], inputs[SQUARE] = 1, self._clock_s, inputs[MARGIN] ** 2

        self._usual = np.zeros((CHANNELS, paths, self._width))
        held_db = _held_db(self._means(heard, len(WINDOWS) - 1), series[:CHANNELS][heard], count)
        sunk_db = _USUAL_SINKS_DB_PER_S[heard, None, None] * passed_s
        self._usual[heard] = _usual(before["usual"].T[heard], held_db, count, sunk_db)
        depth_db = self._usual[MARGIN] - self._means(MARGIN, DEPTH_WINDOW)
        self._above_at = np.where(depth_db < DEPTHS_DB[:, None, None], self._clock_s, before["above_at"].T[..., None])

        self.ends = ends = self._gathered(slice(None), -1)
        """The state of each lightpath after its last reading."""
        ends["recent"] = series[..., -RECENT:].swapaxes(0, 1)
        ends["above_at"] = np.maximum.reduce(self._above_at, axis=2).T
        ends["sums"] = _AVERAGES.end(before["sums"], self._inputs)
        ends["shapes"] = _SHAPES.end(before["shapes"], inputs[MARGIN])

    @property
    def latest(self) -> Latest:
        """For every row."""
        levels = {"first": self._first, "usual": self._usual, "recent": self._series[:CHANNELS, :, RECENT - 1 :]}
        columns = {name: each.reshape(CHANNELS, -1).T for name, each in levels.items()}
        return columns | {"recent": columns["recent"][..., None], "count": self._count.ravel()}

    def states(self, wanted: Indices) -> Iterator[tuple[Indices, States]]:
        """Yields these rows, as many at a time as the processor's cache holds, and the state after each."""
        for start in range(0, len(wanted), _STATES_AT_ONCE):
            rows = wanted[start : start + _STATES_AT_ONCE]
            yield rows, self.ends.take(rows) if self._width == 1 else self._states(rows)

    def _states(self, rows: Indices) -> States:
        averages, shapes, above_at, recent = self._on_the_way
        path, reading = np.divmod(rows, self._width)
        states = self._gathered(path, reading)
        states["recent"], states["above_at"] = recent[path, reading], above_at[:, path, reading].T
        states["sums"], states["shapes"] = _AVERAGES.at(averages, rows), _SHAPES.at(shapes, rows)[:, 0]
        return states

    @cached_property
    def _on_the_way(self) -> tuple[Floats, Floats, Floats, Floats]:
        return (
            _AVERAGES.strides(self._before["sums"], self._inputs),
            _SHAPES.strides(self._before["shapes"], self._inputs[:, MARGIN, None]),
            _running_max(self._above_at),
            sliding_window_view(self._series, RECENT, axis=2).transpose(1, 2, 0, 3),
        )

    def _gathered(self, path: Indices | slice, reading: Indices | int) -> States:
        """States with the fields that are known for every row."""
        states = np.empty(len(count := self._count[path, reading]), STATE)
        states["count"] = count
        states["clock_s"], states["period_s"] = self._clock_s[path, reading], self._period_s[path, reading]
        for name, levels in (("first", self._first), ("held", self._held), ("usual", self._usual)):
            states[name] = levels[:, path, reading].T
        return states

    def _means(self, channels: Indices | slice | int, window: int) -> Floats:
        """The first of the averages in series."""
        (kept, fed), sums = _average(window, self._width), self._before["sums"][:, :, window].T[..., None]
        added = (self._inputs.swapaxes(0, 1)[:CHANNELS][channels] * fed).cumsum(axis=-1)
        return np.asarray((sums[:CHANNELS][channels] + added) / (sums[WEIGHT] + kept))


def level_db(states: Latest) -> Floats:
    """The latest levels, as they were read."""
    return np.asarray(states["first"] + states["recent"][:, :CHANNELS, -1])


def fall_db(states: Latest) -> Floats:
    """How far the latest levels are under the usual ones."""
    return np.asarray(states["usual"] - states["recent"][:, :CHANNELS, -1])


def impulse_response(readings: int) -> Floats:
    """What one reading of the margin adds to its averages and shapes, at each age."""
    return np.hstack([each.impulse_response(readings) for each in (_AVERAGES, _SHAPES)])


def _rectangles(slots: Indices) -> Iterator[Indices]:
    """Of row numbers, a line for each lightpath, with widths that are powers of two."""
    if 0 < len(slots) <= _STATES_AT_ONCE and (slots[1:] != slots[:-1]).all():
        yield np.arange(len(slots))[:, None]
        return
    following = run_starts(slots)
    left = np.diff(following, append=len(slots))
    width = _WIDEST_BLOCK
    while width:
        paths, lines = np.flatnonzero(left >= width), min(_ROWS_A_BLOCK // width, _STATES_AT_ONCE)
        for first in range(0, len(paths), lines):
            yield following[paths[first : first + lines], None] + np.arange(width)
        following[paths] += width
        left[paths] -= width
        width = width if len(paths) else width // 2


@cache
def _average(window: int, width: int) -> tuple[Floats, Floats]:
    """An exponential average as a running sum in which each reading weighs more: the weights so far, and each one."""
    weights = (1 + 1 / WINDOWS[window]) ** np.arange(1, width + 1) / (1 + WINDOWS[window])
    return weights.cumsum(), weights


def _sorted_windows(steps: Floats) -> Floats:
    windows = steps.take(_window_places(steps.shape[-1]), axis=-1, mode="wrap")
    windows.sort()
    return windows


def _without_spikes(series: Floats, count: Floats) -> tuple[Floats, Floats]:
    """The levels of the new readings, and the size of the margin's steps."""
    steps, latest = series[..., 1:] - series[..., :-1], series[..., RECENT - 1 :]
    ranked = _sorted_windows(steps)
    # The band allows for noise, and for the lag of the median on a slope.
    band = ranked[..., -3] - ranked[..., 2] + 5 * np.abs(ranked[..., 6] + ranked[..., 7]) + 0.05
    median = _medians(series, band)
    spike = (np.abs(latest - median) > band) & (count > RECENT // 2)
    return np.where(spike, median, latest), np.minimum(np.abs(steps[MARGIN, :, RECENT - 2 :]), band[MARGIN])


def _medians(series: Floats, band: Floats) -> Floats:
    """Of each reading's window. Where that is sure to lie within `band` of the reading, it may be the reading."""
    if series.shape[2] == RECENT:
        return np.sort(series)[..., RECENT // 2, None]
    # A median lies within the span of any eight of its readings.
    highest = lowest = series[..., RECENT // 2 :]
    for shift in (1, 2, 4):
        highest = np.maximum(highest[..., shift:], highest[..., :-shift])
        lowest = np.minimum(lowest[..., shift:], lowest[..., :-shift])
    median = series[..., RECENT - 1 :].copy()
    doubtful = (np.maximum(highest - median, median - lowest) > band).nonzero()
    median[doubtful] = np.sort(sliding_window_view(series, RECENT, axis=2)[doubtful])[:, RECENT // 2]
    return median


def _running_max(values: NDArray[Any]) -> NDArray[Any]:
    return np.maximum.accumulate(values, axis=2) if values.shape[2] > 1 else values


def _hold(before: Floats, levels: Floats) -> Floats:
    """A level that a reading lacks keeps its last value."""
    lacking = np.isnan(levels)
    if levels.shape[2] > 1 and (lacking[..., 1:] > lacking[..., :-1]).any():
        levels = np.take_along_axis(levels, _running_max(np.where(lacking, 0, np.arange(levels.shape[2]))), axis=2)
        lacking = np.isnan(levels)
    return np.where(lacking, before[..., None], levels)


def _first_seen(before: Floats, levels: Floats) -> Floats:
    earliest, lacking = levels, np.isnan(levels)
    if levels.shape[2] > 1:
        earliest = np.take_along_axis(levels, lacking.argmin(axis=2)[..., None], axis=2)
    return np.where(lacking, np.nan, np.where(np.isnan(before[..., None]), earliest, before[..., None]))


@cache
def _window_places(steps: int) -> Indices:
    return sliding_window_view(np.arange(steps), RECENT - 1).copy()


def _median_step(steps_s: Floats, count: Floats) -> Floats:
    """A young lightpath has fewer real steps, and they sort last. Its first reading has none, and takes a second."""
    if (steps_s == steps_s[:, :1]).all():
        median = steps_s[:, :1]
    else:
        places = RECENT - 2 - (np.minimum(count, RECENT).astype(np.intp).ravel() - 1) // 2
        ranked = _sorted_windows(steps_s).reshape(-1, RECENT - 1)
        median = ranked[np.arange(count.size), places].reshape(count.shape)
    return np.where(count > 1, np.maximum(median, 1e-6), 1.0)


def _held_db(long_mean: Floats, series: Floats, count: Floats) -> Floats:
    """The level that has held. Bad polls at a start linger in the mean, so the median and the readings overrule it."""
    held_db = np.where(count > READINGS_BEFORE_USUAL, np.minimum(long_mean, series[..., RECENT - 1 :]), long_mean)
    paths, readings = (count == READINGS_BEFORE_USUAL + 1).nonzero()
    if len(paths):
        places = readings[:, None] + np.arange(RECENT - READINGS_BEFORE_USUAL - 1, RECENT)
        held_db[:, paths, readings] = np.median(series[:, paths[:, None], places], axis=2)
    return held_db


def _usual(before: Floats, held_db: Floats, count: Floats, sunk_db: Floats) -> Floats:
    """The best level that has held, sinking slowly with time. A fault therefore cannot drag it down with itself."""
    young = count <= READINGS_BEFORE_USUAL
    best = _running_max(np.where(young, -np.inf, held_db + sunk_db))
    earlier = np.where(count[:, 0] > READINGS_BEFORE_USUAL + 1, before, -np.inf)
    return np.where(young, held_db, np.maximum(best, earlier[..., None]) - sunk_db)
