"""Sparse times sparse, row by row: C[i] = Σ over k of A[i, k] · B[k] (Gustavson, 1978).

One pass counts each row of C and a second fills it, so that threads write straight into the result.
A row with many products adds them in a dense vector and sweeps it; one with few lists the columns it meets.
"""

from itertools import pairwise

import numpy as np
from llvmlite.binding import get_host_cpu_features
from numba import uint32, uint64

from mixwell_core import intrinsics as simd
from mixwell_core.batch import blocks
from mixwell_core.batch.blocks import Csr, weighted_cuts
from mixwell_core.batch.worker import Here
from mixwell_core.jit import inlined, kernel

# Sweeping costs about one product for this many columns.
_COLUMNS_PER_PRODUCT_TO_COUNT = 128
_COLUMNS_PER_PRODUCT_TO_FILL = 10
_LOOK_AHEAD = 4
_PRODUCTS_PER_TASK = 1 << 17


@kernel
def _running_products(
    a_indptr: np.ndarray, a_indices: np.ndarray, b_indptr: np.ndarray, out: np.ndarray
) -> None:
    total = np.int64(0)
    out[0] = 0
    for i in range(len(a_indptr) - 1):
        for p in range(a_indptr[i], a_indptr[i + 1]):
            k = a_indices[p]
            total += np.int64(uint32(b_indptr[k + uint32(1)] - b_indptr[k]))
        out[i + 1] = total


def running_products(a: Csr, b_indptr: np.ndarray) -> np.ndarray:
    """out[i] is the number of scalar products that the first i rows of A · B take."""
    out = np.empty(len(a) + 1, np.int64)
    _running_products(a.indptr, a.indices, b_indptr, out)
    return out


@inlined
def _upcoming_row(a_indices: np.ndarray, b_indptr: np.ndarray, p: int) -> int:
    """Where the row of B starts that will be needed a few entries after entry p of A."""
    last = uint64(len(a_indices) - 1)
    simd.prefetch(b_indptr, a_indices[min(uint64(p) + uint64(4 * _LOOK_AHEAD), last)])
    return b_indptr[a_indices[min(uint64(p) + uint64(_LOOK_AHEAD), last)]]


@kernel
def _count(
    a_indptr: np.ndarray,
    a_indices: np.ndarray,
    b_indptr: np.ndarray,
    b_indices: np.ndarray,
    products: np.ndarray,
    counts: np.ndarray,
    start: int,
    stop: int,
    marks: np.ndarray,
    last_row: np.ndarray,
) -> None:
    blank = simd.splat(np.float32(0))
    marks_as_floats = marks.view(np.float32)
    for i in range(start, stop):
        count = uint64(0)
        if (products[i + 1] - products[i]) * _COLUMNS_PER_PRODUCT_TO_COUNT >= len(marks):
            for p in range(a_indptr[i], a_indptr[i + 1]):
                ahead = _upcoming_row(a_indices, b_indptr, p)
                simd.prefetch(b_indices, ahead)
                simd.prefetch(b_indices, ahead + 16)
                k = a_indices[p]
                for q in range(b_indptr[k], b_indptr[k + uint32(1)]):
                    marks[b_indices[q]] = 1
            for j in range(0, len(marks), 64):
                count += simd.count_ones(simd.nonzero_mask(marks, j))
                simd.store(marks_as_floats, j >> 2, blank)
        else:
            stamp = uint32(i + 1)
            for p in range(a_indptr[i], a_indptr[i + 1]):
                ahead = _upcoming_row(a_indices, b_indptr, p)
                simd.prefetch(b_indices, ahead)
                simd.prefetch(b_indices, ahead + 16)
                k = a_indices[p]
                for q in range(b_indptr[k], b_indptr[k + uint32(1)]):
                    j = b_indices[q]
                    count += uint64(last_row[j] != stamp)
                    last_row[j] = stamp
        counts[i] = count


@inlined
def _prefetch_row(b_indices: np.ndarray, b_data: np.ndarray, at: int) -> None:
    simd.prefetch(b_indices, at)
    simd.prefetch(b_indices, at + 16)
    simd.prefetch(b_data, at)
    simd.prefetch(b_data, at + 8)
    simd.prefetch(b_data, at + 16)


@inlined
def _nonzero_lanes(sums: np.ndarray, j: int) -> int:
    return simd.equal_mask(simd.load(sums, j), simd.filled(sums, 0)) ^ uint64((1 << simd.lanes(sums)) - 1)


@inlined
def _sweep_by_vectors(sums: np.ndarray, indices: np.ndarray, data: np.ndarray, at: int) -> int:
    """Move the non-zeros of `sums` to the result from `at` on, and return where they end."""
    for j in range(0, len(sums), simd.lanes(sums)):
        bits = _nonzero_lanes(sums, j)
        simd.store_selected(data, at, simd.load(sums, j), bits)
        simd.store_positions(indices, at, j, bits)
        simd.store(sums, j, simd.filled(sums, 0))
        at += simd.count_ones(bits)
    return at


@inlined
def _sweep_by_bits(sums: np.ndarray, indices: np.ndarray, data: np.ndarray, at: int) -> int:
    """The same, where packing a vector would take a hard-to-predict branch for each lane."""
    for first in range(0, len(sums), 64):
        bits = uint64(0)
        for lane in range(0, 64, simd.lanes(sums)):
            bits |= _nonzero_lanes(sums, first + lane) << uint64(lane)
        while bits:
            j = uint64(first + simd.trailing_zeros(bits))
            indices[at], data[at], sums[j] = j, sums[j], 0
            at += uint64(1)
            bits &= bits - uint64(1)
    return at


