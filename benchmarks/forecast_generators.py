"""Simulated OSNR faults, written in several unlike ways. None shares code with the generator of the shipped model.

A trend gives the loss in dB at each age of a fault, from the healthy margin and two numbers drawn evenly from 0 to 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from forelight.network.modes import plain_limit
from forelight.telemetry.recording import Recording

LIMIT_DB = 15


def between(low, high, share):
    return low + (high - low) * share


def remembering(random, count, kept):
    """Noise of unit deviation, which starts at 0 and keeps a share of itself at each step."""
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], random.normal(size=count))


def sine(size, period_s, age_s):
    return size * np.sin(2 * np.pi * age_s / period_s)


class Fault(NamedTuple):
    trend: Callable
    swing_db: tuple = (0, 0)
    swing_s: tuple = (1, 1)
    wander_db: float = 0.0
    """The deviation of an Ornstein-Uhlenbeck process that starts with the fault."""
    memory_s: float = 1.0


def lasting(shortest_s, longest_s, curve):
    """A trend that is drawn by how long it takes: `curve` goes from 0 at 0 to 1 at 1."""
    return lambda age, margin, pace, shape: margin * curve(age / between(shortest_s, longest_s, pace), shape)


def growth(low, high):
    return lambda x, shape: np.expm1(between(low, high, shape) * np.minimum(x, 3)) / np.expm1(between(low, high, shape))


def power(low, high):
    return lambda x, shape: x ** between(low, high, shape)


def weibull(low, high, depth):
    """A Weibull distribution function that would end at `depth` margins."""
    return lambda x, shape: -depth * np.expm1(np.log(1 - 1 / depth) * x ** between(low, high, shape))


HEALTHY = Fault(lambda age, margin, pace, shape: 0 * age)
STEP = Fault(lambda age, margin, pace, shape: (age > 0) * (margin + 1 + 3 * shape))


class Lightpath(NamedTuple):
    fault: str
    onset_s: float
    time_s: np.ndarray
    osnr_db: np.ndarray
    failure_s: float


@dataclass(frozen=True)
class Generator:
    faults: dict
    lightpaths: int
    """To train on."""
    healthy_db: tuple
    onset_s: tuple
    length_s: float
    """No recording is longer."""
    noise_db: tuple
    period_s: float = 1.0
    noise: Callable = lambda random, count: random.normal(size=count)
    spike_share: float = 0.0
    decimals: int = 3
    runs_on_s: float = 0.0
    """After the failure."""
    fails_by_reading: bool = False
    """At the first reading under the limit, and not where the noise-free signal crosses it."""
    cap_s: float = np.inf
    """Of the ttf_s column in the training file."""
    labelled: bool = True
    """Whether the training file has a ttf_s column."""

    def lightpath(self, random, name):
        fault, time_s = self.faults[name], np.arange(0, self.length_s, self.period_s)
        margin_db, onset_s = random.uniform(*self.healthy_db) - LIMIT_DB, random.uniform(*self.onset_s)
        age_s, draws, noise_db = np.maximum(time_s - onset_s, 0), random.random(2), random.uniform(*self.noise_db)
        swing = partial(sine, random.uniform(*fault.swing_db), random.uniform(*fault.swing_s))
        wander_db, kept = np.zeros(len(time_s)), np.exp(-self.period_s / fault.memory_s)
        wander_db[age_s > 0] = fault.wander_db * remembering(random, np.count_nonzero(age_s), kept)
        clean_db = LIMIT_DB + margin_db - fault.trend(age_s, margin_db, *draws) + swing(age_s) + wander_db
        osnr_db = np.maximum(clean_db, 5) + noise_db * self.noise(random, len(time_s))
        failure_s = np.append(time_s[(osnr_db if self.fails_by_reading else clean_db) < LIMIT_DB], np.inf)[0]
        osnr_db -= (random.random(len(time_s)) < self.spike_share) * random.uniform(1, 4, len(time_s))
        end_s = failure_s + self.runs_on_s if np.isfinite(failure_s) else self.length_s / (1 + (fault is HEALTHY))
        columns = (column[time_s <= end_s] for column in (time_s, osnr_db.round(self.decimals)))
        return Lightpath(name, onset_s, *columns, failure_s)

    def draw(self, count, seed):
        random, names = np.random.default_rng(seed), list(self.faults)
        return [self.lightpath(random, names[number % len(names)]) for number in range(count)]

    def test(self, count, seed):
        paths = self.draw(count, seed)
        osnr_db = np.concatenate([path.osnr_db for path in paths])
        return Recording(
            names=tuple(f"{seed}/{number}" for number in range(count)),
            mode=plain_limit(),
            path=np.repeat(np.arange(count), [len(path.time_s) for path in paths]),
            time_s=np.concatenate([path.time_s for path in paths]),
            values=np.column_stack([osnr_db, np.full((len(osnr_db), 4), np.nan)]),
            ttf_s=np.concatenate([np.maximum(path.failure_s - path.time_s, 0) for path in paths]),
            onset_s=np.array([path.onset_s for path in paths]),
            faults=tuple(path.fault for path in paths),
        )

    def training(self, count, seed):
        """As a user's file has it: with no onsets or classes, and maybe no truth."""
        known = self.test(count, seed)
        return replace(
            known, onset_s=None, faults=None, ttf_s=known.ttf_s.clip(max=self.cap_s) if self.labelled else None
        )


