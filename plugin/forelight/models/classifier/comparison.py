"""Cross-validation: which features, which method, and how far to trust its probabilities."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from forelight.errors import InputError
from forelight.models.classifier.features import Feature, Matrix, family_of
from forelight.models.classifier.methods import BOOSTERS, FORESTS, METHODS, Labels, extra_trees
from forelight.models.classifier.predictors import Calibration

Positions = NDArray[np.intp]
Selection = Callable[[Matrix], Positions]
"""Picks features, given their importances."""

_RANKING_TREES = 40
_FEWEST_TO_HALVE = 8
_MOST_IMPORTANT = 150


@dataclass(frozen=True)
class Trial:
    """One candidate's answers, each from a model that had not seen that example's fold."""

    name: str
    probabilities: Matrix
    labels: Labels
    folds: Positions
    seconds: float

    @cached_property
    def right(self) -> NDArray[np.bool_]:
        return np.asarray(self.probabilities.argmax(axis=1) == self.labels)

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())

    @property
    def fold_accuracies(self) -> list[float]:
        return [float(self.right[self.folds == fold].mean()) for fold in np.unique(self.folds)]

    @cached_property
    def calibration(self) -> Calibration:
        """The likeliest, with one imagined error added: a flawless run of 50 must not yield certainty."""
        count, classes = self.probabilities.shape
        targets = (np.eye(classes)[self.labels] * count + 1 / classes) / (count + 1)

        def loss(logarithms: Matrix) -> float:
            calibrated = Calibration(*np.exp(logarithms)).apply(self.probabilities)
            return float(-(targets * np.log(calibrated + 1e-300)).sum() / count)

        best = minimize(loss, [0, -5], method="L-BFGS-B", bounds=[(-3, 3), (-16, 0)])
        return Calibration(*np.exp(best.x).tolist())

    @cached_property
    def calibrated(self) -> Matrix:
        return self.calibration.apply(self.probabilities)

    @property
    def brier(self) -> float:
        return float(((self.calibrated - np.eye(self.calibrated.shape[1])[self.labels]) ** 2).sum(axis=1).mean())


def best_of(trials: Sequence[Trial]) -> Trial:
    return max(trials, key=lambda trial: (trial.accuracy, -trial.brier))


def importances(features: Matrix, labels: Labels, seed: int) -> Matrix:
    return np.asarray(extra_trees(features, seed, _RANKING_TREES).fit(features, labels).feature_importances_)


def selections(features: Sequence[Feature]) -> dict[str, Selection]:
    """The sets of features to try, the preferred first."""
    count = len(features)
    anywhere = [place for place, each in enumerate(features) if each.kind != "metric" or not family_of(each.source)]
    choices: dict[str, Selection] = {}
    if 0 < len(anywhere) < count:
        choices["those tied to no place"] = lambda _: np.array(anywhere)
    choices["all"] = lambda _: np.arange(count)
    if count >= _FEWEST_TO_HALVE:
        kept = min(count // 2, _MOST_IMPORTANT)
        choices[f"the {kept} most important"] = lambda weights: np.sort(np.argsort(-weights, kind="stable")[:kept])
    return choices


class CrossValidation:
    def __init__(self, features: Matrix, labels: Labels, folds: Positions, seed: int) -> None:
        self._features, self._labels, self._folds, self._seed = features, labels, folds, seed
        self._tests = [folds == fold for fold in np.unique(folds)]
        if any(len(np.unique(labels[~test])) < 2 for test in self._tests):
            raise InputError("without one of the groups only one class is left: each class needs two groups or more")
        # Ranked within each fold, so that selection never sees the examples that judge it.
        self._importances = [importances(features[~test], labels[~test], seed) for test in self._tests]

    def select(self, choices: dict[str, Selection]) -> tuple[str, list[Trial]]:
        """The first set of features that no later one beats by more than chance, by a small forest."""

        def predict(known: Matrix, labels: Labels, asked: Matrix) -> Matrix:
            return np.asarray(extra_trees(known, self._seed, _RANKING_TREES).fit(known, labels).predict_proba(asked))

        if len(choices) == 1:
            return next(iter(choices)), []
        trials = [self._trial(name, predict, selection) for name, selection in choices.items()]
        chosen = trials[0]
        for rival in trials[1:]:
            won, lost = (rival.right & ~chosen.right).sum(), (chosen.right & ~rival.right).sum()
            if won - lost > 2 * np.sqrt(won + lost):
                chosen = rival
        return chosen.name, trials

    def compare(self, methods: Sequence[str], selection: Selection, progress: Callable[[str], None]) -> list[Trial]:
        """Each method, and the mean of the best forest and the best booster, whose errors differ."""
        trials = []
        for name in methods:

            def predict(known: Matrix, labels: Labels, asked: Matrix, name: str = name) -> Matrix:
                return METHODS[name](known, labels, self._seed).predict(asked)

            trials.append(self._trial(name, predict, selection))
            progress(f"{name}: accuracy {trials[-1].accuracy:.3f}")
        forests, boosters = ([trial for trial in trials if trial.name in kind] for kind in (FORESTS, BOOSTERS))
        if forests and boosters:
            one, other = best_of(forests), best_of(boosters)
            mean = (one.probabilities + other.probabilities) / 2
            trials.append(
                Trial(f"{one.name} + {other.name}", mean, self._labels, self._folds, one.seconds + other.seconds)
            )
        return trials

    def _trial(self, name: str, predict: Callable[[Matrix, Labels, Matrix], Matrix], selection: Selection) -> Trial:
        started_s = time.process_time()
        probabilities = np.zeros((len(self._labels), self._labels.max() + 1))
        for test, weights in zip(self._tests, self._importances, strict=True):
            features = self._features[:, selection(weights)]
            present, labels = np.unique(self._labels[~test], return_inverse=True)
            probabilities[np.ix_(test, present)] = predict(features[~test], labels, features[test])
        return Trial(name, probabilities, self._labels, self._folds, time.process_time() - started_s)
