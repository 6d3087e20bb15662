"""The SVM solvers against a general optimiser on the dual, each other, LIBSVM and LIBLINEAR."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_svmlight_file, load_wine
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler, normalize, scale
from sklearn.svm import SVC, LinearSVC

from mixwell_core import container
from mixwell_core.batch.conversion import as_block
from mixwell_core.batch.machine import Machine
from mixwell_core.errors import InvalidInput
from tests.core.batch.matrices import as_array, matrices
from tests.core.batch.resuming import interrupted_and_whole
from tests.core.batch.running import run_job
from tests.shared_data import shared

SOLVERS = [
    {"kernel": "rbf"},
    {"kernel": "poly", "degree": 2, "coef0": 1.0},
    {"kernel": "rbf", "solver": "gradient"},
    *(
        {"kernel": "linear", "solver": solver, "loss": loss}
        for solver in ("coordinate", "newton")
        for loss in ("hinge", "squared_hinge")
    ),
]


def targets(labels, weights=None):
    classes, y = np.unique(labels, return_inverse=True)
    return {"y": y, "class_weights": np.ones(len(classes)) if weights is None else np.array(weights)}


def train(x, labels, weights=None, **options):
    return run_job("svm", {"x": x}, targets(labels, weights), **options)


def arrays_of(result):
    return container.unpack(result["model"].tobytes(), "the model")[2]


def scores(result, x):
    return Machine(result["model"].tobytes(), "the model").scores(as_block(x))


def heart():
    x, y = load_svmlight_file(shared("data/svm/heart_scale"))
    return x.toarray(), y


SMALL_SETS = pytest.mark.parametrize(
    "load",
    [lambda: load_iris(return_X_y=True), lambda: load_wine(return_X_y=True), heart],
    ids=["iris", "wine", "heart"],
)


def words(documents, vocabulary=3000, classes=20, seed=0):
    """Sparse unit rows in which each class favours a few columns."""
    random = np.random.default_rng(seed)
    labels = np.arange(documents) % classes
    columns = np.hstack(
        [
            random.integers(vocabulary, size=(documents, 12)),
            9 * labels[:, None] + random.integers(14, size=(documents, 3)),
        ]
    )
    x = sp.csr_array(
        (np.ones(columns.size), (np.repeat(np.arange(documents), 15), columns.ravel())),
        (documents, vocabulary),
    )
    return normalize(x), labels


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    x=st.tuples(st.integers(2, 40), st.integers(1, 12)).flatmap(lambda shape: matrices(*shape)),
    options=st.sampled_from(SOLVERS),
    c=st.sampled_from([1.0, 0.05, 4.0]),
    bias=st.sampled_from([1.0, 0.0, 3.0]),
    workers=st.integers(1, 4),
)
def test_reaches_the_optimum_of_the_dual(x, options, c, bias, workers):
    x, y = x / 4, np.where(np.arange(x.shape[0]) % 3, 1, -1)
    dense, costs = as_array(x).astype(float), c * np.where(y > 0, 1, 2.5)
    shape = {name: options[name] for name in ("degree", "coef0") if name in options}
    k = pairwise_kernels(dense, metric=options["kernel"], filter_params=True, gamma=0.7, **shape) + bias
    squared = options.get("loss") == "squared_hinge"
    q = np.outer(y, y) * k + np.diag(squared / (2 * costs))
    best = minimize(
        lambda alpha: (alpha @ q @ alpha / 2 - alpha.sum(), q @ alpha - 1),
        np.zeros(len(y)),
        jac=True,
        bounds=[(0, None if squared else cost) for cost in costs],
        method="SLSQP",
        options={"ftol": 1e-13, "maxiter": 1000},
    )
    tol = 1e-3 if options.get("solver") == "gradient" else 1e-6
    result = train(x, y, [2.5, 1], workers=workers, c=c, gamma=0.7, bias=bias, tol=tol, **options)
    assert result["converged"]
    assert result["objective"] == pytest.approx(-best.fun, rel=1.1 * tol)
    # The primal is strongly convex, so the gap bounds how far a decision value can be from the best.
    bound = np.sqrt(2 * 1.1 * tol * -best.fun * k.diagonal().max()) + 1e-5
    assert np.abs(scores(result, x)[:, 1] - k @ (y * best.x)).max() <= bound


@SMALL_SETS
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_accuracy_is_within_a_point_of_libsvm(load, kernel):
    x, labels = load()
    y, ours, theirs = targets(labels)["y"], 0, 0
    for fit, held in StratifiedKFold(5, shuffle=True, random_state=0).split(x, y):
        scaled = StandardScaler().fit(x[fit]).transform(x)
        ours += (
            scores(train(scaled[fit], y[fit], kernel=kernel), scaled[held]).argmax(axis=1) == y[held]
        ).sum()
        theirs += (SVC(kernel=kernel).fit(scaled[fit], y[fit]).predict(scaled[held]) == y[held]).sum()
    assert ours / len(y) >= theirs / len(y) - 0.01


@SMALL_SETS
@pytest.mark.parametrize("options", [{}, {"kernel": "linear", "loss": "squared_hinge"}])
def test_both_solvers_reach_the_same_dual(load, options):
    x, y = load()
    fast, textbook = (train(scale(x), y, solver=solver, **options) for solver in ("coordinate", "gradient"))
    assert fast["converged"] and textbook["converged"]
    assert fast["objective"] == pytest.approx(textbook["objective"], rel=1e-3)


@pytest.mark.parametrize("solver", ["coordinate", "newton"])
def test_many_features_and_classes_give_liblinears_weights(solver):
    x, y = words(600)
    result = train(x, y, kernel="linear", loss="squared_hinge", solver=solver, tol=1e-9, workers=3, threads=2)
    indices = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    peer = LinearSVC(tol=1e-9).fit(sp.csr_array((x.data, *indices), x.shape), y)
    np.testing.assert_allclose(arrays_of(result)["weights"], peer.coef_.T, atol=1e-3)
    np.testing.assert_allclose(scores(result, x), peer.decision_function(x), atol=1e-3)


@pytest.mark.parametrize("form", ["dense", "sparse", "words"])
def test_several_working_sets_close_the_true_gap(form):
    x, y = words(1500, classes=2) if form == "words" else load_digits(return_X_y=True)
    x, y = sp.csr_array(x) if form == "sparse" else x, np.where(y % 2, 1, -1)
    order = np.argsort(y)  # most shards then hold one class only
    x, y = x[order], y[order]
    result = train(x, y, workers=3, threads=2)
    machine, beta = arrays_of(result), np.zeros(len(y))
    beta[machine["support"]] = machine["coefficients.data"]
    f = (pairwise_kernels(x, metric="rbf", gamma=1 / (x.shape[1] * as_array(x).var())) + 1) @ beta
    assert (y * beta).min() >= 0 and (y * beta).max() <= 1
    assert result["objective"] == pytest.approx(y @ beta - beta @ f / 2, rel=1e-4)
    assert beta @ f / 2 + np.maximum(1 - y * f, 0).sum() <= result["objective"] * 1.002
    other_form = x.toarray() if sp.issparse(x) else sp.csr_array(x)
    np.testing.assert_allclose(scores(result, other_form)[:, 1], f, atol=1e-9)


@pytest.mark.parametrize(
    "options", [{"kernel": "linear", "c": 100}, {"c": 1e4, "gamma": 1e-7}, {"kernel": "poly"}]
)
def test_unscaled_features_converge(options):
    x, y = load_breast_cancer(return_X_y=True)
    result = train(x, y, **options)
    assert result["converged"] and result["iterations"] < 100
    assert (scores(result, x).argmax(axis=1) == y).mean() > 0.9


def test_a_large_offset_does_not_blur_the_rbf_kernel():
    x, y = load_iris(return_X_y=True)
    near, far = (train(x + offset, y, gamma=0.5)["objective"] for offset in (0, 1e4))
    assert far == pytest.approx(near, rel=1e-3)


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
@pytest.mark.parametrize("options", SOLVERS, ids=str)
def test_resumes_from_a_checkpoint(options, multiclass):
    x, y = load_wine(return_X_y=True)
    resumed, whole = interrupted_and_whole(
        "svm", {"x": scale(x)}, targets(y), multiclass=multiclass, **options
    )
    assert resumed["converged"] and resumed["objective"] == pytest.approx(whole["objective"], rel=1e-3)
    assert (scores(resumed, scale(x)).argmax(axis=1) == y).mean() > 0.98


def test_features_that_training_never_saw_count_as_in_libsvm():
    x, y = load_iris(return_X_y=True)
    result, extra = train(x, y > 0, gamma=0.5), np.full((150, 1), 2.0)
    intercept = arrays_of(result)["intercepts"][0]
    wider = scores(result, sp.csr_array(np.hstack([x, extra])))[:, 1]
    np.testing.assert_allclose(
        wider - intercept, (scores(result, x)[:, 1] - intercept) * np.exp(-2), atol=1e-12
    )
    np.testing.assert_allclose(scores(result, sp.csr_array(x[:, :3])), scores(result, x * [1, 1, 1, 0]))


@pytest.mark.parametrize(
    ("x", "labels", "options", "message"),
    [
        ([[0], [1]], [1, 1], {}, "at least two classes"),
        ([[0], [1]], [0, 1, 1], {}, "2 examples, but 3 labels"),
        ([[0], [1]], [0, 1], {"c": 0}, "c=0"),
        ([[0], [1]], [0, 1], {"gamma": -1}, "gamma=-1"),
        ([[0], [1]], [0, 1], {"weights": [1, 0]}, "class weight"),
        ([[0], [1]], [0, 1], {"loss": "squared_hinge"}, "needs kernel='linear'"),
        ([[0], [1e200]], [0, 1], {}, "too large"),
        ([[0], [1e20]], [0, 1], {"kernel": "poly", "gamma": 1, "degree": 9}, "overflows"),
    ],
)
def test_bad_input(x, labels, options, message):
    with pytest.raises(InvalidInput, match=message):
        train(np.array(x, float), labels, **options)
