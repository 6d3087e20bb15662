"""Running quality, probabilities, example weights, label edits and the memory limit, in every way to run."""

import numpy as np
import pytest

import mixwell
from mixwell_cli.nodes import Node, NodeSettings
from mixwell_core.spec import Limits
from tests.samples import blobs, rents, reviews
from tests.shared_data import real_set


def test_running_accuracy_is_that_of_predicting_before_learning(mw, name):
    X, y = blobs(300)
    clf, hits = mw.classifier(name, mix_seconds=3600), 0
    assert clf.info().accuracy is None
    for x, label in zip(X, y, strict=True):
        hits += clf.predict_one(x) == label
        clf.learn_one(x, label)
    clf.mix()
    assert (clf.info().scored, clf.info().mean_absolute_error) == (300, None)
    assert clf.info().accuracy == pytest.approx(hits / 300, abs=1.1 / 300)  # a tie may fall either way


def test_running_error_is_in_the_targets_units(mw, name):
    X, y = rents(200)
    reg, errors = mw.regressor(name, mix_seconds=3600), []
    for x, target in zip(X.to_dict("records"), y, strict=True):
        errors.append(target - reg.predict_one(x))
        reg.learn_one(x, target)
    info = reg.info()  # close, not equal: while it is learnt, an example counts in its own idf
    assert info.mean_absolute_error == pytest.approx(np.abs(errors).mean(), rel=1e-3)
    assert info.root_mean_squared_error == pytest.approx(np.sqrt(np.square(errors).mean()), rel=1e-3)
    assert info.fields == {"area": "number", "built": "number", "floor": "number", "town": "text"}


def calibration_error(probabilities, y):
    """The mean gap between confidence and accuracy, over ten bins of equal size."""
    table = np.asarray(probabilities)
    confidence, right = (
        table.max(axis=1),
        np.array(probabilities.labels)[table.argmax(axis=1)] == np.asarray(y),
    )
    return np.mean(
        [
            abs(confidence[rows].mean() - right[rows].mean())
            for rows in np.array_split(confidence.argsort(), 10)
        ]
    )


def test_probabilities_are_close_to_the_true_ones(mw, name):
    random = np.random.default_rng(0)
    X = random.normal(size=(42_000, 5))
    truth = 1 / (1 + np.exp(-X @ [2, -1, 1, 0, 0]))
    y = random.random(len(X)) < truth
    clf = mw.classifier(name)
    clf.train(X[2000:], y[2000:])
    found = clf.predict_proba(X[:2000])
    np.testing.assert_allclose(np.sum(found, axis=1), 1)
    assert np.abs(found[:, found.labels.index(True)] - truth[:2000]).mean() < 0.03
    assert clf.predict_proba_one(X[0]) == pytest.approx(
        dict(zip(found.labels, found[0], strict=True)), abs=1e-5
    )


@pytest.mark.parametrize(("data", "limit"), [("a9a", 0.03), ("reuters-r8", 0.02), ("20news", 0.08)])
def test_probabilities_are_calibrated_on_real_data(data, limit):
    """The test posts of 20 Newsgroups are later and harder than those that calibrated the model."""
    _, X, y, test_X, test_y = real_set(data)
    with mixwell.connect() as mw:
        mw.classifier("model").train(X, y)
        assert calibration_error(mw.model("model").predict_proba(test_X), test_y) < limit


def test_weights_tip_the_balance(mw, name):
    X, y = ["same words"] * 400, ["no", "no", "no", "yes"] * 100
    clf = mw.classifier(name)
    clf.train(X, y, weights=[1, 1, 1, 9] * 100)
    assert clf.predict_one(X[0]) == "yes"
    before = clf.scores(X[:1])[0]
    clf.learn_one(X[0], "no", weight=0)
    np.testing.assert_allclose(clf.scores(X[:1])[0], before, rtol=1e-6)
    for weights, cause in (
        ([1, -1], "row 1: a weight"),
        ([1, np.nan], "row 1"),
        ([1], "1 weights"),
        ("ab", "one number"),
    ):
        with pytest.raises(mixwell.InvalidInput, match=cause):
            clf.train(X[:2], y[:2], weights)


def test_a_weight_equals_repeating_the_example():
    with mixwell.connect() as mw:
        once, thrice = (mw.regressor(name, features="raw", epsilon=0) for name in ("once", "thrice"))
        once.train([[2.0]], [5], weights=[3])
        thrice.train([[2.0]] * 3, [5] * 3)
        assert once.predict_one([1]) == pytest.approx(thrice.predict_one([1]), rel=1e-6)


def test_labels_are_added_and_deleted_everywhere(mw, name, tmp_path):
    X, y = reviews(900)
    clf = mw.classifier(name)
    clf.add_label("later")
    clf.train_stream((X[start : start + 100], y[start : start + 100]) for start in range(0, 900, 100))
    before = clf.scores(X)
    assert before.labels == ["food", "later", "sport", "travel"]
    clf.delete_label("food")
    clf.save(tmp_path / "file")
    for model in clf, mw.load(tmp_path / "file", name + " copy"):
        assert (model.labels(), model.info().examples) == (["later", "sport", "travel"], 900)
        np.testing.assert_array_equal(model.scores(X), before[:, 1:])
    with pytest.raises(mixwell.NotFound, match="no label 'food'"):
        clf.delete_label("food")
    clf.train(X, y)
    assert (clf.predict(X) == np.array(y)).mean() > 0.95


@pytest.mark.parametrize("workers", [0, 3])
def test_at_its_memory_limit_a_model_drops_rare_features_and_goes_on(workers, tmp_path):
    limit, (X, y) = 2 << 20, reviews(30_000)
    X = [f"{text} rare{row}a rare{row}b rare{row}c" for row, text in enumerate(X)]
    with Node(NodeSettings(data_dir=tmp_path, limits=Limits.of(model_bytes=limit))) as node:
        replicas = node.add_cluster(workers) if workers else []
        with (
            mixwell.connect(node.address) if workers else mixwell.connect(limits={"model_bytes": limit}) as mw
        ):
            clf = mw.classifier("model")
            clf.train_stream(
                (X[start : start + 500], y[start : start + 500]) for start in range(0, 30_000, 500)
            )
            assert clf.mix().examples == 30_000
            info = clf.info()
            assert info.memory_bytes <= limit and info.evicted_features > 50_000
            test_X, test_y = reviews(500, 1)
            assert (clf.predict(test_X) == np.array(test_y)).mean() > 0.95
            with pytest.raises(mixwell.LimitExceeded, match="this one batch"):
                clf.learn_one(" ".join(f"w{number}" for number in range(100_000)), "food")
        bases = [worker.holdings.named("model").replica._model.whole_base() for worker in replicas]
        assert len({frozenset(base.ids.tolist()) for base in bases}) == min(workers, 1)
