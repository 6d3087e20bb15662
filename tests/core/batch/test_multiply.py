import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from mixwell_core.batch import blocks
from mixwell_core.batch.algorithms.multiply import multiply
from mixwell_core.batch.executor import ThreadExecutor
from mixwell_core.batch.kernels import gustavson
from mixwell_core.batch.options import MultiplyOptions
from mixwell_core.batch.run import Run
from mixwell_core.errors import InvalidInput, LimitExceeded
from tests.core.batch.matrices import as_array, matrices, random_sparse
from tests.core.batch.running import place, run_job


def assert_product(result, a, b):
    expected = a @ b
    assert sp.issparse(result) == sp.issparse(expected)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    if sp.issparse(result):
        result.check_format()
        assert result.nnz == expected.nnz
    np.testing.assert_allclose(as_array(result), as_array(expected), rtol=1e-12)


@st.composite
def products(draw):
    sides = [draw(st.integers(0, 12) | st.integers(13, 150)) for _ in range(3)]
    a, b = draw(matrices(*sides[:2])), draw(matrices(*sides[1:]))
    schema = tuple(draw(st.integers(1, max(min(side, 7), 1))) for side in sides)
    return a, b, schema


@pytest.mark.parametrize(
    "setting",
    [
        {},
        {"strategy": "broadcast"},
        {"strategy": "outer", "fan_out": 1},
        {"strategy": "block"},
        {"placement": "hash"},
        {"placement": "row", "schema": True},
        {"placement": "hash", "schema": True},
    ],
    ids=str,
)
@settings(max_examples=120, deadline=None, derandomize=True)
@given(products(), st.integers(1, 4))
def test_every_way_to_multiply_equals_scipy(setting, product, workers):
    a, b, schema = product
    if "schema" in setting:
        setting = setting | {"schema": schema}
    assert_product(run_job("multiply", {"a": a, "b": b}, workers=workers, **setting)["matrix"], a, b)


@pytest.mark.parametrize("density", [0.0005, 0.003, 0.02])
@pytest.mark.parametrize("threads", [1, 3])
def test_each_kind_of_sparse_row_on_several_threads(density, threads):
    a = random_sparse(3000, 3001, density)
    b = random_sparse(3001, 5003, density, seed=1)
    assert_product(run_job("multiply", {"a": a, "b": b}, threads=threads)["matrix"], a, b)


@pytest.mark.parametrize("width", [1, 2, 7, 8, 9, 16, 17, 33, 64, 65, 100])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_times_dense_at_every_width(width, dtype):
    a = random_sparse(70, 50, 0.2).astype(dtype)
    b = random_sparse(50, width, 1).toarray().astype(dtype)
    for workers in 1, 3:
        assert_product(run_job("multiply", {"a": a, "b": b}, workers=workers)["matrix"], a, b)


