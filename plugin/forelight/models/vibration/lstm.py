"""The published method, as the baseline: an LSTM trained on clean recordings and fine-tuned on noisy ones.

Malik et al., "SOP-Based Anomaly Detection Leveraging Machine Learning for Proactive Optical Restoration", ONDM 2025.
Its inputs are the angular speed, rolling means and deviations, and first and second differences. The paper gives
no sizes. Here each input is pooled over a tenth of a second, which makes 5 s short enough for an LSTM to time.
"""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from forelight.errors import InputError
from forelight.models.vibration.levels import LEVELS, Level
from forelight.telemetry.stokes import StokesBlock

HIDDEN_UNITS = 64
STEP_S = 0.1
MAX_EPOCHS = 80

_BATCH, _LEARNING_RATE, _PATIENCE, _HELD_OUT_SHARE = 32, 0.001, 12, 0.2
_ROLLING_S = (0.01, 0.05)

Steps = NDArray[np.float32]


def need_torch() -> Any:
    try:
        import torch
    except ImportError:
        raise InputError("the LSTM baseline needs torch: pip install 'forelight[torch]'") from None
    return torch


def sequence_of(blocks: Iterable[StokesBlock]) -> Steps:
    """A row of inputs for each step of a recording."""
    return np.concatenate([_steps(block) for block in blocks if len(block) > 2])


def _steps(block: StokesBlock) -> Steps:
    stokes = block.samples[:, -3:].astype(float)
    stokes /= np.linalg.norm(stokes, axis=1, keepdims=True) + 1e-30
    period_s = float(np.median(np.diff(block.times_s)))
    steps = (block.times_s - block.times_s[0]) // STEP_S
    sizes = {}
    for rolling_s in (0, *_ROLLING_S):
        smooth = pd.DataFrame(stokes).rolling(max(1, round(rolling_s / period_s)), min_periods=1).mean()
        first = smooth.diff().fillna(0)
        sizes[f"speed {rolling_s}"] = np.linalg.norm(first, axis=1) / period_s
        sizes[f"second difference {rolling_s}"] = np.linalg.norm(first.diff().fillna(0), axis=1)
        sizes[f"deviation {rolling_s}"] = np.linalg.norm(smooth - smooth.groupby(steps).transform("mean"), axis=1)
    pooled = pd.DataFrame(sizes).groupby(steps).agg(["mean", "std"]).fillna(0).to_numpy()
    means = pd.DataFrame(stokes).groupby(steps).mean()
    slow = [np.linalg.norm(change.fillna(0), axis=1) for change in (means.diff(), means.diff().diff())]
    return np.asarray(np.nan_to_num(np.log(np.column_stack([pooled, *slow]) + 1e-5)), np.float32)


class Lstm:
    """Each call of `fit` goes on from the last, which is the paper's transfer step."""

    def __init__(self, seed: int = 0) -> None:
        self._torch = need_torch()
        self._torch.manual_seed(seed)
        self._random = np.random.default_rng(seed)
        self._layers: Any = None
        self._centre = self._spread = np.ones(1, np.float32)

    def fit(self, sequences: Sequence[Steps], levels: Sequence[Level], epochs: int = MAX_EPOCHS) -> None:
        torch = self._torch
        if self._layers is None:
            rows = np.concatenate(sequences)
            self._centre, self._spread = rows.mean(axis=0), rows.std(axis=0) + 1e-6
            recurrent = torch.nn.LSTM(rows.shape[1], HIDDEN_UNITS, batch_first=True)
            self._layers = torch.nn.ModuleList([recurrent, torch.nn.Linear(HIDDEN_UNITS, len(LEVELS))])
        truth = torch.tensor([LEVELS.index(level) for level in levels])
        order = self._random.permutation(len(sequences))
        held, taught = np.split(order, [max(1, round(_HELD_OUT_SHARE * len(order)))])

        def loss_on(chosen: NDArray[np.int64]) -> Any:
            return torch.nn.functional.cross_entropy(self._logits([sequences[i] for i in chosen]), truth[chosen])

        optimiser = torch.optim.Adam(self._layers.parameters(), _LEARNING_RATE)
        schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=_PATIENCE // 3)
        best_loss, best_epoch, best_weights = np.inf, 0, self._layers.state_dict()
        for epoch in range(epochs):
            self._random.shuffle(taught)
            for first in range(0, len(taught), _BATCH):
                optimiser.zero_grad()
                loss_on(taught[first : first + _BATCH]).backward()
                torch.nn.utils.clip_grad_norm_(self._layers.parameters(), 1.0)
                optimiser.step()
            with torch.no_grad():
                loss = float(loss_on(held))
            schedule.step(loss)
            if loss < best_loss:
                best_loss, best_epoch, best_weights = loss, epoch, copy.deepcopy(self._layers.state_dict())
            elif epoch - best_epoch >= _PATIENCE:
                break
        self._layers.load_state_dict(best_weights)

    def verdicts(self, sequences: Sequence[Steps]) -> list[Level]:
        with self._torch.no_grad():
            return [LEVELS[int(self._logits([sequence]).argmax())] for sequence in sequences]

    def _logits(self, sequences: Sequence[Steps]) -> Any:
        """From the highest output of each unit, since a recording is labelled by the highest level in it."""
        torch = self._torch
        scaled = [torch.from_numpy((sequence - self._centre) / self._spread) for sequence in sequences]
        outputs, _ = self._layers[0](torch.nn.utils.rnn.pad_sequence(scaled, batch_first=True))
        padding = torch.arange(outputs.shape[1]) >= torch.tensor([[len(sequence)] for sequence in sequences])
        return self._layers[1](outputs.masked_fill(padding[:, :, None], -1).amax(dim=1))
