"""NMF against its formulas written out, scikit-learn and SciPy."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls
from sklearn.datasets import load_digits, make_blobs
from sklearn.decomposition import NMF
from sklearn.preprocessing import StandardScaler

from mixwell_core.errors import InvalidInput, LimitExceeded
from tests.core.batch.matrices import as_array, matrices
from tests.core.batch.resuming import interrupted_and_whole
from tests.core.batch.running import run_job
from tests.shared_data import shared


def error_of(a, w, h):
    a = as_array(a).astype(float)
    return np.linalg.norm(a - w @ h) / np.linalg.norm(a)


def counts(rows, columns, seed=0):
    """Sparse counts with an empty row and an empty column."""
    random = np.random.default_rng(seed)
    a = random.poisson(random.gamma(0.3, 1, (rows, 6)) @ random.gamma(0.3, 1, (6, columns))).astype(float)
    a[3], a[:, 5] = 0, 0
    return a


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("shape", [(70, 30), (30, 300)])
def test_mu_is_lee_and_seungs_rule_step_by_step(form, shape):
    a, random = counts(*shape), np.random.default_rng(1)
    w, h = random.random((shape[0], 9)), random.random((9, shape[1]))
    start, errors = {"a": form(a), "w": w, "h": h}, []
    for steps in range(1, 13):
        with np.errstate(invalid="ignore"):
            h = np.nan_to_num(h * (w.T @ a) / (w.T @ w @ h))
            w = np.nan_to_num(w * (a @ h.T) / (w @ h @ h.T))
        errors.append(error_of(a, w, h))
        result = run_job("nmf", start, workers=steps % 3 + 1, rank=9, solver="mu", max_iter=steps, tol=0)
        np.testing.assert_allclose(result["w"], w, rtol=1e-10)
        np.testing.assert_allclose(result["h"], h, rtol=1e-10)
        np.testing.assert_allclose(result["history"], errors, rtol=1e-10)
        assert not result["converged"]


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    a=st.tuples(st.integers(1, 80), st.integers(1, 45)).flatmap(lambda shape: matrices(*shape)),
    rank=st.integers(1, 45),
    workers=st.integers(1, 4),
    solver=st.sampled_from(["hals", "mu"]),
    init=st.sampled_from(["nndsvd", "random"]),
)
def test_the_reported_error_is_that_of_the_factors(a, rank, workers, solver, init):
    a, rank = abs(a), min(rank, *a.shape)
    assume(a.sum())
    result = run_job("nmf", {"a": a}, workers=workers, rank=rank, solver=solver, init=init, max_iter=30)
    w, h, slack = result["w"], result["h"], 20 * float(np.finfo(a.dtype).eps)
    assert (w.shape, h.shape, w.dtype) == ((a.shape[0], rank), (rank, a.shape[1]), a.dtype)
    assert w.min() >= 0 and h.min() >= 0
    assert result["error"] ** 2 == pytest.approx(error_of(a, w, h) ** 2, abs=slack)
    assert result["error"] < 1
    if solver == "mu":
        assert np.diff(result["history"] ** 2).max(initial=0) <= slack


@pytest.mark.parametrize(
    ("load", "rank"),
    [
        (lambda: load_digits().data, 10),
        (lambda: load_digits().data, 16),
        (lambda: np.loadtxt(shared("data/nmf/ALL_AML_data.txt.gz")), 3),
        (
            lambda: sp.csr_array(scipy.io.mmread(shared("data/nmf/reuters-r8-term-doc.mtx.gz")), dtype=float),
            8,
        ),
    ],
    ids=["digits-10", "digits-16", "ALL_AML", "R8"],
)
def test_the_default_is_no_worse_than_scikit_learn(load, rank):
    a = load()
    peer = NMF(rank, tol=1e-6, max_iter=5000, random_state=0)
    expected = error_of(a, peer.fit_transform(a), peer.components_)
    result = run_job("nmf", {"a": a}, workers=2, rank=rank)
    assert result["converged"]
    assert error_of(a, result["w"], result["h"]) <= expected * (1 + 1e-6)


@pytest.mark.parametrize("init", ["nndsvd", "random"])
def test_a_seed_gives_the_same_factors_on_any_workers_and_threads(init):
    a, options = (
        {"a": sp.csr_array(counts(3000, 200))},
        {"rank": 12, "init": init, "starts": 1, "max_iter": 15},
    )
    alone, spread = (run_job("nmf", a, workers=n, threads=n, seed=5, **options) for n in (1, 3))
    np.testing.assert_allclose(spread["w"], alone["w"], atol=1e-6)
    assert not np.allclose(run_job("nmf", a, seed=6, **options)["w"], alone["w"], atol=1e-6)


@pytest.mark.parametrize("scale", [1, 1e-40, 1e40])
def test_recovers_an_exact_product_at_any_scale(scale):
    random = np.random.default_rng(2)
    a = scale * (random.random((60, 4)) ** 4 @ random.random((4, 50)) ** 4)
    result = run_job("nmf", {"a": a}, rank=4)
    assert result["converged"] and error_of(a, result["w"], result["h"]) < 1e-6


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_transform_solves_non_negative_least_squares(form):
    a, h = counts(300, 40), np.random.default_rng(3).random((7, 40))
    w = run_job("nmf-transform", {"a": form(a), "h": h}, workers=2)["matrix"]
    np.testing.assert_allclose(w, [nnls(h.T, row)[0] for row in a], atol=1e-6)


@pytest.mark.parametrize("options", [{"starts": 1}, {"starts": 3}, {"solver": "mu", "max_iter": 40}])
@pytest.mark.parametrize("shape", [(90, 40), (40, 90)])
def test_resumes_from_a_checkpoint(options, shape):
    resumed, whole = interrupted_and_whole("nmf", {"a": counts(*shape)}, part=0.8, rank=5, **options)
    np.testing.assert_allclose(resumed["w"] @ resumed["h"], whole["w"] @ whole["h"], atol=1e-3)
    assert resumed["error"] == pytest.approx(whole["error"], rel=1e-6)


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ({"a": [[1, 2], [3, -4]]}, {"rank": 1}, "negative in row 1, column 1"),
        ({"a": sp.csr_array([[0, 0], [0, 2], [-3.0, 4]])}, {"rank": 1}, "negative in row 2, column 0"),
        ({"a": [[1, 2], [3, 4], [5, 6]]}, {"rank": 3}, "rank=3 is too high"),
        ({"a": [[1]]}, {"rank": 0}, "rank=0"),
        ({"a": [[0]]}, {"rank": 1}, "zero"),
        ({"a": [[1e200]]}, {"rank": 1}, "too large"),
        ({"a": [[1]], "w": [[1]]}, {"rank": 1}, "both w and h"),
        ({"a": [[1]], "w": [[1, 1]], "h": [[1]]}, {"rank": 1}, "start w must be"),
        ({"a": [[1]], "w": [[1]], "h": [[-1]]}, {"rank": 1}, "start h is negative"),
    ],
)
def test_bad_input(inputs, options, message):
    with pytest.raises(InvalidInput, match=message):
        run_job("nmf", inputs, workers=2, **options)


def test_factors_that_fit_nowhere_are_refused():
    with pytest.raises(LimitExceeded, match=r"rank 2,000,000 needs about [\d,.]+ GB"):
        run_job("nmf", {"a": sp.eye_array(2_000_000)}, rank=2_000_000)


def test_a_start_beyond_the_coordinators_memory_is_refused(monkeypatch):
    monkeypatch.setattr("mixwell_core.batch.algorithms.nmf.machine_memory", lambda: 1000)
    with pytest.raises(LimitExceeded, match="the coordinator has"):
        run_job("nmf", {"a": np.eye(20)}, rank=5)


@pytest.mark.parametrize("workers", [1, 2])
def test_extrapolation_does_not_run_one_factor_up_and_the_other_down(workers):
    """Two tight groups at full rank: unchecked, float32 overflows within a hundred iterations."""
    a = StandardScaler().fit_transform(
        make_blobs(30, centers=[[0] * 3, [1] * 3], cluster_std=0.1, random_state=0)[0]
    )
    a = (a - a.min()).astype(np.float32)
    result = run_job("nmf", {"a": a}, workers=workers, rank=3, starts=1)
    assert error_of(a, as_array(result["w"]), as_array(result["h"])) < 0.005
