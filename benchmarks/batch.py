"""Multiply and top-10 similarity beside the fastest libraries, and on a cluster beside the embedded mode.

python -m benchmarks.batch [peers] [cluster] [CASE...]
"""

import os
import sys
from functools import partial

import numpy as np
import scipy.sparse as sp

import mixwell
from benchmarks import matrix_inputs as inputs
from benchmarks.batch_peers import SPARSE_PEERS, TOP_PEERS, K, top_with_faiss, with_graphblas, with_mkl
from benchmarks.clusters import cluster_of
from benchmarks.harness import best_seconds, print_heading, print_row


def squared(matrix):
    return matrix, matrix


def dense(rows, columns, seed=0, dtype=np.float64):
    return np.random.default_rng(seed).standard_normal((rows, columns), dtype)


# name: (title, operands, peers, target)
AGAINST_PEERS = {
    "sparse13": (
        "Sparse × sparse, 2^13, density 2^-7",
        lambda: inputs.uniform_pair(13, -7),
        SPARSE_PEERS,
        2.5,
    ),
    "sparse17": (
        "Sparse × sparse, 2^17, density 2^-13",
        lambda: inputs.uniform_pair(17, -13),
        SPARSE_PEERS,
        2,
    ),
    "rmat16": ("R-MAT scale 16, squared", lambda: squared(inputs.rmat(16, edge_factor=8)), SPARSE_PEERS, 2.5),
    "rmat20": (
        "R-MAT scale 20 × dense, 32 columns",
        lambda: (inputs.rmat(20), dense(2**20, 32)),
        {"sparse_dot_mkl": with_mkl, "python-graphblas": with_graphblas},
        1.5,
    ),
    "dense": (
        "Dense 4,096",
        lambda: (dense(4096, 4096), dense(4096, 4096, seed=1)),
        {"NumPy": lambda a, b: partial(np.matmul, a, b)},
        0.9,
    ),
    "news": ("Cosine top 10, 20 Newsgroups tf-idf", lambda: (inputs.newsgroups_tfidf(),), TOP_PEERS, 5),
    "names": ("Cosine top 10, 100,000 names as 3-grams", lambda: (inputs.names_tfidf(),), TOP_PEERS, 5),
    "vectors": (
        "Cosine top 10, dense 50,000 × 128",
        lambda: (dense(50_000, 128, dtype=np.float32),),
        {"faiss": top_with_faiss},
        3,
    ),
}
# The limit is for jobs that take a second or more, so these are larger.
AGAINST_EMBEDDED = {
    "sparse15": (
        "Sparse × sparse, 2^15, density 2^-7",
        lambda: [m.astype(np.float32) for m in inputs.uniform_pair(15, -7)],
    ),
    "rmat20x": ("R-MAT scale 20 × dense, 256 columns", lambda: (inputs.rmat(20), dense(2**20, 256))),
    "moved": (
        "The same, with a dense operand that must first cross the network",
        lambda: (inputs.rmat(20), lambda mw: mw.generate(2**20, 256)),  # a large result has no second copy
    ),
    "dense5k": ("Dense 5,120", lambda: (dense(5120, 5120), dense(5120, 5120, seed=1))),
    "names": AGAINST_PEERS["names"][:2],
    "vectors": AGAINST_PEERS["vectors"][:2],
}


def run(mw, operands):
    return mw.multiply(*operands) if len(operands) == 2 else mw.similarity(*operands, top_k=K)


def verify(result, operands):
    """Against SciPy, on a sample of rows."""
    rows = np.random.default_rng(0).choice(operands[0].shape[0], 50, replace=False)
    found = result[rows].toarray() if sp.issparse(result) else result[rows]
    a, b = operands[0], operands[1] if len(operands) == 2 else operands[0].T
    expected = a[rows] @ b
    expected = expected.toarray() if sp.issparse(expected) else expected
    if len(operands) == 1:
        norms = np.sqrt((a * a).sum(axis=1)).clip(1e-30)
        expected /= np.outer(norms[rows], norms)
        expected[np.arange(len(rows)), rows] = 0
        found, expected = np.sort(found)[:, -K:], np.sort(expected)[:, -K:]
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def against_peers(chosen):
    print_heading("sparse_dot_mkl", "sparse_dot_topn", "python-graphblas", "similaripy", "faiss-cpu", "numpy")
    with mixwell.connect() as mw:
        for title, make, peers, target in (AGAINST_PEERS[name] for name in AGAINST_PEERS if chosen(name)):
            operands = make()
            verify(run(mw, operands).get(), operands)
            ours = best_seconds(
                lambda operands=operands: run(mw, operands).get(), 5 if len(operands) == 2 else 3
            )
            repeats = 3 if len(operands) == 2 else 1
            theirs, peer = min(
                (best_seconds(start(*operands), repeats), name) for name, start in peers.items()
            )
            print_row(title, f"{ours:.3f} s", f"{peer} {theirs:.3f} s", theirs / ours, target)


def seconds_in_place(mw, operands):
    handles = [operand(mw) if callable(operand) else mw.put(operand) for operand in operands]
    times = [best_seconds(lambda: run(mw, handles).delete(), 1) for _ in range(4)]
    for handle in handles:
        handle.delete()
    return min(times)


def against_embedded(chosen):
    print_heading("grpcio")
    threads = max(os.cpu_count() // 2, 1)
    with cluster_of(2, "--threads", threads) as cluster, mixwell.connect() as embedded:
        for title, make in (AGAINST_EMBEDDED[name] for name in AGAINST_EMBEDDED if chosen(name)):
            operands = make()
            alone, shared = (seconds_in_place(mw, operands) for mw in (embedded, cluster.connect()))
            print_row(
                title,
                f"2 workers {shared:.2f} s",
                f"embedded {alone:.2f} s",
                shared / alone,
                1.5,
                at_most=True,
            )


def main(words):
    parts = {"peers": against_peers, "cluster": against_embedded}
    cases = set(words) - set(parts)
    for name in [word for word in words if word in parts] or parts:
        parts[name](lambda case: not cases or case in cases)


if __name__ == "__main__":
    main(sys.argv[1:])
