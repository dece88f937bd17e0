"""Trains a multi-layer perceptron on any loss whose gradient is known.

The forecast rests on small differences between features that are much alike, which plain Adam learns slowly. So Adam
runs in the eigenbasis of each layer's gradients: Vyas et al., "SOAP", arXiv 2409.11321.
"""

from collections.abc import Sequence

import numpy as np

from forelight.models.forecast.features import Features

_MOMENTUM, _MEMORY = 0.95, 0.99
_STEPS_A_BASIS = 40
_STEPS_A_SAMPLE = 4
_TINY = np.float32(1e-12)


class _Layer:
    """Weights, with the biases as their last row, and what the optimiser remembers of them."""

    def __init__(self, weights: Features, biases: Features) -> None:
        self.values = np.vstack([weights, biases]).astype(np.float32)
        self._mean, self._square = np.zeros_like(self.values), np.zeros_like(self.values)
        self._spreads = [np.zeros((size, size), np.float32) for size in self.values.shape]
        self._bases = [np.eye(size, dtype=np.float32) for size in self.values.shape]

    def descend(self, gradient: Features, rate: float, step: int) -> None:
        if step % _STEPS_A_SAMPLE == 0 or step < _STEPS_A_BASIS:
            for spread, side in zip(self._spreads, (gradient, gradient.T), strict=True):
                spread += 0.03 * (side @ side.T - spread)
        if step % (_STEPS_A_BASIS if step > _STEPS_A_BASIS else 10) == 0:
            self._turn()
        left, right = self._bases
        turned = left.T @ gradient @ right + _TINY
        self._mean += (1 - _MOMENTUM) * (turned - self._mean)
        self._square += (1 - _MEMORY) * (turned * turned - self._square)
        rate *= (1 - _MEMORY ** (step + 1)) ** 0.5 / (1 - _MOMENTUM ** (step + 1))
        self.values -= left @ (rate * self._mean / (np.sqrt(self._square) + 1e-7)) @ right.T

    def _turn(self) -> None:
        bases = [np.linalg.eigh(spread)[1] for spread in self._spreads]
        left, right = (old.T @ new for old, new in zip(self._bases, bases, strict=True))
        self._mean = left.T @ self._mean @ right
        self._square = (left.T**2 + _TINY) @ self._square @ (right**2 + _TINY)
        self._bases = bases


class Network:
    def __init__(self, weights: Sequence[Features], biases: Sequence[Features], decay: float) -> None:
        self._layers = [_Layer(*pair) for pair in zip(weights, biases, strict=True)]
        self._decay, self._steps = decay, 0
        self._seen: list[Features] = []
        self.weights = tuple(layer.values[:-1] for layer in self._layers)
        self.biases = tuple(layer.values[-1] for layer in self._layers)

    def predict(self, inputs: Features) -> Features:
        *self._seen, outputs = activations(self.weights, self.biases, inputs)
        return outputs

    def learn(self, blame: Features, rate: float) -> None:
        """One step, given the gradient of the loss in each output that `predict` last gave."""
        blame = blame / np.float32(len(blame))
        for layer, below in zip(reversed(self._layers), reversed(self._seen), strict=True):
            gradient = np.vstack([below.T @ blame, blame.sum(axis=0)])
            if layer is not self._layers[0]:
                blame = blame @ layer.values[:-1].T
                blame *= below > 0
            layer.descend(gradient, rate, self._steps)
            layer.values[:-1] *= 1 - rate * self._decay
        self._steps += 1


def activations(weights: Sequence[Features], biases: Sequence[Features], inputs: Features) -> list[Features]:
    """The inputs, and then what each layer makes of them."""
    layers = [inputs]
    for matrix, offsets in zip(weights, biases, strict=True):
        layer = layers[-1] @ matrix
        layer += offsets
        layers.append(layer if matrix is weights[-1] else np.maximum(layer, 0, out=layer))
    return layers
