"""The methods that are compared. Each returns the form that is served, so what is scored is what is kept."""

import warnings
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from forelight.errors import InputError
from forelight.models.classifier import boosters
from forelight.models.classifier.features import Matrix
from forelight.models.classifier.predictors import Perceptron, Predictor, SupportVectors, filled
from forelight.models.trees import TreeEnsemble

Labels = NDArray[np.intp]
Method = Callable[[Matrix, Labels, int], Predictor]

FORESTS = ("forest", "extra-trees")
BOOSTERS = ("boosting", "xgboost", "lightgbm")
TREE_DEPTH = 10
SVM_EXAMPLES = 4000
"""An SVM's time grows with the square of its examples, so it learns from a sample of this size."""

_FOREST_TREES = 100
_LEAVES_IN_A_TREE = 2000


def decision_tree(seed: int) -> Any:
    return DecisionTreeClassifier(max_depth=TREE_DEPTH, random_state=seed)


def extra_trees(features: Matrix, seed: int, trees: int = _FOREST_TREES) -> Any:
    tried = min(max(1, (features.shape[1] + 1) // 2), max(32, int(features.shape[1] ** 0.5)))
    return ExtraTreesClassifier(
        trees, criterion="entropy", max_features=tried, max_leaf_nodes=_leaf_limit(features), random_state=seed
    )


def fit_tree(features: Matrix, labels: Labels, seed: int) -> Predictor:
    return TreeEnsemble.from_estimator(decision_tree(seed).fit(features, labels))


def fit_forest(features: Matrix, labels: Labels, seed: int) -> Predictor:
    forest = RandomForestClassifier(_FOREST_TREES, max_leaf_nodes=_leaf_limit(features), random_state=seed)
    return TreeEnsemble.from_estimator(forest.fit(features, labels))


def fit_extra_trees(features: Matrix, labels: Labels, seed: int) -> Predictor:
    return TreeEnsemble.from_estimator(extra_trees(features, seed).fit(features, labels))


def fit_boosting(features: Matrix, labels: Labels, seed: int) -> Predictor:
    boosting = HistGradientBoostingClassifier(
        max_iter=boosters.ROUNDS // 2,
        learning_rate=2 * boosters.LEARNING_RATE,
        max_leaf_nodes=8,
        min_samples_leaf=boosters.leaf_size(labels),
        max_features=boosters.feature_share(features),
        l2_regularization=0.1,
        early_stopping=False,
        random_state=seed,
    )
    # It cannot bin a feature that has no value at all, as happens within one fold.
    return TreeEnsemble.from_estimator(boosting.fit(np.where(np.isnan(features).all(axis=0), 0, features), labels))


def fit_svm(features: Matrix, labels: Labels, seed: int) -> Predictor:
    kept = sample(labels, SVM_EXAMPLES, seed)
    return from_svc(SVC(C=10, gamma=1 / features.shape[1]).fit(filled(features[kept]), labels[kept]))


def fit_mlp(features: Matrix, labels: Labels, seed: int) -> Predictor:
    solver, passes = ("lbfgs", 150) if len(labels) < 5000 else ("adam", 30)
    network = MLPClassifier(
        (48,), solver=solver, alpha=0.1, learning_rate_init=0.01, max_iter=passes, random_state=seed
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return from_mlp(network.fit(filled(features), labels))


def from_mlp(network: Any) -> Perceptron:
    return Perceptron(network.coefs_[0], network.intercepts_[0], network.coefs_[1], network.intercepts_[1])


def from_svc(svm: Any) -> SupportVectors:
    owner = np.repeat(np.arange(len(svm.classes_)), svm.n_support_)
    pairs = zip(*np.triu_indices(len(svm.classes_), 1), strict=True)
    weights = [
        svm.dual_coef_[second - 1] * (owner == first) + svm.dual_coef_[first] * (owner == second)
        for first, second in pairs
    ]
    # With two classes alone, scikit-learn turns the sign round.
    sign = -1 if len(weights) == 1 else 1
    return SupportVectors(svm.support_vectors_, sign * np.array(weights).T, sign * svm.intercept_, np.array(svm.gamma))


METHODS: dict[str, Method] = {
    "tree": fit_tree,
    "forest": fit_forest,
    "extra-trees": fit_extra_trees,
    "boosting": fit_boosting,
    "xgboost": boosters.fit_xgboost,
    "lightgbm": boosters.fit_lightgbm,
    "svm": fit_svm,
    "mlp": fit_mlp,
}


def usable_methods(asked: Sequence[str] = ()) -> list[str]:
    installed = [name for name in METHODS if name not in ("xgboost", "lightgbm") or find_spec(name)]
    for name in asked:
        if name.lower() not in installed:
            cause = "is not installed" if name.lower() in METHODS else "is not known"
            raise InputError(f"the method {name!r} {cause}: choose from {', '.join(installed)}")
    return list(dict.fromkeys(name.lower() for name in asked)) or installed


def sample(labels: Labels, size: int, seed: int) -> NDArray[np.intp]:
    """About `size` positions, in order, with each class in its proportion and none lost."""
    if len(labels) <= size:
        return np.arange(len(labels))
    random = np.random.default_rng(seed)
    members = (np.flatnonzero(labels == label) for label in np.unique(labels))
    chosen = [random.permutation(rows)[: max(20, len(rows) * size // len(labels))] for rows in members]
    return np.sort(np.concatenate(chosen))


def _leaf_limit(features: Matrix) -> int | None:
    return _LEAVES_IN_A_TREE if len(features) > _LEAVES_IN_A_TREE else None
