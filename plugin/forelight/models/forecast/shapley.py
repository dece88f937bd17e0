"""Exact SHAP values. Features are grouped into eight causes, few enough to try every coalition of them."""

from functools import cache
from math import comb
from typing import get_args

import numpy as np

from forelight.models.forecast.features import GROUP_OF, Features, Group
from forelight.models.forecast.model import SIGHT_PERIODS, Belief, ForecastModel
from forelight.models.forecast.network import activations
from forelight.telemetry.recording import Floats

GROUPS: tuple[str, ...] = get_args(Group)
_IN_GROUP = np.array([[group == own for own in GROUP_OF.values()] for group in GROUPS])


def expected_log_s(belief: Belief, period_s: float) -> Floats:
    """What is explained: log(1 + seconds to failure), where no failure counts as the furthest that the model sees."""
    periods = np.expm1(belief.middle.clip(0, np.log1p(SIGHT_PERIODS)))
    return np.asarray(
        belief.chance * np.log1p(periods * period_s) + (1 - belief.chance) * np.log1p(SIGHT_PERIODS * period_s)
    )


def shapley(model: ForecastModel, row: Features, period_s: float) -> tuple[float, dict[str, float]]:
    """The value for a quiet lightpath, and what each cause adds to it."""
    members, weights = _coalitions()
    row, outputs = model.bounded(row), []
    for quiet in np.where(_IN_GROUP.any(axis=0), model.bounded(model.background), row):
        # The first layer is linear, so one input for each cause can stand for all of its features.
        first, offsets = _IN_GROUP * (row - quiet) @ model.weights[0], quiet @ model.weights[0] + model.biases[0]
        outputs.append(activations((first, *model.weights[1:]), (offsets, *model.biases[1:]), members)[-1])
    belief = Belief.from_outputs(np.concatenate(outputs))
    values = expected_log_s(belief, period_s).reshape(-1, len(members)).mean(axis=0)
    return float(values[0]), dict(zip(GROUPS, (values @ weights).tolist(), strict=True))


@cache
def _coalitions() -> tuple[Features, Floats]:
    """For each coalition: which causes it holds, and its weight in each cause's value."""
    count = len(GROUPS)
    members = np.arange(2**count)[:, None] >> np.arange(count) & 1
    others = members.sum(axis=1, keepdims=True) - members
    weights = (2 * members - 1) / (count * np.array([comb(count - 1, size) for size in range(count)])[others])
    return members.astype(np.float32), weights
