import pytest
from river import evaluate, metrics, preprocessing, stream
from sklearn import datasets

import mixwell


@pytest.fixture
def embedded():
    with mixwell.connect() as connection:
        yield connection


def test_progressive_validation_of_a_classifier(embedded):
    model, rows = (
        embedded.classifier("m"),
        stream.iter_sklearn_dataset(datasets.load_breast_cancer(), shuffle=True, seed=0),
    )
    accuracy = evaluate.progressive_val_score(rows, model, metrics.Accuracy()).get()
    assert accuracy > 0.93 and accuracy == pytest.approx(model.info().accuracy, abs=0.01)


def test_probabilities_behind_one_of_rivers_transformers(embedded):
    rows = stream.iter_sklearn_dataset(datasets.load_breast_cancer(), shuffle=True, seed=0)
    pipeline = preprocessing.MinMaxScaler() | embedded.classifier("m")
    assert evaluate.progressive_val_score(rows, pipeline, metrics.LogLoss()).get() < 0.3


def test_progressive_validation_of_a_regressor(embedded):
    rows = stream.iter_sklearn_dataset(datasets.load_diabetes())
    assert evaluate.progressive_val_score(rows, embedded.regressor("m"), metrics.R2()).get() > 0.3


def test_rivers_weights_and_memory_report(embedded):
    rows = [({"x": x % 3}, x % 2 == 0, {"w": x % 4}) for x in range(20)]
    rivers, weighted, plain = (embedded.classifier(name) for name in "abc")
    *_, last = evaluate.iter_progressive_val_score(
        [(x, y, dict(more)) for x, y, more in rows], rivers, metrics.Accuracy(), measure_memory=True
    )
    for x, y, more in rows:
        weighted.learn_one(x, y, more["w"])
        plain.learn_one(x, y)
    found = [model.predict_proba_one({"x": 1})[True] for model in (rivers, weighted, plain)]
    assert found[0] == pytest.approx(found[1]) and found[0] != pytest.approx(found[2])
    assert last["Memory"] > 0
    with pytest.raises(mixwell.InvalidInput, match="only one"):
        plain.learn_one({"x": 1}, True, 2, w=3)
