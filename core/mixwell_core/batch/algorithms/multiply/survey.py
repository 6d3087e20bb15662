"""What a product will cost, and where in the matrices the cost lies."""

import operator
from functools import reduce
from typing import Any

import numpy as np

from mixwell_core.batch.blocks import Block, Csr, even_cuts, weighted_cuts
from mixwell_core.batch.kernels import layout
from mixwell_core.batch.kernels.gustavson import running_products, sparse_product
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Each, Run
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here

_RANGES_PER_SHARD = 128
_SAMPLED_ROWS, _SAMPLED_ENTRIES = 48, 1 << 22


@step
def keep_row_lengths(here: Here, block: Csr) -> Ref:
    return here.keep(np.diff(block.indptr))


@step
def row_lengths(here: Here, block: Csr) -> np.ndarray:
    return np.diff(block.indptr)


@step
def column_lengths(here: Here, block: Csr) -> np.ndarray:
    return layout.column_counts(block).astype(np.int64)


@step
def weigh_rows(here: Here, a: Csr, b_lengths: list[np.ndarray] | None, columns: int) -> tuple[Any, ...]:
    """Ranges of rows with their products and expected entries."""
    if b_lengths is None:
        running = a.indptr.astype(np.int64) * columns
    else:
        # The sum may wrap beyond 2^32, which leaves its differences right.
        b_indptr = np.cumsum(np.concatenate([np.zeros(1, np.uint32), *b_lengths]), dtype=np.uint32)
        running = running_products(a, b_indptr)
    cuts = np.array(weighted_cuts(running, _RANGES_PER_SHARD))
    products = np.diff(running)
    # p products that fall at random on c columns meet c · (1 − e^(−p/c)) of them. Skew only lowers that.
    entries = -columns * np.expm1(products / -max(columns, 1)).sum()
    return np.diff(cuts), np.diff(running[cuts]), float(entries)


@step
def reach_of_sample(here: Here, b: Csr, first_row: int, sample: Csr) -> Csr:
    part = sample.to_scipy()[:, first_row : first_row + len(b)].astype(b.dtype)
    return sparse_product(here, Csr.from_scipy(part), b)[0][0]


class Survey:
    def __init__(self, run: Run, a: Sharded, b: Sharded) -> None:
        self._run, self.a, self.b = run, a, b
        (self.rows, self.inner), self.columns = a.shape, b.shape[1]
        self.sparse = a.sparse and b.sparse
        self.dtype = np.result_type(a.dtype, b.dtype)
        self.entries = float(self.rows * self.columns)
        if a.sparse:
            lengths = run.map(keep_row_lengths, b.shards) if b.sparse else None
            heights, products, entries = zip(
                *run.map(weigh_rows, a.shards, lengths, self.columns), strict=True
            )
            self._bounds = np.cumsum(np.concatenate([[0], *heights]))
            self._running = np.cumsum(np.concatenate([[0], *products]), dtype=float)
            if self.sparse:
                self.entries = sum(entries)
        else:
            self._bounds = np.array(even_cuts(self.rows, min(max(self.rows, 1), 4096)))
            self._running = self._bounds * float(b.nnz)
        self.products = int(self._running[-1])

    @property
    def entry_bytes(self) -> int:
        return self.dtype.itemsize + 4 * self.sparse

    @property
    def result_bytes(self) -> float:
        return self.entries * self.entry_bytes + 4 * self.rows * self.sparse

    def balanced_cuts(self, parts: int) -> list[int]:
        """Bounds of at most `parts` ranges of A's rows that take nearly equal work."""
        return self._bounds[weighted_cuts(self._running, parts)].tolist()

    def products_between(self, cuts: list[int]) -> np.ndarray:
        return np.diff(np.interp(cuts, self._bounds, self._running))

    def inner_lengths(self) -> tuple[np.ndarray, np.ndarray]:
        """For each γ, the entries in column γ of A, and those in row γ of B."""
        a, b, run = self.a, self.b, self._run
        return (
            run.sum(column_lengths, a.shards) if a.sparse else np.full(self.inner, self.rows),
            np.concatenate(run.map(row_lengths, b.shards)) if b.sparse else np.full(self.inner, self.columns),
        )

    def count_by_sample(self) -> None:
        """Lower the expected entries to what a few rows, drawn in proportion to their work, really give."""
        count = int(np.clip(_SAMPLED_ENTRIES * self.rows / max(self.entries, 1), 2, _SAMPLED_ROWS))
        marks = (np.arange(count) + 0.5) * self.products / count
        rows = np.minimum(np.interp(marks, self._running, self._bounds).astype(int), self.rows - 1)
        sample: Block = self._run.gather(Sharded.of([self.a.pieces(row, row + 1)[0] for row in rows]))
        assert isinstance(sample, Csr)
        parts = self._run.map(reach_of_sample, self.b.shards, Each(self.b.cuts), sample)
        entries = np.diff(reduce(operator.add, (abs(part.to_scipy()) for part in parts)).indptr)
        lengths = np.concatenate(self._run.map(row_lengths, self.b.shards))
        products = np.diff(running_products(sample, np.cumsum(np.append(0, lengths)).astype(np.uint32)))
        if products.any():
            share = np.mean(entries[products > 0] / products[products > 0])
            self.entries = min(self.entries, self.products * float(share))
