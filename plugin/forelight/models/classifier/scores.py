"""Answers set against the truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forelight.models.classifier.model import Answers
from forelight.reports import class_scores, confusion


@dataclass(frozen=True)
class Scores:
    classes: tuple[str, ...]
    """The model's. The truth may hold others, which are always answered wrongly."""
    truth: NDArray[np.object_]
    answers: Answers

    @property
    def predicted(self) -> NDArray[np.object_]:
        return np.asarray(np.array(self.classes, dtype=object)[self.answers.probabilities.argmax(axis=1)])

    @property
    def labels(self) -> list[str]:
        return [*self.classes, *sorted(set(self.truth) - set(self.classes))]

    def confusion(self) -> NDArray[np.int64]:
        return confusion(self.truth, self.predicted, self.labels)

    def by_class(self) -> list[dict[str, Any]]:
        return class_scores(self.confusion(), self.labels)

    def summary(self) -> dict[str, Any]:
        """`accuracy` counts the likeliest class of every example; `sure_accuracy` only the share `coverage`."""
        right, sure = self.predicted == self.truth, self.answers.sure
        return {
            "n": len(right),
            "accuracy": float(right.mean()),
            "sure_accuracy": float(right[sure].mean()) if sure.any() else None,
            "coverage": float(sure.mean()),
        }