def test_two_billion_columns_need_no_accumulator_that_wide():
    a = random_sparse(30, 20, 0.3)
    narrow = random_sparse(20, 10, 0.5)
    wide = sp.csr_array((narrow.data, narrow.indices * 200_000_000, narrow.indptr), (20, 2**31 - 1))
    result = run_job("multiply", {"a": a, "b": wide}, workers=2)["matrix"]
    back = sp.csr_array((result.data, result.indices // 200_000_000, result.indptr), (30, 10))
    assert result.shape == (30, 2**31 - 1)
    assert_product(back, a, narrow)


@pytest.mark.parametrize("strategy", [None, "outer", "block"])
@pytest.mark.parametrize("workers", [1, 3])
def test_more_non_zeros_than_one_block_can_index(monkeypatch, strategy, workers):
    a = random_sparse(300, 300, 0.02)
    run = Run(ThreadExecutor(workers))
    sharded = place(run, a)
    monkeypatch.setattr(blocks, "MAX_ENTRIES", 2000)
    result = multiply(run, MultiplyOptions.of(strategy=strategy), a=sharded, b=sharded)["matrix"]
    assert result.nnz > 4 * 2000 >= 4 * max(shard.entries for shard in result.shards)
    assert_product(sp.vstack([run.fetch(shard).to_scipy() for shard in result.shards]), a, a)


@pytest.mark.parametrize("strategy", [None, "outer"])
@pytest.mark.parametrize("workers", [2, 3, 4, 8])
@pytest.mark.parametrize("gram", ["rows", "columns"])
def test_one_full_column_leaves_the_work_level(strategy, workers, gram):
    a = random_sparse(1500, 1500, 0.002).tolil()
    a[:, 700] = 1
    a = sp.csr_array(a)
    left, right = (a, a.T) if gram == "rows" else (a.T, a)
    run = Run(ThreadExecutor(workers))
    result = run_job("multiply", {"a": left, "b": right}, run=run, strategy=strategy)
    assert_product(result["matrix"], left, right)
    work = list(run.work.values())
    assert sum(work) == result["plan"]["products"]
    assert max(work) <= 1.3 * np.mean(work)


def test_empty_blocks_cost_nothing():
    diagonal = sp.block_diag([random_sparse(50, 50, 0.3, seed) for seed in range(4)], format="csr")
    dense = np.ones((200, 8))
    run = Run(ThreadExecutor(4))
    run_job("multiply", {"a": diagonal, "b": dense}, run=run, schema=(4, 4, 1), placement="row")
    # Without skipping, each worker would fetch three quarters of the right operand.
    assert run.bytes_moved < dense.nbytes / 2


def test_row_placement_moves_less_than_hash_and_a_finer_schema_more():
    a = random_sparse(600, 600, 0.05)

    def moved(**setting):
        run = Run(ThreadExecutor(4))
        run_job("multiply", {"a": a, "b": a}, run=run, **setting)
        return run.bytes_moved

    assert moved(schema=(8, 6, 8), placement="row") * 2 < moved(schema=(8, 6, 8), placement="hash")
    assert moved(schema=(8, 1, 8), placement="hash") < moved(schema=(8, 6, 8), placement="hash")


@pytest.mark.parametrize(
    ("shape", "workers", "memory", "strategy"),
    [
        ((4000, 500, 8), 4, None, "broadcast"),
        ((8, 200_000, 8), 4, None, "outer"),
        ((500, 500, 500), 1, 1_000_000, "block"),
        ((2000, 2000, 2000), 16, None, "block"),
    ],
)
def test_the_planner_follows_shape_workers_and_memory(shape, workers, memory, strategy):
    operands = {"a": np.ones(shape[:2]), "b": np.ones(shape[1:])}
    result = run_job("multiply", operands, run=Run(ThreadExecutor(workers, memory=memory)), explain=True)
    assert list(result) == ["plan"] and result["plan"]["strategy"] == strategy


@pytest.mark.parametrize("strategy", [None, "outer", "broadcast"])
def test_a_product_beyond_the_memory_budget(strategy):
    a = random_sparse(1000, 1000, 0.03)
    executor = ThreadExecutor(2, memory=500_000)
    assert_product(
        run_job("multiply", {"a": a, "b": a}, run=Run(executor), strategy=strategy)["matrix"], a, a
    )
    assert all(worker.memory.used <= 500_000 for worker in executor.workers.values())


def test_a_product_that_fits_nowhere_is_refused_with_the_estimate():
    column = sp.csr_array(np.ones((3_000_000, 1)))
    with pytest.raises(LimitExceeded, match=r"about [\d,]{17} entries needs about [\d,.]+ GB"):
        run_job("multiply", {"a": column, "b": column.T})


def test_a_product_is_not_refused_on_a_rough_estimate(monkeypatch):
    # Every product falls on the same ten columns, so the result is far smaller than chance would make it.
    a, b = random_sparse(500, 200, 0.9), sp.hstack([random_sparse(200, 10, 1), sp.csr_array((200, 5000))])
    monkeypatch.setattr(Run, "room", 500_000)
    assert_product(run_job("multiply", {"a": a, "b": b})["matrix"], a, b)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"schema": (4, 1, 1)}, "finer than the matrices"),
        ({"schema": (1, 0, 1)}, "schema"),
        ({"schema": (1, 1, 1), "strategy": "outer"}, "needs the block strategy"),
        ({"strategy": "fastest"}, "'block', 'outer' or 'broadcast'"),
    ],
)
def test_bad_settings(setting, message):
    with pytest.raises(InvalidInput, match=message):
        run_job("multiply", {"a": np.ones((3, 3)), "b": np.ones((3, 3))}, **setting)


@pytest.mark.parametrize("sweep", [gustavson._sweep_by_vectors, gustavson._sweep_by_bits])
def test_the_sweep_of_either_kind_of_processor(sweep):
    sums = random_sparse(1, 256, 0.4).toarray().ravel()
    expected, indices, data = sums.copy(), np.zeros(300, np.uint32), np.zeros(300)
    end = sweep(sums, indices, data, np.uint64(3))
    np.testing.assert_array_equal(indices[3:end], np.flatnonzero(expected))
    np.testing.assert_array_equal(data[3:end], expected[expected != 0])
    assert not sums.any() and not data[end:].any()
