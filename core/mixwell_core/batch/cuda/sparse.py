"""Sparse blocks on the card, and their products whose result is dense."""

from typing import Any, NamedTuple

import cupy
import numpy as np
from cupyx import jit
from cupyx.scipy.sparse import csr_matrix

from mixwell_core.batch.blocks import Csr
from mixwell_core.batch.cuda.launch import WARP, lane_number, launch, rawkernel, thread_number

WINDOW = 6016  # float64 sums that fit a block's 48 KiB of shared memory, with room for a counter
_SEGMENT = 256  # entries


def _as_cupy(block: Csr) -> Any:
    return csr_matrix((block.data, block.indices, block.indptr), shape=block.shape)


def transposed(block: Csr) -> Csr:
    if not block.nnz:
        return Csr(cupy.zeros(block.columns + 1, np.int32), block.indices, block.data, len(block))
    flipped = _as_cupy(block).tocsc()
    return Csr(flipped.indptr, flipped.indices, flipped.data, len(block))


def row_numbers(block: Csr) -> Any:
    """Of each entry."""
    return (cupy.searchsorted(block.indptr, cupy.arange(block.nnz, dtype=np.int32), "right") - 1).astype(
        np.int32
    )


def selected(block: Csr, wanted: Any) -> Csr:
    """The block with only the entries for which `wanted` is true."""
    before = cupy.concatenate([cupy.zeros(1, np.int32), cupy.cumsum(wanted, dtype=np.int32)])
    return Csr(before[block.indptr], block.indices[wanted], block.data[wanted], block.columns)


class Segments(NamedTuple):
    """A block's rows in pieces of a bounded length, so that no thread is left alone with a long one."""

    starts: Any  # of each segment among the entries, and then their end
    rows: Any
    indices: Any
    data: Any

    @staticmethod
    def of(block: Csr, length: int = _SEGMENT) -> "Segments":
        starts = cupy.union1d(block.indptr, cupy.arange(0, block.nnz, length, dtype=np.int32))
        rows = cupy.searchsorted(block.indptr, starts[:-1], "right") - 1
        return Segments(starts, rows.astype(np.int32), block.indices, block.data)


@rawkernel
def _times_dense(starts: Any, rows: Any, indices: Any, data: Any, b: Any, width: Any, out: Any) -> None:
    """out[i, c] += Σ over k of A[i, k] · B[k, c]. A thread has one segment and one c."""
    segment = np.int64(np.uint64(thread_number()) // np.uint64(width))
    if segment < len(rows):
        c = thread_number() - segment * width
        first = starts[segment]
        total = data[first] * b[np.int64(indices[first]) * width + c]
        for p in range(first + 1, starts[segment + 1]):
            total += data[p] * b[np.int64(indices[p]) * width + c]
        jit.atomic_add(out, np.int64(rows[segment]) * width + c, total)


def add_times_dense(a: Segments, b: Any, out: Any) -> None:
    """out += A · B, for a C-ordered `out`."""
    launch(_times_dense, len(a.rows) * b.shape[1], *a, b.ravel(), b.shape[1], out.ravel())


@rawkernel
def _times_sparse(
    a_indptr: Any, a_indices: Any, a_data: Any, b_indptr: Any, b_indices: Any, b_data: Any, add: Any, out: Any
) -> None:
    """out[i] (+)= Σ over k of A[i, k] · B[k]. A block has one i, and each of its warps one k at a time."""
    sums = jit.shared_memory(np.float64, WINDOW)
    i = np.int32(jit.blockIdx.x)
    thread = np.int32(jit.threadIdx.x)
    threads = np.int32(jit.blockDim.x)
    width = np.int32(out.shape[1])
    for j in range(thread, width, threads):
        sums[j] = np.float64(out[i, j]) if add else np.float64(0)
    jit.syncthreads()
    for p in range(a_indptr[i] + (thread >> 5), a_indptr[i + 1], threads >> 5):
        k = a_indices[p]
        scale = a_data[p]
        for q in range(b_indptr[k] + lane_number(), b_indptr[k + 1], WARP):
            jit.atomic_add(sums, b_indices[q], scale * b_data[q])
    jit.syncthreads()
    for j in range(thread, width, threads):
        out[i, j] = sums[j]


def times_narrow_sparse(a: Csr, b: Csr, out: Any, *, add: bool) -> None:
    """out (+)= A · B, for a B of at most `WINDOW` columns."""
    assert b.columns <= WINDOW
    block = 512 if b.columns > 1024 else 128
    launch(_times_sparse, len(a) * block, *a.arrays, *b.arrays, add, out, block=block)
