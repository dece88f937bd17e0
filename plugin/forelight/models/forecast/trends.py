"""What is remembered of each lightpath: a fixed-size state that every reading moves on.

One routine advances many lightpaths by a block of readings each. A live poll is a block of one and a file is long
blocks, so the two cannot disagree.

Spikes are taken out against a running median. The rest goes through three exponential averages in series, at eight
window lengths. Time goes through the same averages, so a slope is a difference of levels over a difference of times,
and is exact for a straight line however uneven the stamps are. Averages blur a swing, so the margin's shape is also
kept, as polynomial coefficients.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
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

_OPAQUE = np.dtype((np.void, STATE.itemsize))  # numpy copies these whole, and structures field by field
_ROWS_AT_ONCE = 1024
_AVERAGES = averages_in_series(WINDOWS, 3)
_SHAPES = legendre_memory(SHAPES)
_LONGEST_PAUSE = 64
READINGS_BEFORE_USUAL = 12
_USUAL_SINKS_DB = np.array([2e-5, 1e-7, 2e-5, 2e-5])  # each reading: a lasting change becomes usual, but not a laser's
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
        for rows in _blocks(slots):
            owners = slots[rows[:, 0]]
            states = _advance(self.states.take(owners), time_s[rows], levels[rows].transpose(0, 2, 1))
            self.states.view(_OPAQUE)[owners] = states.view(_OPAQUE)[:, -1]
            yield rows.ravel(), states.ravel()


def level_db(states: States) -> Floats:
    """The latest levels, as they were read."""
    return np.asarray(states["first"] + states["recent"][:, :CHANNELS, -1])


def fall_db(states: States) -> Floats:
    """How far the latest levels are under the usual ones."""
    return np.asarray(states["usual"] - states["recent"][:, :CHANNELS, -1])


def impulse_response(readings: int) -> Floats:
    """What one reading of the margin adds to its averages and shapes, at each age."""
    impulse = np.eye(1, readings)
    return np.hstack([each.run(np.zeros(each.size), impulse)[0] for each in (_AVERAGES, _SHAPES)])


def _blocks(slots: Indices) -> Iterator[Indices]:
    """Rectangles of row numbers, a line for each lightpath, with widths that are powers of two."""
    if 0 < len(slots) <= _ROWS_AT_ONCE and (slots[1:] != slots[:-1]).all():
        yield np.arange(len(slots))[:, None]
        return
    following = run_starts(slots)
    left = np.diff(following, append=len(slots))
    width = _ROWS_AT_ONCE
    while width:
        paths = np.flatnonzero(left >= width)
        for first in range(0, len(paths), _ROWS_AT_ONCE // width):
            yield following[paths[first : first + _ROWS_AT_ONCE // width], None] + np.arange(width)
        following[paths] += width
        left[paths] -= width
        width = width if len(paths) else width // 2


def _advance(before: States, time_s: Floats, levels: Floats) -> States:
    """Arrays run by lightpath, then by channel, then by reading."""
    paths, width = time_s.shape
    count = before["count"][:, None] + np.arange(1, width + 1)
    held = _hold(before["held"], levels)
    absolute = held[:, :CHANNELS].copy()
    absolute[:, MARGIN] -= np.fmax(held[:, PENALTY], 0)
    first = _first_seen(before["first"], absolute)
    latest = np.concatenate([np.where(np.isnan(absolute), 0, absolute - first), time_s[:, None]], axis=1)
    past = np.where(count[:, :1, None] > 1, before["recent"][:, :, 1:], latest[:, :, :1])
    recent = np.concatenate([past, latest], axis=2).take(_window_places(width), axis=2)

    steps = recent[..., 1:] - recent[..., :-1]
    last_steps = steps[..., -1].copy()
    steps.sort()
    period_s = _median_step(steps[:, CHANNELS], count)
    clock_s = before["clock_s"][:, None] + np.minimum(last_steps[:, CHANNELS], _LONGEST_PAUSE * period_s).cumsum(axis=1)
    steps, latest = steps[:, :CHANNELS], latest[:, :CHANNELS]
    # The band allows for noise, and for the lag of the median on a slope.
    band = steps[..., -3] - steps[..., 2] + 5 * np.abs(steps[..., 6] + steps[..., 7]) + 0.05
    median = np.sort(recent[:, :CHANNELS])[..., RECENT // 2]
    spike = (np.abs(latest - median) > band) & (count[:, None] > RECENT // 2)

    inputs = np.empty((paths, CHANNELS + 4, width))
    inputs[:, :CHANNELS] = np.where(spike, median, latest)
    inputs[:, WEIGHT], inputs[:, CLOCK] = 1, clock_s
    inputs[:, SQUARE] = inputs[:, MARGIN] ** 2
    inputs[:, JITTER] = np.minimum(np.abs(last_steps[:, MARGIN]), band[:, MARGIN])
    sums = _AVERAGES.run(before["sums"], inputs)

    longest = len(WINDOWS) - 1
    usual = _usual(before["usual"], sums[:, :CHANNELS, :, longest] / sums[:, WEIGHT, None, :, longest], count)
    depth_db = usual[:, MARGIN] - sums[:, MARGIN, :, DEPTH_WINDOW] / sums[:, WEIGHT, :, DEPTH_WINDOW]
    above_at = np.where(depth_db[..., None] < DEPTHS_DB, clock_s[..., None], before["above_at"][:, None])

    after = np.empty((paths, width), STATE)
    after["sums"], after["recent"] = sums.swapaxes(1, 2), recent.swapaxes(1, 2)
    after["first"], after["held"], after["usual"] = first.swapaxes(1, 2), held.swapaxes(1, 2), usual.swapaxes(1, 2)
    after["shapes"] = _SHAPES.run(before["shapes"], inputs[:, MARGIN])
    after["above_at"] = _running_max(above_at, axis=1)
    after["count"], after["clock_s"], after["period_s"] = count, clock_s, period_s
    return after


def _running_max(values: NDArray[Any], axis: int) -> NDArray[Any]:
    return np.maximum.accumulate(values, axis) if values.shape[axis] > 1 else values


def _hold(before: Floats, levels: Floats) -> Floats:
    """A level that a reading lacks keeps its last value."""
    if levels.shape[2] > 1:
        known_at = _running_max(np.where(np.isnan(levels), 0, np.arange(levels.shape[2])), axis=2)
        levels = np.take_along_axis(levels, known_at, axis=2)
    return np.where(np.isnan(levels), before[..., None], levels)


def _first_seen(before: Floats, levels: Floats) -> Floats:
    earliest = levels
    if levels.shape[2] > 1:
        earliest = np.take_along_axis(levels, np.isnan(levels).argmin(axis=2)[..., None], axis=2)
    return np.where(np.isnan(levels), np.nan, np.where(np.isnan(before[..., None]), earliest, before[..., None]))


@cache
def _window_places(width: int) -> Indices:
    return np.arange(width)[:, None] + np.arange(RECENT)


def _median_step(sorted_steps: Floats, count: Floats) -> Floats:
    """A young lightpath has fewer real steps, and they sort last. Its first reading has none, and takes a second."""
    places = RECENT - 2 - (np.minimum(count, RECENT).astype(np.intp).ravel() - 1) // 2
    median = sorted_steps.reshape(-1, RECENT - 1)[np.arange(count.size), places].reshape(count.shape)
    return np.where(count > 1, np.maximum(median, 1e-6), 1.0)


def _usual(before: Floats, long_mean: Floats, count: Floats) -> Floats:
    """The best that the long-run mean has been, sinking slowly. A fault therefore cannot drag it down with itself."""
    young = count[:, None] <= READINGS_BEFORE_USUAL
    sunk = count[:, None] * _USUAL_SINKS_DB[:, None]
    best = _running_max(np.where(young, -np.inf, long_mean + sunk), axis=2)
    earlier = np.where(count[:, :1] > READINGS_BEFORE_USUAL + 1, before + sunk[..., 0] - _USUAL_SINKS_DB, -np.inf)
    return np.where(young, long_mean, np.maximum(best, earlier[..., None]) - sunk)
