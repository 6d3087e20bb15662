"""Sparse times sparse on the card: C[i] = Σ over k of A[i, k] · B[k], with one block of threads for each i.

One pass counts each row of C and a second fills it. A row with many products adds them in shared memory, a
window of columns at a time. One with few adds them in a hash table.
"""

from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from mixwell_core.batch.blocks import Csr
from mixwell_core.batch.cuda.launch import WARP, lane_number, launch, rawkernel, thread_number
from mixwell_core.batch.cuda.sparse import WINDOW, selected, transposed

_PRODUCTS_PER_WINDOW = 512  # from which windows are the quicker way
_TABLES = (256, 32), (8192, 256), (1 << 30, 1024)  # the most columns that a row may meet, and its threads
_RESIDENT_THREADS = 1 << 18
_FREE = -1
_SCATTER = np.uint32(2654435761)


@rawkernel
def _window_starts(b_indptr: Any, b_indices: Any, starts: Any) -> None:
    """starts[k, w] is the first entry of B's sorted row k that lies in window w or beyond."""
    k = thread_number() // starts.shape[1]
    if k < len(starts):
        w = thread_number() - k * starts.shape[1]
        low = b_indptr[k]
        high = b_indptr[k + 1]
        while low < high:
            middle = low + ((high - low) >> 1)
            if b_indices[middle] < w * WINDOW:
                low = middle + 1
            else:
                high = middle
        starts[k, w] = low


@rawkernel
def _by_windows(
    rows: Any,
    a_indptr: Any,
    a_indices: Any,
    a_data: Any,
    b_starts: Any,
    b_indices: Any,
    b_data: Any,
    filling: Any,
    counts: Any,
    c_indptr: Any,
    c_indices: Any,
    c_data: Any,
) -> None:
    sums = jit.shared_memory(np.float64, WINDOW)
    found = jit.shared_memory(np.int32, 1)
    i = rows[jit.blockIdx.x]
    thread = np.int32(jit.threadIdx.x)
    threads = np.int32(jit.blockDim.x)
    found[0] = 0
    for j in range(thread, WINDOW, threads):
        sums[j] = 0
    for w in range(np.int32(b_starts.shape[1]) - 1):
        jit.syncthreads()
        for p in range(a_indptr[i] + (thread >> 5), a_indptr[i + 1], threads >> 5):
            k = a_indices[p]
            first = b_starts[k, w] + lane_number()
            end = b_starts[k, w + 1]
            if filling:
                scale = a_data[p]
                for q in range(first, end, WARP):
                    jit.atomic_add(sums, b_indices[q] - w * WINDOW, scale * b_data[q])
            else:
                for q in range(first, end, WARP):
                    sums[b_indices[q] - w * WINDOW] = 1
        jit.syncthreads()
        for j in range(thread, WINDOW, threads):
            if sums[j] != 0:
                at = jit.atomic_add(found, 0, 1)
                if filling:
                    c_indices[c_indptr[i] + at] = w * WINDOW + j
                    c_data[c_indptr[i] + at] = sums[j]
                sums[j] = 0
    jit.syncthreads()
    counts[i] = found[0]


@rawkernel
def _by_hashing(
    rows: Any,
    a_indptr: Any,
    a_indices: Any,
    a_data: Any,
    b_indptr: Any,
    b_indices: Any,
    b_data: Any,
    filling: Any,
    counts: Any,
    c_indptr: Any,
    c_indices: Any,
    c_data: Any,
    bits: Any,
    team_bits: Any,
    keys: Any,
    sums: Any,
) -> None:
    """Row i uses 2^bits[i] slots of its block's table, and leaves them free. 2^team_bits threads share a k."""
    found = jit.shared_memory(np.int32, 1)
    table = np.int32(jit.blockIdx.x)
    thread = np.int32(jit.threadIdx.x)
    threads = np.int32(jit.blockDim.x)
    for turn in range(table, np.int32(len(rows)), np.int32(jit.gridDim.x)):
        i = rows[turn]
        last = np.int32((np.int64(1) << bits[i]) - 1)
        found[0] = 0
        for p in range(a_indptr[i] + (thread >> team_bits), a_indptr[i + 1], threads >> team_bits):
            k = a_indices[p]
            for q in range(b_indptr[k] + (thread & ((1 << team_bits) - 1)), b_indptr[k + 1], 1 << team_bits):
                j = b_indices[q]
                slot = np.int32((np.uint32(j) * _SCATTER) >> np.uint32(32 - bits[i]))
                holder = jit.atomic_cas(keys, (table, slot), _FREE, j)
                while holder != _FREE and holder != j:
                    slot = (slot + 1) & last
                    holder = jit.atomic_cas(keys, (table, slot), _FREE, j)
                if filling:
                    jit.atomic_add(sums, (table, slot), a_data[p] * b_data[q])
        jit.syncthreads()
        for place in range(thread, last + 1, threads):
            if keys[table, place] != _FREE:
                at = jit.atomic_add(found, 0, 1)
                if filling:
                    c_indices[c_indptr[i] + at] = keys[table, place]
                    c_data[c_indptr[i] + at] = sums[table, place]
                    sums[table, place] = 0
                keys[table, place] = _FREE
        jit.syncthreads()
        counts[i] = found[0]
        jit.syncthreads()


