import gc
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, decomposition, svm
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import mixwell
from mixwell.sklearn import NMF, SVM, Classifier, Regressor
from mixwell_cli.nodes import Node, NodeSettings
from tests.samples import blobs, rents, reviews


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [Classifier(), Regressor(), NMF(), SVM(), SVM("linear")], ids=repr)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert {r["check_name"]: repr(r["exception"]) for r in results if r["status"] == "failed"} == {}
    assert sum(result["status"] == "passed" for result in results) > 40
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_a_sorted_table_is_learnt_well():
    assert cross_val_score(Classifier(), *datasets.load_wine(return_X_y=True)).mean() > 0.95


def test_texts_in_a_pipeline_under_a_grid_search():
    texts, labels = reviews(300)
    pipeline = make_pipeline(TfidfVectorizer(), NMF(), SVM())
    search = GridSearchCV(pipeline, {"nmf__n_components": [1, 3]}, cv=2, error_score="raise").fit(
        texts, labels
    )
    assert search.best_params_ == {"nmf__n_components": 3} and search.best_score_ > 0.95
    for estimator in Classifier(), SVM("linear"):
        assert (
            GridSearchCV(estimator, {"c": [0.1, 1]}, cv=2, error_score="raise").fit(texts, labels).best_score_
            > 0.95
        )


def test_a_mixed_frame_in_other_processes_and_its_model_served(tmp_path):
    table, rent = rents(600)
    search = GridSearchCV(Regressor(), {"method": ["arow", "pa1"]}, cv=2, n_jobs=2, error_score="raise")
    assert search.fit(table, rent).best_score_ > 0.95
    search.best_estimator_.model_.save(tmp_path / "rent")
    with mixwell.connect() as mw:
        assert mw.load(tmp_path / "rent").predict(table.iloc[:, ::-1]) == pytest.approx(
            search.predict(table), rel=1e-5
        )


def test_partial_fit_is_the_online_model_and_takes_late_classes():
    X, y = blobs(300)
    order = np.argsort(y[:100], kind="stable").tolist() + list(range(100, 300))
    X, y, estimator = X[order], y[order], Classifier()
    for start in range(0, 300, 20):
        estimator = pickle.loads(pickle.dumps(estimator)) if start == 100 else estimator
        estimator.partial_fit(X[start : start + 20], y[start : start + 20])
    with mixwell.connect() as mw:
        (model := mw.classifier("m")).train(X, y)
        assert estimator.decision_function(X) == pytest.approx(np.asarray(model.scores(X)), abs=1e-4)


def test_nmf_and_the_svm_agree_with_scikit_learn():
    X, y = datasets.load_digits(n_class=4, return_X_y=True)
    ours, theirs = NMF(4).fit(X), decomposition.NMF(4, max_iter=1000).fit(X)
    assert ours.reconstruction_err_ <= theirs.reconstruction_err_ * 1.001
    assert np.linalg.norm(X - ours.inverse_transform(ours.transform(X))) == pytest.approx(
        ours.reconstruction_err_, rel=1e-3
    )
    assert np.mean(SVM().fit(X[::2], y[::2]).predict(X) == svm.SVC().fit(X[::2], y[::2]).predict(X)) > 0.99


def test_on_a_cluster_a_forgotten_estimator_gives_up_its_model():
    X, y = blobs(300)
    with Node(NodeSettings()) as node:
        node.add_cluster(2)
        with mixwell.connect(node.address) as mw:
            estimator = Classifier(at=node.address)
            for _ in range(3):
                assert estimator.fit(X, y).score(X, y) > 0.95
            assert mw.models() == [estimator.model_.name]
            del estimator
            gc.collect()
            Classifier().fit(X, y)
            assert mw.models() == []


@pytest.mark.parametrize("dtype", [None, object, "string"])
def test_texts_may_start_with_a_gap(dtype):
    texts = pd.Series([None, *["good", "bad"] * 5], dtype=dtype)
    model = Classifier().fit(texts, [0, *[1, 0] * 5])
    assert model.predict(texts[:3])[1:].tolist() == [1, 0]
