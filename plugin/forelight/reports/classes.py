"""How well classes were told apart."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from forelight.reports.figures import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CLASSES_WITH_COUNTS = 20


def confusion(truth: Iterable[str], predicted: Iterable[str], labels: Sequence[str]) -> NDArray[np.int64]:
    """Counts with a row for each true label and a column for each predicted one."""
    pairs = Counter(zip(truth, predicted, strict=True))
    return np.array([[pairs[true, said] for said in labels] for true in labels], dtype=np.int64)


def class_scores(counts: NDArray[np.int64], labels: Sequence[str]) -> list[dict[str, Any]]:
    """A row for each class: `class`, `n`, `precision`, `recall`, `f1`. A score with nothing to count is None."""
    return [
        {
            "class": label,
            "n": int(true),
            "precision": float(right / said) if said else None,
            "recall": float(right / true) if true else None,
            "f1": float(2 * right / (true + said)) if true + said else None,
        }
        for label, right, true, said in zip(labels, counts.diagonal(), counts.sum(1), counts.sum(0), strict=True)
    ]


def confusion_figure(counts: NDArray[np.int64], labels: Sequence[str]) -> "Figure":
    side_in = min(2.6 + 0.4 * len(labels), 9)
    figure, axes = new_figure(side_in + 0.8, side_in)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    axes.set_xticks(range(len(labels)), labels, rotation=35, ha="right")
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="Predicted", ylabel="True")
    if len(labels) <= _MOST_CLASSES_WITH_COUNTS:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.55 else "#1f2933" if count else "#b8c2cc"
            axes.text(column, row, str(count), ha="center", va="center", color=colour, fontsize=9)
    return figure