GENERATORS = {
    "textbook": Generator(
        {
            "drift": Fault(lasting(300, 900, power(1, 1)), wander_db=0.15, memory_s=20),
            "exponential": Fault(lasting(300, 900, growth(2, 4))),
            "weibull": Fault(lasting(300, 900, weibull(1.5, 3.5, 1.6))),
            "oscillating": Fault(lasting(300, 900, power(1, 1)), swing_db=(0.3, 0.8), swing_s=(40, 120)),
            "step": STEP,
            "healthy": HEALTHY,
        },
        lightpaths=120,
        healthy_db=(21, 26),
        onset_s=(60, 400),
        length_s=1500,
        noise_db=(0.15, 0.15),
        runs_on_s=30,
    ),
    "short-noisy": Generator(
        {
            "linear": Fault(lasting(120, 400, power(1, 1))),
            "exponential": Fault(lasting(120, 400, growth(3, 3))),
            "weibull": Fault(lasting(120, 400, power(1.5, 3))),
            "oscillating": Fault(lasting(120, 400, power(1, 1)), swing_db=(0.5, 0.5), swing_s=(20, 50)),
        },
        lightpaths=240,
        healthy_db=(20, 28),
        onset_s=(30, 200),
        length_s=700,
        noise_db=(0.2, 0.5),
        labelled=False,
    ),
    "slow-coarse": Generator(
        {
            "drift": Fault(lasting(600, 2400, power(1, 1)), wander_db=0.1, memory_s=100),
            "exponential": Fault(lasting(600, 2400, growth(1, 3))),
            "weibull": Fault(lasting(600, 2400, weibull(2, 3, 2))),
            "oscillating": Fault(lasting(600, 2400, power(1, 1.3)), swing_db=(0.2, 0.5), swing_s=(150, 400)),
            "healthy": HEALTHY,
        },
        lightpaths=50,
        healthy_db=(19, 25),
        onset_s=(200, 1500),
        length_s=4500,
        noise_db=(0.05, 0.15),
        period_s=5,
        noise=lambda random, count: remembering(random, count, 0.6),
        spike_share=0.004,
        decimals=1,
        runs_on_s=200,
        labelled=False,
    ),
    "by-rate": Generator(
        {
            "drift": Fault(
                lambda age, margin, pace, shape: between(0.008, 0.03, pace) * age, wander_db=0.3, memory_s=50
            ),
            "exponential": Fault(
                lambda age, margin, pace, shape: (margin + 3 + 2 * shape) * -np.expm1(-age / between(200, 600, pace))
            ),
            "weibull": Fault(
                lambda age, margin, pace, shape: -14 * np.expm1(-((age / between(400, 900, pace)) ** (2 + shape)))
            ),
            "oscillating": Fault(
                lambda age, margin, pace, shape: between(0.008, 0.02, pace) * age, swing_db=(0.5, 1.2), swing_s=(60, 60)
            ),
            "step": STEP,
        },
        lightpaths=80,
        healthy_db=(22, 24),
        onset_s=(50, 300),
        length_s=1600,
        noise_db=(0.08, 0.08),
        runs_on_s=150,
        fails_by_reading=True,
    ),
    "long-smooth": Generator(
        {
            "slowing": Fault(lasting(700, 3000, lambda x, shape: np.log1p(2 * x) / np.log(3))),
            "quickening": Fault(lasting(700, 3000, lambda x, shape: np.sinh(2 * x) / np.sinh(2))),
            "drift": Fault(lasting(700, 3000, power(1, 1)), wander_db=0.08, memory_s=1000),
            "cosine": Fault(lasting(700, 3000, lambda x, shape: 1 - np.cos(np.pi / 2 * np.minimum(x, 2)))),
            "healthy": HEALTHY,
        },
        lightpaths=80,
        healthy_db=(24, 33),
        onset_s=(200, 1500),
        length_s=4700,
        noise_db=(0.15, 0.45),
        period_s=2,
        noise=lambda random, count: random.standard_t(4, count),
    ),
    "fixed-shapes": Generator(
        {
            "drift": Fault(lasting(400, 1600, power(1, 1)), wander_db=0.05, memory_s=10),
            "exponential": Fault(lasting(400, 1600, growth(2.5, 2.5))),
            "weibull": Fault(lasting(400, 1600, power(2, 2))),
            "oscillating": Fault(lasting(400, 1600, power(1, 1)), swing_db=(0.3, 0.3), swing_s=(30, 90)),
            "healthy": HEALTHY,
        },
        lightpaths=80,
        healthy_db=(20, 27),
        onset_s=(100, 500),
        length_s=2200,
        noise_db=(0.25, 0.35),
        decimals=2,
        cap_s=900,
    ),
    "ten-second": Generator(
        {
            "drift": Fault(lasting(900, 2400, power(0.9, 1.1)), wander_db=0.06, memory_s=300),
            "settling": Fault(lasting(900, 2400, growth(-1.5, -0.8))),
            "weibull": Fault(lasting(900, 2400, weibull(1.5, 2.5, 1.3))),
            "step": STEP,
            "healthy": HEALTHY,
        },
        lightpaths=400,
        healthy_db=(18, 30),
        onset_s=(300, 1200),
        length_s=3800,
        noise_db=(0.05, 0.2),
        period_s=10,
        decimals=1,
        labelled=False,
    ),
}
