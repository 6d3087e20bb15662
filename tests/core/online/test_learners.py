"""The step rules against a real Jubatus 1.1.1 and the papers, and the contract that every learner keeps."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from mixwell_core.models import model_of
from tests.core.online.learning import METHODS, mix, new_model, quality, scores, through_bytes, train
from tests.samples import blobs, rents, reviews

GOLDEN = Path(__file__).parent / "golden"
NAMES = ["perceptron", "PA", "PA1", "PA2", "CW", "AROW", "NHERD"]
KINDS = ["classifier", "regressor"]


def vector(datum):
    """What the golden files' converter makes of a datum."""
    features = {key: value for key, value in datum.items() if not isinstance(value, str)}
    if "colour" in datum:
        features[f"colour={datum['colour']}"] = 1
    return features | {
        f"note:{word}": count for word, count in Counter(datum.get("note", "").split()).items()
    }


def as_form(vectors, form):
    names = sorted({name for features in vectors for name in features})
    array = np.array([[features.get(name, 0) for name in names] for features in vectors], float)
    return {"dicts": vectors, "array": array, "sparse": scipy.sparse.csr_array(array)}[form]


def golden(file, kind, form):
    case = json.loads((GOLDEN / file).read_text())
    parameters = case["config"].get("parameter", {})
    model = new_model(
        kind,
        method=case["config"]["method"],
        features="raw",
        c=parameters.get("regularization_weight"),
        epsilon=parameters.get("sensitivity"),
        learning_rate=parameters.get("learning_rate"),
    )
    y, data = zip(*case["train"], strict=True)
    X = as_form([vector(datum) for datum in (*data, *case["queries"])], form)
    return case, train(model, X[: len(y)], y), X


@pytest.mark.parametrize("form", ["dicts", "array", "sparse"])
@pytest.mark.parametrize("method", NAMES)
def test_classifiers_match_jubatus(method, form):
    case, model, X = golden(f"classifier_{method}.json", "classifier", form)
    expected = [[row[label] for label in model.facts().labels] for row in case["expected"]]
    np.testing.assert_allclose(scores(model, X[80:]), expected, rtol=0, atol=1e-4)
    diff = model.seal()
    assert dict(zip(diff.labels, diff.label_counts, strict=True)) == case["label_counts"]


@pytest.mark.parametrize("form", ["dicts", "array", "sparse"])
@pytest.mark.parametrize("method", [name for name in NAMES if name != "PA2"])
def test_regressors_match_jubatus(method, form):
    case, model, X = golden(f"regression_{method}.json", "regressor", form)
    np.testing.assert_allclose(scores(model, X[80:]), case["expected"], rtol=0, atol=1e-4)


def test_regression_pa2_follows_its_paper():
    """Crammer et al. 2006, τ = ℓ / (‖x‖² + 1/2C). Jubatus drops the second term."""
    case, model, X = golden("regression_PA2.json", "regressor", "array")
    y, w = np.array([target for target, _ in case["train"]]), np.zeros(X.shape[1])
    for t, x in enumerate(X[:80]):
        error = y[t] - w @ x
        loss = max(0, abs(error) - model.spec.epsilon * y[: t + 1].std())
        w += np.sign(error) * loss / (x @ x + 1 / (2 * model.spec.c)) * x
    np.testing.assert_allclose(scores(model, X[80:]), X[80:] @ w, rtol=0, atol=1e-4)
    assert np.abs(X[80:] @ w - case["expected"]).max() > 0.01


def sample(form, kind):
    X, y = {"text": reviews, "array": blobs, "table": rents}[form](400)
    codes = np.unique(y, return_inverse=True)[1]
    return X, codes % 5 if kind == "classifier" else codes * 1.0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", METHODS)
@given(
    form=st.sampled_from(["text", "array"]),
    cuts=st.lists(
        st.tuples(st.integers(1, 399), st.sampled_from(["go on", "mix", "mix late", "reload"])), max_size=5
    ),
)
def test_cuts_mixes_and_reloads_change_no_bit_on_one_worker(kind, method, form, cuts):
    X, y = sample(form, kind)
    model, start = new_model(kind, method=method), 0
    for stop, action in [*sorted(cuts), (400, "go on")]:
        piece, start = (X[start:stop], y[start:stop]), stop
        if action == "mix late":
            mix([model], lambda model=model, piece=piece: train(model, *piece))
            continue
        train(model, *piece)
        if action != "go on":
            mix([model])
        if action == "reload":
            model = model_of(through_bytes(model.whole_base()))
    np.testing.assert_array_equal(scores(model, X), scores(train(new_model(kind, method=method), X, y), X))


@pytest.mark.parametrize("kind", KINDS)
def test_a_table_with_gaps_equals_its_rows_one_by_one(kind):
    X, y = sample("table", kind)
    one_by_one = new_model(kind)
    for row, record in enumerate(X.to_dict("records")):
        train(one_by_one, X[row : row + 1] if row % 2 else [record], y[row : row + 1])
    np.testing.assert_allclose(
        scores(one_by_one, X), scores(train(new_model(kind), X, y), X), rtol=1e-3, atol=1e-4
    )


@pytest.mark.parametrize("method", METHODS)
def test_each_classifier_learns_with_defaults_and_labels_may_come_late(method):
    X, y = reviews(1500)
    model = train(new_model(method=method), X[:1000], y[:1000])
    late = [f"opera aria tenor filler{number}" for number in range(40)]
    train(
        model,
        [text for pair in zip(late, X, strict=False) for text in pair],
        [x for label in y[:40] for x in ("music", label)],
    )
    assert quality(model, X[1000:], y[1000:]) > 90
    assert quality(model, ["tenor aria opera"], ["music"]) == 100


@pytest.mark.parametrize("method", METHODS)
def test_each_regressor_learns_with_defaults(method):
    X, y = rents(6000)
    assert quality(train(new_model("regressor", method=method), X[:5000], y[:5000]), X[5000:], y[5000:]) > 85


@pytest.mark.parametrize("features", ["auto", "raw"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", METHODS)
def test_extreme_values_leave_the_model_finite(kind, method, features):
    random = np.random.default_rng(0)
    X = random.choice([0, 1, -1, 1e-300, 1e-30, 1e30, 1.7e308, -1.7e308], (300, 4))
    y = random.choice([0, 1, 1e300, -1e300], 300)
    for form in X, scipy.sparse.csr_array(X):
        model = train(new_model(kind, method=method, features=features), form, y)
        mix([model])  # which refuses a diff that is not finite
        assert np.isfinite(scores(model, form)).all()


def test_a_thousand_labels():
    X, y = [f"w{number} common" for number in range(1000)] * 2, list(range(1000)) * 2
    model = new_model()
    for start in range(0, 2000, 37):
        train(model, X[start : start + 37], y[start : start + 37])
    assert quality(model, X, y) > 99
