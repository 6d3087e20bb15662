"""Small operations on a block's rows."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mixwell_core.batch.blocks import Block, Csr
from mixwell_core.jit import reordered_kernel


@reordered_kernel
def _sparse_norms(indptr: np.ndarray, data: np.ndarray, norms: np.ndarray) -> None:
    for row in range(len(norms)):
        norm = 0.0
        for p in range(indptr[row], indptr[row + 1]):
            norm += np.float64(data[p]) * data[p]
        norms[row] = norm


def squared_norms(block: Block) -> np.ndarray:
    if not isinstance(block, Csr):
        return np.einsum("ij,ij->i", block, block, dtype=np.float64)
    norms = np.empty(len(block))
    _sparse_norms(block.indptr, block.data, norms)
    return norms


def take_rows(block: Block, rows: np.ndarray) -> Block:
    if not isinstance(block, Csr):
        return block[rows]
    starts, indptr = block.indptr[rows].astype(np.int64), np.zeros(len(rows) + 1, np.uint32)
    lengths = block.indptr[rows + 1] - starts
    indptr[1:] = lengths.cumsum()
    entries = np.repeat(starts - indptr[:-1], lengths) + np.arange(indptr[-1])
    return Csr(indptr, block.indices[entries], block.data[entries], block.columns)


def as_sparse(block: Block) -> Csr:
    return block if isinstance(block, Csr) else Csr.from_scipy(csr_array(block))


def as_dense(block: Block) -> np.ndarray:
    return block.to_scipy().toarray() if isinstance(block, Csr) else block


def with_type(block: Block, dtype: Any) -> Block:
    if isinstance(block, Csr):
        return Csr(block.indptr, block.indices, block.data.astype(dtype, copy=False), block.columns)
    return block.astype(dtype, copy=False)
