"""NMF, SVM and PageRank, embedded, beside their peers: `python -m benchmarks.iterative [CASE ...]`.

Mixwell is timed from the array to the answer. A peer with a data type of its own gets its input in that type.
"""

import os
import sys
import warnings
from functools import cache, partial

import numpy as np
import scipy.sparse as sp
from sklearn.decomposition import NMF
from sklearn.svm import LinearSVC

import mixwell
from benchmarks import iterative_inputs as inputs
from benchmarks import pagerank_peers
from benchmarks.harness import best_seconds, print_heading, print_row

newsgroups, a9a = cache(inputs.newsgroups), cache(inputs.a9a)


def compare(title, ours, peers, target, quality=""):
    """Each of `peers` is its name and its work. The ratio is to the fastest."""
    ours()
    seconds = best_seconds(ours, 7)
    times = {name: best_seconds(work, 1) for name, work in peers}
    times |= {name: min(times[name], best_seconds(work, 4)) for name, work in peers if times[name] < 1}
    listed = "; ".join(f"{name} {times[name]:.3g} s" for name in sorted(times, key=times.get))
    print_row(title, f"{seconds:.3g} s{quality}", listed, min(times.values()) / seconds, target)


def nmf(mw, rank, seed):
    """Time to 99.9% of the error reduction of 200 `cd` iterations: from one random start, or each from its default."""
    a = newsgroups()[0]
    norm, random = np.linalg.norm(a.data), np.random.default_rng(seed)
    start = [
        np.sqrt(a.mean() / rank) * np.abs(random.normal(size=shape))
        for shape in ((a.shape[0], rank), (rank, a.shape[1]))
    ]

    def cd(iterations, factors):
        model = NMF(rank, init=factors and "custom", max_iter=iterations, tol=0, random_state=0)
        w = model.fit_transform(a, **({"W": factors[0].copy(), "H": factors[1].copy()} if factors else {}))
        return [w, model.components_], model.reconstruction_err_ / norm

    def hals(iterations):
        result = mw.nmf(a, rank, init=start, max_iter=iterations)
        return result.history, result.w.get(), result.h.get()

    start = factors = None if seed is None else start
    errors = []
    for _ in range(100):
        factors, error = cd(2, factors)
        errors.append(error)
    goal, history = 1 - 0.999 * (1 - errors[-1]), hals(2000)[0]
    title = f"NMF rank {rank}, 20 Newsgroups, {'default starts' if seed is None else f'random start {seed}'}"
    peer = "scikit-learn", partial(cd, 2 * (1 + np.argmax(np.array(errors) <= goal)), start)
    if history.min() <= goal:
        return compare(title, partial(hals, 1 + np.argmax(history <= goal)), [peer], 10)
    reached = (1 - history.min()) / (1 - errors[-1])
    print(f"| {title} | another local minimum, at {reached:.2%} | | | **missed** |")


def linear_svm(mw, title, data, target):
    """Squared hinge, C = 1. Each peer gets the loosest tolerance that is within 0.1% of the best objective too."""
    from liblinear import liblinearutil

    x, y, test_x, test_y = data()
    classes = np.unique(y)
    signs = np.where(y[:, None] == (classes if len(classes) > 2 else classes[1:]), 1, -1)
    problem = liblinearutil.problem(y, sp.csr_matrix(x))
    problem.set_bias(1)

    def objective(weights, intercepts):
        slacks = np.maximum(1 - signs * (x @ weights.T + intercepts), 0)
        return ((weights.astype(float) ** 2).sum() + (intercepts**2).sum()) / 2 + (slacks**2).sum()

    def with_liblinear(solver, tol):
        return liblinearutil.train(problem, f"-s {solver} -m {os.cpu_count()} -B 1 -e {tol} -q")

    def liblinear_objective(model):
        order = np.argsort(model.get_labels())[-signs.shape[1] :]
        return objective(*map(np.array, zip(*map(model.get_decfun, order.tolist()), strict=True)))

    ours = partial(mw.svm, x, y, kernel="linear", loss="squared_hinge")
    model, enough, peers = ours(), 1.001 * ours(tol=1e-7).objective, []
    assert objective(model.weights, model.intercepts) <= enough
    for name, train, measure in (
        (
            "LinearSVC",
            lambda tol: LinearSVC(tol=tol).fit(x, y),
            lambda peer: objective(peer.coef_, peer.intercept_),
        ),
        ("LIBLINEAR dual", partial(with_liblinear, 1), liblinear_objective),
        ("LIBLINEAR primal", partial(with_liblinear, 2), liblinear_objective),
    ):
        tol = next(
            tol for tol in (1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 1e-4, 1e-5) if measure(train(tol)) <= enough
        )
        peers.append((name, partial(train, tol)))
    compare(title, ours, peers, target, f", {(model.predict(test_x) == test_y).mean():.2%} right")


