"""The figures of a classifier's report."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import auc, roc_curve

from forelight.models.classifier.features import Matrix
from forelight.models.classifier.model import Classifier
from forelight.models.classifier.scores import Scores
from forelight.reports import COLOURS, new_figure

DRAWN_LEVELS = 3


def roc_figure(scores: Scores) -> Figure:
    figure, axes = new_figure(7.5, 4)
    lines, names = [], []
    for label, probabilities in zip(scores.classes, scores.answers.probabilities.T, strict=True):
        is_class = scores.truth == label
        if is_class.any() and not is_class.all():
            false_rate, true_rate, _ = roc_curve(is_class, probabilities.round(4))
            lines += axes.plot(false_rate, true_rate)
            names.append(f"{label[:40]}, area {auc(false_rate, true_rate):.3f}")
    axes.plot([0, 1], [0, 1], ":", color="#9aa5b1")
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    axes.legend(lines[:16], names[:16], frameon=False, fontsize=9, loc="lower right")
    return figure


def calibration_figure(scores: Scores, sure_at: float) -> Figure:
    stated, right = scores.answers.probabilities.max(axis=1), scores.predicted == scores.truth
    band = np.digitize(stated, [0.5, 0.6, 0.7, 0.8, 0.9, 0.97])
    figure, axes = new_figure(7.5, 3.2)
    axes.plot([0, 1], [0, 1], ":", color="#9aa5b1")
    axes.axvspan(0, sure_at, color="#f0f4f8", zorder=0)
    for inside in (band == each for each in np.unique(band)):
        point = stated[inside].mean(), right[inside].mean()
        axes.plot(*point, "o", color=COLOURS[0])
        axes.annotate(f"{inside.sum():,}", point, xytext=(0, -14), textcoords="offset points", ha="center", fontsize=8)
    axes.set(xlabel="Stated probability", ylabel="Share that was right", xlim=(min(0.4, stated.min()), 1.02))
    return figure


def importance_figure(names: Sequence[str], weights: Matrix) -> Figure:
    figure, axes = new_figure(7.5, 0.8 + 0.24 * len(names))
    axes.barh(range(len(names)), weights, color=COLOURS[0])
    axes.set_yticks(range(len(names)), [_short(name) for name in names])
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    return figure


def pearson_figure(names: Sequence[str], correlations: Matrix) -> Figure:
    figure, axes = new_figure(7.5, 1.5 + 0.22 * len(names))
    figure.colorbar(axes.imshow(correlations, cmap="RdBu_r", vmin=-1, vmax=1), shrink=0.7)
    axes.set_yticks(range(len(names)), [f"{_short(name)}  {number}" for number, name in enumerate(names, 1)])
    axes.set_xticks(range(len(names)), [str(number + 1) for number in range(len(names))], fontsize=7)
    axes.grid(False)
    return figure


def tree_figure(tree: Any, model: Classifier) -> Figure:
    """The top of a scikit-learn tree fitted to the model's scaled features, with thresholds in their own units."""
    figure, axes = new_figure(9, 5)
    axes.set_axis_off()
    ends: list[int] = []

    def draw(node: int, level: int) -> float:
        shares = tree.value[node, 0] / tree.value[node, 0].sum()
        is_split = tree.children_left[node] >= 0
        if is_split and level < DRAWN_LEVELS:
            below = [draw(child[node], level + 1) for child in (tree.children_left, tree.children_right)]
            x, colour = sum(below) / 2, "#f0f4f8"
            feature = model.features[tree.feature[node]]
            limit = model.scaling.original(tree.feature[node], tree.threshold[node])
            text = fill(_short(str(feature)), 24) + ("?" if feature.kind == "category" else f"\n> {limit:.4g}?")
            for child_x, answer in zip(below, ("no", "yes"), strict=True):
                axes.plot([x, child_x], [-level, -level - 1], color="#9aa5b1", linewidth=1)
                axes.text((x + child_x) / 2, -level - 0.5, answer, fontsize=7, ha="center", backgroundcolor="white")
        else:
            x, best = len(ends), int(shares.argmax())
            ends.append(node)
            colour = _tint(COLOURS[best % len(COLOURS)])
            text = f"{fill(model.classes[best][:42], 14)}\n{shares[best]:.0%} of {tree.n_node_samples[node]:,}"
            text += "\n\N{HORIZONTAL ELLIPSIS}" if is_split else ""
        box = {"boxstyle": "round,pad=0.4", "facecolor": colour, "edgecolor": "#9aa5b1"}
        axes.text(x, -level, text, ha="center", va="center", fontsize=8, bbox=box)
        return x

    draw(0, 0)
    axes.set(xlim=(-0.6, len(ends) - 0.4), ylim=(-min(DRAWN_LEVELS, tree.max_depth) - 0.4, 0.4))
    return figure


def _tint(colour: str) -> str:
    return "#" + "".join(f"{(channel + 3 * 255) // 4:02x}" for channel in bytes.fromhex(colour[1:]))


def _short(name: str) -> str:
    return name if len(name) <= 56 else f"{name[:27]}\N{HORIZONTAL ELLIPSIS}{name[-28:]}"
