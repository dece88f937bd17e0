import io
import json

import pandas as pd
import pytest

from forelight.errors import InputError
from forelight.models.classifier import Classifier
from forelight.models.classifier.evaluation import classify_tables, evaluate
from forelight.models.classifier.loading import load_for_training
from forelight.models.request import EvaluationRequest


@pytest.fixture(scope="module")
def folder(tmp_path_factory, fault_log, forelight):
    """A model trained on two tables, whose clocks differ by two seconds, and a later log in capitals."""
    folder = tmp_path_factory.mktemp("classifier")
    log = fault_log()
    log.filter(regex="time|state|power").to_csv(folder / "power.csv", index=False)
    log.filter(regex="time|heat").assign(time=log["time"] + 2).to_csv(folder / "heat.csv", index=False, sep=";")
    fault_log(seed=1).rename(columns=str.upper).to_csv(folder / "later.csv", index=False)
    options = "--label state --normal ok --method tree,svm --out model --report report.html --json"
    result = forelight("train", "classifier", "heat.csv", "power.csv", *options.split(), cwd=folder)
    assert json.loads(result.stdout.splitlines()[-1])["accuracy"] == 1
    return folder


def test_tables_are_merged_by_time_or_stacked(folder, fault_log):
    merged = load_for_training([folder / "heat.csv", folder / "power.csv"], "state")
    assert merged["heat:a"].tolist() == pytest.approx(fault_log()["heat:a"].tolist())
    assert len(load_for_training([folder / "power.csv"] * 2, "state")) == 400


def test_the_report_has_every_part(folder):
    page = (folder / "report.html").read_text()
    for part in ("t-test", "z-scores", "Pearson", "Variance inflation", "svm", "Confusion", "ROC", "decision tree"):
        assert part in page
    assert page.count("<img") == 6


def test_evaluate_ends_with_the_whole(folder, forelight):
    last = json.loads(forelight("evaluate", "model", "later.csv", "--json", cwd=folder).stdout.splitlines()[-1])
    assert (last["n"], last["accuracy"]) == (40, 1)


def test_evaluate_with_baselines_and_a_report(folder):
    tables = (folder / "power.csv", folder / "heat.csv")
    rows = evaluate(
        EvaluationRequest(
            folder / "model", (folder / "later.csv",), folder / "e.html", baselines=True, training_data=tables, seeds=1
        )
    )
    assert next(row for row in rows if row.get("method") == "published forest")["accuracy"] > 0.9
    assert "published forest" in (folder / "e.html").read_text()


def test_classify_answers_for_each_event(folder, forelight):
    answers = pd.read_csv(io.StringIO(forelight("classify", "model", "later.csv", cwd=folder).stdout))
    assert answers["likeliest"].tolist() == ["cut", "hot"] * 20
    assert answers["line"].tolist()[:2] == [6, 11]
    assert ((answers["class"] == "unsure") == (answers["probability"] < 0.9)).all()


def test_unlabelled_rows_need_a_baseline(folder, fault_log):
    model, log = Classifier.load(folder / "model"), fault_log(seed=2).drop(columns="state")
    log[:3].to_csv(folder / "healthy.csv", index=False)
    log[3:5].to_csv(folder / "now.csv", index=False)
    assert classify_tables(model, [folder / "now.csv"], folder / "healthy.csv")["class"].tolist() == ["cut", "cut"]
    with pytest.raises(InputError, match="--baseline"):
        classify_tables(model, [folder / "now.csv"])


def test_training_never_overwrites_its_table(folder, forelight):
    result = forelight("train", "classifier", "later.csv", "--label", "state", "--out", "later.csv", code=2, cwd=folder)
    assert "overwrite" in result.stderr
