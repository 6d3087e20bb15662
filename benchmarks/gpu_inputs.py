"""Seeded inputs of the GPU benchmark. They are large, so the card makes them, and hands them to the host."""

import cupy
import numpy as np
import scipy.sparse as sp


def _csr(rows, columns, shape, dtype, *, weighted=True):
    """With one entry for each pair that occurs."""
    places = cupy.unique(rows.astype(np.int64) * shape[1] + columns)
    indptr = cupy.searchsorted(places, cupy.arange(shape[0] + 1) * shape[1]).astype(np.int32)
    data = 1 - cupy.random.default_rng(1).random(len(places), dtype) * weighted
    return sp.csr_array((data.get(), (places % shape[1]).astype(np.int32).get(), indptr.get()), shape)


def dense(rows, columns, dtype, seed=0):
    return cupy.random.default_rng(seed).standard_normal((rows, columns), dtype).get()


def uniform_sparse(side, per_row, seed):
    columns = cupy.random.default_rng(seed).integers(0, side, side * per_row)
    return _csr(cupy.arange(side * per_row) // per_row, columns, (side, side), np.float64)


def rmat(scale, edge_factor, dtype, *, weighted=True):
    """As `matrix_inputs.rmat`."""
    random, edges = cupy.random.default_rng(0), edge_factor << scale
    rows, columns = cupy.zeros((2, edges), np.int32)
    for _ in range(scale):
        draw = random.random(edges, np.float32)
        rows = 2 * rows + (draw >= 0.76)
        columns = 2 * columns + (((draw >= 0.57) & (draw < 0.76)) | (draw >= 0.95))
    order = cupy.argsort(random.random(1 << scale)).astype(np.int32)
    return _csr(order[rows], order[columns], (1 << scale,) * 2, dtype, weighted=weighted)


def documents(count, words, length, topics):
    """Each document draws its words from three topics, each of which favours other words by Zipf's law."""
    random, draws = cupy.random.default_rng(0), count * length
    rows = cupy.arange(draws) // length
    topic = random.integers(0, topics, (count, 3))[rows, random.integers(0, 3, draws)]
    places = (words ** random.random(draws)).astype(np.int64) - 1
    favourites = cupy.argsort(random.random((topics, words)), axis=1)
    return _csr(rows, favourites[topic, places], (count, words), np.float32)


def mixtures(rows, columns, parts):
    """Sparse non-negative mixtures of so many parts, with noise."""
    random = cupy.random.default_rng(0)
    w, h = (random.random(shape, np.float32) ** 8 for shape in ((rows, parts), (parts, columns)))
    return (w @ h + 0.1 * random.random((rows, columns), np.float32)).get()


def clusters(rows, features):
    """Two classes of twenty overlapping clusters each."""
    random = cupy.random.default_rng(0)
    cluster = random.integers(0, 40, rows)
    centres = 0.22 * random.standard_normal((40, features), np.float32)
    return (centres[cluster] + random.standard_normal((rows, features), np.float32)).get(), (
        cluster % 2
    ).get()
