import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import cosine_similarity

from mixwell_core.batch.algorithms.similarity import tiles
from mixwell_core.errors import InvalidInput, LimitExceeded
from tests.core.batch.matrices import as_array, matrices, random_sparse
from tests.core.batch.running import run_job


def all_scores(a, other, metric):
    """Higher is nearer; pairs that take no part have −inf."""
    left, right = (as_array(matrix).astype(float) for matrix in (a, a if other is None else other))
    if metric == "dot" or not (left.size and right.size):
        scores = left @ right.T
    elif metric == "cosine":
        scores = cosine_similarity(left, right) * (left @ right.T != 0)
    else:
        scores = -pairwise_distances(left, right, metric="minkowski", p=2)
    scores[~left.any(axis=1)] = scores[:, ~right.any(axis=1)] = -np.inf
    if other is None:
        np.fill_diagonal(scores, -np.inf)
    return scores


def check(a, other=None, *, metric="cosine", top_k=None, bound=None, **where):
    name = "max_distance" if metric == "euclidean" else "min_score"
    inputs = {"a": a} if other is None else {"a": a, "other": other}
    result = run_job("similarity", inputs, metric=metric, top_k=top_k, **{name: bound}, **where)["matrix"]
    scores, sign = all_scores(a, other, metric), -1 if metric == "euclidean" else 1
    assert result.shape == scores.shape and result.has_canonical_format
    slack = 1e-5 if result.dtype == np.float32 else 1e-9
    for i, row in enumerate(scores):
        found = slice(result.indptr[i], result.indptr[i + 1])
        columns, values = result.indices[found], sign * result.data[found]
        np.testing.assert_allclose(values, row[columns], rtol=slack, atol=slack)
        best = np.argsort(-row, kind="stable")[:top_k]
        best = best[row[best] >= (-1e300 if bound is None else sign * bound - 1e-12)]
        if metric != "euclidean":
            best, clear = best[row[best] != 0], abs(values) > slack  # rounding may leave a trace of a 0
            columns, values = columns[clear], values[clear]
        np.testing.assert_allclose(np.sort(values), np.sort(row[best]), rtol=slack, atol=slack)
        if metric == "dot":  # exact sums, so ties must go to the lower row number
            assert sorted(columns) == sorted(best)


@st.composite
def row_sets(draw):
    columns, sizes = draw(st.integers(0, 40)), st.integers(0, 12) | st.integers(13, 90)
    return draw(matrices(draw(sizes), columns)), draw(st.none() | matrices(draw(sizes), columns))


@pytest.mark.parametrize(("metric", "bound"), [("cosine", 0.3001), ("dot", 4), ("dot", -2), ("euclidean", 3)])
@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    row_sets(), st.sampled_from([1, 3, 200, None]), st.booleans(), st.integers(1, 4), st.sampled_from([7, 64])
)
def test_similarity_equals_brute_force(metric, bound, sets, top_k, bounded, workers, tile_rows):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiles, "_TILE_ROWS", tile_rows)
        patch.setattr("mixwell_core.batch.algorithms.similarity.search._ENTRIES_PER_SHARD", 100)
        check(*sets, metric=metric, top_k=top_k, bound=bound if bounded else None, workers=workers)


@pytest.mark.parametrize("kind", ["dense", "very sparse", "frequent columns"])
@pytest.mark.parametrize("top_k", [5, None])
def test_many_tiles_on_several_threads(kind, top_k):
    if kind == "dense":
        a = np.random.default_rng(0).normal(size=(2500, 9))
    else:
        a = abs(random_sparse(2500, 4000, 0.001))
        if kind == "frequent columns":
            a = sp.hstack([a, abs(random_sparse(2500, 5, 0.5))], format="csr")
    check(a, top_k=top_k, threads=3, workers=1 if top_k else 2)


def test_distances_far_from_the_origin_keep_their_digits():
    check(np.random.default_rng(0).normal(size=(300, 4)) + 1e9, metric="euclidean", top_k=3)


def test_identical_rows_are_at_distance_zero_and_reach_a_cosine_of_one():
    a = np.tile(np.random.default_rng(0).normal(size=(100, 50)), (2, 1))
    for form in (a, sp.csr_array(a)):
        for setting in ({"metric": "euclidean", "max_distance": 0}, {"min_score": 1}):
            result = run_job("similarity", {"a": form}, **setting)["matrix"]
            assert result.indices.tolist() == [*range(100, 200), *range(100)]
            assert set(result.data) == {setting.get("min_score", 0)}


def test_cosine_of_huge_and_tiny_rows():
    a = np.array([[3e200, 4e200], [4e-200, 3e-200]])
    assert run_job("similarity", {"a": a})["matrix"].data == pytest.approx([0.96, 0.96])


def test_hashed_features_with_two_billion_columns():
    a = abs(random_sparse(200, 20, 0.15))
    wide = sp.csr_array((a.data, a.indices * 100_000_000, a.indptr), (200, 2**31 - 1))
    narrow, result = (run_job("similarity", {"a": m}, top_k=4, metric="dot")["matrix"] for m in (a, wide))
    assert (narrow != result).nnz == 0 < result.nnz


def test_all_pairs_that_fit_nowhere_are_refused():
    with pytest.raises(LimitExceeded, match=r"about [\d,]{17} pairs"):
        run_job("similarity", {"a": np.ones((3_000_000, 1), np.float32)})


def test_bad_input():
    with pytest.raises(InvalidInput, match="3 columns with rows of 4"):
        run_job("similarity", {"a": np.ones((2, 3)), "other": np.ones((2, 4))})
    with pytest.raises(InvalidInput, match="use max_distance"):
        run_job("similarity", {"a": np.ones((2, 3))}, metric="euclidean", min_score=1)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_small_distances_survive_a_column_of_timestamps(form):
    random = np.random.default_rng(0)
    rows = random.random((300, 40)) * (random.random((300, 40)) < 0.1)
    rows[:, 0] = 1.7e9 + 3e7 * random.integers(0, 2, 300)
    check(form(rows), metric="euclidean", top_k=2)
    check(form(rows[:100]), form(rows[50:]), metric="euclidean", bound=0.4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_equal_rows_reach_a_cosine_of_one(dtype):
    rows = sp.csr_array(np.random.default_rng(0).random((20, 60_000)) < 0.1, dtype=dtype)
    found = run_job("similarity", {"a": sp.vstack([rows, rows], "csr")}, min_score=1)["matrix"]
    assert found.indices.tolist() == [*range(20, 40), *range(20)]
