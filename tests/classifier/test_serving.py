import subprocess
import sys

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from forelight.errors import InputError
from forelight.models.classifier import Classifier, boosters, methods, service_classes
from forelight.models.classifier.features import FeatureBuilder, summaries_of
from forelight.models.classifier.training import train
from forelight.models.files import load_model, save_model


@pytest.fixture(params=[2, 4])
def blobs(request):
    labels = np.arange(200) % request.param
    return (np.random.default_rng(0).normal(size=(200, 3)) + labels[:, None] * [1, -0.5, 0]).round(1), labels


@pytest.fixture(scope="module")
def signals():
    return service_classes.generate(120)


@pytest.fixture(scope="module")
def model(signals):
    return train(signals, "class", methods=["svm"]).classifier


def with_gaps(features, columns):
    gappy = features.copy()
    gappy[::7, columns] = np.nan
    return gappy


def test_lightgbm_is_served_as_it_predicts(blobs):
    lightgbm = pytest.importorskip("lightgbm")
    features, labels = blobs
    settings = {"objective": "multiclass", "num_class": labels.max() + 1, "verbose": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(with_gaps(features, [0]), labels), 10)
    asked = with_gaps(features, [0, 1])
    assert boosters.from_lightgbm(booster).predict(asked) == pytest.approx(booster.predict(asked))


def test_xgboost_is_served_as_it_predicts(blobs):
    xgboost = pytest.importorskip("xgboost")
    features, labels = blobs
    settings = {"objective": "multi:softprob", "num_class": labels.max() + 1, "base_score": 0}
    booster = xgboost.train(settings, xgboost.DMatrix(with_gaps(features, [0]), labels), 10)
    asked = with_gaps(features, [0, 1])
    expected = booster.predict(xgboost.DMatrix(asked))
    assert boosters.from_xgboost(booster).predict(asked) == pytest.approx(expected, abs=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_svm_and_mlp_are_served_as_they_predict(blobs):
    features, labels = blobs
    svm = SVC(gamma=0.3).fit(features, labels)
    assert np.mean(methods.from_svc(svm).predict(features).argmax(axis=1) == svm.predict(features)) > 0.99
    network = MLPClassifier((5,), max_iter=20, random_state=0).fit(features, labels)
    assert methods.from_mlp(network).predict(features) == pytest.approx(network.predict_proba(features))


@pytest.mark.parametrize("method", methods.usable_methods())
def test_every_method_gives_the_same_answers_from_its_file(signals, tmp_path, method):
    trained = train(signals[:60], "class", methods=[method]).classifier
    trained.save(tmp_path / "model")
    verdicts = Classifier.load(tmp_path / "model").classify(signals.to_dict("records"))
    assert [verdict.probability for verdict in verdicts] == trained.answer(signals).probabilities.max(axis=1).tolist()
    assert np.mean([verdict.label for verdict in verdicts] == signals["class"]) > 0.75


def test_serving_loads_no_training_library(model, tmp_path):
    model.save(tmp_path / "model")
    script = (
        "import sys; from forelight.models.classifier import Classifier;"
        "print(Classifier.load(sys.argv[1]).classify([dict(q_db=11, snr_db=17, pre_fec_ber=2e-4)])[0].label);"
        "print({'sklearn', 'pandas', 'scipy'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model"], text=True)
    assert output.splitlines()[1:] == ["set()"]


def test_an_absent_metric_is_an_error_and_an_empty_row_is_unsure(model):
    with pytest.raises(InputError, match="needs the column 'pre_fec_ber'"):
        model.classify([{"q_db": 11, "snr_db": 17}])
    assert not model.classify([dict.fromkeys(("q_db", "snr_db", "pre_fec_ber"), np.nan)])[0].sure


def test_a_file_whose_parts_do_not_fit_is_refused(model, tmp_path):
    model.save(tmp_path / "model")
    stored = load_model(tmp_path / "model")
    save_model(tmp_path / "model", "classifier", stored.manifest | {"classes": ["one"]}, stored.arrays)
    with pytest.raises(InputError, match="damaged"):
        Classifier.load(tmp_path / "model")


def test_summaries_pass_over_gaps():
    columns = ["x:a", "x:b", "x:c", "x:d", "x:e", "y:a"]
    built = FeatureBuilder(summaries_of(columns), columns).build(np.array([[9, np.nan, 1, 2, 4, np.inf]]), {})
    assert built[0, :7] == pytest.approx([1, 2, 3, 4, 9, 4, np.std([1, 2, 4, 9])])
    assert np.isnan(built[0, 7:]).all()
