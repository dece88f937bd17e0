"""The published methods (doi 10.1038/s41598-026-52186-3), rebuilt. All are capped where the target is."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from forelight.models.forecast.levels import margins_db
from forelight.models.forecast.offline import recorded_levels
from forelight.telemetry.recording import Floats, Recording

FOREST = "published forest"
LAGS = 10
SOFT_MARGIN_DB = 3.0
"""The published soft alarm level is 18 dB, against a limit of 15."""
NETWORK_EPOCHS = 8

Predictor = Callable[[Floats], Floats]
Learner = Callable[[Floats, Floats, int], Predictor]


def lagged_margins(recording: Recording) -> Floats:
    """Each row's margin, then its ten lags. They get the same margin as our model, so BER faults are no trap."""
    _, levels, dark = recorded_levels(recording)
    margins = pd.Series(np.where(dark, -10, margins_db(levels))).groupby(recording.path).ffill().fillna(10).to_numpy()
    rows = np.arange(len(recording))[:, None] - np.arange(LAGS + 1)
    return np.asarray(margins.astype(np.float32)[np.maximum(rows, recording.bounds[recording.path, None])])


def published_features(lags: Floats) -> Floats:
    first, earlier = lags[:, 0] - lags[:, 1], lags[:, 1:6]
    return np.column_stack([lags, first, first - (lags[:, 1] - lags[:, 2]), earlier.mean(axis=1), earlier.std(axis=1)])


def published_forest(seed: int) -> Any:
    from sklearn.ensemble import RandomForestRegressor

    return RandomForestRegressor(150, max_depth=12, min_samples_leaf=4, random_state=seed, n_jobs=-1)


def _xgboost(seed: int) -> Any:
    from xgboost import XGBRegressor

    return XGBRegressor(n_estimators=400, max_depth=8, learning_rate=0.05, random_state=seed)


def _on_features(make: Callable[[int], Any]) -> Learner:
    def learn(lags: Floats, ttf_s: Floats, seed: int) -> Predictor:
        estimator = make(seed).fit(published_features(lags), ttf_s)
        return lambda rows: np.asarray(estimator.predict(published_features(rows)), float)

    return learn


def _neural(recurrent: bool) -> Learner:
    def learn(lags: Floats, ttf_s: Floats, seed: int) -> Predictor:
        import torch
        from torch import nn

        torch.manual_seed(seed)
        convolutions = nn.Sequential(nn.Conv1d(2, 32, 3), nn.ReLU(), nn.Conv1d(32, 32, 3), nn.ReLU(), nn.Flatten())
        body = nn.LSTM(2, 32, batch_first=True) if recurrent else convolutions
        head = nn.Sequential(nn.Linear(32 if recurrent else 32 * (LAGS - 3), 32), nn.ReLU(), nn.Linear(32, 1))
        scale_s = float(ttf_s.max()) or 1.0

        def run(rows: NDArray[Any]) -> Any:
            level = (rows[:, ::-1] - centre) / spread
            steps = torch.tensor(np.stack([level, (rows - rows.mean(axis=1, keepdims=True))[:, ::-1]], 2).astype("f4"))
            return head(body(steps)[0][:, -1] if recurrent else body(steps.transpose(1, 2)))[:, 0]

        centre, spread = lags.mean(), lags.std() + 1e-6
        optimiser = torch.optim.Adam([*body.parameters(), *head.parameters()], 3e-3)
        target, random = torch.tensor(ttf_s / scale_s, dtype=torch.float32), np.random.default_rng(seed)
        for _ in range(NETWORK_EPOCHS):
            for batch in np.array_split(random.permutation(len(lags)), len(lags) // 256 + 1):
                optimiser.zero_grad()
                nn.functional.mse_loss(run(lags[batch]), target[batch]).backward()
                optimiser.step()
            optimiser.param_groups[0]["lr"] *= 0.75

        def predict(rows: Floats) -> Floats:
            with torch.no_grad():
                parts = [run(part).numpy() for part in np.array_split(rows, len(rows) // 4096 + 1)]
            return np.asarray(np.concatenate(parts) * scale_s, float)

        return predict

    return learn


def learners() -> dict[str, Learner]:
    """Those whose libraries are installed."""
    found = {FOREST: _on_features(published_forest)}
    if find_spec("xgboost"):
        found["XGBoost"] = _on_features(_xgboost)
    if find_spec("torch"):
        found |= {"LSTM": _neural(recurrent=True), "1D CNN": _neural(recurrent=False)}
    return found


def rules(lags: Floats, period_s: float, cap_s: float) -> dict[str, Floats]:
    """Three forecasts that need no training."""
    margin_db, ages = lags[:, 0].astype(float), np.arange(LAGS + 1) - LAGS / 2
    fall_db_s = lags @ ages / (ages @ ages) / period_s
    trend_s = np.where(fall_db_s > 0, margin_db / np.maximum(fall_db_s, 1e-12), cap_s)
    return {
        "threshold rule": np.where(margin_db < SOFT_MARGIN_DB, 0.0, cap_s),
        "trend rule": trend_s,
        "threshold and trend rule": np.where(margin_db < SOFT_MARGIN_DB, trend_s, cap_s),
    }
