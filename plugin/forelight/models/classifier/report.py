"""The HTML reports of training and of evaluation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from forelight.models.classifier import figures, vetting
from forelight.models.classifier.methods import TREE_DEPTH, decision_tree
from forelight.models.classifier.model import Classifier
from forelight.models.classifier.scores import Scores
from forelight.models.classifier.training import Training
from forelight.reports import Report, confusion_figure

_FEATURES_SHOWN = 20


def training_report(training: Training, source: str) -> Report:
    model, scores = training.classifier, training.scores
    report = Report(f"Classifier for {model.question.label}", f"{model.method}, trained on {source}")
    _headline(report, scores)
    report.section("The data")
    if model.question.normal is not None:
        report.text(
            f"An example is one fault event: its last values minus those of {model.question.normal!r} before it."
        )
    report.bullets(training.findings)

    report.section(
        "Methods",
        f"Cross-validated in {training.folds}. The most accurate is kept, and the Brier score (lower is better) "
        "breaks a tie. The winner of a comparison is a little flattered by it: evaluate on new data for the last word.",
    )
    headings = ("Method", "Accuracy", "Worst fold", "Brier score", "CPU time, s")
    report.table([dict(zip(headings, row.values(), strict=True)) for row in training.comparison()], highlight=0)
    _answers(report, scores, model)
    _features(report, training)

    tree = decision_tree(training.seed).fit(model.scaling.apply(training.features), training.best.labels)
    report.section("A decision tree")
    caption = (
        f"The first {figures.DRAWN_LEVELS} questions of a single tree up to {TREE_DEPTH} deep, on the same features."
    )
    report.figure(figures.tree_figure(tree.tree_, model), caption)
    return report


def evaluation_report(
    model: Classifier, scores: Scores, source: str, notes: Sequence[str], baselines: Sequence[Mapping[str, Any]]
) -> Report:
    report = Report(f"Classifier for {model.question.label}", f"{model.method}, evaluated on {source}")
    _headline(report, scores)
    report.bullets(notes)
    if baselines:
        report.section("Published methods", "With their libraries' defaults, on the metrics as they are.")
        report.table(baselines)
    _answers(report, scores, model)
    return report


def _headline(report: Report, scores: Scores) -> None:
    headings = ("Examples", "Accuracy", "Accuracy when sure", "Share that is sure")
    report.headline(dict(zip(headings, scores.summary().values(), strict=True)))


def _answers(report: Report, scores: Scores, model: Classifier) -> None:
    report.section("Classes")
    report.table(scores.by_class())
    report.figure(confusion_figure(scores.confusion(), scores.labels), "Confusion matrix, shaded by share of each row.")
    report.figure(figures.roc_figure(scores), "ROC curves, each class against the rest.")
    report.section("Calibration", f'An answer with a probability under {model.sure_at:g} is given as "unsure".')
    caption = "Calibrated answers lie on the dotted line. Numbers count the examples, and the shaded part is unsure."
    report.figure(figures.calibration_figure(scores, model.sure_at), caption)


def _features(report: Report, training: Training) -> None:
    features = training.classifier.features
    report.section("Features", f"The model uses {len(features):,} features: {training.selection}.")
    if trials := training.selection_trials:
        report.table(
            [{"Features": trial.name, "Accuracy": trial.accuracy} for trial in trials],
            "By a small forest. A later set must beat an earlier one by more than chance.",
            highlight=[trial.name for trial in trials].index(training.selection),
        )
    shown = np.argsort(-training.importances, kind="stable")[:_FEATURES_SHOWN]
    names = [str(features[position]) for position in shown]
    caption = "Importance: each feature's share of the impurity that a forest removes."
    report.figure(figures.importance_figure(names, training.importances[shown]), caption)
    correlations = vetting.pearson(vetting.z_scores(training.features[:, shown]))
    report.figure(figures.pearson_figure(names, correlations), "Pearson correlation of the same features.")
