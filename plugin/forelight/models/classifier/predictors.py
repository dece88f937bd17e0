"""Fitted models as plain arrays. Each turns scaled features into a row of class probabilities."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from forelight.models.classifier.features import Matrix
from forelight.models.trees import TreeEnsemble, softmax

_WIDEST_Z = 8
_ROWS_AT_ONCE = 512


class SupportVectors(NamedTuple):
    """An SVM with a Gaussian kernel, one class against another."""

    vectors: Matrix
    weights: Matrix
    """A column for each pair of classes, in the order of `np.triu_indices`."""
    offsets: Matrix
    gamma: Matrix

    def predict(self, rows: Matrix) -> Matrix:
        rows = filled(rows)
        classes = round((1 + (1 + 8 * len(self.offsets)) ** 0.5) / 2)
        first, second = np.triu_indices(classes, 1)
        lengths = (self.vectors**2).sum(axis=1)
        worst_margins = np.empty((len(rows), classes))
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = rows[start : start + _ROWS_AT_ONCE]
            distances = (part**2).sum(axis=1)[:, None] - 2 * part @ self.vectors.T + lengths
            margins = np.exp(-self.gamma * distances) @ self.weights + self.offsets
            duels = np.full((len(part), classes, classes), np.inf)
            duels[:, first, second], duels[:, second, first] = margins, -margins
            worst_margins[start : start + _ROWS_AT_ONCE] = duels.min(axis=2)
        return softmax(worst_margins)

    def to_arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        return {prefix + name: array for name, array in self._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], prefix: str) -> Self:
        return cls(*(arrays[prefix + name] for name in cls._fields))


class Perceptron(NamedTuple):
    """One hidden layer of rectified units."""

    hidden_weights: Matrix
    hidden_offsets: Matrix
    output_weights: Matrix
    output_offsets: Matrix

    def predict(self, rows: Matrix) -> Matrix:
        hidden = np.maximum(filled(rows) @ self.hidden_weights + self.hidden_offsets, 0)
        scores = hidden @ self.output_weights + self.output_offsets
        return softmax(np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores)

    def to_arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        return {prefix + name: array for name, array in self._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], prefix: str) -> Self:
        return cls(*(arrays[prefix + name] for name in cls._fields))


Predictor = TreeEnsemble | SupportVectors | Perceptron

STORED_AS: dict[str, type[Predictor]] = {"trees": TreeEnsemble, "svm": SupportVectors, "mlp": Perceptron}


class Calibration(NamedTuple):
    """Temperature scaling, with a floor that takes the certainty out of a forest's unanimous votes."""

    power: float
    floor: float

    def apply(self, probabilities: Matrix) -> Matrix:
        return softmax(self.power * np.log(probabilities + self.floor))


def filled(rows: Matrix) -> Matrix:
    """For models that know neither gaps nor outliers: a gap becomes the mean."""
    return np.where(rows == rows, np.minimum(np.maximum(rows, -_WIDEST_Z), _WIDEST_Z), 0)
