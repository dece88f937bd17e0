"""The courses that ageing may take. Each is a function of the days from now, with a value of 0 and a slope of 1 now."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from forelight.telemetry.recording import Floats

WINDOW_DAYS = 70
SIGHT_DAYS = 730

Course = Callable[[Floats], Floats]

_KNOTS = np.array([-70, -56, -44, -33, -23, -15, -9, -4.5, -2.5, -1.5])
_AHEAD = np.append(0, np.geomspace(0.5, 2 * SIGHT_DAYS, 80))


class Courses(NamedTuple):
    prior: Floats
    families: Floats
    """A row for each course, with a 1 in its family's column."""
    terms: Floats
    """A column for each course: its past, as a sum of the `basis`."""
    reach: Floats
    """A row for each course: how far it has gone at each of `days`."""
    days: Floats


def basis(days: Floats) -> Floats:
    """Functions, along a new last axis, whose sums come close to the past of every course. The first is a line."""
    days = days[..., None]
    return np.concatenate([np.maximum(days, _KNOTS), days**2 / WINDOW_DAYS], axis=-1)


def _turning(ago: float, earlier_rate: float) -> Course:
    return lambda days: np.maximum(days, -ago) + earlier_rate * np.minimum(days + ago, 0)


def _power(ago: float, power: float) -> Course:
    return lambda days: ago / power * (np.maximum(1 + days / ago, 0) ** power - 1)


def _exponential(time_days: float) -> Course:
    return lambda days: time_days * np.expm1(np.minimum(days / time_days, 50))


def _noise_multiplying(time_days: float, share: float) -> Course:
    """One span's loss grows evenly in dB, and it makes this share of the noise now."""
    return lambda days: time_days / share * np.logaddexp(np.log(1 - share), np.log(share) + days / time_days)


def _noise_adding(doubling_days: float, ago: float) -> Course:
    """The noise power has grown evenly since then."""
    return lambda days: doubling_days * np.log1p(np.maximum(days, -ago) / doubling_days)


def _families() -> Iterator[tuple[float, list[Course]]]:
    """Each with its share of the belief before any reading."""
    yield 0.62, [lambda days: days]
    yield 0.02, [_turning(ago, 0) for ago in (1.5, 2, 2.5, 3, 3.5, 4.5, 6, 9, 12, 15, 18)]
    yield 0.06, [_turning(ago, 0) for ago in np.arange(21, 68, 3.0)]
    yield 0.04, [_turning(-knot, rate) for knot in _KNOTS[2:-3] for rate in (0.25, 0.5, 0.75, 1.5, 3)]
    yield 0.03, [_power(ago, 2) for ago in np.geomspace(14, 90, 11)]
    yield 0.05, [_power(ago, 2) for ago in np.geomspace(110, 1200, 11)]
    yield 0.03, [_power(ago, 1.4) for ago in np.geomspace(28, 110, 6)]
    yield 0.04, [_exponential(time_days) for time_days in np.geomspace(14, 300, 14)]
    yield 0.03, [_power(ago, 0.5) for ago in np.geomspace(56, 900, 8)]
    yield 0.04, [_noise_multiplying(days, share) for days in np.geomspace(18, 150, 6) for share in (0.35, 0.6, 0.8)]
    yield 0.02, [_noise_adding(days, 0.8 * days) for days in np.geomspace(75, 700, 7)]
    yield 0.02, [_noise_adding(ago / share, ago) for ago in (9, 15, 23, 33, 44, 56) for share in (0.3, 0.5, 0.7)]


@cache
def courses() -> Courses:
    weighted = [(share / len(family), course) for share, family in _families() for course in family]
    past = np.arange(0.5 - WINDOW_DAYS, 0, dtype=np.float64)
    terms = np.linalg.lstsq(basis(past), np.stack([course(past) for _, course in weighted], axis=1))[0]
    reach = np.stack([course(_AHEAD) for _, course in weighted])
    sizes = [len(family) for _, family in _families()]
    families = np.eye(len(sizes)).repeat(sizes, axis=0)
    return Courses(np.array([share for share, _ in weighted]), families, terms.astype(float), reach, _AHEAD)
