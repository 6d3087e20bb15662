"""Turns uploaded arrays into a matrix. Kernels check no index, so nothing reaches them except through here."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from mixwell_core.batch.blocks import MAX_INDEX, Block, Csr
from mixwell_core.batch.conversion import check_pointers, check_shape
from mixwell_core.batch.kernels.layout import as_type
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Run
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here
from mixwell_core.errors import InvalidInput

_RUN = 1 << 18  # entries checked at a time: the temporary arrays then stay in the cache


def field_of(upload: Any, name: str, dimensions: int, *types: Any) -> np.ndarray:
    array = upload.get(name) if isinstance(upload, dict) else None
    if not isinstance(array, np.ndarray) or array.ndim != dimensions or array.dtype not in types:
        names = " or ".join(np.dtype(dtype).name for dtype in types)
        raise InvalidInput(f"the upload needs {name!r}, a {dimensions}-dimensional array of {names}")
    return array


def _block_of(upload: Any) -> Block:
    if isinstance(upload, dict) and "dense" in upload:
        return field_of(upload, "dense", 2, np.float32, np.float64)
    indptr, indices = (field_of(upload, name, 1, np.uint32) for name in ("indptr", "indices"))
    data, columns = field_of(upload, "data", 1, np.float32, np.float64), upload.get("columns")
    if not (isinstance(columns, int) and 0 <= columns <= MAX_INDEX and len(indptr)):
        raise InvalidInput(f"the upload needs index pointers, and from 0 to {MAX_INDEX:,} columns")
    check_pointers(indptr, len(indptr) - 1, min(len(indices), len(data)))
    return Csr(indptr, indices, data, columns)[:]


def _flaw(block: Block, start: int) -> tuple[int, str] | None:
    """The first bad entry in a run: its row, and what is wrong with it."""
    values = (block.data if isinstance(block, Csr) else block.reshape(-1))[start : start + _RUN]
    indices = block.indices[start : start + _RUN] if isinstance(block, Csr) else None
    outside = indices is not None and indices.max() >= block.shape[1]
    if not outside and np.isfinite(values).all():
        return None
    at = int(
        np.argmax(indices >= block.shape[1] if outside and indices is not None else ~np.isfinite(values))
    )
    if isinstance(block, Csr):
        row = int(np.searchsorted(block.indptr, start + at, "right")) - 1
        column = int(block.indices.view(np.int32)[start + at])
    else:
        row, column = divmod(start + at, block.shape[1])
    if outside:
        return row, f"the column index {column} is out of range: the matrix has {block.shape[1]} columns"
    return row, f"column {column} is {'NaN' if np.isnan(values[at]) else 'infinite'}; entries must be finite"


def _is_sorted(block: Csr, start: int) -> bool:
    """Whether the columns rise all through a run, except where a row begins."""
    indices = block.indices[start : start + _RUN + 1]
    falls = indices[1:] <= indices[:-1]
    first, last = np.searchsorted(block.indptr, np.array([start + 1, start + len(indices)], np.uint32))
    falls[block.indptr[first:last] - np.uint32(start + 1)] = False
    return not falls.any()


@step
def admit_block(here: Here, upload: Any) -> Ref | tuple[int, str]:
    """Keep the upload as a block, or tell its first bad row. The upload itself is never changed."""
    block = _block_of(upload)
    runs = range(0, block.nnz if isinstance(block, Csr) else block.size, _RUN)
    checks = here.parallel(
        lambda at: (_flaw(block, at), not isinstance(block, Csr) or _is_sorted(block, at)), runs
    )
    flaw = next((flaw for flaw, _ in checks if flaw), None)
    if flaw or not isinstance(block, Csr) or all(in_order for _, in_order in checks):
        return flaw or here.keep(block)
    matrix = Csr(
        block.indptr.copy(), here.memory.copy(block.indices), here.memory.copy(block.data), block.columns
    )
    summed = matrix.to_scipy()
    summed.sum_duplicates()
    matrix = Csr.from_scipy(summed)
    return next(filter(None, (_flaw(matrix, at) for at in range(0, matrix.nnz, _RUN))), None) or here.keep(
        matrix
    )


@step
def conform(here: Here, block: Block, dtype: str, sparse: bool) -> Ref:
    if sparse and not isinstance(block, Csr):
        block = Csr.from_scipy(sp.csr_array(block))
    return here.keep(as_type(here, block, dtype))


def admit(run: Run, uploads: Sequence[Ref]) -> Sharded:
    shards = run.map(admit_block, uploads)
    for index, shard in enumerate(shards):
        if not isinstance(shard, Ref):
            raise InvalidInput(f"row {Sharded.of(shards[:index]).cuts[-1] + shard[0]}: {shard[1]}")
        if shard.shape[1] != shards[0].shape[1]:
            raise InvalidInput(
                f"the rows from {Sharded.of(shards[:index]).cuts[-1]} on have {shard.shape[1]} columns, "
                f"but those before have {shards[0].shape[1]}"
            )
    if len({(shard.dtype, shard.sparse) for shard in shards}) > 1:
        dtype = np.result_type(*{shard.dtype for shard in shards}).name
        shards = run.map(conform, shards, dtype, any(shard.sparse for shard in shards))
    matrix = Sharded.of(shards)
    check_shape(matrix.shape)
    return matrix
