"""Handles to sharded matrices."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from mixwell.batch.downloads import rows_of
from mixwell.batch.reports import JobInfo, MatrixInfo
from mixwell_core.batch.blocks import even_cuts
from mixwell_core.batch.options import Options
from mixwell_core.errors import Conflict, InvalidInput
from mixwell_core.spec import check_model_name
from mixwell_proto.v1 import batch_pb2 as pb

if TYPE_CHECKING:
    from mixwell.batch.session import Session

_BLOCK_BYTES = 64 << 20


class Matrix:
    """A matrix on the workers. Unless it has a name, it is freed when this handle or its connection goes."""

    __array_priority__ = 100  # so that array @ handle multiplies on the workers

    def __init__(self, session: Session, info: pb.Matrix, ticket: object, job: JobInfo | None = None) -> None:
        self._session, self._info, self.ticket = session, info, ticket
        summary = MatrixInfo.of(info)
        self.id, self.name, self.shape, self.sparse = summary.id, summary.name, summary.shape, summary.sparse
        self.dtype, self.nbytes = np.dtype(summary.dtype), summary.nbytes
        self.nnz = summary.nnz  # the stored entries: all of them, if it is dense
        self.vocabulary: str = info.vocabulary  # equal for matrices whose columns are the same words
        self.job = job  # the one that made it: its plan, times and bytes moved
        self.is_exclusive = False  # whether nothing but this handle can reach its blocks
        self._drop_with_handle()

    def _drop_with_handle(self) -> None:
        self._finaliser = weakref.finalize(self, self._session.leases.drop_later, self.ticket)

    def __repr__(self) -> str:
        kind = f"sparse, {self.nnz:,} non-zeros" if self.sparse else "dense"
        name = f" {self.name!r}" if self.name else ""
        return f"<{type(self).__name__}{name}: {self.shape[0]:,} × {self.shape[1]:,}, {self.dtype}, {kind}>"

    def get(self) -> Any:
        """A SciPy `csr_array` if it is sparse, else a NumPy array. It is the caller's to change."""
        session, info, rows, ticket = self._session, self._info, self.shape[0], self.ticket
        exclusive = self.is_exclusive
        # In `multiply(a, b).get()` this is the last reference. If the handle goes with it, nobody can see
        # the blocks again, so the embedded engine hands them over instead of copying them.
        self._finaliser.detach()
        handle = weakref.ref(self)
        del self
        if survivor := handle():
            survivor._drop_with_handle()
        take = exclusive and not survivor
        try:
            read = partial(rows_of, session, start=0, stop=rows, take=take)
            return session.read(info.id, read, info if take else None)
        finally:
            if not survivor:
                session.leases.drop(ticket)

    def rows(self, start: int, stop: int) -> Any:
        """As `get()[start:stop]`, reading only those rows."""
        start, stop, _ = slice(start, stop).indices(self.shape[0])
        return self._session.read(
            self.id, partial(rows_of, self._session, start=start, stop=max(start, stop))
        )

    def blocks(self) -> Iterator[Any]:
        """Its rows in order, about 64 MB at a time, for a matrix that is too large for `get`."""
        top = 0
        for piece in self._session.call("open", pb.OpenRequest(id=self.id)).shards:
            for start, stop in pairwise(
                even_cuts(piece.rows, min(piece.bytes // _BLOCK_BYTES + 1, piece.rows or 1))
            ):
                yield self.rows(top + start, top + stop)
            top += piece.rows

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a matrix on the workers cannot become an array without a copy")
        matrix = self.get()
        return np.asarray(matrix.toarray() if self.sparse else matrix, dtype)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write Matrix Market (.mtx), .npy, .npz, or else text with one `row column value` a line."""
        from mixwell.batch import writing

        writing.write(self, path)

    @property
    def terms(self) -> list[str]:
        """The word of each column, for a matrix made from documents."""
        if not self.vocabulary:
            raise Conflict("this matrix was not made from documents, so its columns have no words")
        return list(self._session.read(self.id, lambda info: self._session.download(info.extras["terms"])))

    def transpose(self, *, wait: bool = True) -> Any:
        return self._session.run("transpose", Options(), {"a": self}, wait=wait)

    @property
    def T(self) -> Matrix:
        return self.transpose()

    def __matmul__(self, other: Any) -> Matrix:
        return self._session.run("multiply", Options(), {"a": self, "b": other})

    def __rmatmul__(self, other: Any) -> Matrix:
        return self._session.run("multiply", Options(), {"a": other, "b": self})

    def keep(self, name: str, *, replace: bool = False) -> Self:
        """Name it, so that it stays until it is deleted: after this client, and through a restart."""
        check_model_name(name)
        self.is_exclusive = False
        self.name = self._session.call("keep", pb.KeepRequest(id=self.id, name=name, replace=replace)).name
        return self

    def delete(self) -> None:
        """Free it now. A job that is using it finishes first."""
        self.is_exclusive = False
        self._session.call("delete", pb.OpenRequest(id=self.id))
        self._session.leases.forget(self.ticket)

    def require_in(self, session: Session) -> None:
        if session is not self._session:
            self.is_exclusive = False
            if session.transport.shares_memory or self._session.transport.shares_memory:
                raise InvalidInput("the matrix belongs to another connection; pass its get() instead")


class Pair(NamedTuple):
    row: int
    other: int
    score: float


class Similarities(Matrix):
    """Rows × other rows, with the score or distance of each pair that was found."""

    is_distance = False
    within_one_set = False

    def pair_arrays(self, limit: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`pairs` as three arrays."""
        if limit is not None and limit < 0:
            raise InvalidInput(f"limit={limit}: it must not be negative")
        top, found = 0, []
        for block in self.blocks():
            rows, others, scores = (
                np.repeat(np.arange(top, top + block.shape[0]), np.diff(block.indptr)),
                block.indices,
                block.data,
            )
            top += block.shape[0]
            if limit and 2 * limit < len(scores):  # a pair may be here twice
                keys = scores if self.is_distance else -scores
                near = keys <= np.partition(keys, 2 * limit)[2 * limit]
                rows, others, scores = rows[near], others[near], scores[near]
            found.append((rows, others, scores))
        rows, others, scores = (np.concatenate(arrays) for arrays in zip(*found, strict=True))
        if self.within_one_set:
            rows, others = np.minimum(rows, others), np.maximum(rows, others)
        _, order = np.unique(rows * self.shape[1] + others, return_index=True)
        order = order[
            np.argsort(scores[order] if self.is_distance else -scores[order], kind="stable")[:limit]
        ]
        return rows[order], others[order], scores[order]

    def pairs(self, limit: int | None = None) -> list[Pair]:
        """Best first. Within one set each pair comes once, with the lower row first."""
        return list(map(Pair, *(array.tolist() for array in self.pair_arrays(limit))))
