"""The days until a level reaches 0, by Bayes' rule over the courses of ageing and the kinds of noise."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from forelight.models.ageing.courses import SIGHT_DAYS, basis, courses
from forelight.models.ageing.days import BINS_A_DAY, Bins, Days, coarser, daily
from forelight.models.ageing.likelihood import NOISE_PRIOR, Fits, fit
from forelight.models.forecast.threads import one_thread
from forelight.telemetry.recording import Floats, Indices

LEAST_DAYS = 3


class Trend(NamedTuple):
    level: float = math.nan
    """Now, without swings and wander."""
    per_day: float = math.nan
    lost: float = math.nan
    """To the trend, since the first day that was read."""
    swing: float = math.nan
    """How far under the level it dips on a usual day."""
    chance: float = math.nan
    """That it is falling at all."""
    days_left: float = math.inf
    days_low: float = math.inf
    days_high: float = math.inf
    days_read: int = 0
    """It stays 0 under LEAST_DAYS."""
    steps: int = 0


Trends = NDArray[Any]
"""With the fields of a Trend."""

_TREND = np.dtype(list(Trend.__annotations__.items()))
_STILL_PRIOR = 0.5
_DAYS_TO_KNOW_WANDER = 24
_DAYS_LEFT, _CHANCE_NEEDED = (150, 330), (0.65, 0.98)
"""Wander easily passes for a distant end, and a distant end can wait for more readings."""
_DRAWS = 200
_SERIES_AT_ONCE = 128
_BATCHES_TO_LEARN_FROM = 4
_PRIOR_WEIGHS_SERIES = 4
_PRIOR_KEPT = 0.1


class _Belief(NamedTuple):
    noise: Floats
    course: Floats


def trends(bins: Bins) -> Trends:
    """Of rows of two-hour means that end now, whole days of at most WINDOW_DAYS, in dB or in units of like size."""
    found = np.full(len(bins), np.array(tuple(Trend()), _TREND))
    is_read = ~np.isnan(coarser(bins, BINS_A_DAY))
    if len(rows := np.flatnonzero(is_read.sum(axis=1) >= LEAST_DAYS)):
        # The first of a shuffled order are a fair sample, and their fits serve twice.
        rows = np.random.default_rng(0).permutation(rows)
        with one_thread():
            batches = _fitted(bins[:, BINS_A_DAY * int(is_read[rows].any(axis=0).argmax()) :], rows)
            sample = list(islice(batches, _BATCHES_TO_LEARN_FROM))
            belief = _learn([fits for _, _, fits in sample])
            for some, days, fits in chain(sample, batches):
                found[some] = _judge(days, fits, belief)
    return found


def _fitted(bins: Bins, rows: Indices) -> Iterator[tuple[Indices, Days, Fits]]:
    """As many rows at a time as the processor's cache holds."""
    for some in np.split(rows, range(_SERIES_AT_ONCE, len(rows), _SERIES_AT_ONCE)):
        days = daily(bins[some])
        yield some, days, fit(days)


def _learn(sample: list[Fits]) -> _Belief:
    """Paths of one network share their weather and their kind of ageing, which one path alone shows only faintly."""
    known = courses()
    family_prior = known.prior @ known.families
    within = known.families * known.prior[:, None] / family_prior
    noise, family = NOISE_PRIOR, family_prior
    likelihoods = np.concatenate([np.dstack([fits.moving @ within, fits.still]) for fits in sample])
    for _ in range(30):
        shares = likelihoods * noise[:, None] * np.append((1 - _STILL_PRIOR) * family, _STILL_PRIOR)
        counts = (shares / shares.sum(axis=(1, 2), keepdims=True)).sum(axis=0)
        noise, family = _updated(NOISE_PRIOR, counts.sum(axis=1)), _updated(family_prior, counts.sum(axis=0)[:-1])
    # So that the odd one out is still seen for what it is.
    noise, family = noise + _PRIOR_KEPT * (NOISE_PRIOR - noise), family + _PRIOR_KEPT * (family_prior - family)
    return _Belief(noise, within @ family)


