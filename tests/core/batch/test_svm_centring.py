"""A linear SVM on features that lie far from 0."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_iris
from sklearn.svm import SVC, LinearSVC

from mixwell_core.batch.algorithms.svm.scaling import centred
from mixwell_core.batch.executor import ThreadExecutor
from mixwell_core.batch.iterative_options import SvmOptions
from mixwell_core.batch.run import Run
from tests.core.batch.running import place
from tests.core.batch.test_svm import scores, train


@pytest.mark.parametrize("form", [np.array, sp.csr_array, np.float32])
@pytest.mark.parametrize("solver", ["newton", "coordinate"])
@pytest.mark.parametrize("offset", [5, 2000])
def test_a_linear_svm_is_as_accurate_as_libsvm_on_uncentred_features(offset, solver, form):
    random = np.random.default_rng(0)
    x = random.normal(size=(2400, 8))
    y, x = x.sum(axis=1) + random.normal(size=2400) > 0, x + offset
    result = train(form(x[:400]), y[:400], kernel="linear", solver=solver, workers=2)
    theirs = SVC(kernel="linear").fit(x[:400] - offset, y[:400]).score(x[400:] - offset, y[400:])
    assert (scores(result, form(x[400:])).argmax(axis=1) == y[400:]).mean() > theirs - 0.01


def test_a_given_bias_keeps_uncentred_features_as_liblinear_does():
    x, y = load_iris(return_X_y=True)
    result = train(x, y == 2, kernel="linear", loss="squared_hinge", bias=1, tol=1e-9)
    peer = LinearSVC(tol=1e-9).fit(x, y == 2)
    np.testing.assert_allclose(scores(result, x)[:, 1], peer.decision_function(x), atol=1e-3)


def test_looking_for_a_centre_takes_no_memory_for_columns_that_do_not_occur():
    rows, run, options = np.arange(100), Run(ThreadExecutor(1)), SvmOptions(kernel="linear")
    centred(run, place(run, sp.eye_array(100)), options)  # loads the kernels
    x = place(run, sp.csr_array((np.ones(100), (rows, rows * 10**5)), (100, 10**7)))
    tracemalloc.start()
    try:
        _, centre = centred(run, x, options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert centre is None
    assert peak < x.shape[1]
