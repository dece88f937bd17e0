"""Seeded lightpaths: healthy ones that wander, spike and shift, and faults after a random healthy stretch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from forelight.errors import InputError
from forelight.models.forecast.faults import FAULTS, GRADUAL, HARMLESS, Effect, log_uniform, wander
from forelight.network.modes import DEFAULT_LIMIT_DB, Mode
from forelight.telemetry.recording import MEASURES, Floats, Recording

Receiver = Literal["osnr", "counters", "both"]
Span = tuple[float, float]

SIMULATED_MODE = Mode(name="simulated", osnr_limit_db=DEFAULT_LIMIT_DB)
_DAY_S = 86_400
_SPIKE_SPACING_S = 10  # closer spikes would merge into a real outage


@dataclass(frozen=True)
class Population:
    """What to draw lightpaths from. Each span is drawn evenly on a log scale."""

    faults: Mapping[str, float] = field(
        default_factory=lambda: dict.fromkeys(GRADUAL, 1.0) | {"step": 0.5, "plateau": 1.0, "healthy": 1.5}
    )
    """How common each is."""
    receivers: tuple[Receiver, ...] = ("osnr", "counters", "both")
    period_s: Span = (1, 1)
    healthy_readings: Span = (60, 1500)
    fault_s: Span = (600, 2400)
    """From onset to the limit."""
    margin_db: Span = (4, 13)
    noise_db: Span = (0.03, 0.3)
    wander_db: Span = (0.01, 0.15)
    spikes_an_hour: Span = (0.5, 20)
    shifts_an_hour: Span = (0.05, 1)
    uneven_share: float = 0.0
    """Of lightpaths whose stamps jitter and have gaps."""
    mode: Mode = SIMULATED_MODE


def population_of(faults: Sequence[str] = (), period_s: float = 1.0) -> Population:
    """The default population, with its faults stretched to the period, and only `faults` if any are named."""
    for unknown in set(faults) - set(FAULTS):
        raise InputError(f"unknown fault {unknown!r}; known faults: {', '.join(FAULTS)}")
    usual = Population()
    return replace(
        usual,
        faults=dict.fromkeys(faults, 1.0) or usual.faults,
        period_s=(period_s, period_s),
        fault_s=(usual.fault_s[0] * period_s, usual.fault_s[1] * period_s),
    )


class _Lightpath(NamedTuple):
    time_s: Floats
    values: Floats
    ttf_s: Floats
    onset_s: float


def simulate(population: Population, lightpaths: int, seed: int | tuple[int, ...] = 0) -> Recording:
    random = np.random.default_rng(seed)
    shares = np.array(list(population.faults.values()))
    faults = tuple(map(str, random.choice(list(population.faults), lightpaths, p=shares / shares.sum())))
    paths = [_lightpath(random, population, fault) for fault in faults]
    return Recording(
        names=tuple(f"{fault}-{number}" for number, fault in enumerate(faults)),
        mode=population.mode,
        path=np.repeat(np.arange(lightpaths), [len(path.time_s) for path in paths]),
        time_s=np.concatenate([path.time_s for path in paths]),
        values=np.concatenate([path.values for path in paths]),
        ttf_s=np.concatenate([path.ttf_s for path in paths]),
        onset_s=np.array([path.onset_s for path in paths]),
        faults=faults,
    )


def _lightpath(random: Generator, population: Population, fault: str) -> _Lightpath:
    period_s, margin_db = log_uniform(random, *population.period_s), log_uniform(random, *population.margin_db)
    onset_s = period_s * log_uniform(random, *population.healthy_readings)
    fault_s = max(log_uniform(random, *population.fault_s), 12 * period_s)
    count = int((onset_s + fault_s * (2 if fault == "plateau" else 1.4)) / period_s) + 40
    time_s = _stamps(random, count, random.random() < population.uneven_share) * period_s
    effect = FAULTS[fault](random, np.maximum(time_s - onset_s, 0) / fault_s, margin_db)
    true_db = margin_db + _unrest(random, population, time_s, period_s, margin_db) - effect.loss_db
    failed = np.flatnonzero((true_db < 0) & (fault not in HARMLESS))
    failure_s = time_s[failed[0]] if len(failed) else np.inf
    receiver = population.receivers[random.integers(len(population.receivers))]
    if fault in ("laser", "nonlinear") and receiver == "osnr":
        receiver = "both"
    values = _measure(random, population, receiver, np.maximum(true_db, -8), effect, period_s)
    if fault != "laser" and (receiver == "osnr" or random.random() < 0.5):
        values[:, MEASURES.index("laser_current_ma")] = np.nan
    kept = time_s < failure_s + max(30 * period_s, 0.1 * fault_s)
    return _Lightpath(time_s[kept], values[kept], np.maximum(failure_s - time_s[kept], 0), onset_s)


def _stamps(random: Generator, count: int, uneven: bool) -> Floats:
    if not uneven:
        return np.arange(count, dtype=float)
    steps = 1 + random.uniform(-1, 1, count) * log_uniform(random, 0.01, 0.7)
    steps += random.random(count) < log_uniform(random, 0.001, 0.2)
    steps += (random.random(count) < 0.001) * random.uniform(3, 60, count)
    return np.cumsum(steps)


def _unrest(random: Generator, population: Population, time_s: Floats, period_s: float, margin_db: float) -> Floats:
    """Wander, a daily swing, and the shifts that come of channels being added and dropped."""
    size, memory_s = log_uniform(random, *population.wander_db), log_uniform(random, 30, 5000) * max(1, period_s / 20)
    unrest = min(size, margin_db / 10) * wander(random, len(time_s), memory_s / period_s)
    unrest += min(2 * size, margin_db / 8) * np.sin(2 * np.pi * (time_s / _DAY_S + random.random()))
    hours = min(time_s[-1], len(time_s) * 3) / 3600
    level_db = 0.0
    for at_s in np.sort(
        random.uniform(0, time_s[-1], random.poisson(log_uniform(random, *population.shifts_an_hour) * hours))
    ):
        next_db = random.uniform(-1, 1) * min(0.9, margin_db / 5)
        unrest += (next_db - level_db) * np.clip((time_s - at_s) / log_uniform(random, 0.5, 20), 0, 1)
        level_db = next_db
    return unrest


def _spikes(random: Generator, population: Population, count: int, period_s: float) -> Floats:
    spikes_db = np.zeros(count)
    expected = log_uniform(random, *population.spikes_an_hour) * count * min(period_s, 2) / 3600
    starts = np.sort(random.integers(count, size=random.poisson(expected)))
    for start in starts[np.diff(starts, prepend=-count) * period_s > _SPIKE_SPACING_S]:
        spike = spikes_db[start : start + int(np.ceil(random.uniform(0.2, 5) / period_s))]
        shape = np.hanning(len(spike) + 2)[1:-1] if random.random() < 0.3 else 1
        spike -= log_uniform(random, 0.7, 14) * shape * (1 if random.random() < 0.9 else -0.3)
    return spikes_db


def _measure(
    random: Generator, population: Population, receiver: Receiver, true_db: Floats, effect: Effect, period_s: float
) -> Floats:
    count, mode = len(true_db), population.mode
    memory = 0 if random.random() < 0.7 else log_uniform(random, 0.5, 4)
    noise_db = log_uniform(random, *population.noise_db) * wander(random, count, memory)
    effective_db = mode.osnr_limit_db + true_db + noise_db + _spikes(random, population, count, period_s)
    values = {name: np.full(count, np.nan) for name in MEASURES}
    if receiver != "counters":
        osnr_db = effective_db + (effect.hidden_db + random.uniform(0, 1.5) if receiver == "both" else 0)
        values["osnr_db"] = np.maximum(osnr_db, 0.1).round(random.choice([1, 2, 2]))
    if receiver != "osnr":
        bits = mode.line_rate_gbps * 1e9 * period_s
        values["pre_fec_ber"] = random.poisson(mode.ber_from_osnr_db(effective_db) * bits) / bits
    if random.random() < 0.6:
        drift_db = log_uniform(random, 0.01, 0.6) * wander(random, count, log_uniform(random, 30, 3000))
        drift_db += (np.arange(count) > random.uniform(0, 5 * count)) * random.normal(0, 3)
        power_dbm = random.uniform(-20, 2) + effect.power_db + drift_db
        values["rx_power_dbm"] = np.maximum(power_dbm + random.normal(0, log_uniform(random, 0.01, 0.2), count), -38)
    unsteady = log_uniform(random, 2e-4, 8e-3) * (random.normal(size=count) + wander(random, count, 500))
    values["laser_current_ma"] = log_uniform(random, 25, 300) * (effect.current_ratio + unsteady)
    return np.column_stack([values[name] for name in MEASURES])
