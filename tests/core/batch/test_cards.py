"""What only a card can get wrong: its memory, its tiles and its wide kernels."""

import gc

import numpy as np
import pytest
import scipy.sparse as sp

from mixwell_core.batch.executor import ThreadExecutor
from mixwell_core.batch.registry import find_job
from mixwell_core.batch.run import Run
from mixwell_core.errors import LimitExceeded
from tests.core.batch.matrices import as_array, random_sparse
from tests.core.batch.running import place, run_job
from tests.devices import card, card_memory

pytestmark = pytest.mark.skipif(not card(), reason="needs CuPy and an NVIDIA GPU")
SMALL_CARD = 4 << 20


def uniform(*shape, dtype=np.float64):
    return np.random.default_rng(shape).random(shape).astype(dtype)


def on_both(job, matrices, arrays=None, *, memory=None, **settings):
    expected = run_job(job, matrices, arrays, device="cpu", **settings)
    with card_memory(memory or card().memory):
        return run_job(job, matrices, arrays, device="cuda", **settings), expected


@pytest.fixture
def uploads(monkeypatch):
    """The bytes of each tile that has gone to the card."""
    from mixwell_core.batch.cuda import tiles

    sizes, put = [], tiles.to_card

    def counted(array):
        sizes.append(array.nbytes)
        return put(array)

    monkeypatch.setattr(tiles, "to_card", counted)
    return sizes


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (lambda: uniform(2000, 400), lambda: uniform(400, 1500)),
        (lambda: random_sparse(30_000, 500, 0.03), lambda: uniform(500, 20)),
        (lambda: random_sparse(100, 3000, 0.03), lambda: uniform(3000, 200)),
        (lambda: uniform(60, 10_000), lambda: random_sparse(10_000, 1000, 0.04)),
        (lambda: random_sparse(900, 2000, 0.005), lambda: random_sparse(2000, 9000, 0.025)),
    ],
    ids=["dense", "tall sparse", "wide dense", "dense by sparse", "sparse"],
)
def test_operands_and_products_beyond_the_cards_memory(a, b):
    a, b = a(), b()
    with card_memory(SMALL_CARD):
        product = run_job("multiply", {"a": a, "b": b}, device="cuda")["matrix"]
    np.testing.assert_allclose(as_array(product), as_array(a @ b), atol=1e-11)


@pytest.mark.parametrize("columns", [5000, 30_000, 3_000_000])
def test_rows_of_a_sparse_product_from_empty_to_full(columns):
    rows = [random_sparse(4, 600, density, seed) for seed, density in enumerate([0, 0.003, 0.05, 0.3, 1])]
    a, b = sp.vstack(rows, "csr"), random_sparse(600, columns, 100 / columns)
    b.data[::2] *= -1  # small whole numbers, so that some sums cancel
    a.data[:], b.data[:] = 1, np.sign(b.data)
    product, expected = run_job("multiply", {"a": a, "b": b}, device="cuda")["matrix"], a @ b
    assert product.nnz == expected.nnz and (product != expected).nnz == 0


def test_float32_keeps_all_its_digits():
    a, b = uniform(300, 500, dtype=np.float32) - 0.5, uniform(500, 200, dtype=np.float32) - 0.5
    product, exact = run_job("multiply", {"a": a, "b": b}, device="cuda")["matrix"], a.astype(float) @ b
    assert np.linalg.norm(product - exact) < 2e-6 * np.linalg.norm(exact)  # TF32 would give 3e-4


@pytest.mark.parametrize("memory", [None, SMALL_CARD])
@pytest.mark.parametrize("top_k", [1, 40])
@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_similarity_over_several_tiles(kind, top_k, memory):
    count = 2500 if memory else 25_000
    rows = (
        uniform(count, 300) - 0.5 if kind == "dense" else random_sparse(count, 2000, 0.1 if memory else 0.01)
    )
    if kind == "sparse":
        rows.data = uniform(rows.nnz)  # no ties
    found, expected = on_both("similarity", {"a": rows}, memory=memory, top_k=top_k)
    assert abs(found["matrix"] - expected["matrix"]).max() < 1e-12


@pytest.mark.parametrize("a", [lambda: uniform(2500, 300), lambda: abs(random_sparse(2500, 600, 0.3))])
def test_nmf_of_a_matrix_beyond_the_cards_memory(a):
    found, expected = on_both("nmf", {"a": a()}, memory=SMALL_CARD, rank=5, max_iter=6, starts=1)
    np.testing.assert_allclose(found["w"], expected["w"], atol=1e-8)


@pytest.mark.parametrize("rank", [31, 33, 70])
def test_nmf_with_more_components_than_lanes(rank):
    found, expected = on_both("nmf", {"a": uniform(200, 150)}, rank=rank, max_iter=6, starts=1, init="random")
    np.testing.assert_allclose(found["w"], expected["w"], atol=1e-8)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_svm_on_examples_beyond_the_cards_memory(form):
    y = np.arange(40_000) % 2
    x = uniform(40_000, 120) + y[:, None]
    labels = {"y": y, "class_weights": np.ones(2)}
    found, expected = on_both("svm", {"x": form(x)}, labels, memory=8 * SMALL_CARD, tol=1e-5)
    assert found["converged"] and found["objective"] == pytest.approx(expected["objective"], rel=2e-5)


@pytest.mark.parametrize("weighted", [True, False])
def test_pagerank_of_a_graph_beyond_the_cards_memory(weighted):
    graph = abs(random_sparse(8000, 8000, 0.007)).tolil()
    graph[:, 3] = 1  # a hub, whose in-links span several chunks
    found, expected = on_both("pagerank", {"graph": graph.tocsr()}, memory=SMALL_CARD, weighted=weighted)
    assert np.abs(found["scores"] - expected["scores"]).sum() < 2e-9
    np.testing.assert_array_equal(found["in_links"], expected["in_links"])


@pytest.mark.parametrize("memory", [6 * SMALL_CARD, 100 * SMALL_CARD], ids=["in tiles", "whole"])
def test_a_shard_goes_to_the_card_once_for_all_iterations_and_jobs(uploads, memory):
    run, kind = Run(ThreadExecutor()), find_job("nmf")
    a = place(run, uniform(3000, 400))
    with card_memory(memory):
        for _ in range(2):
            kind.driver(run, kind.options.of(rank=3, max_iter=5, tol=0, device="cuda"), a=a)
    assert sum(uploads) == a.nbytes


def test_the_card_lets_go_of_what_the_worker_drops():
    gc.collect()
    before, executor, kind = card().used, ThreadExecutor(), find_job("multiply")
    run = Run(executor)
    a = place(run, random_sparse(500, 500, 0.1))
    kind.driver(run, kind.options.of(device="cuda"), a=a, b=a)
    assert card().used > before + a.nbytes
    executor.close()
    assert card().used <= before


def test_factors_that_do_not_fit_the_card_are_refused():
    with card_memory(1 << 20), pytest.raises(LimitExceeded, match="more memory than the GPU has"):
        run_job("nmf", {"a": uniform(20_000, 30)}, rank=20, device="cuda")
