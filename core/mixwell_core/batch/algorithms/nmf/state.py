"""The two factors of A ≈ L · Sᵀ on the workers, and the rounds that update them."""

import math
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from mixwell_core.batch.blocks import Block, even_cuts, weighted_cuts
from mixwell_core.batch.devices.contracts import Array, FactorBlock
from mixwell_core.batch.kernels import factors
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Each, Run, total
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here

_MOST_TILT = 20  # log₂ of the ratio of a component's squared lengths in L and in S


@dataclass
class Rows:
    """A shard of A with its rows of L, and the rows of S that it updates. A `plain` factor is not extrapolated."""

    matrix: FactorBlock
    long: Array
    long_plain: Array
    products: Array  # each thread's part of AᵀL
    own: slice
    short: Array  # all of S
    short_plain: Array  # its own rows only

    def product(self, arrivals: list[Array], span: slice) -> Array:
        """Some of its own rows of AᵀL, given the other shards' parts of them."""
        return reduce(np.add, [part[span] for part in (*self.products[:, self.own], *arrivals)])


def one_shard_each(run: Run, a: Sharded) -> Sharded:
    """Every shard costs a copy of S, so a worker should not have several."""
    if len(a.shards) <= len(run.workers):
        return a
    bounds = weighted_cuts(np.cumsum([0, *(shard.entries + 1 for shard in a.shards)]), len(run.workers))
    return run.reshard(a, [a.cuts[bound] for bound in bounds], run.workers)


@step
def attach(here: Here, block: Block, rank: int, span: tuple[int, int]) -> list[Ref]:
    """Returns the state, then what other shards fetch of it: its part of AᵀL, and its rows of S, also plain."""
    device, own = here.device, slice(*span)
    matrix, zeros = device.factorising.attach(here, block, rank), partial(device.zeros, here)
    heights = len(block), len(block), block.shape[1], span[1] - span[0]
    long, long_plain, short, short_plain = (factors.blank(n, rank, block.dtype, zeros) for n in heights)
    products = zeros((matrix.lanes, *short.shape), block.dtype)
    rows = Rows(matrix, long, long_plain, products, own, short, short_plain)
    windows = map(device.window, (products[0], short[own], short_plain))
    return [here.keep(value) for value in (rows, *windows)]


@step
def update_long(
    here: Here,
    rows: Rows,
    parts: list[tuple[int, np.ndarray]],
    g: np.ndarray,
    rank: int,
    rule: int,
    momentum: float,
) -> np.ndarray:
    """Take in these parts of S, update L by `rule`, and make this shard's part of AᵀL. Returns LᵀL."""
    for start, part in parts:
        rows.short[start : start + len(part)] = here.device.put(part)
    update = here.device.put(g), rank, rule, momentum
    gram = rows.matrix.improve(here, rows.short, update, rows.long, rows.long_plain, rows.products)
    for foreign in slice(rows.own.start), slice(rows.own.stop, None):
        for lane in range(1, rows.matrix.lanes):
            rows.products[0, foreign] += rows.products[lane, foreign]
    return gram


@step
def update_short(
    here: Here, rows: Rows, arrivals: list[np.ndarray], g: np.ndarray, rank: int, rule: int, momentum: float
) -> tuple[Any, ...]:
    """Update the shard's own rows of S. Returns their SᵀS, and of the plain ones SᵀS and ⟨AᵀL, S⟩."""
    kernels, g, arrivals = here.device.factorising, here.device.put(g), list(map(here.device.put, arrivals))

    def update_range(bounds: tuple[int, int]) -> tuple[Any, ...]:
        span = slice(*bounds)
        product, short, plain = (
            rows.product(arrivals, span),
            rows.short[rows.own][span],
            rows.short_plain[span],
        )
        kernels.update(product, g, rank, rule, momentum, short, plain)
        if rule <= 0:  # only HALS extrapolates
            plain[:] = short
        return kernels.gram_of(short), kernels.gram_of(plain), kernels.inner(product, plain)

    cuts = even_cuts(len(rows.short_plain), kernels.lanes(here, rows.short_plain.size * rank * 4))
    return total(here.parallel(update_range, pairwise(cuts)))


@step
def set_long(here: Here, rows: Rows, long: np.ndarray, plain: np.ndarray) -> None:
    rows.long[:, : long.shape[1]], rows.long_plain[:, : long.shape[1]] = map(here.device.put, (long, plain))


@step
def set_short(here: Here, rows: Rows, short: np.ndarray, plain: np.ndarray) -> np.ndarray:
    rows.short[rows.own, : short.shape[1]], rows.short_plain[:, : short.shape[1]] = map(
        here.device.put, (short, plain)
    )
    return here.device.factorising.gram_of(rows.short[rows.own])


