import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from forelight.errors import InputError
from forelight.models.classifier import service_classes, vetting
from forelight.models.classifier.evaluation import score
from forelight.models.classifier.examples import as_events, as_rows
from forelight.models.classifier.folds import assign_folds
from forelight.models.classifier.loading import load_for_model, load_for_training
from forelight.models.classifier.model import Question
from forelight.models.classifier.training import prepare, train


def overlapping(rows, seed=0):
    labels = np.arange(rows) % 2
    return pd.DataFrame({"x": np.random.default_rng(seed).normal(size=rows) + 2 * labels, "kind": labels})


def test_an_event_is_its_last_values_minus_the_normal_state_of_its_own_series():
    frame = pd.DataFrame(
        [
            ("p", "cut", 0),
            *(("p", "OK", x) for x in (500, 10, 90, 11)),
            ("p", "cut", 5),
            ("p", "cut", 1),
            ("p", "cut", np.nan),
            ("p", "hot", 20),
            ("q", "hot", 7),
        ],
        columns=["path", "state", "x"],
    )
    events = as_events(as_rows(frame, Question("state", "ok", ("path",))), "ok")
    assert list(zip(events.labels, events.table["x"], strict=True)) == [("cut", -10), ("hot", 9)]
    assert events.notes == ["Left out 2 events with no normal row before."]


def test_a_fault_at_a_place_that_training_never_saw_is_known(fault_log):
    model = train(fault_log(), "state", normal="ok", methods=["forest"]).classifier
    scores, _ = score(model, fault_log(places="abcz", faulty="z", seed=1))
    assert scores.summary()["n"] == 40
    assert scores.summary()["accuracy"] >= 0.95


def test_mixed_series_need_a_group(fault_log):
    mixed = pd.concat([fault_log().assign(path="p", state="ok"), fault_log().assign(path="q")])
    with pytest.raises(InputError, match="--group"):
        prepare(mixed, "state", normal="ok")
    assert len(prepare(mixed, "state", normal="ok", group=["path"])[1].labels) == 40


def test_columns_that_cheat_or_say_nothing_are_dropped_and_named():
    frame = overlapping(60).assign(flat=1.0, row=range(60), serial=[f"s{n}" for n in range(60)], extra=np.pi)
    frame = frame.assign(code=frame["kind"] * 7, word=frame["kind"].map({0: "no", 1: "yes"}))
    _, examples, _ = prepare(frame, "KIND", ignore=["ext*"])
    assert list(examples.table) == ["x"]
    for phrase in ("no use: flat.", "counting rows: row.", "label away: code, word.", "names: serial."):
        assert phrase in " ".join(examples.notes)
    assert list(prepare(frame, "kind", keep=["code"])[1].table) == ["x", "code"]


def test_groups_stay_whole_so_that_recognising_one_earns_nothing():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"run": range(60), "x": random.normal(size=60), "kind": random.integers(2, size=60)})
    frame = frame.loc[frame.index.repeat(8)]
    assert train(frame, "kind", methods=["tree"]).best.accuracy > 0.85
    assert train(frame, "kind", group=["run"], methods=["tree"]).best.accuracy < 0.7


def test_folds_are_stretches_of_time():
    frame = overlapping(100).assign(Timestamp=np.random.default_rng(0).permutation(100))
    _, examples, _ = prepare(frame, "kind")
    in_time = assign_folds(examples)[np.lexsort([examples.times_s, examples.labels])]
    assert in_time.tolist() == 2 * np.repeat(range(5), 10).tolist()


def test_probabilities_are_calibrated_and_sure_answers_are_better():
    scores, _ = score(train(overlapping(1500), "kind", methods=["forest"]).classifier, overlapping(3000, seed=1))
    assert scores.answers.probabilities.max(axis=1).mean() == pytest.approx(scores.summary()["accuracy"], abs=0.04)
    scores, _ = score(train(overlapping(600), "kind", methods=["mlp"]).classifier, overlapping(3000, seed=1))
    summary = scores.summary()
    assert summary["accuracy"] < 0.9 < summary["sure_accuracy"]
    assert 0.2 < summary["coverage"] < 0.7


def test_variance_inflation_agrees_with_regression():
    values = np.random.default_rng(0).normal(size=(200, 3))
    values[:, 0] += 4 * values[:, 1]
    r_squared = LinearRegression().fit(values[:, 1:], values[:, 0]).score(values[:, 1:], values[:, 0])
    assert vetting.variance_inflation(vetting.z_scores(values))[0] == pytest.approx(1 / (1 - r_squared), rel=1e-5)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (overlapping(40).drop(columns="kind"), {}, "no column 'kind'"),
        (overlapping(40).assign(kind="a"), {}, "two classes are needed"),
        (overlapping(8), {}, "too few labelled rows: there are 8"),
        (overlapping(80).assign(kind=range(80)), {}, "limit is 50 classes"),
        (overlapping(40).assign(x=1), {}, "no column is left"),
        (overlapping(40), {"normal": "fine"}, "no row has the normal label"),
        (overlapping(40), {"ignore": ["y"]}, "no column 'y'"),
        (overlapping(40), {"group": ["kind"]}, "two groups"),
        (overlapping(40), {"methods": ["magic"]}, "not known"),
    ],
)
def test_unusable_data_gets_a_clear_error(frame, options, message):
    with pytest.raises(InputError, match=message):
        train(frame, "kind", **options)


def test_simulated_classes_rank_by_weight_and_detection():
    signals = service_classes.generate(400)
    ranked = signals.groupby("class")["snr_db"].mean().sort_values()
    assert list(ranked.index) == ["audio-dd", "video-dd", "audio-spd", "video-spd"]
    assert set(signals["class"].value_counts()) == {100}


def test_kddi_evaluation_week(reference):
    folder = reference / "data" / "kddi"
    frame = load_for_training([folder / "train.csv.xz"], "label")
    model = train(frame, "label", normal="normal", methods=["forest"]).classifier
    summary = score(model, load_for_model([folder / "evaluation.csv.xz"], model))[0].summary()
    assert summary["n"] == 837
    assert summary["accuracy"] >= 0.93


def test_pm1000_by_recording(reference):
    group = ["source", "event", "date", "replicate"]
    frame = load_for_training([reference / "data" / "pm1000" / "features_windowed.csv.xz"], "event", group)
    training = train(frame, "event", group=group, methods=["extra-trees"])
    assert "72 groups" in training.folds
    assert training.best.accuracy >= 0.95
