"""Joins rows from a matrix's shards into one array, each download landing in its place."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from mixwell_core.batch.blocks import MAX_ENTRIES, Csr
from mixwell_core.errors import LimitExceeded
from mixwell_proto.v1 import batch_pb2 as pb

if TYPE_CHECKING:
    from mixwell.batch.session import Session


def rows_of(session: Session, info: pb.Matrix, start: int, stop: int, *, take: bool = False) -> Any:
    """These rows as a NumPy or SciPy array. To `take` a whole shard skips the embedded engine's copy."""
    firsts = np.cumsum([0, *(piece.rows for piece in info.shards)]).tolist()
    spans = [
        (piece, max(start - first, 0), min(stop - first, piece.rows))
        for piece, first in zip(info.shards, firsts, strict=False)
        if first < stop and start < first + piece.rows
    ]
    if len(spans) == 1 and (take or not session.transport.shares_memory):
        block = session.download(spans[0][0], spans[0][1:])
        return block.to_scipy() if isinstance(block, Csr) else block
    shape, tops = (stop - start, info.columns), np.cumsum([0, *(hi - lo for _, lo, hi in spans)]).tolist()
    try:
        return (_sparse_rows if info.sparse else _dense_rows)(session, spans, tops, shape, info.type)
    except MemoryError:
        raise LimitExceeded(
            "the matrix does not fit in this process's memory; read it with blocks() or save()"
        ) from None


def _filling(*targets: np.ndarray) -> Any:
    """An allocator that hands out these arrays where they fit, so that a download lands in its place."""

    def empty(shape: tuple[int, ...], dtype: str) -> np.ndarray:
        target = next(offered)
        return target if (target.shape, target.dtype) == (shape, np.dtype(dtype)) else np.empty(shape, dtype)

    offered = iter(targets)
    return empty


def _dense_rows(
    session: Session, spans: list[Any], tops: list[int], shape: tuple[int, int], dtype: str
) -> Any:
    out = np.empty(shape, dtype)

    def read(index: int) -> None:
        target = out[tops[index] : tops[index + 1]]
        if (block := session.download(spans[index][0], spans[index][1:], _filling(target))) is not target:
            target[...] = block

    session.in_parallel(read, range(len(spans)))
    return out


def _sparse_rows(
    session: Session, spans: list[Any], tops: list[int], shape: tuple[int, int], dtype: str
) -> Any:
    # Only a whole shard's entries are known beforehand, so a part of one is read first.
    parts = [None if hi - lo == piece.rows else session.download(piece, (lo, hi)) for piece, lo, hi in spans]
    sizes = [span[0].entries if part is None else part.nnz for span, part in zip(spans, parts, strict=True)]
    ends = np.cumsum([0, *sizes]).tolist()
    index_type = np.int64 if ends[-1] > MAX_ENTRIES else np.int32
    out = sp.csr_array(shape, dtype=dtype)
    out.indptr, out.indices = np.zeros(shape[0] + 1, index_type), np.empty(ends[-1], index_type)
    out.data = np.empty(ends[-1], dtype)

    def read(index: int) -> None:
        entries = slice(ends[index], ends[index + 1])
        indices, data = out.indices[entries].view(f"u{out.indices.itemsize}"), out.data[entries]
        block = parts[index]
        if block is None:
            block = session.download(spans[index][0], None, _filling(np.empty(0), indices, data))
        out.indptr[tops[index] + 1 : tops[index + 1] + 1] = block.indptr[1:].astype(index_type) + ends[index]
        for target, array in (indices, block.indices), (data, block.data):
            if array is not target:
                target[...] = array

    session.in_parallel(read, range(len(spans)))
    return out
