"""The two factors of A ≈ L · Sᵀ, and the round that updates them."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from mixwell_core.batch.blas import serial_blas
from mixwell_core.batch.blocks import Block, Csr, row_cuts, stored_entries
from mixwell_core.batch.kernels import factors
from mixwell_core.batch.kernels.factors import padded
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Each, Run
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here

_WORK_PER_THREAD = 1 << 19  # entries times rank


@dataclass
class Rows:
    """A shard of A with its rows of L, and room for each thread's part of AᵀL."""

    ranges: list[tuple[slice, Block]]
    long: np.ndarray
    plain: np.ndarray  # L before it was extrapolated
    products: np.ndarray


@step
def attach(here: Here, block: Block, rank: int) -> Ref:
    work = (stored_entries(block) + len(block) * rank) * rank
    cuts = row_cuts(block, max(1, min(here.threads, work // _WORK_PER_THREAD)))
    long, plain = (factors.blank(len(block), rank, block.dtype, here.zeros) for _ in range(2))
    products = here.empty((len(cuts) - 1, block.shape[1], long.shape[1]), block.dtype)
    return here.keep(Rows([(slice(a, b), block[a:b]) for a, b in pairwise(cuts)], long, plain, products))


@step
def update_long(
    here: Here, rows: Rows, short: np.ndarray, g: np.ndarray, rank: int, rule: int, momentum: float
) -> tuple[np.ndarray, np.ndarray]:
    """Update L by `rule`, given S and G = SᵀS. Returns AᵀL and LᵀL."""
    short = short if factors.is_padded(short) else padded(short, short.dtype)

    def update_range(index: int) -> np.ndarray:
        (span, block), product = rows.ranges[index], rows.products[index]
        long, gram = rows.long[span], np.zeros(g.shape)
        arguments = g, rank, rule, momentum, long, rows.plain[span]
        if isinstance(block, Csr):
            product.fill(0)
            factors.sparse_pass(block.arrays, short, *arguments, product, gram)
        else:
            factors.update(block @ short, *arguments)
            np.matmul(block.T, long, out=product)
            factors.add_gram(long, gram)
        return gram

    with serial_blas():
        grams = here.parallel(update_range, range(len(rows.ranges)))
    return rows.products.sum(axis=0), np.sum(grams, axis=0)


@step
def set_long(here: Here, rows: Rows, long: np.ndarray, plain: np.ndarray) -> None:
    rows.long[:, : long.shape[1]], rows.plain[:, : long.shape[1]] = long, plain


@step
def keep_long(here: Here, rows: Rows, rank: int, plain: bool) -> Ref:
    return here.keep(here.memory.copy((rows.plain if plain else rows.long)[:, :rank]))


class Factors:
    """L on the workers and S here. The error belongs to `plain`, and `short` is the next S to send."""

    def __init__(self, run: Run, a: Sharded, rank: int) -> None:
        self._run, self._cuts, self._rank = run, a.cuts, rank
        self.shards = run.map(attach, a.shards, rank)
        self.short, self.plain = (factors.blank(a.shape[1], rank, a.dtype) for _ in range(2))

    def set_short(self, short: np.ndarray, plain: np.ndarray) -> None:
        self.short[:, : self._rank], self.plain[:, : self._rank] = short, plain

    def set_long(self, long: Sharded, plain: Sharded) -> None:
        workers = [shard.worker for shard in self.shards]
        matching = (self._run.reshard(matrix, self._cuts, workers) for matrix in (long, plain))
        self._run.map(set_long, self.shards, *(Each(matrix.shards) for matrix in matching))

    def long(self, plain: bool = False) -> Sharded:
        return Sharded.of(self._run.map(keep_long, self.shards, self._rank, plain))

    def update_long(self, rule: int, momentum: float = 0.0) -> None:
        g = gram_of(self.short).astype(self.short.dtype)
        arguments = self.short, g, self._rank, rule, momentum
        self._product, self._long_gram = self._run.sum(update_long, self.shards, *arguments)

    def update_short(self, rule: int, momentum: float = 0.0) -> None:
        g = self._long_gram.astype(self.short.dtype)
        factors.update(self._product, g, self._rank, rule, momentum, self.short, self.plain)

    def explained(self) -> float:
        """‖A‖² − ‖A − LSᵀ‖²"""
        return 2 * factors.inner(self._product, self.plain) - float(
            (self._long_gram * gram_of(self.plain)).sum()
        )

    def restore(self, saved: dict[str, Any]) -> None:
        self.set_long(self._run.place(saved["long"]), self._run.place(saved["long_plain"]))
        self.set_short(saved["short"], saved["plain"])

    def saved(self) -> dict[str, np.ndarray]:
        long, plain = self.long(), self.long(plain=True)
        state = {"long": self._run.gather(long), "long_plain": self._run.gather(plain)}
        self._run.free(long.shards + plain.shards)
        return state | {
            "short": self.short[:, : self._rank].copy(),
            "plain": self.plain[:, : self._rank].copy(),
        }


def gram_of(factor: np.ndarray) -> np.ndarray:
    gram = np.zeros((factor.shape[1],) * 2)
    factors.add_gram(factor, gram)
    return gram
