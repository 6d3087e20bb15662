"""Products whose result is dense."""

from itertools import pairwise, product

import numpy as np
from numba import uint64

from mixwell_core import intrinsics as simd
from mixwell_core.batch.blas import serial_blas
from mixwell_core.batch.blocks import Block, Csr, even_cuts, row_cuts
from mixwell_core.batch.kernels.layout import transpose
from mixwell_core.batch.worker import Here
from mixwell_core.jit import kernel, reordered_kernel

_LOOK_AHEAD = 16
_PRODUCTS_PER_TASK = 1 << 19
_PANEL_ROWS = 32
_TILE_SIDE = 2048


@kernel
def _sparse_times_dense(a: tuple, b: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """out[i] = Σ over k of A[i, k] · B[k], with up to four vectors of the sum held in registers."""
    indptr, indices, data = a
    width, lanes, last = b.shape[1], simd.lanes(b), uint64(max(len(indices) - 1, 0))
    for i in range(start, stop):
        column = 0
        while column + 4 * lanes <= width:
            s0 = s1 = s2 = s3 = simd.filled(b, 0)
            for p in range(indptr[i], indptr[i + 1]):
                ahead = indices[min(uint64(p) + uint64(_LOOK_AHEAD), last)] * width + column
                for line in range(5):
                    simd.prefetch(b, ahead + min(line * lanes, 4 * lanes - 1))
                at, scale = indices[p] * width + column, simd.splat(data[p])
                s0 = simd.multiply_add(scale, simd.load(b, at), s0)
                s1 = simd.multiply_add(scale, simd.load(b, at + lanes), s1)
                s2 = simd.multiply_add(scale, simd.load(b, at + 2 * lanes), s2)
                s3 = simd.multiply_add(scale, simd.load(b, at + 3 * lanes), s3)
            at = i * width + column
            simd.store(out, at, s0)
            simd.store(out, at + lanes, s1)
            simd.store(out, at + 2 * lanes, s2)
            simd.store(out, at + 3 * lanes, s3)
            column += 4 * lanes
        while column < width:
            count = min(2 * lanes, width - column)
            low, high = min(count, lanes), max(count - lanes, 0)
            s0 = s1 = simd.filled(b, 0)
            for p in range(indptr[i], indptr[i + 1]):
                ahead = indices[min(uint64(p) + uint64(_LOOK_AHEAD), last)] * width + column
                simd.prefetch(b, ahead)
                simd.prefetch(b, ahead + count // 2)
                simd.prefetch(b, ahead + count - 1)
                at, scale = indices[p] * width + column, simd.splat(data[p])
                s0 = simd.multiply_add(scale, simd.load_first(b, at, low), s0)
                if high:
                    s1 = simd.multiply_add(scale, simd.load_first(b, at + lanes, high), s1)
            simd.store_first(out, i * width + column, s0, low)
            simd.store_first(out, i * width + column + lanes, s1, high)
            column += count


@reordered_kernel
def _sparse_times_vector(a: tuple, b: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    indptr, indices, data = a
    for i in range(start, stop):
        total = b.dtype.type(0)
        for p in range(indptr[i], indptr[i + 1]):
            total += data[p] * b[indices[p]]
        out[i] = total


def _parts(here: Here, products: int) -> int:
    return max(min(products // _PRODUCTS_PER_TASK, 16 * here.threads), products >> 28, 1)


def _multiply_sparse_dense(here: Here, a: Csr, b: np.ndarray, out: np.ndarray) -> None:
    tasks = pairwise(row_cuts(a, _parts(here, (a.nnz + len(a)) * max(b.shape[1], 4))))
    multiply = _sparse_times_dense
    if b.shape[1] == 1:
        multiply, b, out = _sparse_times_vector, b.ravel(), out.ravel()
    here.parallel(lambda rows: multiply(a.arrays, b, out, *rows), tasks, report=True)


def _multiply_dense_sparse(here: Here, a: np.ndarray, b: Csr, out: np.ndarray) -> None:
    """A · B = (Bᵀ · Aᵀ)ᵀ, for a narrow panel of A's rows at a time."""
    flipped = transpose(here, b)

    def multiply_panel(start: int) -> None:
        panel = np.ascontiguousarray(a[start : start + _PANEL_ROWS].T)
        result = np.empty((b.columns, panel.shape[1]), a.dtype)
        _sparse_times_dense(flipped.arrays, panel, result, 0, b.columns)
        out[start : start + _PANEL_ROWS] = result.T

    here.parallel(multiply_panel, range(0, len(a), _PANEL_ROWS), report=True)


def _multiply_dense(here: Here, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """One serial BLAS call a tile, so that a worker keeps to its own cores and can be cancelled."""
    rows, columns = out.shape
    cores = min(here.threads, max(a.size * columns >> 22, 1))
    # Thin operands make cheap tiles, which may then be longer.
    side = max(_TILE_SIDE, (1 << 28) // max(a.shape[1] * min(rows, columns, _TILE_SIDE), 1))
    down, across = max(-(-rows // side), 1), max(-(-columns // side), 1)
    if rows >= columns:
        down = -(-down // cores) * cores
    else:
        across = -(-across // cores) * cores

    def multiply_tile(tile: tuple[tuple[int, int], ...]) -> None:
        i, j = slice(*tile[0]), slice(*tile[1])
        np.matmul(a[i], b[:, j], out=out[i, j])

    with serial_blas():
        tiles = product(pairwise(even_cuts(rows, down)), pairwise(even_cuts(columns, across)))
        here.parallel(multiply_tile, tiles, report=True)


def dense_product(here: Here, a: Block, b: Block) -> tuple[np.ndarray, int]:
    """A · B where at least one is dense, and the number of scalar products."""
    out = here.empty((len(a), b.shape[1]), a.dtype)
    if isinstance(a, Csr):
        assert isinstance(b, np.ndarray)
        _multiply_sparse_dense(here, a, b, out)
        return out, a.nnz * b.shape[1]
    if isinstance(b, Csr):
        _multiply_dense_sparse(here, a, b, out)
        return out, len(a) * b.nnz
    _multiply_dense(here, a, b, out)
    return out, len(a) * b.size
