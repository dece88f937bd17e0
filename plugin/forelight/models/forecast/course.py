"""The course of a fall, over windows that grow with it, so that a slow fault and a quick one of one shape look alike.

It needs no state of its own. The averages and shapes in a state are linear in the past margins, so a polynomial over
any window can be read from them with one small matrix.
"""

from functools import cache

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from forelight.models.forecast.levels import MARGIN
from forelight.models.forecast.threads import one_thread
from forelight.models.forecast.trends import DEPTH_WINDOW, WINDOWS, States, impulse_response

SPANS = {"latest": (2, 0.15), "later": (2, 0.45), "whole": (2, 1.0), "from_onset": (1, 1.4)}
"""Each window is a multiple of the time spent under one of DEPTHS_DB: that depth's place, and the multiple."""
TERMS = 7

_DEPTHS, _MULTIPLES = map(np.array, zip(*SPANS.values(), strict=True))
_SHORTEST, _GROWTH, _LENGTH_COUNT = 12, 1.05, 120
_LENGTHS = np.rint(_SHORTEST * _GROWTH ** np.arange(_LENGTH_COUNT)).astype(np.intp)
_MEMORY = 8192
_STEP_VARIANCE, _LEVEL_VARIANCE, _RIDGE = 0.01, 10, 1e-7


def courses(states: States) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """For each of SPANS: its length in readings, and the Legendre coefficients of the margin over it."""
    under = (states["clock_s"][:, None] - states["above_at"].take(_DEPTHS, axis=1)) / states["period_s"][:, None]
    wanted = (np.maximum(under, 0) + WINDOWS[DEPTH_WINDOW]) * _MULTIPLES
    places = np.minimum(np.log(np.maximum(wanted / _SHORTEST, 1)) / np.log(_GROWTH) + 0.5, _LENGTH_COUNT - 1)
    places = places.astype(np.intp)
    known = np.concatenate([states["sums"][:, MARGIN], states["shapes"]], axis=1, dtype=np.float32)
    terms = (readers().take(places, axis=0) @ known[:, None, :, None])[..., 0]
    terms[..., 0] += states["first"][:, MARGIN, None]
    return _LENGTHS.take(places).astype(np.float32), terms


@cache
def readers() -> NDArray[np.float32]:
    """The past that best explains a state, if margins are a random walk under noise, fitted over each length."""
    with one_thread():
        response = impulse_response(_MEMORY)
        walk = np.cumsum(response[::-1], axis=0)[::-1] - response
        covariance = response + _STEP_VARIANCE * (walk.cumsum(axis=0) - walk) + _LEVEL_VARIANCE * response.sum(axis=0)
        past = covariance @ np.linalg.inv(response.T @ covariance + _RIDGE * np.eye(response.shape[1]))
        bases = (legvander(np.linspace(1, -1, length), TERMS - 1) for length in _LENGTHS)
        return np.array([np.linalg.solve(each.T @ each, each.T @ past[: len(each)]) for each in bases], np.float32)