_sweep = _sweep_by_vectors if get_host_cpu_features().get("avx512f") else _sweep_by_bits


@kernel
def _fill(
    a: tuple,
    b: tuple,
    c: tuple,
    products: np.ndarray,
    start: int,
    stop: int,
    sums: np.ndarray,
    slots: np.ndarray,
) -> int:
    """Fill these rows of C, and return how many of their entries came out as 0."""
    a_indptr, a_indices, a_data = a
    b_indptr, b_indices, b_data = b
    c_indptr, c_indices, c_data = c
    zeros = 0
    for i in range(start, stop):
        first, end = uint64(c_indptr[i]), uint64(c_indptr[i + 1])
        row_products = products[i + 1] - products[i]
        at = first
        if row_products == np.int64(end - first):  # no column comes twice: scale and copy
            for p in range(a_indptr[i], a_indptr[i + 1]):
                _prefetch_row(b_indices, b_data, _upcoming_row(a_indices, b_indptr, p))
                k, scale = a_indices[p], a_data[p]
                for q in range(b_indptr[k], b_indptr[k + uint32(1)]):
                    c_indices[at] = b_indices[q]
                    c_data[at] = scale * b_data[q]
                    at += uint64(1)
        elif row_products * _COLUMNS_PER_PRODUCT_TO_FILL >= len(sums):
            for p in range(a_indptr[i], a_indptr[i + 1]):
                _prefetch_row(b_indices, b_data, _upcoming_row(a_indices, b_indptr, p))
                k, scale = a_indices[p], a_data[p]
                for q in range(b_indptr[k], b_indptr[k + uint32(1)]):
                    sums[b_indices[q]] += scale * b_data[q]
            for unused in range(_sweep(sums, c_indices, c_data, at), end):
                c_indices[unused], c_data[unused] = 0, 0
                zeros += 1
            continue
        else:
            # slots[j] is one past column j's place in C, so what earlier rows left there is at most `first`.
            for p in range(a_indptr[i], a_indptr[i + 1]):
                _prefetch_row(b_indices, b_data, _upcoming_row(a_indices, b_indptr, p))
                k, scale = a_indices[p], a_data[p]
                for q in range(b_indptr[k], b_indptr[k + uint32(1)]):
                    j = b_indices[q]
                    if slots[j] > first:
                        c_data[slots[j] - uint64(1)] += scale * b_data[q]
                    else:
                        c_indices[at] = j
                        c_data[at] = scale * b_data[q]
                        at += uint64(1)
                        slots[j] = at
        for q in range(first, end):
            zeros += c_data[q] == 0
    return zeros


def _without_zeros(block: Csr) -> Csr:
    matrix = block.to_scipy()
    matrix.eliminate_zeros()
    return Csr.from_scipy(matrix)


def _tasks(here: Here, products: np.ndarray) -> list[tuple[int, int]]:
    """Ranges of rows: enough to keep the cores level, to report progress and to cancel promptly."""
    total = int(products[-1] - products[0])
    parts = max(min(total // _PRODUCTS_PER_TASK, 16 * here.threads), total >> 25, 1)
    return list(pairwise(weighted_cuts(products - products[0], parts)))


def _counted(here: Here, a: Csr, b: Csr, products: np.ndarray, width: int) -> np.ndarray:
    """The running number of entries in the rows of A · B."""
    ends = np.zeros(len(a) + 1, np.int64)
    here.parallel(
        lambda rows, scratch: _count(
            a.indptr, a.indices, b.indptr, b.indices, products, ends[1:], *rows, *scratch
        ),
        _tasks(here, products),
        scratch=lambda: (np.zeros(width, np.uint8), np.zeros(width, np.uint32)),
    )
    return np.cumsum(ends, out=ends)


def _filled(here: Here, a: Csr, b: Csr, products: np.ndarray, width: int, ends: np.ndarray) -> Csr:
    entries = int(ends[-1])
    c = Csr(ends.astype(np.uint32), here.empty(entries, np.uint32), here.empty(entries, a.dtype), b.columns)
    # Each thread gets its ranges in rising order, as the slots require.
    zeros = here.parallel(
        lambda rows, scratch: _fill(a.arrays, b.arrays, c.arrays, products, *rows, *scratch),
        _tasks(here, products),
        scratch=lambda: (np.zeros(width, a.dtype), np.zeros(width, np.uint32)),
        report=True,
    )
    return _without_zeros(c) if any(zeros) else c


def sparse_product(here: Here, a: Csr, b: Csr) -> tuple[list[Csr], int]:
    """A · B in as few blocks of rows as their indices allow, and the number of scalar products.

    A row of B may name a column more than once. As in SciPy, sums that come out as 0 are not stored.
    """
    if b.columns > max(
        8 * b.nnz, 1 << 20
    ):  # the accumulators would dwarf the matrix: number the used columns
        used, packed = np.unique(b.indices, return_inverse=True)
        parts, total = sparse_product(here, a, Csr(b.indptr, packed.astype(np.uint32), b.data, len(used)))
        return [
            Csr(c.indptr, np.take(used, c.indices, out=c.indices), c.data, b.columns) for c in parts
        ], total
    products = running_products(a, b.indptr)
    width = -(-b.columns // 64) * 64
    ends = _counted(here, a, b, products, width)
    cuts = [0]
    while len(cuts) == 1 or cuts[-1] < len(a):
        cuts.append(int(np.searchsorted(ends, ends[cuts[-1]] + blocks.MAX_ENTRIES, "right")) - 1)
    parts = [
        _filled(here, a[lo:hi], b, products[lo : hi + 1], width, ends[lo : hi + 1] - ends[lo])
        for lo, hi in pairwise(cuts)
    ]
    return parts, int(products[-1])
