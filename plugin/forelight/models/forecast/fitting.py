"""Fits scikit-learn's multi-layer perceptron to the odds of a failure and three quantiles of its time."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from forelight.models.forecast.examples import AT_LEAST, EXACT, Examples
from forelight.models.forecast.features import Features
from forelight.models.forecast.model import RANGE, TAIL, Belief, ForecastModel
from forelight.models.forecast.threads import one_thread
from forelight.telemetry.recording import Floats

HIDDEN = (128, 96, 64)
BATCH = 512
_RATES = (1.0, 1.0, 1.0, 0.6, 0.6, 0.3, 0.3, 0.12, 0.05, 0.02)
_BACKGROUND_ROWS = 4
_SOFTNESS = 0.02
_DECAY = 0.02
_ANCHOR_GAINS = np.array([0.3, 1, 0.1, 0.1], np.float32)
_CALIBRATION_ROWS = 200
_OVERCONFIDENCE = 3.2
_LIGHTPATHS_TO_TRUST = 25


class Anchor(NamedTuple):
    """Rows on which the model should stay as it was, so that it does not forget what the new data does not show."""

    features: Features
    outputs: Features
    share: float
    """Of each batch."""

    def pull(self, model: ForecastModel, random: Generator) -> tuple[Features, Features]:
        rows = random.integers(len(self.features), size=int(BATCH * self.share))
        outputs = model.outputs(self.features[rows])
        return self.features[rows], outputs - ((outputs - self.outputs[rows]) * _ANCHOR_GAINS).clip(-1, 1)


def fit(
    data: Examples,
    steps: int,
    random: Generator,
    start: ForecastModel | None = None,
    rate: float = 2e-3,
    anchor: Anchor | None = None,
    on_step: Callable[[], object] = lambda: None,
) -> ForecastModel:
    """Train for `steps` batches, from `start` or from nothing."""
    bounds = np.array([data.features.min(axis=0), data.features.max(axis=0)])
    if start:
        bounds = np.array([np.minimum(bounds[0], start.bounds[0]), np.maximum(bounds[1], start.bounds[1])])
    hidden = [len(biases) for biases in start.biases[:-1]] if start else HIDDEN
    network = MLPRegressor(
        hidden_layer_sizes=hidden,
        alpha=_DECAY,
        batch_size=BATCH,
        shuffle=False,
        max_iter=1,
        warm_start=True,
        random_state=random.integers(2**31),
    )
    quiet = np.flatnonzero(~data.stirring & (data.features[:, -1] >= np.median(data.features[:, -1])))
    background = data.features[random.choice(quiet if len(quiet) else len(data.periods), _BACKGROUND_ROWS)]
    with one_thread(), config_context(assume_finite=True, skip_parameter_validation=True), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        network.fit(data.features[random.integers(len(data.periods), size=BATCH)], np.zeros((BATCH, 4), np.float32))
        if start:
            network.coefs_, network.intercepts_ = [*map(np.copy, start.weights)], [*map(np.copy, start.biases)]
        # The model shares the network's arrays, and so follows its training.
        model = ForecastModel(tuple(network.coefs_), tuple(network.intercepts_), bounds, background)
        for share in _RATES:
            network.set_params(learning_rate_init=rate * share)
            for step in range(-(-steps // len(_RATES))):
                batch = data.take(
                    random.integers(len(data.periods), size=BATCH - int(BATCH * anchor.share) if anchor else BATCH)
                )
                outputs = model.outputs(batch.features)
                # The regressor knows only squared error, whose gradient is output less target. This target makes that
                # our gradient. `fit` starts a new optimiser, which is how the rate is changed.
                parts = [
                    (batch.features, outputs - _gradient(outputs, batch)),
                    *([anchor.pull(model, random)] if anchor else []),
                ]
                (network.partial_fit if step else network.fit)(*map(np.concatenate, zip(*parts, strict=True)))
                on_step()
    return model


def _gradient(outputs: Features, batch: Examples) -> Features:
    """Log loss on the odds, and quantile loss on the times. A time known only as a bound counts by its expectation."""
    belief = Belief.from_outputs(outputs)
    finite, exact = np.isfinite(batch.periods), batch.knowledge == EXACT
    periods = np.where(finite, batch.periods, 0)
    passed = np.minimum(belief.share_before(periods), 1 - 1e-6)
    still_due = belief.chance * (1 - passed)
    fails = np.where(batch.knowledge == AT_LEAST, still_due / (still_due + 1 - belief.chance), finite)
    quantiles = belief.middle[:, None] + np.column_stack([0 * passed, -belief.early_width, belief.late_width])
    earlier = np.where(
        exact[:, None],
        0.5 + 0.5 * np.tanh((quantiles - np.log1p(periods)[:, None]) / (_SOFTNESS * np.array([1, 0.2, 0.2]))),
        np.maximum(RANGE - passed[:, None], 0) / (1 - passed[:, None]),
    )
    pulls = (earlier - RANGE) * np.array([2, -1, 1]) * fails[:, None]
    return np.column_stack([belief.chance - fails, pulls]).astype(np.float32)


def loss(model: ForecastModel, data: Examples) -> Floats:
    """For each row: the squared error of the chance of a failure, plus the error in the log of its time."""
    belief = model.believe(data.features)
    finite = np.isfinite(data.periods)
    periods = np.where(finite, data.periods, 0)
    short_by = np.log1p(periods) - belief.middle
    known = (belief.chance - finite) ** 2 + finite * np.where(
        data.knowledge == EXACT, np.abs(short_by), short_by.clip(0)
    )
    return np.asarray(np.where(data.knowledge == AT_LEAST, belief.chance * short_by.clip(0), known))


def calibrated(
    model: ForecastModel, held_out: Examples, held: float = np.inf, learned: float = np.inf
) -> ForecastModel:
    """Stretch each side of the range until it misses one held-out failure in twenty.

    Rows of one lightpath err together, so with few failures `held` out, the stretch leans on what a model usually
    needs after it has `learned` from so many.
    """
    data = held_out.take((held_out.knowledge == EXACT) & np.isfinite(held_out.periods) & (held_out.periods > 0))
    stretches = np.full(2, np.log1p(_OVERCONFIDENCE / np.sqrt(learned)))
    if len(data.periods) >= _CALIBRATION_ROWS:
        belief = model.believe(data.features)
        late_by = np.log1p(data.periods) - belief.middle
        measured = np.quantile([-late_by / belief.early_width, late_by / belief.late_width], 1 - TAIL, axis=1)
        stretches += (np.log(measured.clip(0.5, 4)) - stretches) / (1 + _LIGHTPATHS_TO_TRUST / max(held, 1))
    shift = np.append([0, 0], stretches).astype(np.float32)
    return replace(model, biases=(*model.biases[:-1], model.biases[-1] + shift))
