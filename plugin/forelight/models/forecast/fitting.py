"""Fits the network to the odds of a failure and three quantiles of its time."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from sklearn.base import BaseEstimator, RegressorMixin

from forelight.models.forecast.examples import AT_LEAST, EXACT, Examples, Knowledge
from forelight.models.forecast.features import NAMES, Features
from forelight.models.forecast.model import RANGE, Belief, ForecastModel
from forelight.models.forecast.network import Network
from forelight.models.forecast.threads import one_thread
from forelight.telemetry.recording import Bools, Floats

HIDDEN = (160, 128, 96)
BATCH = 512
FRESH_RATE = 3e-3
_BACKGROUND_ROWS = 4
_SOFTNESS = 0.02
_DECAY = 0.02
_WARM_UP_STEPS = 50
_USUAL_WIDTH, _SHARPNESS = 0.25, 0.6
_ANCHOR_GAINS = np.array([0.3, 1, 0.1, 0.1], np.float32)


class Anchor(NamedTuple):
    """Rows on which the model should stay as it was, so that it does not forget what the new data does not show."""

    features: Features
    outputs: Features
    share: float
    """Of each batch."""


@dataclass(eq=False, repr=False)
class ForecastEstimator(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn regressor of the periods to failure. It refines `start`, or begins from nothing."""

    steps: int = 1000
    start: ForecastModel | None = None
    rate: float = FRESH_RATE
    batch_rows: int = BATCH
    anchor: Anchor | None = None
    random_state: Generator | int = 0
    on_step: Callable[[], object] = lambda: None

    def fit(
        self, features: Features, periods: Floats, knowledge: Knowledge | int = EXACT, stirring: Bools | bool = False
    ) -> Self:
        random, start = np.random.default_rng(self.random_state), self.start
        known = np.broadcast_to(knowledge, len(periods))
        bounds = np.array([features.min(axis=0), features.max(axis=0)])
        if start:
            bounds = np.array([np.minimum(bounds[0], start.bounds[0]), np.maximum(bounds[1], start.bounds[1])])
        history = features[:, NAMES.index("history")]
        quiet = np.flatnonzero(np.logical_not(stirring) & (history >= np.median(history)))
        background = features[random.choice(quiet if len(quiet) else len(periods), _BACKGROUND_ROWS)]
        weights, biases = (start.weights, start.biases) if start else _fresh_layers(random)
        network = Network(weights, biases, _DECAY)
        anchor = self.anchor or Anchor(features[:1], np.zeros((1, len(Belief._fields)), np.float32), 0)
        anchored = int(self.batch_rows * anchor.share)
        with one_thread():
            for step in range(self.steps):
                rows = random.integers(len(periods), size=self.batch_rows - anchored)
                kept = random.integers(len(anchor.features), size=anchored)
                outputs = network.predict(np.concatenate([anchor.features[kept], features[rows]]))
                pulls = ((outputs[:anchored] - anchor.outputs[kept]) * _ANCHOR_GAINS).clip(-1, 1)
                blame = np.concatenate([pulls, _gradient(outputs[anchored:], periods[rows], known[rows])])
                network.learn(blame, self.rate * min((step + 1) / _WARM_UP_STEPS, 1, 1.3 * (1 - step / self.steps)))
                self.on_step()
        self.model_ = ForecastModel(network.weights, network.biases, bounds, background)
        return self

    def predict(self, features: Features) -> Floats:
        """The median, which is infinite where no failure is in sight."""
        return self.model_.believe(features).periods()[:, 0]

    def model_of(self, data: Examples) -> ForecastModel:
        return self.fit(data.features, data.periods, data.knowledge, data.stirring).model_


def _fresh_layers(random: Generator) -> tuple[list[Features], list[Features]]:
    sizes = [len(NAMES), *HIDDEN, len(Belief._fields)]
    weights = [random.normal(0, shape[0] ** -0.5, shape).astype(np.float32) for shape in pairwise(sizes)]
    weights[-1] /= 10
    return weights, [np.zeros(size, np.float32) for size in sizes[1:]]


def _gradient(outputs: Features, truth: Floats, knowledge: Knowledge) -> Features:
    """Log loss on the odds, and quantile loss on the times. A time known only as a bound counts by its expectation."""
    belief = Belief.from_outputs(outputs)
    finite, exact = np.isfinite(truth), knowledge == EXACT
    periods = np.where(finite, truth, 0)
    passed = np.minimum(belief.share_before(periods), 1 - 1e-6)
    still_due = belief.chance * (1 - passed)
    fails = np.where(knowledge == AT_LEAST, still_due / (still_due + 1 - belief.chance), finite)
    quantiles = belief.middle[:, None] + np.column_stack([0 * passed, -belief.early_width, belief.late_width])
    earlier = np.where(
        exact[:, None],
        0.5 + 0.5 * np.tanh((quantiles - np.log1p(periods)[:, None]) / (_SOFTNESS * np.array([1, 0.2, 0.2]))),
        np.maximum(RANGE - passed[:, None], 0) / (1 - passed[:, None]),
    )
    pulls = (earlier - RANGE) * np.array([2, -1, 1]) * fails[:, None]
    # A row that can be forecast closely has more to teach than one whose future is open.
    pulls[:, 0] *= (_USUAL_WIDTH / ((belief.early_width + belief.late_width) / 2).clip(0.03, 1)) ** _SHARPNESS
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
