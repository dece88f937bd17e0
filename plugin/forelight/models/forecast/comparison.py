"""Ours beside the published methods, trained and scored on the same lightpaths."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from forelight.errors import InputError
from forelight.models.forecast import baselines
from forelight.models.forecast.baselines import FOREST
from forelight.models.forecast.model import ForecastModel
from forelight.models.forecast.offline import forecast
from forelight.models.forecast.scoring import UNPREDICTABLE, Truth, half_interval
from forelight.models.forecast.training import train
from forelight.telemetry.recording import Bools, Floats, Recording

OURS = "Forelight"
BASELINE_ROWS = 40_000
"""The baselines learn from a random sample of at most this many of the training rows."""
_TEST_SHARE = 0.3
_MIN_FAILURES_A_CLASS = 5

Row = dict[str, Any]


def classes(known: Truth) -> dict[str, Bools]:
    """Rows by class of fault. A step gives no sign beforehand, and is labelled so."""
    faults = np.array(known.recording.faults or ())
    return {
        f"{fault} (unpredictable)" if fault == UNPREDICTABLE else str(fault): (faults == fault)[known.recording.path]
        for fault in np.unique(faults)
    }


def compare(
    test: Recording,
    training: Recording | None,
    seeds: Sequence[int],
    start: ForecastModel,
    say: Callable[[str], object],
) -> list[Row]:
    """Means over seeds, with half their 95% interval. Without `training`, each seed splits `test` by lightpath."""
    results: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for seed in seeds:
        random = np.random.default_rng(seed)
        learned, scored = map(Truth.of, (training, test) if training else _split(test, random))
        say(f"seed {seed}: {OURS}")
        ours = forecast(scored.recording, train(learned.recording, start=start, seed=seed).model)
        others = _baseline_forecasts(learned, scored, baselines.learners(), BASELINE_ROWS, seed, say)
        lags = baselines.lagged_margins(scored.recording)
        rules = baselines.rules(lags, scored.period_s, scored.cap_s)
        for method, forecast_s in {OURS: ours[:, 0], **dict(others), **rules}.items():
            for name, rows in {"all": np.ones(len(lags), bool), **classes(scored)}.items():
                coverage = scored.coverage(ours, rows) if method == OURS else None
                for measure, value in (scored.scores(forecast_s, rows) | {"coverage": coverage}).items():
                    results[name, method][measure] += [] if value is None else [value]
    return [{"method": method, "class": name, **summary(measures)} for (name, method), measures in results.items()]


def across_classes(test: Recording, training: Recording | None, seed: int) -> list[Row]:
    """The error between onset and failure, trained on one class and tested on each. Ours starts from nothing here."""
    learned, scored = (training, test) if training else _split(test, np.random.default_rng(seed))
    known, rows = Truth.of(scored), []
    if not (learned.faults and scored.faults):
        return []
    faults, failing = np.array(learned.faults), np.unique(learned.path[Truth.of(learned).failing])
    forest = {FOREST: baselines.learners()[FOREST]}
    for fault, failures in zip(*np.unique(faults[failing], return_counts=True), strict=True):
        if failures >= _MIN_FAILURES_A_CLASS:
            one = learned.only(faults == fault)
            ours = forecast(scored, train(one, seed=seed).model)[:, 0]
            others = _baseline_forecasts(Truth.of(one), known, forest, BASELINE_ROWS // 4, seed, lambda text: None)
            for method, forecast_s in {OURS: ours, **dict(others)}.items():
                errors = {
                    name: known.scores(forecast_s, part)["mae_failing_s"] for name, part in classes(known).items()
                }
                rows.append({"trained on": str(fault), "method": method} | {k: v for k, v in errors.items() if v})
    return rows


def _split(recording: Recording, random: Generator) -> tuple[Recording, Recording]:
    count = len(recording.names)
    if count < 4:
        raise InputError("a comparison splits by lightpath: give at least four, or other ones with --train")
    tested = random.permutation(count) < count * _TEST_SHARE
    return recording.only(~tested), recording.only(tested)


def _baseline_forecasts(
    learned: Truth,
    scored: Truth,
    learners: dict[str, baselines.Learner],
    most_rows: int,
    seed: int,
    say: Callable[[str], object],
) -> Iterator[tuple[str, Floats]]:
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(learned.scored))[:most_rows]
    lags, ttf_s = baselines.lagged_margins(learned.recording)[rows], np.minimum(learned.ttf_s[rows], scored.cap_s)
    unseen = baselines.lagged_margins(scored.recording)
    for method, learn in learners.items():
        say(f"seed {seed}: {method}")
        yield method, learn(lags, ttf_s, seed)(unseen)


def summary(measures: dict[str, list[float]]) -> Row:
    row: Row = {}
    for measure, values in measures.items():
        row[measure] = float(np.mean(values)) if values else None
        if measure != "coverage":
            row[f"{measure}_ci95"] = half_interval(values)
    return row
