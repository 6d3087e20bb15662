"""NMF, SVM and PageRank through the public calls, in every way of running Mixwell."""

import time

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.svm import SVC

import mixwell

THEMES = {
    "fruit": "apple banana cherry plum pear",
    "sport": "goal team match score league",
    "space": "orbit rocket planet moon comet",
}


def documents(count, seed=0):
    random, themes = np.random.default_rng(seed), list(THEMES)
    labels = [themes[number % 3] for number in range(count)]
    return [" ".join(random.choice(THEMES[label].split(), 6)) for label in labels], labels


def test_nmf_factors_transform_and_feed_the_next_job(mw):
    a = load_digits().data[:400]
    result = mw.nmf(a, rank=6, starts=1)
    w, h = np.asarray(result.w), result.h.get()
    assert result.converged and len(result.history) == result.iterations
    assert result.error == pytest.approx(np.linalg.norm(a - w @ h) / np.linalg.norm(a))
    np.testing.assert_allclose(mw.multiply(result.w, result.h).get(), w @ h)
    np.testing.assert_allclose(result.transform(sp.csr_array(a[:20])).get(), w[:20], atol=0.01 * w.max())
    assert result.topics(3) == np.argsort(-h, axis=1)[:, :3].tolist()
    again = mw.nmf(a, 6, init=(result.w, result.h))
    assert again.iterations < 10 and again.error == pytest.approx(result.error, rel=1e-5)


def test_nmf_finds_the_topics_of_documents(mw):
    result = mw.nmf(documents(90)[0], rank=3)
    topics = [set(words) for words in result.topics(5)]
    assert sorted(map(sorted, topics)) == sorted(sorted(words.split()) for words in THEMES.values())
    weights = result.transform(["a Comet and its orbit", "nothing known"]).get()
    assert "comet" in topics[weights[0].argmax()] and not weights[1].any()
    with pytest.raises(mixwell.InvalidInput, match="another vocabulary"):
        result.transform(mw.put(["a b c d e f g h i j k l m n o"]))


@pytest.mark.parametrize("options", [{}, {"kernel": "linear"}, {"kernel": "linear", "solver": "coordinate"}])
def test_an_svm_predicts_the_same_as_a_job_published_and_loaded(mw, name, tmp_path, options):
    x, y = load_iris(return_X_y=True)
    labels = np.array(["setosa", "versicolor", "virginica"])[y]
    model = mw.svm(x, labels, **options)
    predicted, scores = model.predict(x), model.scores(x)
    assert model.converged and (predicted == labels).mean() > 0.95 and scores.labels == sorted(set(labels))
    model.save(tmp_path / "iris.mixwell")
    for served in model.publish(name), mw.load(tmp_path / "iris.mixwell", name + "-loaded"):
        np.testing.assert_array_equal(served.predict(x), predicted)
        np.testing.assert_allclose(served.scores(sp.csr_array(x)), scores, atol=1e-5)
        assert served.predict_one(x[0]) == "setosa" and served.labels() == model.labels()
        assert (served.info().examples, served.info().spec.method) == (150, "svm")
    mw.classifier(name).save(tmp_path / "again.mixwell")
    assert (tmp_path / "again.mixwell").read_bytes() == (tmp_path / "iris.mixwell").read_bytes()


def test_a_published_svm_is_swapped_but_not_trained(mw, name):
    x, y = load_iris(return_X_y=True)
    served = mw.svm(x, y).publish(name)
    with pytest.raises(mixwell.Conflict, match="does not learn from a stream"):
        served.train(x, y)
    with pytest.raises(mixwell.InvalidInput, match="4 features, but these rows have 3"):
        served.predict(x[:, :3])
    with pytest.raises(mixwell.InvalidInput, match="row 1, field 2"):
        served.predict([[1, 2, 3, 4], [1, 2, np.nan, 4]])
    with pytest.raises(mixwell.InvalidInput, match="rows of numbers"):
        served.predict(["text"])
    other = mw.svm(x, y == 0, kernel="linear")
    with pytest.raises(mixwell.AlreadyExists):
        other.publish(name)
    other.publish(name, replace=True)
    assert served.mix().examples == 150
    assert served.predict(x[[0, 100]]).tolist() == [True, False]
    served.clear()
    with pytest.raises(mixwell.Conflict, match="holds no SVM"):
        served.predict(x)
    with pytest.raises(mixwell.InvalidInput, match="not created empty"):
        mw.classifier(name + "-new", method="svm")


def test_an_svm_meets_a_tables_columns_by_name(mw, name):
    table = load_wine(as_frame=True).frame
    model = mw.svm(table, "target", standardize=True)
    shuffled, served = table[table.columns[::-1]], model.publish(name)
    assert (model.predict(shuffled) == table.target).mean() > 0.99
    np.testing.assert_array_equal(served.predict(shuffled), model.predict(table.to_numpy()[:, :-1]))
    assert served.predict_one(shuffled.iloc[-1].to_dict()) == 2
    for predict in model.predict, served.predict:
        with pytest.raises(mixwell.InvalidInput, match="'hue'"):
            predict(table.drop(columns="hue"))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_an_svm_on_documents(mw, name, kernel):
    (texts, labels), (new, expected) = documents(60), documents(9, seed=1)
    model = mw.svm(pd.DataFrame({"body": texts}), labels, kernel=kernel)
    served = model.publish(name)
    assert model.predict(new).tolist() == served.predict(new).tolist() == expected
    np.testing.assert_allclose(served.scores(new), model.scores(new), atol=1e-5)
    assert served.predict([{"id": "x", "body": text} for text in new]).tolist() == expected


