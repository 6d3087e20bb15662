"""Handles to what lives on the workers. They are small, and are all that a job's driver sees of a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

UPLOAD = "upload-"  # begins the key of a value that a client has sent


@dataclass(frozen=True)
class Ref:
    """A value that a worker keeps. As an argument of a step it arrives as the value itself."""

    worker: str
    key: str
    # Of a block only: its shape, stored entries, size, type, and whether it is a `Csr`.
    shape: tuple[int, ...] = ()
    entries: int = 0
    nbytes: int = 0
    dtype: str = ""
    sparse: bool = False
    span: tuple[int, int] | None = None
    deferred: bool = False

    def rows(self, start: int, stop: int) -> "Ref":
        """Only value[start:stop], cut before it travels."""
        return replace(self, span=(int(start), int(stop)))

    def later(self) -> "Ref":
        """A reference that reaches the step unresolved, for `here.fetch`."""
        return replace(self, deferred=True)


@dataclass(frozen=True)
class Sharded:
    """A matrix cut into ranges of rows. A worker may hold any number of shards, or none."""

    shards: tuple[Ref, ...]
    terms: Ref | None = None  # of a matrix made from documents: the list of its columns' words
    weights: Ref | None = None  # and what turns further documents into rows like these
    vocabulary: str = ""  # a fingerprint of those weights

    @staticmethod
    def of(shards: Sequence[Ref]) -> "Sharded":
        return Sharded(tuple(shards))

    @property
    def shape(self) -> tuple[int, int]:
        return sum(shard.shape[0] for shard in self.shards), self.shards[0].shape[1]

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.shards[0].dtype)

    @property
    def sparse(self) -> bool:
        return self.shards[0].sparse

    @property
    def nnz(self) -> int:
        """The stored entries: all of them, for a dense matrix."""
        return sum(shard.entries for shard in self.shards)

    @property
    def nbytes(self) -> int:
        return sum(shard.nbytes for shard in self.shards)

    @property
    def cuts(self) -> list[int]:
        """Shard i holds the rows from cuts[i] up to cuts[i + 1]."""
        return np.cumsum([0, *(shard.shape[0] for shard in self.shards)]).tolist()

    def pieces(self, start: int, stop: int) -> list[Ref]:
        """The parts of shards that hold these rows, in order."""
        pieces = [
            shard.rows(max(start - first, 0), min(stop - first, shard.shape[0]))
            for shard, first in zip(self.shards, self.cuts, strict=False)
            if first < stop and start < first + shard.shape[0]
        ]
        return pieces or [self.shards[0].rows(0, 0)]
