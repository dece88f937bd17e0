"""The forecast model: a small neural network that gives the odds of a failure and the spread of its time."""

from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from forelight.errors import InputError
from forelight.models.files import load_model, save_model
from forelight.models.forecast.features import FIRST_NAMES, NAMES, Features, marked
from forelight.models.forecast.network import activations
from forelight.models.forecast.trends import States
from forelight.telemetry.recording import Floats

SHIPPED = Path(__file__).with_name("shipped.model")
SIGHT_PERIODS = 2**15
"""A failure that is further away than this many readings counts as none."""
_QUIET_SIGHT_S = 4 * 3600
TAIL = 0.05
RANGE = np.array([0.5, TAIL, 1 - TAIL])
_TAIL_LOGIT = float(np.log((1 - TAIL) / TAIL))
_MAX_BACKGROUND_ROWS = 64


class Belief(NamedTuple):
    """For each row: the chance of a failure in sight and, given one, a two-sided logistic on log(1 + periods to it)."""

    chance: Floats
    middle: Floats
    early_width: Floats
    """From the middle down to the 5% point."""
    late_width: Floats

    @classmethod
    def from_outputs(cls, outputs: Features) -> Self:
        """The network's four outputs are each of about unit size."""
        odds, middle, early, late = outputs.astype(float).T
        widths = np.exp(np.minimum(np.maximum([early, late], -5), 3) - 1)
        return cls(0.5 + 0.5 * np.tanh(odds), 5 + 2 * middle, widths[0], widths[1])

    def periods(self, levels: Floats = RANGE) -> Floats:
        """Quantiles, a column for each level: infinite where a failure is less likely than the level."""
        share = levels / np.maximum(self.chance[:, None], 1e-12)
        inside = np.minimum(share, 1 - 1e-12)
        steps = np.log(inside / (1 - inside)) / _TAIL_LOGIT
        logs = self.middle[:, None] + steps * np.where(steps < 0, self.early_width[:, None], self.late_width[:, None])
        periods = np.expm1(np.minimum(logs, 30))
        return np.where((share < 1) & (periods <= SIGHT_PERIODS), np.where(periods < 0.5, 0, periods), np.inf)

    def share_before(self, periods: Floats) -> Floats:
        """The chance that a failure, if there is one, comes within `periods`."""
        distance = np.log1p(periods) - self.middle
        steps = distance / np.where(distance < 0, self.early_width, self.late_width)
        return np.asarray(0.5 + 0.5 * np.tanh(steps * _TAIL_LOGIT / 2))


@dataclass(frozen=True)
class ForecastModel:
    weights: tuple[Features, ...]
    biases: tuple[Features, ...]
    bounds: Features
    """The lowest and highest value of each feature in training. The network is never asked beyond them."""
    background: Features
    """Quiet rows, against which a forecast is explained."""
    about: dict[str, Any] = field(default_factory=dict)

    def bounded(self, features: Features) -> Features:
        inside: Features = np.maximum(features, self.bounds[0])
        np.minimum(inside, self.bounds[1], out=inside)
        return inside

    def outputs(self, features: Features) -> Features:
        return activations(self.weights, self.biases, self.bounded(features))[-1]

    def believe(self, features: Features) -> Belief:
        return Belief.from_outputs(self.outputs(features))

    def forecast_s(self, features: Features, period_s: Floats) -> Floats:
        """Three columns: the median time to failure, and the early and late ends of its 90% range."""
        return self.believe(features).periods() * period_s[:, None]

    def foresee_s(self, states: States, features: Features) -> Floats:
        """The same. Simulation cannot teach when a quiet lightpath will fail, hours or days from now."""
        times_s = self.forecast_s(features, states["period_s"])
        if self.about.get("trained_on") in ("simulation", "verdicts"):
            times_s[(times_s[:, 0] > _QUIET_SIGHT_S) & ~marked(states)[2], ::2] = np.inf
        return times_s

    def save(self, path: Path) -> None:
        arrays = {"bounds": self.bounds, "background": self.background}
        for layer, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            arrays |= {f"weights.{layer}": weights, f"biases.{layer}": biases}
        save_model(path, "forecast", {"features": NAMES, "layers": len(self.weights), "about": self.about}, arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        file = load_model(path, "forecast")
        names = file.manifest.get("features")
        if names not in (list(NAMES), list(FIRST_NAMES)):
            raise InputError(f"{path} was trained on other features than this Forelight computes: train it again")
        try:
            arrays = {name: array.astype(np.float32) for name, array in file.arrays.items()}
            layers = range(file.manifest["layers"])
            weights, biases = (tuple(arrays[f"{part}.{layer}"] for layer in layers) for part in ("weights", "biases"))
            model = cls(weights, biases, arrays["bounds"], arrays["background"], dict(file.manifest["about"]))
            sizes = [len(names), *(len(bias) for bias in biases)]
            sound = (
                all((np.abs(array) < 1e4).all() for array in arrays.values())
                and [(w.shape, b.ndim) for w, b in zip(weights, biases, strict=True)]
                == [((sizes[layer], sizes[layer + 1]), 1) for layer in layers]
                and model.bounds.shape == (2, len(names))
                and model.background.shape[1:] == (len(names),)
                and 0 < len(model.background) <= _MAX_BACKGROUND_ROWS
                and sizes[-1] == len(Belief._fields)
            )
        except (LookupError, TypeError, ValueError):
            sound = False
        if not sound:
            raise InputError(f"{path} is damaged: its layers do not fit together")
        return model._widened()

    def _widened(self) -> Self:
        """A model that knows fewer features gives the others no weight."""
        more = (0, len(NAMES) - len(self.weights[0]))
        return replace(
            self,
            weights=(np.pad(self.weights[0], (more, (0, 0))), *self.weights[1:]),
            bounds=np.pad(self.bounds, ((0, 0), more)),
            background=np.pad(self.background, ((0, 0), more)),
        )


def open_model(model: "ForecastModel | Path | str | None") -> ForecastModel:
    """None stands for the shipped model."""
    if isinstance(model, ForecastModel):
        return model
    return _shipped() if model is None else ForecastModel.load(Path(model))


@cache
def _shipped() -> ForecastModel:
    return ForecastModel.load(SHIPPED)
