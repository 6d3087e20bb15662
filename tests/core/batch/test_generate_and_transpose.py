import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mixwell_core.errors import LimitExceeded
from tests.core.batch.matrices import as_array, matrices, random_sparse
from tests.core.batch.running import run_job


def generate(**settings):
    return run_job("generate", {}, **settings)["matrix"]


@pytest.mark.parametrize("density", [None, 0, 0.01, 1])
def test_a_seed_gives_one_matrix_on_any_number_of_workers(density):
    first, *others = (generate(rows=301, cols=200, density=density, seed=5, workers=n) for n in (1, 2, 3, 4))
    assert sp.issparse(first) == (density is not None)
    for other in others:
        np.testing.assert_array_equal(as_array(other), as_array(first))
    assert np.count_nonzero(as_array(first)) == pytest.approx(
        301 * 200 * (1 if density is None else density), 0.1
    )


def test_entries_are_uniform_in_place_and_value_and_seeds_differ():
    a, b = (generate(rows=2000, cols=1000, density=0.05, seed=seed, dtype="float32") for seed in (0, 1))
    assert a.has_canonical_format and a.dtype == np.float32
    assert stats.kstest(a.data, "uniform").pvalue > 0.001
    assert stats.chisquare(np.bincount(a.indices)).pvalue > 0.001
    assert np.diff(a.indptr).var() == pytest.approx(1000 * 0.05 * 0.95, 0.15)
    assert (a * b).nnz == pytest.approx(a.nnz * 0.05, 0.1)


def test_a_matrix_that_fits_nowhere_is_refused():
    with pytest.raises(LimitExceeded, match="needs about 8,000,000"):
        generate(rows=10**8, cols=10**7)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.tuples(st.integers(0, 60), st.integers(0, 60)).flatmap(lambda s: matrices(*s)), st.integers(1, 4))
def test_transpose(a, workers):
    result = run_job("transpose", {"a": a}, workers=workers)["matrix"]
    assert (sp.issparse(result), result.dtype) == (sp.issparse(a), a.dtype)
    np.testing.assert_array_equal(as_array(result), as_array(a).T)


def test_transpose_on_several_threads():
    a = random_sparse(3000, 2000, 0.1)
    result = run_job("transpose", {"a": a}, threads=3)["matrix"]
    assert result.has_canonical_format and (result != a.T).nnz == 0
