"""How well each course of ageing, with each kind of noise, explains a series of daily means.

A series is a course times a rate, plus wander that forgets itself in some days, plus white noise. One Kalman filter for
each kind of noise whitens the series together with the basis of the courses. The rest is least squares.
"""

from typing import NamedTuple

import numpy as np

from forelight.models.ageing.courses import basis, courses
from forelight.models.ageing.days import Days
from forelight.telemetry.recording import Bools, Floats

# The wander's memory in days, the share of the change from day to day that is its own, and the belief beforehand.
_MEMORY, _SHARE, NOISE_PRIOR = np.array(
    [
        (1, 0, 0.3),
        (0.7, 1, 0.12),
        (1.5, 1, 0.12),
        (3, 0.3, 0.06),
        (3, 1, 0.12),
        (7, 0.5, 0.06),
        (7, 1, 0.1),
        (20, 0.08, 0.03),
        (20, 0.4, 0.04),
        (20, 1, 0.05),
    ]
).T
_USUAL_RATE = 0.02
_LEAST_NOISE = 0.002
_USUAL_NOISE, _DAYS_TO_KNOW_NOISE = 0.08, 12


class Fits(NamedTuple):
    """Arrays run by series, then by kind of noise, then by course."""

    moving: Floats
    """Likelihoods, with the rate and the size of the noise integrated out."""
    still: Floats
    """The same for no trend at all."""
    rate: Floats
    rate_sd: Floats
    level: Floats
    """Now, if the rate were 0."""
    level_per_rate: Floats
    level_sd_per_rate_sd: Floats
    freedom: Floats


class _Whitened(NamedTuple):
    """For each series and kind of noise. Columns are the basis, and then the series."""

    products: Floats
    level: Floats
    """Each column's constant part, now."""
    level_variance: Floats
    log_determinant: Floats


def fit(days: Days) -> Fits:
    series, length = days.level.shape
    is_read = days.bins > 0
    count = is_read.sum(axis=1, keepdims=True)
    time = np.arange(1 - length, 1) - days.age
    # The filter runs in single precision, so it gets only what a straight line leaves.
    off = (time - (time * is_read).sum(axis=1, keepdims=True) / count) * is_read
    slope = (off * days.level).sum(axis=1, keepdims=True) / ((off**2).sum(axis=1, keepdims=True) + 1e-9)
    rest = days.level - slope * time
    start = (rest * is_read).sum(axis=1, keepdims=True) / count
    rest -= start
    unit = _unit_variance(rest, is_read)
    white = _whiten(days, np.dstack([basis(time), rest]), unit)

    terms = courses().terms
    own, with_rest = white.products[..., :-1, :-1], white.products[..., :-1, -1]
    with_series = with_rest + slope[..., None] * own[..., 0]
    total = white.products[..., -1, -1] + slope * (with_series[..., 0] + with_rest[..., 0])
    # A few days cannot tell their own noise from a slide, so they are made up with days of the usual noise.
    lent = np.maximum(_DAYS_TO_KNOW_NOISE - count, 0)
    total += (_LEAST_NOISE**2 + lent * _USUAL_NOISE**2) / unit[:, None]
    freedom = count + lent
    norm = own.reshape(series, len(_MEMORY), -1) @ (terms[:, None] * terms).reshape(len(terms) ** 2, -1)
    np.maximum(norm, 1e-9, out=norm)
    rate = with_series @ terms / norm
    left = np.maximum(total[..., None] - rate**2 * norm, 1e-9)
    rate_sd = np.sqrt(left / (freedom[..., None] - 1) / norm)

    moving = -(white.log_determinant[..., None] + freedom[..., None] * np.log(left)) / 2
    still = -(white.log_determinant + freedom * np.log(total)) / 2
    best = np.maximum(moving.max(axis=2), still).max(axis=1, keepdims=True)
    # Rates have a Cauchy prior, which leaves a steep slide possible.
    breadth = np.sqrt(2 / np.pi) * _USUAL_RATE * rate_sd / (_USUAL_RATE**2 + rate**2 + rate_sd**2)
    return Fits(
        np.exp(np.maximum(moving - best[..., None], -200)) * breadth,
        np.exp(still - best),
        rate,
        rate_sd,
        white.level[..., -1] + slope * white.level[..., 0] + start,
        white.level[..., :-1] @ -terms,
        np.sqrt(norm * white.level_variance[..., None]),
        freedom - 1.0,
    )


def _unit_variance(level: Floats, is_read: Bools) -> Floats:
    """About half the square of the change from day to day. It relates the steps' variances to the noise."""
    pairs = is_read[:, 1:] & is_read[:, :-1]
    change = (np.abs(np.diff(level)) * pairs).sum(axis=1) / np.maximum(pairs.sum(axis=1), 1)
    return np.asarray(np.pi / 4 * change**2 + _LEAST_NOISE**2)


def _whiten(days: Days, columns: Floats, unit: Floats) -> _Whitened:
    """The filter's state is a constant, which only a step moves, and the wander."""
    series, length, width = columns.shape
    keep, share = np.exp(-1 / _MEMORY)[:, None], _SHARE[:, None]
    wander = share / (1 - keep)
    # A day with fewer bins than usual says less, whatever the noise.
    white = days.bins.max(axis=1, keepdims=True) / np.maximum(days.bins, 1) - 0.98 * share[..., None]
    jumps = days.jump_variance / unit[:, None]
    shape = (len(_MEMORY), series)
    of_level, of_both, of_wander = np.full(shape, 1e7), np.zeros(shape), np.broadcast_to(wander, shape)
    level, swerve = np.zeros((2, width, *shape), np.float32)
    whitened, variances = np.empty((length, width, *shape), np.float32), np.ones((length, *shape))
    inputs = np.ascontiguousarray((columns / np.sqrt(unit)[:, None, None]).transpose(1, 2, 0), np.float32)[:, :, None]
    is_read, keep_single = (days.bins > 0).T, keep.astype(np.float32)
    for day, surprise in enumerate(whitened):
        of_level = of_level + jumps[:, day]
        with_level, with_wander = of_level + of_both, of_both + of_wander
        variances[day] = variance = with_level + with_wander + white[..., day]
        weight = is_read[day] / variance
        np.subtract(inputs[day], level, out=surprise)
        surprise -= swerve
        level += surprise * (with_level * weight).astype(np.float32)
        swerve += surprise * (with_wander * weight).astype(np.float32)
        swerve *= keep_single
        surprise *= np.sqrt(weight, dtype=np.float32)
        of_level = of_level - with_level**2 * weight
        of_both = (of_both - with_level * with_wander * weight) * keep
        of_wander = (of_wander - with_wander**2 * weight - wander) * keep**2 + wander
    stacked = np.ascontiguousarray(whitened.reshape(length * width, -1).T).reshape(*shape, length, width)
    return _Whitened(
        (stacked.swapaxes(2, 3) @ stacked).swapaxes(0, 1).astype(float),
        level.T.astype(float) * np.sqrt(unit)[:, None, None],
        of_level.T * unit[:, None],
        (np.log(variances) * is_read[:, None]).sum(axis=0).T,
    )