@step
def rescale(here: Here, rows: Rows, scales: np.ndarray) -> None:
    scales = here.device.put(scales)
    for long, short in (rows.long, rows.short), (rows.long_plain, rows.short_plain):
        long /= scales
        short *= scales


@step
def keep_factor(here: Here, rows: Rows, name: str, rank: int) -> Ref:
    factor = rows.short[rows.own] if name == "short" else vars(rows)[name]
    return here.keep(here.device.snapshot(here, factor[:, :rank]))


class Factors:
    """The driver's view. The error belongs to the extrapolated L and the plain S."""

    def __init__(self, run: Run, a: Sharded, rank: int) -> None:
        self.run, self.a, self.rank = run, a, rank
        self._spans = spans = list(pairwise(even_cuts(a.shape[1], len(a.shards))))
        self._kept = run.map(attach, a.shards, rank, Each(spans))
        self.shards, products, shorts, plains = map(list, zip(*self._kept, strict=True))
        others = [[j for j in range(len(spans)) if j != i] for i in range(len(spans))]
        self.arrivals = Each(
            [[products[j].rows(*span) for j in js] for span, js in zip(spans, others, strict=True)]
        )
        self._extrapolated = Each([[(spans[j][0], shorts[j]) for j in js] for js in others])
        self._plain = [(span[0], plain) for span, plain in zip(spans, plains, strict=True)]
        self._next_short: Any = self._extrapolated
        self.short_gram = self.long_gram = self._plain_gram = np.zeros((shorts[0].shape[1],) * 2)
        self.explained = 0.0  # ‖A‖² − ‖A − LSᵀ‖², after `update_short`

    def set_short(self, short: np.ndarray, plain: np.ndarray) -> None:
        parts = (Each([factor[a:b] for a, b in self._spans]) for factor in (short, plain))
        self.short_gram = self.run.sum(set_short, self.shards, *parts)

    def set_long(self, long: Sharded, plain: Sharded) -> None:
        workers = [shard.worker for shard in self.shards]
        matching = (self.run.reshard(matrix, self.a.cuts, workers) for matrix in (long, plain))
        self.run.map(set_long, self.shards, *(Each(matrix.shards) for matrix in matching))

    def factor(self, name: str) -> Sharded:
        return Sharded.of(self.run.map(keep_factor, self.shards, name, self.rank))

    def update_long(self, rule: int, momentum: float = 0.0) -> None:
        g = self.short_gram.astype(self.a.dtype)
        self.long_gram = self.run.sum(
            update_long, self.shards, self._next_short, g, self.rank, rule, momentum
        )
        self._next_short = self._extrapolated

    def update_short(self, rule: int, momentum: float = 0.0) -> None:
        arguments = self.arrivals, self.long_gram.astype(self.a.dtype), self.rank, rule, momentum
        self.short_gram, self._plain_gram, inner = self.run.sum(update_short, self.shards, *arguments)
        self.explained = 2 * inner - float(np.vdot(self.long_gram, self._plain_gram))

    def drop_extrapolation(self) -> None:
        """Go on from the plain S."""
        self._next_short, self.short_gram = self._plain, self._plain_gram

    def keep_balanced(self) -> None:
        """L·d and S/d have the same error, and extrapolation runs along such lines until a factor overflows."""
        squares = zip(self.long_gram.diagonal().tolist(), self.short_gram.diagonal().tolist(), strict=True)
        tilts = [math.log2(long) - math.log2(short) if long > 0 < short else 0.0 for long, short in squares]
        if max(map(abs, tilts)) > _MOST_TILT:
            scales = 2 ** np.round(np.array(tilts) / 4)  # powers of two change no digit
            self.run.map(rescale, self.shards, scales.astype(self.a.dtype))
            both = np.outer(scales, scales)
            self.long_gram, self.short_gram = self.long_gram / both, self.short_gram * both
            self._plain_gram = self._plain_gram * both

    def saved(self) -> dict[str, np.ndarray]:
        copies = {name: self.factor(name) for name in ("long", "long_plain", "short", "short_plain")}
        state = {name: self.run.gather(copy) for name, copy in copies.items()}
        self.run.free([shard for copy in copies.values() for shard in copy.shards])
        return state | ({"short": state["short_plain"]} if self._next_short is self._plain else {})

    def restore(self, saved: dict[str, Any]) -> None:
        self.set_long(self.run.place(saved["long"]), self.run.place(saved["long_plain"]))
        self.set_short(saved["short"], saved["short_plain"])

    def free(self) -> None:
        self.run.free([ref for refs in self._kept for ref in refs])