def in_windows(b: Csr) -> tuple[Any, Any, Any]:
    """B with its rows sorted, and for index pointers where each window of each row starts."""
    b = transposed(transposed(b))  # which sorts
    starts = cupy.empty((len(b), -(-b.columns // WINDOW) + 1), np.int32)
    launch(_window_starts, starts.size, b.indptr, b.indices, starts)
    return starts, b.indices, b.data


class SparseProduct:
    """`windowed` gives `in_windows(b)`, and `room` is the bytes that one table or one piece of C may take."""

    def __init__(self, a: Csr, b: Csr, windowed: Any, room: int) -> None:
        self._a, self._b, self._room = a, b, room
        running = cupy.concatenate(
            [cupy.zeros(1, np.int64), cupy.cumsum(cupy.diff(b.indptr)[a.indices], dtype=np.int64)]
        )
        products = cupy.diff(running[a.indptr])
        self.products, windows = int(running[-1]), -(-b.columns // WINDOW)
        affordable = 4 * len(b) * (windows + 1) + 4 * b.columns < room
        self._heavy = (products >= _PRODUCTS_PER_WINDOW * max(windows, 1)) & affordable
        self._windowed = windowed() if self._heavy.any() else None
        self._reach = cupy.where(self._heavy, 0, cupy.minimum(products, min(b.columns, b.nnz)))
        self._bits = cupy.ceil(cupy.log2(2 * cupy.maximum(self._reach, 1))).astype(np.int32)
        self._counts = cupy.zeros(len(a), np.int32)

    def pieces(self, most_entries: int) -> Iterator[Csr]:
        """The product as blocks of rows. As in SciPy, sums that come out as 0 are not stored."""
        a, counts = self._a, self._counts
        self._pass(0, len(a), False, Csr(a.indptr, a.indices, a.data, 0))
        ends = np.append(0, np.cumsum(counts.get(), dtype=np.int64))
        most, start = min(most_entries, self._room // (a.dtype.itemsize + 4)), 0
        while True:
            stop = min(max(int(np.searchsorted(ends, ends[start] + most, "right")) - 1, start + 1), len(a))
            entries, indptr = (
                int(ends[stop] - ends[start]),
                cupy.asarray((ends[start : stop + 1] - ends[start]).astype(np.int32)),
            )
            c = Csr(indptr, cupy.empty(entries, np.int32), cupy.zeros(entries, a.dtype), self._b.columns)
            self._pass(start, stop, True, c)
            yield c if int(cupy.count_nonzero(c.data)) == entries else selected(c, c.data != 0)
            if (start := stop) == len(a):
                return

    def _pass(self, start: int, stop: int, filling: bool, c: Csr) -> None:
        a, b = (self._a.indptr[start : stop + 1], self._a.indices, self._a.data), self._b
        out, reach = (filling, self._counts[start:stop], *c.arrays), self._reach[start:stop]
        if self._windowed:
            rows = cupy.flatnonzero(self._heavy[start:stop])
            launch(_by_windows, len(rows) * 512, rows, *a, *self._windowed, *out, block=512)
        least, team_bits = 0, min(max(b.nnz // max(len(b), 1), 1).bit_length(), 5)
        for most, threads in _TABLES:
            rows, least = cupy.flatnonzero((reach > least) & (reach <= most)), most
            if len(rows):
                bits = self._bits[start:stop]
                slots = 1 << int(bits[rows].max())
                tables = max(min(len(rows), _RESIDENT_THREADS // threads, self._room // (12 * slots)), 1)
                keys, sums = cupy.full((tables, slots), _FREE, np.int32), cupy.zeros((tables, slots), c.dtype)
                arguments = rows, *a, *b.arrays, *out, bits, team_bits, keys, sums
                launch(_by_hashing, tables * threads, *arguments, block=threads)
