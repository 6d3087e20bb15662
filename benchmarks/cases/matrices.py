"""Matrices, products and similarity, from arrays to an array."""

import operator
from functools import partial

import numpy as np

from benchmarks import batch_peers
from benchmarks.batch_peers import SPARSE_PEERS, TOP_PEERS, K
from benchmarks.cases.jobs import SIDE, command, job, normal, peer_call, posts, saved, scattered, width

PEERS = ["scipy", "sparse_dot_mkl", "sparse_dot_topn", "python-graphblas", "similaripy", "faiss-cpu"]


def plain(a, b):
    return partial(operator.matmul, a, b)


def product(feature, sizes, make, peers, **more):
    return job(feature, sizes, make, lambda mw, a, b: mw.multiply(a, b).get(), peers, **more)


def top_ten(feature, sizes, make, peers, **more):
    once = {name: lambda a, peer=peer: peer_call(peer(a), a.shape[0]) for name, peer in peers.items()}
    return job(
        feature, sizes, make, lambda mw, a: mw.similarity(a, top_k=K).get(), once, linear=False, **more
    )


def sparse_pair(rows):
    inner = width(rows, 20_000)
    return scattered(rows, inner, 10), scattered(inner, inner, 10, seed=1)


def dense_pair(rows):
    side = width(rows, 400)
    return normal(rows, side), normal(side, side, seed=1)


def sparse_and_dense(rows):
    inner = width(rows, 50_000)
    return scattered(rows, inner, 40).astype(np.float32), normal(inner, width(rows, 48), np.float32)


def dense_and_sparse(rows):
    side = width(rows, 1_500)
    return normal(rows, side), scattered(side, side, 20)


def transposed(a):
    return lambda: a.T.tocsr()


CASES = [
    job(
        "`put` and `get`, dense float64",
        (SIDE, 5_000, 50_000),
        lambda rows: [normal(rows, width(rows, 250))],
        lambda mw, a: mw.put(a).get(),
        {"two NumPy copies": lambda a: lambda: a.copy().copy()},
        cause="`put` also checks that every entry is finite",
    ),
    job(
        "Transpose, sparse",
        (SIDE, 20_000, 200_000),
        lambda rows: [scattered(rows, width(rows, 50_000), 25)],
        lambda mw, a: mw.put(a).T.get(),
        {"SciPy": transposed},
        cause="`put` copies and checks the matrix first",
    ),
    product("Multiply, sparse × sparse", (SIDE, 8_000, 80_000), sparse_pair, {"SciPy": plain} | SPARSE_PEERS),
    product(
        "Multiply, dense float64",
        (SIDE, 2_500, 25_000),
        dense_pair,
        {"NumPy": plain},
        cause="the same BLAS, after a check that every entry is finite",
    ),
    product(
        "Multiply, sparse × dense, float32",
        (SIDE, 20_000, 200_000),
        sparse_and_dense,
        {"SciPy": plain, "sparse_dot_mkl": batch_peers.with_mkl},
        cause="a check of every index and entry, which the peer trusts",
    ),
    product(
        "Multiply, dense × sparse",
        (SIDE, 600, 6_000),
        dense_and_sparse,
        {"SciPy": plain, "sparse_dot_mkl": batch_peers.with_mkl},
        cause="a check of every index and entry, which the peer trusts",
    ),
    top_ten("Cosine top 10, sparse", (SIDE, 1_500, 15_000), lambda rows: posts(rows)[:1], TOP_PEERS),
    top_ten(
        "Cosine top 10, dense float64",
        (SIDE, 1_500, 15_000),
        lambda rows: [normal(rows, SIDE)],
        {"faiss in float32": batch_peers.top_with_faiss},
        cause="faiss rounds to float32, which halves its work; Mixwell keeps the input's precision",
    ),
    command(
        "`mixwell multiply`, sparse .npz",
        (SIDE, 20_000, 200_000),
        lambda rows: saved(scattered(rows, rows, 8)),
        "multiply {0} {0} -o {0}.out.npz",
        "SciPy",
        "import scipy.sparse as sp\n"
        "a = sp.load_npz(path)\n"
        "sp.save_npz(path + '.out.npz', a @ a, compressed=False)",
    ),
    command(
        "`mixwell similarity`, sparse .npz",
        (SIDE, 1_500, 15_000),
        lambda rows: saved(posts(rows)[0]),
        "similarity {0} -o {0}.out.npz",
        "sparse_dot_topn",
        "import scipy.sparse as sp\n"
        "from benchmarks.batch_peers import top_with_topn\n"
        "sp.save_npz(path + '.out.npz', top_with_topn(sp.load_npz(path))(), compressed=False)",
        linear=False,
    ),
]
