"""Moving entries about: transposing blocks, cutting them by columns, and laying them side by side."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numba import uint32

from mixwell_core.batch import blocks
from mixwell_core.batch.blocks import Block, Csr, row_cuts
from mixwell_core.batch.worker import Here
from mixwell_core.errors import LimitExceeded
from mixwell_core.intrinsics import prefetch
from mixwell_core.jit import kernel

_AHEAD = 16  # entries
_ENTRIES_PER_TASK = 1 << 17

Placed = tuple[int, int, Any]  # a block, after the row and column at which it starts


@kernel
def _tally(indices: np.ndarray, counts: np.ndarray) -> None:
    for j in indices:
        counts[j] += 1


def column_counts(block: Csr) -> np.ndarray:
    counts = np.zeros(block.columns, np.uint32)
    _tally(block.indices, counts)
    return counts


@kernel
def _scatter_by_column(block: tuple, start: int, stop: int, cursors: np.ndarray, out: tuple) -> None:
    indptr, indices, data = block
    _, out_indices, out_data = out
    last = np.uint64(max(len(indices) - 1, 0))
    for i in range(start, stop):
        for p in range(indptr[i], indptr[i + 1]):
            soon = cursors[indices[min(np.uint64(p + _AHEAD), last)]]
            prefetch(out_indices, soon)
            prefetch(out_data, soon)
            at = cursors[indices[p]]
            out_indices[at], out_data[at] = i, data[p]
            cursors[indices[p]] = at + uint32(1)


def empty_csr(here: Here, counts: np.ndarray, columns: int, dtype: Any) -> Csr:
    entries = int(counts.sum(dtype=np.int64))
    if entries > blocks.MAX_ENTRIES:
        raise LimitExceeded(
            f"a block would hold {entries:,} non-zeros, and the limit is {blocks.MAX_ENTRIES:,}: "
            "choose a finer schema, or leave it to the planner"
        )
    indptr = here.zeros(len(counts) + 1, np.uint32)
    np.cumsum(counts, out=indptr[1:])
    return Csr(indptr, here.empty(entries, np.uint32), here.empty(entries, dtype), columns)


def transpose(here: Here, block: Any) -> Any:
    """The transpose of a block. If sparse, its columns come out sorted."""
    if not isinstance(block, Csr):
        out = here.empty(block.shape[::-1], block.dtype)
        step = max(64, _ENTRIES_PER_TASK // max(block.shape[1], 1))
        here.parallel(
            lambda i: np.copyto(out[:, i : i + step], block[i : i + step].T), range(0, len(block), step)
        )
        return out
    # A counting sort by column. Each range of rows has its own cursors, so threads never meet.
    parts = max(min(here.threads, block.nnz // max(_ENTRIES_PER_TASK, block.columns)), 1)
    ranges = list(pairwise(row_cuts(block, parts)))
    counts = here.parallel(lambda rows: column_counts(block[slice(*rows)]), ranges)
    flipped = empty_csr(here, sum(counts[1:], counts[0]), len(block), block.dtype)
    cursors = [flipped.indptr[:-1].copy()]
    for earlier in counts[:-1]:
        cursors.append(cursors[-1] + earlier)
    here.parallel(
        lambda part: _scatter_by_column(block.arrays, *ranges[part], cursors[part], flipped.arrays),
        range(len(ranges)),
    )
    return flipped


@kernel
def _count_in_ranges(
    indptr: np.ndarray, indices: np.ndarray, cuts: np.ndarray, ranges: np.ndarray, counts: np.ndarray
) -> None:
    part = 0
    for i in range(len(indptr) - 1):
        for p in range(indptr[i], indptr[i + 1]):
            if not cuts[part] <= indices[p] < cuts[part + 1]:
                part, beyond = 0, len(cuts) - 1
                while beyond - part > 1:
                    middle = (part + beyond) >> 1
                    part, beyond = (middle, beyond) if cuts[middle] <= indices[p] else (part, middle)
            ranges[p] = part
            counts[part, i + 1] += 1


@kernel
def _scatter_by_range(
    block: tuple, cuts: np.ndarray, ranges: np.ndarray, cursors: np.ndarray, out: tuple
) -> None:
    _, indices, data = block
    out_indices, out_data = out
    for p, part in enumerate(ranges):
        at = cursors[part]
        out_indices[at], out_data[at] = indices[p] - cuts[part], data[p]
        cursors[part] = at + uint32(1)


def split_columns(here: Here, block: Block, cuts: Sequence[int]) -> list[Block]:
    """The block's columns from each cut up to the next. The cuts run from 0 to its width."""
    if len(cuts) == 2:
        return [block]
    if not isinstance(block, Csr):
        return [here.memory.copy(block[:, lo:hi]) for lo, hi in pairwise(cuts)]
    bounds = np.array(cuts, np.uint32)
    ranges, indptrs = here.empty(block.nnz, np.uint32), here.zeros((len(cuts) - 1, len(block) + 1), np.uint32)
    _count_in_ranges(block.indptr, block.indices, bounds, ranges, indptrs)
    np.cumsum(indptrs, axis=1, out=indptrs)
    ends = np.cumsum(indptrs[:, -1], dtype=np.uint32)
    starts = ends - indptrs[:, -1]
    indices, data = here.empty(block.nnz, np.uint32), here.empty(block.nnz, block.dtype)
    _scatter_by_range(block.arrays, bounds, ranges, starts.copy(), (indices, data))
    return [
        Csr(indptr, indices[start:end], data[start:end], hi - lo)
        for indptr, start, end, (lo, hi) in zip(indptrs, starts, ends, pairwise(cuts), strict=True)
    ]


@kernel
def _append_rows(block: tuple, column: int, cursors: np.ndarray, out: tuple) -> None:
    indptr, indices, data = block
    _, out_indices, out_data = out
    for i in range(len(indptr) - 1):
        at = cursors[i]
        for p in range(indptr[i], indptr[i + 1]):
            out_indices[at], out_data[at] = indices[p] + uint32(column), data[p]
            at += uint32(1)
        cursors[i] = at


def overlay(here: Here, pieces: Sequence[Placed], shape: tuple[int, int]) -> Block:
    """One block with every piece in its place and zeros elsewhere.

    Where pieces overlap, dense ones are added, and sparse ones leave a column in a row more than once.
    """
    first = pieces[0][2]
    if len(pieces) == 1 and first.shape == shape:
        return first
    if not isinstance(first, Csr):
        total = here.zeros(shape, first.dtype)
        for row, column, piece in pieces:
            total[row : row + len(piece), column : column + piece.shape[1]] += piece
        return total
    counts = np.zeros(shape[0], np.uint32)
    for row, _, piece in pieces:
        counts[row : row + len(piece)] += np.diff(piece.indptr)
    out = empty_csr(here, counts, shape[1], first.dtype)
    cursors = out.indptr[:-1].copy()
    for row, column, piece in pieces:
        _append_rows(piece.arrays, column, cursors[row:], out.arrays)
    return out


def as_type(here: Here, block: Block, dtype: Any) -> Block:
    if block.dtype == dtype:
        return block
    if isinstance(block, Csr):
        return Csr(block.indptr, block.indices, here.memory.copy(block.data, dtype), block.columns)
    return here.memory.copy(block, dtype)