def test_decision_values_and_class_weights_are_libsvms_given_a_large_bias(mw):
    x, y = load_iris(return_X_y=True)
    x, y = x[70:], np.where(y[70:] == 2, 7, -1)
    for weights in None, "balanced", {7: 5.0}:
        model = mw.svm(x, y, gamma=0.5, bias=1e4, tol=1e-7, class_weight=weights)
        peer = SVC(gamma=0.5, tol=1e-7, class_weight=weights).fit(x, y)
        np.testing.assert_allclose(model.decision_function(x), peer.decision_function(x), atol=2e-3)
    assert model.predict(x).dtype.kind == "i"
    np.testing.assert_allclose(
        model.coefficients.toarray()[0], peer.dual_coef_[0][peer.support_.argsort()], atol=0.02
    )


def test_pagerank_answers_in_the_graphs_own_ids(mw):
    graph = nx.les_miserables_graph()
    options = {"personalization": {"Valjean": 3, "Myriel": 1}}
    expected, result = nx.pagerank(graph, tol=1e-14, max_iter=1000, **options), mw.pagerank(graph, **options)
    assert result.to_dict() == pytest.approx(expected, abs=1e-9)
    assert result.top(1) == [("Valjean", result["Valjean"], graph.degree("Valjean"))]
    listed = mw.pagerank(nx.to_pandas_edgelist(graph), directed=False, start=result, tol=1e-8, **options)
    assert listed.iterations == 1 and listed.to_dict() == pytest.approx(expected, abs=1e-8)


def test_pagerank_of_a_matrix_on_the_workers(mw):
    links = mw.generate(300, 300, density=0.02)
    for reverse in False, True:
        graph = nx.from_scipy_sparse_array(links.get().T if reverse else links.get(), create_using=nx.DiGraph)
        expected = nx.pagerank(graph, tol=1e-14, max_iter=1000)
        assert mw.pagerank(links, reverse=reverse).to_dict() == pytest.approx(expected, abs=1e-9)


def test_results_outlive_their_call(mw):
    x, y = load_iris(return_X_y=True)
    jobs = [
        mw.nmf(x, 2, wait=False),
        mw.svm(x, [f"class {number}" for number in y], wait=False),
        mw.pagerank([("é", "b"), ("c", "b"), ("c", "b")], wait=False),
    ]
    factors, model, ranking = (mw.job(job.id).result() for job in jobs)
    assert factors.h.shape == (2, 4) and model.predict(x[:1]).tolist() == ["class 0"]
    assert ranking.nodes.tolist() == ["b", "c", "é"] and ranking.top(1)[0][::2] == ("b", 3)


def test_running_out_of_iterations_warns_at_the_callers_line(mw):
    x, y = load_iris(return_X_y=True)
    graph = sp.random_array((50, 50), density=0.1, rng=0)
    for call, arguments in (mw.nmf, (x, 2)), (mw.svm, (x, y)), (mw.pagerank, (graph,)):
        with pytest.warns(mixwell.ConvergenceWarning, match="after 2 iterations") as caught:
            result = call(*arguments, max_iter=2)
        assert not result.converged and caught[0].filename == __file__


def test_a_long_job_reports_its_iterations_and_can_be_cancelled(mw):
    job = mw.nmf(load_digits().data, 10, solver="mu", tol=0, max_iter=10**9, wait=False)
    while "iteration" not in job.progress().activity:
        assert not job.done()
        time.sleep(0.01)
    assert job.cancel()
    with pytest.raises(mixwell.Cancelled):
        job.result()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda mw: mw.nmf([[1, -2]], 1), "negative in row 0, column 1"),
        (lambda mw: mw.nmf(np.ones((3, 2)), 3, wait=False), "too high"),
        (lambda mw: mw.svm(np.eye(2), ["a", "a"], wait=False), "two classes"),
        (lambda mw: mw.svm(np.eye(2), [0, 1], c=0), "c=0"),
        (lambda mw: mw.svm(np.eye(2), [0, None]), "row 1: the label is missing"),
        (lambda mw: mw.svm(np.eye(2)), "needs y"),
        (lambda mw: mw.svm(np.eye(30), np.arange(30) / 7), "needs classes"),
        (lambda mw: mw.svm(np.eye(2), [0, 1], class_weight={2: 1}), "names 2"),
        (lambda mw: mw.svm(pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), [0, 1]), "'b' is not numeric"),
        (lambda mw: mw.pagerank([(1, 2, 1.0), (2, 1, -1.0)]), "row 1 .* negative weight"),
        (lambda mw: mw.pagerank(-np.eye(2)), "negative weight"),
        (lambda mw: mw.pagerank(np.eye(2), damping=1), "damping=1"),
        (lambda mw: mw.pagerank([("a", "b")], personalization={"z": 1}), "'z', which is not a node"),
    ],
)
def test_bad_input(mw, call, message):
    with pytest.raises(mixwell.InvalidInput, match=message):
        call(mw)
