"""Products whose result is dense."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np
from numba import uint64

from mixwell_core import intrinsics as simd
from mixwell_core.batch.blas import serial_blas
from mixwell_core.batch.blocks import Block, Csr, even_cuts, row_cuts
from mixwell_core.batch.kernels.layout import transpose
from mixwell_core.batch.worker import Here
from mixwell_core.jit import inlined, kernel, reordered_kernel

_LOOK_AHEAD = 16
_PRODUCTS_PER_TASK = 1 << 19
_PANEL_ROWS = 32
_TILE_SIDE = 2048
_CONTIGUOUS = np.empty(0, np.int64)


@inlined
def _row_start(starts: np.ndarray, width: int, k: int) -> int:
    return starts[k] if len(starts) else k * width


@kernel
def _sparse_times_dense(
    a: tuple, b: np.ndarray, starts: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """out[i] = Σ over k of A[i, k] · B[k], with up to four vectors of the sum held in registers.

    If B lies in several arrays, `b` is the first and `starts` tells how far from its start each row begins.
    """
    indptr, indices, data = a
    width, lanes, last = b.shape[1], simd.lanes(b), uint64(max(len(indices) - 1, 0))
    for i in range(start, stop):
        column = 0
        while column + 4 * lanes <= width:
            s0 = s1 = s2 = s3 = simd.filled(b, 0)
            for p in range(indptr[i], indptr[i + 1]):
                ahead = (
                    _row_start(starts, width, indices[min(uint64(p) + uint64(_LOOK_AHEAD), last)]) + column
                )
                for line in range(5):
                    simd.prefetch(b, ahead + min(line * lanes, 4 * lanes - 1))
                at, scale = _row_start(starts, width, indices[p]) + column, simd.splat(data[p])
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
                ahead = (
                    _row_start(starts, width, indices[min(uint64(p) + uint64(_LOOK_AHEAD), last)]) + column
                )
                simd.prefetch(b, ahead)
                simd.prefetch(b, ahead + count // 2)
                simd.prefetch(b, ahead + count - 1)
                at, scale = _row_start(starts, width, indices[p]) + column, simd.splat(data[p])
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


def _multiply_sparse_dense(here: Here, a: Csr, pieces: Sequence[np.ndarray], out: np.ndarray) -> None:
    """A copy of B can cost more than the product, so a wide B is read where its pieces lie."""
    b, width, starts = pieces[0], out.shape[1], _CONTIGUOUS
    if len(pieces) > 1:
        firsts = [(piece.ctypes.data - b.ctypes.data) // b.itemsize for piece in pieces]
        starts = np.concatenate(
            [first + width * np.arange(len(p)) for first, p in zip(firsts, pieces, strict=True)]
        )
    multiply = partial(_sparse_times_dense, a.arrays, b, starts, out)
    if width == 1:
        multiply = partial(_sparse_times_vector, a.arrays, b.ravel(), out.ravel())
    tasks = pairwise(row_cuts(a, _parts(here, (a.nnz + len(a)) * max(width, 4))))
    here.parallel(lambda rows: multiply(*rows), tasks, report=True)


def _multiply_dense_sparse(here: Here, a: np.ndarray, b: Csr, out: np.ndarray) -> None:
    """A · B = (Bᵀ · Aᵀ)ᵀ, for a narrow panel of A's rows at a time."""
    flipped = transpose(here, b)

    def multiply_panel(start: int) -> None:
        panel = np.ascontiguousarray(a[start : start + _PANEL_ROWS].T)
        result = np.empty((b.columns, panel.shape[1]), a.dtype)
        _sparse_times_dense(flipped.arrays, panel, _CONTIGUOUS, result, 0, b.columns)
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


def dense_product(here: Here, a: Block, pieces: Sequence[Any]) -> tuple[np.ndarray, int]:
    """A · B, where at least one is dense, and the number of scalar products.

    If A is sparse, a B of several columns may come as several blocks of rows.
    """
    out = here.empty((len(a), pieces[0].shape[1]), a.dtype)
    if isinstance(a, Csr):
        _multiply_sparse_dense(here, a, pieces, out)
        return out, a.nnz * out.shape[1]
    (b,) = pieces
    if isinstance(b, Csr):
        _multiply_dense_sparse(here, a, b, out)
        return out, len(a) * b.nnz
    _multiply_dense(here, a, b, out)
    return out, len(a) * b.size
