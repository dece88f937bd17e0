"""Linear filters with a small state, run over blocks of readings as products of matrices."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from forelight.telemetry.recording import Floats

_STRIDE = 16


class LinearFilter:
    """Each reading does `state = state @ keep + reading * feed`."""

    def __init__(self, keep: Floats, feed: Floats) -> None:
        self._keep, self._feed = keep, feed
        self.size = len(feed)
        self._response = cache(self._response_over)

    def run(self, before: Floats, inputs: Floats) -> Floats:
        """The state after each input along the last axis, whose length is a power of two."""
        size, width = self.size, inputs.shape[-1]
        stride = min(width, _STRIDE)
        response = self._response(stride)
        known = np.empty((inputs.size // width, width // stride, size + stride))
        known[:, :, size:] = inputs.reshape(len(known), -1, stride)
        known[:, 0, :size] = before.reshape(-1, size)
        for step in range(1, width // stride):
            known[:, step, :size] = known[:, step - 1] @ response[:, -size:]
        return (known.reshape(-1, size + stride) @ response).reshape(*inputs.shape, size)

    def _response_over(self, stride: int) -> Floats:
        """Maps the state before a stride, and its inputs, to the state after each of its readings."""
        units = np.eye(self.size + stride)
        states = [units[:, : self.size]]
        for step in range(stride):
            states.append(states[-1] @ self._keep + units[:, self.size + step, None] * self._feed)
        return np.hstack(states[1:])


def averages_in_series(windows: Floats, stages: int) -> LinearFilter:
    """Exponential averages, each of the one before. The state runs by stage, then by window."""
    share = np.tile(1 / (1 + windows), stages)
    passed_on = np.linalg.inv(np.eye(len(share)) - np.diag(share[len(windows) :], len(windows)))
    return LinearFilter(np.diag(1 - share) @ passed_on, share[: len(windows)] @ passed_on[: len(windows)])


def legendre_memory(shapes: Sequence[tuple[int, int]]) -> LinearFilter:
    """For each window and order, the Legendre coefficients of the readings in that window.

    Voelker, Kajic and Eliasmith, "Legendre Memory Units", NeurIPS 2019; here with the bilinear transform.
    """
    degree = np.concatenate([np.arange(order) for _, order in shapes])
    window = np.concatenate([np.full(order, window) for window, order in shapes])
    gain, sign = (2 * degree + 1) / window, (-1.0) ** degree
    rates = -gain * np.where(degree[:, None] > degree, 1, sign[:, None] * sign) * (window[:, None] == window)
    implicit = np.linalg.inv(np.eye(len(degree)) - rates / 2)
    return LinearFilter((np.eye(len(degree)) + rates / 2) @ implicit, gain * sign @ implicit)
