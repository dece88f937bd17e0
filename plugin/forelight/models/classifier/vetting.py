"""Statistics of the examples, in plain words. They inform the user and change nothing."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from forelight.models.classifier.examples import counted, listed
from forelight.models.classifier.features import Matrix

TROUBLING_INFLATION = 10
MOST_FEATURES_CORRELATED = 300

_OUTLYING_Z = 3
_ALIKE = 0.95
_SIGNIFICANCE = 0.05


def vet(features: Matrix, names: Sequence[str], labels: NDArray[np.intp], folds: NDArray[np.intp]) -> list[str]:
    """`features` come with the most important first."""
    z = z_scores(features)
    return [
        *_gaps(features, names),
        *_repeats(features),
        *_too_good(features, names, labels),
        _split_against_whole(z, names, folds),
        _outliers(z, names),
        *_collinearity(z[:, :MOST_FEATURES_CORRELATED], names),
    ]


def describe_classes(labels: NDArray[np.object_]) -> str:
    counts = Counter(labels).most_common()
    sizes = listed([f"{label} {count:,}" for label, count in counts], most=10)
    share = counts[0][1] / len(labels)
    return f"{len(labels):,} examples in {len(counts)} classes: {sizes}. Always guessing the first scores {share:.3f}."


def z_scores(features: Matrix) -> Matrix:
    """A gap counts as the mean."""
    centred = np.nan_to_num(features - np.nanmean(features, axis=0))
    return np.asarray(centred / np.maximum(centred.std(axis=0), 1e-300))


def pearson(z: Matrix) -> Matrix:
    return z.T @ z / len(z)


def variance_inflation(z: Matrix) -> Matrix:
    """1 / (1 - R squared) of each feature on the others, which is the diagonal of the inverted Pearson matrix."""
    return np.asarray(np.linalg.inv(pearson(z) + 1e-9 * np.eye(z.shape[1])).diagonal(), np.float64)


def _gaps(features: Matrix, names: Sequence[str]) -> list[str]:
    gaps = np.isnan(features).sum(axis=0)
    if not gaps.any():
        return []
    worst = int(gaps.argmax())
    return [
        f"Gaps: {counted(gaps.sum(), 'value')} empty or infinite, most in {names[worst]} "
        f"({gaps[worst] / len(features):.1%}). Trees use a gap as it is; SVM and MLP take the mean."
    ]


def _repeats(features: Matrix) -> list[str]:
    repeats = len(features) - len({row.tobytes() for row in features})
    if repeats <= 0.01 * len(features):
        return []
    return [
        f"Repeats: {counted(repeats, 'example')} equal to an earlier one. If they are copies, the scores are too high."
    ]


def _too_good(features: Matrix, names: Sequence[str], labels: NDArray[np.intp]) -> list[str]:
    # Shuffled first, so that equal values do not inherit the order of a table sorted by class.
    shuffle = np.random.default_rng(0).permutation(len(labels))
    in_feature_order = labels[shuffle][np.argsort(features[shuffle], axis=0, kind="stable")]
    changes = (np.diff(in_feature_order, axis=0) != 0).sum(axis=0)
    allowed = labels.max() + 0.02 * (len(labels) - np.bincount(labels).max())
    suspects = [names[feature] for feature in np.flatnonzero(changes <= allowed).tolist()]
    if not suspects:
        return []
    return [f"Enough alone to tell every class: {listed(suspects)}. If that was derived from the label, --ignore it."]


def _split_against_whole(z: Matrix, names: Sequence[str], folds: NDArray[np.intp]) -> str:
    sizes = np.bincount(folds)
    means = np.array([z[folds == fold].sum(axis=0) for fold in range(len(sizes))]) / np.maximum(sizes, 1)[:, None]
    # The whole's deviation stands in for each fold's own, which is zero where a rare spike falls elsewhere.
    p_values = 2 * stats.t.sf(np.abs(means) * np.sqrt(sizes)[:, None], np.maximum(sizes - 1, 1)[:, None])
    differing = [
        names[feature] for feature in np.flatnonzero(p_values.min(axis=0) < _SIGNIFICANCE / p_values.size).tolist()
    ]
    if not differing:
        return "t-test: every fold looks like the whole, in every feature."
    return (
        f"t-test: some fold differs from the whole in {listed(differing)}. "
        "The data varies between groups or over time, so new data may score differently."
    )


def _outliers(z: Matrix, names: Sequence[str]) -> str:
    sizes = np.abs(z)
    worst = int(sizes.max(axis=0).argmax())
    if sizes.max() <= _OUTLYING_Z:
        return f"z-scores: no value is over {_OUTLYING_Z} deviations from its mean."
    return (
        f"z-scores: {np.mean(sizes > _OUTLYING_Z):.1%} of values are over {_OUTLYING_Z} deviations from their mean "
        f"(0.3% in a bell curve), the furthest {sizes.max():.1f} in {names[worst]}. They stay, as faults are outliers."
    )


def _collinearity(z: Matrix, names: Sequence[str]) -> list[str]:
    if z.shape[1] < 2:
        return []
    pairs = np.triu(pearson(z), 1)
    first, second = divmod(int(np.abs(pairs).argmax()), len(pairs))
    inflated = [names[feature] for feature in np.flatnonzero(variance_inflation(z) > TROUBLING_INFLATION).tolist()]
    return [
        f"Pearson: {counted((np.abs(pairs) > _ALIKE).sum(), 'pair')} of features with a correlation over {_ALIKE}. "
        f"The closest are {names[first]} and {names[second]} ({pairs[first, second]:.3f}).",
        f"Variance inflation is over {TROUBLING_INFLATION} for {listed(inflated, most=4)}. Others nearly determine "
        "these, so importance is shared among them; predictions do not suffer."
        if inflated
        else f"Variance inflation is under {TROUBLING_INFLATION} for every feature: none repeats the others.",
    ]
