"""From two-hour means to daily means without spikes, swings and steps. Arrays have a row for each series."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forelight.telemetry.recording import Bools, Floats

BIN_S = 7200
BINS_A_DAY = 12

Bins = NDArray[np.float32]
"""Whole days of means over BIN_S, with NaN in the gaps."""

_MAD_TO_SD = 1.4826
_SPIKE_SDS = 4
_LEAST_SPIKE = 0.15
_STEP_SDS = 4.5
_LEAST_STEP = 0.15  # more than one step of a reading in tenths
_STEP_WINDOWS = (2, 4, 12)
_LONG_GAP_BINS = 3
_STAIRS, _STAIRS_ONE_WAY = 8, 0.85


class Days(NamedTuple):
    level: Floats
    """As if every step had come before the first day, so that the last days are as they were read."""
    bins: Floats
    """How many went into each day."""
    age: Floats
    """How long before the end of its day each mean stands, in days."""
    jump_variance: Floats
    """How unsure the size is of the steps that were taken out before each day."""
    steps: NDArray[np.intp]
    swing: Bins
    """The depth of the daily dip."""


def daily(bins: Bins) -> Days:
    clock = np.arange(bins.shape[1], dtype=np.float32)
    centre = _median(bins)
    slope = _median(bins[:, BINS_A_DAY:] - bins[:, :-BINS_A_DAY]) / BINS_A_DAY
    rest = bins - centre - slope * clock
    rest -= np.tile(swing := _daily_swing(rest), bins.shape[1] // BINS_A_DAY)
    rest -= _weekly_edges(rest)

    # Steps are looked for with the gaps closed up, since the level may well be set while nothing is read.
    seen = ~np.isnan(bins)
    filled = np.arange(bins.shape[1]) < seen.sum(axis=1, keepdims=True)
    packed, when = np.full_like(rest, np.nan), np.zeros(rest.shape, np.int32)
    packed[filled], when[filled] = rest[seen], np.broadcast_to(np.arange(len(clock), dtype=np.int32), seen.shape)[seen]
    _take_out_spikes(packed, filled)
    jump_variance, steps = _take_out_steps(packed, when)
    rest[seen] = packed[filled]

    by_day = (len(bins), -1, BINS_A_DAY)
    known = ~np.isnan(rest)
    counts = known.reshape(by_day).astype(np.float32) @ np.stack(
        [np.ones(BINS_A_DAY, np.float32), clock[:BINS_A_DAY]], axis=1
    )
    count, middle = counts[..., 0].astype(float), counts[..., 1] / np.maximum(counts[..., 0], 1)
    level = np.where(known, rest, 0).reshape(by_day) @ np.ones(BINS_A_DAY, np.float32) / np.maximum(count, 1)
    level -= _weekly_swing(level, count)
    level += centre + slope * (clock[::BINS_A_DAY] + middle)
    return Days(level, count, 1 - (middle + 0.5).astype(float) / BINS_A_DAY, jump_variance, steps, -swing.min(axis=1))


def coarser(bins: Bins, times: int) -> Bins:
    """The means of so many bins at a time."""
    grouped, ones = bins.reshape(len(bins), bins.shape[1] // times, times), np.ones(times, np.float32)
    is_known = ~np.isnan(grouped)
    counts = is_known.astype(np.float32) @ ones
    return np.asarray(np.where(is_known, grouped, 0) @ ones / np.where(counts > 0, counts, np.nan))


def _median(values: Bins) -> Bins:
    """Of each row, as a column, and 0 if it has no values. `np.nanmedian` takes twenty times as long."""
    middle = np.count_nonzero(~np.isnan(values), axis=1) // 2
    median = np.sort(values)[np.arange(len(values)), middle, None]
    return np.where(np.isnan(median), 0, median)


def _spread(values: Bins) -> Bins:
    """The standard deviation of values round 0, by their median size."""
    return _MAD_TO_SD * _median(np.abs(values))


def _sums(values: Bins, before: int, after: int) -> Bins:
    """Running sums, with the first and the last repeated, so that windows may hang over the ends."""
    sums = np.zeros((len(values), before + 1 + values.shape[1] + after), values.dtype)
    values.cumsum(axis=1, out=sums[:, before + 1 : -after])
    sums[:, -after:] = sums[:, -after - 1, None]
    return sums


def _daily_swing(bins: Bins) -> Bins:
    """For each time of day, how far it usually lies from the mean of the day round it."""
    seen = ~np.isnan(bins)
    sums, counts = (
        _sums(np.where(seen, bins, 0), BINS_A_DAY // 2, BINS_A_DAY // 2 - 1),
        _sums(seen.astype(np.float32), BINS_A_DAY // 2, BINS_A_DAY // 2 - 1),
    )
    off = (
        bins
        - (sums[:, BINS_A_DAY:] - sums[:, :-BINS_A_DAY])
        / np.maximum(counts[:, BINS_A_DAY:] - counts[:, :-BINS_A_DAY], 1)
    ).reshape(len(bins), -1, BINS_A_DAY)
    first = _median(off.transpose(0, 2, 1).reshape(-1, off.shape[1])).reshape(len(bins), 1, BINS_A_DAY)
    off -= first
    bound = 2 * _spread(off.reshape(len(bins), -1))[..., None]
    known = seen.reshape(off.shape)
    days = known.sum(axis=1)
    swing = first[:, 0] + np.where(known, off.clip(-bound, bound), 0).sum(axis=1) / np.maximum(days, 1)
    return np.asarray(swing - swing.mean(axis=1, keepdims=True), np.float32)


def _weekly_swing(level: Floats, bins: Floats) -> Floats:
    """The same for each day of the week, as far as it stands out from the noise."""
    series, days = level.shape
    if days < 21:
        return np.zeros_like(level)
    weeks = np.lib.stride_tricks.sliding_window_view(np.where(bins > 0, level, np.nan), 7, axis=1)
    off = np.pad(level[:, 3:-3] - weeks.mean(axis=2), ((0, 0), (3, 3 + -days % 7)), constant_values=np.nan)
    off = off.reshape(series, -1, 7)
    known = ~np.isnan(off)
    count, off = known.sum(axis=1), np.nan_to_num(off)
    swing = off.sum(axis=1) / np.maximum(count, 1)
    within = (known * (off - swing[:, None]) ** 2).sum(axis=(1, 2)) / np.maximum(count.sum(axis=1) - 7, 1)
    between = (count * swing**2).sum(axis=1) / 6
    share = np.clip(1 - 1.5 * within / np.maximum(between, 1e-12), 0, 1) * (count.min(axis=1) >= 2)
    return np.tile((swing - swing.mean(axis=1, keepdims=True)) * share[:, None], off.shape[1])[:, :days]


def _weekly_edges(bins: Bins) -> Bins:
    """A swing made of the sudden changes that come at the same time each week, as round a weekend."""
    week = 7 * BINS_A_DAY
    weeks = (bins.shape[1] - 1) // week
    if weeks < 4:
        return np.zeros_like(bins)
    changes = np.diff(bins[:, : weeks * week + 1])
    by_time = changes.reshape(len(bins), weeks, week).swapaxes(1, 2).reshape(-1, weeks)
    usual = _median(by_time).reshape(len(bins), week)
    large = np.flatnonzero(np.abs(usual) > np.maximum(_STEP_SDS * _spread(usual), _LEAST_STEP / 3))
    shares = by_time[large] / usual.take(large)[:, None]
    recurring = large[(shares > 0.5).sum(axis=1) >= np.maximum(0.85 * (~np.isnan(shares)).sum(axis=1), 4)]
    edges = np.zeros_like(usual)
    edges.flat[recurring] = usual.flat[recurring]
    swing = np.roll((edges - edges.mean(axis=1, keepdims=True)).cumsum(axis=1), 1, axis=1)
    return np.tile(swing - swing.mean(axis=1, keepdims=True), weeks + 1)[:, : bins.shape[1]]


def _take_out_spikes(packed: Bins, filled: Bools) -> None:
    """A value far from the median of the five round it becomes that median. At the ends, it is of the nearest three."""
    row, last = np.arange(len(packed))[:, None], filled.sum(axis=1, keepdims=True) - 1
    padded = np.empty((len(packed), packed.shape[1] + 4), np.float32)
    padded[:], padded[:, :2] = _median(packed[row, last - np.arange(3)]), _median(packed[:, :3])
    np.copyto(padded[:, 2:-2], packed, where=filled)
    a, b, _, c, d = (padded[:, shift : shift + packed.shape[1]] for shift in range(5))
    low, high = np.maximum(np.minimum(a, b), np.minimum(c, d)), np.minimum(np.maximum(a, b), np.maximum(c, d))
    median = packed.clip(np.minimum(low, high), np.maximum(low, high))
    band = np.maximum(_SPIKE_SDS * _spread(packed - b) / np.sqrt(2), _LEAST_SPIKE)
    np.copyto(packed, median, where=np.abs(packed - median) > band)


def _take_out_steps(packed: Bins, when: NDArray[np.int32]) -> tuple[Floats, NDArray[np.intp]]:
    """Moves all that came before a step by its size, and blanks the bin in which it came."""
    series, length = packed.shape
    before, jump_variance = packed.copy(), np.zeros((series, length // BINS_A_DAY))
    steps, falls = np.zeros(series, np.intp), np.zeros(series, np.intp)
    spacing = np.maximum(_median(np.where(when[:, 1:] > 0, np.diff(when), np.nan).astype(np.float32))[:, 0], 1)
    for window in _STEP_WINDOWS:
        row, place, size, variance = _steps(packed, window)
        moves = np.zeros((len(rows := np.unique(row)), length), np.float32)
        moves[np.searchsorted(rows, row), place] = size
        packed[rows] += moves[:, ::-1].cumsum(axis=1)[:, ::-1]
        packed[row, place] = np.nan
        # Sizes are the largest of those nearby, which doubles their error. Across a gap, a part may be the trend's.
        is_in_gap = when[row, place + 1] - when[row, place - 1] > _LONG_GAP_BINS * spacing[row]
        np.add.at(jump_variance, (row, when[row, place + 1] // BINS_A_DAY), 2 * variance + is_in_gap * size**2 / 4)
        np.add.at(steps, row, 1)
        np.add.at(falls, row, size < 0)
    # Nobody plans a long flight of steps down: that is how a pump fades, or how coarse readings show a slope.
    is_stairs = (falls >= _STAIRS) & (falls >= _STAIRS_ONE_WAY * steps)
    packed[is_stairs], jump_variance[is_stairs], steps[is_stairs] = before[is_stairs], 0, 0
    return jump_variance, steps


def _steps(packed: Bins, window: int) -> tuple[NDArray[np.intp], NDArray[np.intp], Bins, Bins]:
    """Where the mean of the next bins differs sharply from that of the last: row, place, size and its variance."""
    length, known = packed.shape[1], ~np.isnan(packed)
    sums = _sums(np.where(known, packed, 0), window, window)
    counts = _sums(known.astype(np.float32), window, window)
    count = counts[:, window:] - counts[:, :-window]
    with np.errstate(divide="ignore", invalid="ignore"):
        means = (sums[:, window:] - sums[:, :-window]) / np.where(count > 0, count, np.nan)
        change = means[:, window + 1 :] - means[:, :length]
    sd = _spread(change)
    row, place = np.nonzero(np.abs(change) > np.maximum(_STEP_SDS * sd, _LEAST_STEP))
    size = change[row, place]
    variance = sd[row, 0] ** 2 * window / 2 * (1 / count[row, place] + 1 / count[row, place + window + 1])
    near = (place[:, None] + np.arange(-window - 1, window + 2)).clip(0, length - 1)
    weights = 1 / (1 / count[row[:, None], near].clip(1e-3) + 1 / count[row[:, None], near + window + 1].clip(1e-3))
    beside = np.nan_to_num(change[row[:, None], near]) * np.sign(size)[:, None]
    is_peak = (beside * np.sqrt(weights))[:, 1:-1].argmax(axis=1) == window
    # A slide changes as much just before and just after.
    is_sharp = np.abs(size) > 2 * np.maximum(beside[:, 0], beside[:, -1])
    is_step = is_peak & is_sharp & (size**2 > _STEP_SDS**2 * variance)
    return row[is_step], place[is_step], size[is_step], variance[is_step]