def rbf_svm(mw, title, data, gamma, target):
    from sklearnex.svm import SVC

    x, y, test_x, test_y = data()
    ours, dense = (
        partial(mw.svm, x, y, gamma=gamma),
        [m.toarray() if sp.issparse(m) else m for m in (x, test_x)],
    )
    peer = SVC(gamma=gamma, cache_size=4096).fit(dense[0], y)
    accuracies = [(model.predict(dense[1]) == test_y).mean() for model in (ours(), peer)]
    peers = [(f"scikit-learn-intelex ({accuracies[1]:.2%} right)", partial(peer.fit, dense[0], y))]
    if sp.issparse(x):
        peers.append(("on sparse input", partial(peer.fit, sp.csr_matrix(x), y)))
    compare(title, ours, peers, target, f", {accuracies[0]:.2%} right")


def pagerank(mw, title, make):
    import graphblas
    import graphblas_algorithms
    import igraph
    import networkit

    graph = make()
    size, links = graph.shape[0], graph.tocoo()
    assert np.abs(mw.pagerank(graph).scores - pagerank_peers.scipy_loop(graph)).sum() < 2 * pagerank_peers.TOL
    for_graphblas = graphblas_algorithms.DiGraph(graphblas.io.from_scipy_sparse(graph))
    for_networkit = networkit.Graph(size, directed=True)
    for_networkit.addEdges((links.row.astype(np.uint64), links.col.astype(np.uint64)))
    limits = {"tol": pagerank_peers.L1_CHANGE / size, "max_iter": 1000}
    peers = [
        ("SciPy loop", partial(pagerank_peers.scipy_loop, graph)),
        ("graphblas-algorithms", partial(graphblas_algorithms.pagerank, for_graphblas, **limits)),
        ("NetworKit", partial(pagerank_peers.networkit_scores, for_networkit)),
        ("igraph", igraph.Graph(size, np.column_stack([links.row, links.col]), directed=True).pagerank),
    ]
    compare(title, partial(mw.pagerank, graph), peers, 2)


def dense_a9a():
    return [part.toarray() if sp.issparse(part) else part for part in a9a()]


CASES = {
    "nmf8": [partial(nmf, rank=8, seed=seed) for seed in (0, 1, 2, None)],
    "nmf32": [partial(nmf, rank=32, seed=seed) for seed in (0, 1, 2, None)],
    "linear": [
        lambda mw: linear_svm(mw, "Linear SVM, a9a", a9a, 2),
        lambda mw: linear_svm(mw, "Linear SVM, 20 Newsgroups", newsgroups, 4),
    ],
    "rbf": [
        lambda mw: rbf_svm(mw, "RBF SVM, a9a", a9a, 1 / 123, 8),
        lambda mw: rbf_svm(mw, "RBF SVM, a9a as a dense array", dense_a9a, 1 / 123, 2),
        lambda mw: rbf_svm(
            mw, "RBF SVM, dense 30,000 × 54", partial(inputs.dense_classes, 30_000), 1 / 54, 2
        ),
    ],
    "pagerank": [
        lambda mw: pagerank(mw, "PageRank, R-MAT scale 20", partial(inputs.rmat_links, 20)),
        lambda mw: pagerank(mw, "PageRank, web-like, 10M links", inputs.web),
    ],
}


def main(chosen):
    warnings.filterwarnings(
        "ignore", "nmf stopped|Maximum number of iterations"
    )  # both are told when to stop
    print_heading(
        "scikit-learn",
        "scikit-learn-intelex",
        "liblinear-multicore",
        "scipy",
        "graphblas-algorithms",
        "networkit",
        "igraph",
    )
    with mixwell.connect() as mw:
        for name in chosen or CASES:
            for case in CASES[name]:
                case(mw)


if __name__ == "__main__":
    main(sys.argv[1:])