def _updated(prior: Floats, counts: Floats) -> Floats:
    return np.asarray((counts + _PRIOR_WEIGHS_SERIES * prior) / (counts.sum() + _PRIOR_WEIGHS_SERIES))


def _judge(days: Days, fits: Fits, belief: _Belief) -> Trends:
    series, days_read = len(fits.still), np.count_nonzero(days.bins, axis=1)
    weights = (fits.moving * np.outer(belief.noise, belief.course)).reshape(series, -1).cumsum(axis=1)
    moving = (1 - _STILL_PRIOR) * weights[:, -1]
    # In a short series, one swerve of slow wander looks just like a trend.
    doubt = np.maximum(_DAYS_TO_KNOW_WANDER / days_read, 1) ** 2
    moving /= moving + _STILL_PRIOR * doubt * (fits.still @ belief.noise)

    share, for_rate, for_level = _draws()
    row = np.arange(series)[:, None]
    drawn = np.searchsorted((weights / weights[:, -1:] + row).ravel(), share + row)
    noise, course = np.divmod(drawn - row * weights.shape[1], len(belief.course))
    sd = fits.rate_sd.take(drawn)
    rates = fits.rate.take(drawn) + sd * _heavy(for_rate, fits.freedom)
    levels = fits.level[row, noise] + rates * fits.level_per_rate.take(drawn)
    levels += sd * fits.level_sd_per_rate_sd.take(drawn) * for_level

    found = np.zeros(series, _TREND)
    found["chance"] = moving * (rates < 0).mean(axis=1)
    ends = np.quantile(_days_to_zero(levels, rates, course), [0.5, 0.05, 0.95], axis=1, method="hazen")
    is_unsure = found["chance"] < np.interp(ends[0], _DAYS_LEFT, _CHANCE_NEEDED)
    ends[(ends > SIGHT_DAYS) | (ends[0] > SIGHT_DAYS) | is_unsure] = np.inf
    found["level"], found["per_day"] = np.median(levels, axis=1), np.median(rates, axis=1)
    found["days_left"], found["days_low"], found["days_high"] = np.where(levels.max(axis=1) <= 0, 0, ends)
    found["days_read"], found["steps"] = days_read, days.steps
    found["swing"] = days.swing
    first_day = (days.bins > 0).argmax(axis=1) - days.bins.shape[1]
    found["lost"] = np.median(rates * (basis(first_day + 0.5) @ courses().terms)[row, course], axis=1)
    return found


def _days_to_zero(levels: Floats, rates: Floats, course: Indices) -> Floats:
    """All courses are looked up in one table, in which each has a stretch of its own."""
    known, apart = courses(), 100
    table = np.log1p(known.reach) + apart * np.arange(len(known.reach))[:, None]
    needed = np.minimum(np.maximum(levels, 0) / np.maximum(-rates, 1e-12), known.reach[course, -1])
    logs = np.interp(np.log1p(needed) + apart * course, table.ravel(), np.tile(np.log1p(known.days), len(table)))
    return np.asarray(np.expm1(logs))


def _heavy(normal: Floats, freedom: Floats) -> Floats:
    """From a normal variate to Student's t, by the first terms of Fisher's expansion."""
    return normal + (normal**3 + normal) / (4 * freedom) + (5 * normal**5 + 16 * normal**3) / (96 * freedom**2)


@cache
def _draws() -> tuple[Floats, Floats, Floats]:
    """Evenly spread and always the same: a share, and two normal variates."""
    shares = (np.arange(_DRAWS) + 0.5) / _DRAWS
    return shares, ndtri(shares[np.arange(_DRAWS) * 77 % _DRAWS]), ndtri(shares[np.arange(_DRAWS) * 59 % _DRAWS])
