"""A block is the part of a matrix that one worker holds in one piece: a C-ordered 2-D array, or a `Csr`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from mixwell_core.errors import LimitExceeded

# Indices have 32 bits and SciPy reads them as signed, which bounds a side and one block's non-zeros.
MAX_INDEX = MAX_ENTRIES = 2**31 - 1

Allocate: TypeAlias = Callable[[Any, Any], np.ndarray]  # (shape, dtype), as np.empty


@dataclass(frozen=True, eq=False)
class Csr:
    """Compressed sparse rows. A row names no column twice, but its columns may come in any order.

    `indptr` starts at 0; it and `indices` are uint32, which spares kernels a check for negative indices.
    """

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray
    columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.columns

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def nnz(self) -> int:
        return len(self.indices)

    @property
    def nbytes(self) -> int:
        return self.indptr.nbytes + self.indices.nbytes + self.data.nbytes

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.indptr, self.indices, self.data

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, rows: slice) -> "Csr":
        """A range of rows, which shares this block's entries."""
        start, stop, _ = rows.indices(len(self))
        stop = max(start, stop)
        first, last = self.indptr[start], self.indptr[stop]
        indptr = self.indptr[start : stop + 1]
        return Csr(
            indptr - first if first else indptr, self.indices[first:last], self.data[first:last], self.columns
        )

    def to_scipy(self) -> Any:
        """A `csr_array` over the same memory."""
        from scipy.sparse import csr_array

        # The constructor would scan the indices, and copy them if they are a view of a larger array.
        matrix = csr_array(self.shape, dtype=self.dtype)
        matrix.indptr, matrix.indices = self.indptr.view(np.int32), self.indices.view(np.int32)
        matrix.data = self.data
        return matrix

    @staticmethod
    def from_scipy(matrix: Any) -> "Csr":
        """A view of a valid SciPy CSR matrix without repeated entries. For users' data see `conversion`."""
        indptr, indices = (
            array.astype(np.int32, copy=False).view(np.uint32) for array in (matrix.indptr, matrix.indices)
        )
        return Csr(indptr, indices[: indptr[-1]], matrix.data[: indptr[-1]], int(matrix.shape[1]))

    @staticmethod
    def zeros(rows: int, columns: int, dtype: Any) -> "Csr":
        return Csr(np.zeros(rows + 1, np.uint32), np.empty(0, np.uint32), np.empty(0, dtype), columns)


Block: TypeAlias = np.ndarray | Csr


def stored_entries(block: Block) -> int:
    return block.nnz if isinstance(block, Csr) else block.size


def size_of(value: Any) -> int:
    """The bytes of all the arrays in a value."""
    if isinstance(value, dict):
        value = list(value.values())
    return sum(map(size_of, value)) if isinstance(value, list | tuple) else getattr(value, "nbytes", 0)


def stack_rows(blocks: Sequence[Any], empty: Allocate = np.empty) -> Any:
    """Blocks of one kind, one below the other. A single block is returned as it is."""
    if len(blocks) == 1:
        return blocks[0]

    def joined(arrays: list[np.ndarray]) -> np.ndarray:
        shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
        return np.concatenate(arrays, out=empty(shape, arrays[0].dtype))

    if not isinstance(blocks[0], Csr):
        return joined(list(blocks))
    offsets = np.cumsum([0, *(block.nnz for block in blocks)])
    if offsets[-1] > MAX_ENTRIES:
        raise LimitExceeded(f"one block holds at most {MAX_ENTRIES:,} non-zeros, not {offsets[-1]:,}")
    ends = [block.indptr[1:] + np.uint32(offset) for block, offset in zip(blocks, offsets, strict=False)]
    return Csr(
        joined([np.zeros(1, np.uint32), *ends]),
        joined([block.indices for block in blocks]),
        joined([block.data for block in blocks]),
        blocks[0].columns,
    )


def even_cuts(length: int, parts: int) -> list[int]:
    """The parts + 1 bounds that cut range(length) into nearly equal ranges."""
    return [length * part // parts for part in range(parts + 1)]


def weighted_cuts(cumulative: np.ndarray, parts: int) -> list[int]:
    """Bounds of at most `parts` non-empty ranges of nearly equal weight, given the running sum from 0."""
    length = len(cumulative) - 1
    targets = (np.arange(1, parts) * (float(cumulative[-1]) / parts)).astype(cumulative.dtype)
    inner = np.searchsorted(cumulative, targets)
    return [0, *np.unique(inner[(inner > 0) & (inner < length)]).tolist(), length]


def row_cuts(block: Block, parts: int) -> list[int]:
    """Bounds of at most `parts` ranges of rows with nearly equal numbers of entries."""
    if isinstance(block, Csr) and block.nnz:
        return weighted_cuts(block.indptr, parts)
    return even_cuts(len(block), max(1, min(parts, len(block))))
