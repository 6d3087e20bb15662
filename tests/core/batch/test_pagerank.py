"""PageRank against a direct solution of its linear system."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from mixwell_core.batch.executor import ThreadExecutor
from mixwell_core.batch.registry import find_job
from mixwell_core.batch.run import Run
from mixwell_core.errors import InvalidInput, LimitExceeded
from tests.core.batch.matrices import as_array, matrices
from tests.core.batch.resuming import interrupted_and_whole
from tests.core.batch.running import place, run_job


def google_matrix(links, damping=0.85, teleport=None):
    size = len(links)
    teleport = np.full(size, 1 / size) if teleport is None else teleport / teleport.sum()
    out = links.sum(axis=1, keepdims=True)
    return (
        damping * np.where(out > 0, links / np.where(out > 0, out, 1), teleport) + (1 - damping) * teleport
    ).T


def solved(links, damping=0.85, teleport=None):
    size = len(links)
    return np.linalg.solve(np.eye(size) - google_matrix(links, damping, teleport) + 1, np.ones(size))


def rings(size, length=50):
    """Closed rings that other nodes feed: the slowest case for the power method."""
    nodes = np.arange(size)
    targets = np.where(nodes < size // 2, nodes // length * length + (nodes + 1) % length, nodes**2 % size)
    return sp.csr_array((np.ones(size), (nodes, targets)), (size, size))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    graph=st.integers(1, 40).flatmap(lambda size: matrices(size, size)),
    workers=st.integers(1, 4),
    solver=st.sampled_from(["anderson", "power"]),
    damping=st.sampled_from([0.85, 0, 0.5, 0.99]),
    flags=st.fixed_dictionaries(dict.fromkeys(["directed", "self_links", "weighted"], st.booleans())),
    personal=st.booleans(),
    tol=st.sampled_from([1e-10, 1e-3]),
)
def test_tol_bounds_the_error(graph, workers, solver, damping, flags, personal, tol):
    graph = abs(graph)
    links = as_array(graph).astype(float)
    links = links if flags["directed"] else links + links.T
    links = links if flags["weighted"] else (links > 0) * 1.0
    links = links if flags["self_links"] else links - np.diag(links.diagonal())
    teleport = (np.arange(len(links)) % 3 == 0) * np.arange(1.0, len(links) + 1) if personal else None
    options = {"solver": solver, "damping": damping, "tol": tol, **flags}
    result = run_job("pagerank", {"graph": graph}, {"personalization": teleport}, workers=workers, **options)
    assert result["converged"]
    assert np.abs(result["scores"] - solved(links, damping, teleport)).sum() <= tol
    assert result["scores"].sum() == pytest.approx(1, abs=1e-14) and result["scores"].min() >= 0
    np.testing.assert_array_equal(result["in_links"], (links > 0).sum(axis=0))


def test_a_fixed_count_is_so_many_power_steps():
    graph, expected = rings(200), np.full(200, 1 / 200)
    for _ in range(7):
        expected = google_matrix(graph.toarray()) @ expected
    result = run_job("pagerank", {"graph": graph}, workers=2, iterations=7)
    np.testing.assert_allclose(result["scores"], expected, rtol=1e-12)
    assert (result["iterations"], result["converged"], result["solver"]) == (7, False, "power")


def test_the_default_needs_fewer_sweeps_and_a_warm_start_fewer_still():
    graph = rings(1000)
    power, fast = (run_job("pagerank", {"graph": graph}, solver=solver) for solver in ("power", None))
    assert fast["iterations"] < power["iterations"] / 5
    warm = run_job("pagerank", {"graph": graph}, {"start": 7 * fast["scores"]}, tol=1e-7)
    assert warm["iterations"] == 1 and warm["converged"]


def test_threads_and_scattered_shards_agree_with_one_thread():
    graph = sp.random_array((20_000, 20_000), density=1e-3, format="csr", rng=0)
    expected = run_job("pagerank", {"graph": graph}, threads=1, solver="power", tol=1e-12)["scores"]
    run, kind = Run(ThreadExecutor(3, threads=3)), find_job("pagerank")
    a, b, _ = run.workers
    scattered = run.reshard(place(run, graph), [0, 9000, 9000, 11_000, 19_000, 20_000], [a, b, b, a, b])
    options = kind.options.of()
    scores = kind.driver(run, options, graph=scattered, start=np.arange(20_000.0))["scores"]
    assert np.abs(scores - expected).sum() < 1e-9


def test_stored_zeros_are_no_links():
    graph = sp.csr_array(([0.0, 2.0, 0.0, 1.0], [1, 2, 0, 0], [0, 2, 3, 4]), (3, 3))
    for weighted in True, False:
        result = run_job("pagerank", {"graph": graph}, weighted=weighted)
        np.testing.assert_allclose(result["scores"], solved(graph.toarray()), atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"solver": "power"}, {"iterations": 20}])
def test_resumes_from_a_checkpoint(options):
    resumed, whole = interrupted_and_whole("pagerank", {"graph": rings(1000)}, **options)
    assert np.abs(resumed["scores"] - whole["scores"]).sum() < 2e-9


@pytest.mark.parametrize(
    ("graph", "arrays", "options", "message"),
    [
        ([[0, 1], [-1, 0]], {}, {}, "row 1 have a negative weight"),
        ([[0, 2], [-1, 0]], {}, {"directed": False}, "row 1 have a negative weight"),
        ([[1e308, 1.7e308], [1, 0]], {}, {}, "row 0 .* too extreme"),
        ([[0, 1]], {}, {}, "square"),
        ([[1]], {}, {"damping": 1}, "damping=1"),
        ([[1]], {}, {"damping": -0.1}, "damping=-0.1"),
        ([[1]], {}, {"iterations": 3, "solver": "anderson"}, "power"),
        ([[1]], {"personalization": np.zeros(1)}, {}, "not all zero"),
        ([[1]], {"personalization": np.full(1, np.nan)}, {}, "finite"),
        ([[1]], {"start": np.ones(2)}, {}, "one value for each"),
    ],
)
def test_bad_input(graph, arrays, options, message):
    with pytest.raises(InvalidInput, match=message):
        run_job("pagerank", {"graph": np.array(graph, float)}, arrays, workers=2, **options)


def test_a_graph_whose_vectors_fit_nowhere_is_refused(monkeypatch):
    monkeypatch.setattr("mixwell_core.batch.run.Run.room", 1000)
    with pytest.raises(LimitExceeded, match="a graph of 50 nodes needs about"):
        run_job("pagerank", {"graph": np.eye(50)})
