"""Exact SHAP values. Features are grouped into eight causes, few enough to try every coalition of them."""

from functools import cache
from math import comb
from typing import get_args

import numpy as np

from forelight.models.forecast.features import GROUP_OF, Features, Group
from forelight.models.forecast.model import SIGHT_PERIODS, ForecastModel
from forelight.telemetry.recording import Bools, Floats

GROUPS: tuple[str, ...] = get_args(Group)


def expected_log_s(model: ForecastModel, rows: Features, period_s: float) -> Floats:
    """What is explained: log(1 + seconds to failure), where no failure counts as the furthest that the model sees."""
    belief = model.believe(rows)
    periods = np.expm1(belief.middle.clip(0, np.log1p(SIGHT_PERIODS)))
    return np.asarray(
        belief.chance * np.log1p(periods * period_s) + (1 - belief.chance) * np.log1p(SIGHT_PERIODS * period_s)
    )


def shapley(model: ForecastModel, row: Features, period_s: float) -> tuple[float, dict[str, float]]:
    """The value for a quiet lightpath, and what each cause adds to it."""
    present, weights = _coalitions()
    mixed = np.where(present[:, None], row, model.background)
    values = expected_log_s(model, mixed.reshape(-1, len(row)), period_s).reshape(len(present), -1).mean(axis=1)
    return float(values[0]), dict(zip(GROUPS, (values @ weights).tolist(), strict=True))


@cache
def _coalitions() -> tuple[Bools, Floats]:
    """For each coalition: which features it keeps, and its weight in each cause's value."""
    count = len(GROUPS)
    members = np.arange(2**count)[:, None] >> np.arange(count) & 1
    others = members.sum(axis=1, keepdims=True) - members
    weights = (2 * members - 1) / (count * np.array([comb(count - 1, size) for size in range(count)])[others])
    present = [np.ones(2**count) if group is None else members[:, GROUPS.index(group)] for group in GROUP_OF.values()]
    return np.column_stack(present).astype(bool), weights
