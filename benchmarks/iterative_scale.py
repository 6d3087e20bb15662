"""Iterative jobs on two worker processes and on large inputs: `python -m benchmarks.iterative_scale [CASE ...]`."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import scipy.sparse as sp

import mixwell
from benchmarks import iterative_inputs as inputs
from benchmarks import pagerank_peers
from benchmarks.clusters import cluster_of
from benchmarks.harness import best_seconds, print_heading, print_row
from tests.processes import MIXWELL

WIKIPEDIA = 5_700_000, 26.7  # nodes, and links a node before repeats are dropped


def two_workers():
    """With a proxy, a coordinator and ZooKeeper, all on the cores that the embedded mode has to itself."""
    return cluster_of(2, "--threads", max(os.cpu_count() // 2, 1))


@contextlib.contextmanager
def peak_memory(ids):
    """A list that holds, afterwards, the most GB that each process had resident, and last their greatest sum."""
    processes, done, peaks = [psutil.Process(id) for id in ids], threading.Event(), [0.0] * (len(ids) + 1)

    def watch():
        while not done.wait(0.02):
            sizes = [process.memory_info().rss / 1e9 for process in processes]
            peaks[:] = np.maximum(peaks, [*sizes, sum(sizes)])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def against_embedded(title, matrix, job):
    times = []
    with two_workers() as cluster, mixwell.connect() as embedded:
        for mw in cluster.connect(), embedded:
            handle = mw.put(matrix)
            times.append(best_seconds(partial(job, mw, handle), 2))
    print_row(
        title,
        f"2 workers {times[0]:.2f} s",
        f"embedded {times[1]:.2f} s",
        times[0] / times[1],
        1.5,
        at_most=True,
    )


def nmf():
    a = inputs.newsgroups()[0]
    against_embedded("NMF rank 64, 20 Newsgroups", a, lambda mw, a: mw.nmf(a, 64))
    dense = (
        np.random.default_rng(0).random((40_000, 24)) ** 3 @ np.random.default_rng(1).random((24, 1000)) ** 3
    )
    against_embedded("NMF rank 16, dense 40,000 × 1,000", dense, lambda mw, a: mw.nmf(a, 16, tol=1e-5))


def svm():
    x, y, *_ = inputs.dense_classes(40_000)
    against_embedded("RBF SVM, dense 40,000 × 54", x, lambda mw, x: mw.svm(x, y))
    x, y, *_ = inputs.dense_classes(1_000_000)
    against_embedded("Linear SVM, dense 1,000,000 × 54", x, lambda mw, x: mw.svm(x, y, kernel="linear"))


def pagerank():
    against_embedded(
        "PageRank, web-like, 40M links", inputs.web(2_000_000, 22), lambda mw, graph: mw.pagerank(graph)
    )


def large_svm():
    x, y, test_x, test_y = inputs.dense_classes(192_000)
    with mixwell.connect() as mw, peak_memory([os.getpid()]) as peaks:
        started = time.perf_counter()
        model = mw.svm(x, y)
        seconds = time.perf_counter() - started
        accuracy = (model.predict(test_x) == test_y).mean()
    assert model.converged
    ours = (
        f"{peaks[-1]:.2f} GB, {seconds:.1f} s, {len(model.support):,} support vectors, {accuracy:.1%} right"
    )
    print_row(
        "RBF SVM, dense 192,000 × 54: this process's memory", ours, "2 GB", peaks[-1] / 2, 1, at_most=True
    )


def wikipedia():
    blocks = list(inputs.web_blocks(*WIKIPEDIA, np.float32))
    with two_workers() as cluster:
        mw = cluster.connect()
        mw.pagerank(sp.eye_array(9, dtype=np.float32))  # loads the kernels
        with peak_memory(
            [daemon.popen.pid for daemon in (*cluster.workers, *cluster.coordinators, *cluster.proxies)]
        ) as peaks:
            started = time.perf_counter()
            handle = mw.put(iter(blocks))
            put = time.perf_counter()
            result = mw.pagerank(handle)
            seconds, put = time.perf_counter() - put, put - started
    graph, started = sp.vstack(blocks, format="csr", dtype=np.float64), time.perf_counter()
    expected, peer = pagerank_peers.scipy_loop(graph), time.perf_counter() - started
    assert result.converged and np.abs(result.scores - expected).sum() < 2 * pagerank_peers.TOL
    title = f"PageRank, {graph.shape[0] / 1e6:.1f}M nodes, {graph.nnz / 1e6:.0f}M links, 2 workers"
    print_row(
        title, f"{seconds:.1f} s, after {put:.1f} s to put it", f"SciPy loop {peer:.1f} s", peer / seconds, 2
    )
    ours = f"{peaks[-1]:.2f} GB; the workers {peaks[0]:.2f} and {peaks[1]:.2f} GB"
    print_row("The same: memory of all four processes", ours, "3 GB", peaks[-1] / 3, 1, at_most=True)


def edge_file():
    links = inputs.rmat_links(20).tocoo()
    order = np.random.default_rng(0).permutation(links.nnz)
    with tempfile.TemporaryDirectory() as folder:
        for title, rows in ("sorted", slice(None)), ("shuffled", order):
            table, path = pa.table([links.row[rows], links.col[rows]], ["from", "to"]), f"{folder}/links.txt"
            pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(include_header=False, delimiter="\t"))

            def seconds(*command, repeats=3):
                return best_seconds(
                    partial(subprocess.run, command, cwd=folder, check=True, capture_output=True), repeats
                )

            ours, title = (
                seconds(*MIXWELL, "pagerank", path),
                f"`mixwell pagerank`, {links.nnz / 1e6:.0f}M {title} lines",
            )
            for name, peer, target in ("pyarrow + SciPy", "scipy", 1), ("NetworKit", "networkit", 3):
                theirs = seconds(
                    sys.executable, pagerank_peers.__file__, peer, path, repeats=3 if target == 1 else 1
                )
                print_row(title, f"{ours:.2f} s", f"{name} {theirs:.2f} s", theirs / ours, target)


def main(chosen):
    cases = {case.__name__: case for case in (large_svm, nmf, svm, pagerank, wikipedia, edge_file)}
    print_heading("grpcio", "scipy", "pyarrow", "networkit")
    for name in chosen or cases:
        cases[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
