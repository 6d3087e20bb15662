"""NMF on the card. The rules and the padding are those of `kernels/factors.py`."""

from typing import Any

import cupy
import numpy as np
from cupyx import jit

from mixwell_core.batch.blocks import Block
from mixwell_core.batch.cuda.launch import ALL_LANES, WARP, lane_number, launch, rawkernel, thread_number
from mixwell_core.batch.cuda.sparse import add_times_dense
from mixwell_core.batch.cuda.tiles import Tile, tiles_of
from mixwell_core.batch.kernels.factors import MULTIPLICATIVE, PRODUCT
from mixwell_core.batch.worker import Here

_GRAM_ENTRIES = 1 << 25  # widened to float64 at a time


@rawkernel
def _hals(b: Any, g: Any, rank: Any, sweeps: Any, momentum: Any, tiny: Any, w: Any, plain: Any) -> None:
    """For each component c in turn, the exact minimum w[c] ← max(0, w[c] + (b[c] − G[c] · w) / G[c, c]).

    A warp has one row. Its lanes hold 32 components at a time, and keep their b[c] − G[c] · w up to date.
    """
    row = thread_number() >> 5
    if row < len(w):
        lane = lane_number()
        for _sweep in range(sweeps):
            for base in range(0, rank, WARP):
                c = min(base + lane, rank - 1)
                value = w[row, c]
                slope = b[row, c]
                for other in range(rank):
                    slope -= g[other, c] * w[row, other]
                inverse = 1 / g[c, c] if g[c, c] >= tiny else 0  # or the other factor has lost this component
                for turn in range(min(rank - base, WARP)):
                    moved = value + slope * inverse
                    moved = moved if moved > 0 else 0
                    slope -= g[base + turn, c] * jit.shfl_sync(ALL_LANES, moved - value, turn)
                    value = moved if lane == turn else value
                jit.syncwarp()
                if base + lane < rank:
                    w[row, c] = value
                jit.syncwarp()
        for c in range(lane, rank, WARP):
            value = w[row, c]
            moved = value + momentum * (value - plain[row, c])
            w[row, c] = moved if moved > 0 else 0
            plain[row, c] = value


def update(b: Any, g: Any, rank: int, rule: int, momentum: float, w: Any, plain: Any) -> None:
    limits = np.finfo(w.dtype)
    if rule == MULTIPLICATIVE:
        fitted, plain[...] = w @ g, w
        value = cupy.where(fitted > 0, w * (b / fitted), 0)
        w[...] = cupy.where(value > limits.tiny / limits.eps, value, 0)
    elif rule == PRODUCT:
        w[...] = b
    elif rule > 0:
        launch(_hals, len(w) * WARP, b, g, rank, rule, w.dtype.type(momentum), limits.tiny, w, plain)


def lanes(here: Here, work: int) -> int:
    return 1


def gram_of(factor: Any) -> np.ndarray:
    """In float64, because the error is a small difference of such sums."""
    rows, gram = max(_GRAM_ENTRIES // factor.shape[1], 1), cupy.zeros((factor.shape[1],) * 2)
    for start in range(0, len(factor), rows):
        part = factor[start : start + rows].astype(np.float64, copy=False)
        gram += part.T @ part
    return gram.get()


def inner(a: Any, b: Any) -> float:
    return float(cupy.multiply(a, b, dtype=np.float64).sum())


class FactorBlock:
    lanes = 1

    def __init__(self, here: Here, block: Block, rank: int) -> None:
        self._tiles = tiles_of(here, block, 4 * len(block) * rank * block.dtype.itemsize)

    def multiply(self, here: Here, short: Any, out: Any) -> None:
        for tile in self._tiles:
            out[tile.span] = _times(here, tile, short)

    def improve(
        self, here: Here, short: Any, step: tuple[Any, ...], long: Any, plain: Any, products: Any
    ) -> np.ndarray:
        (g, rank, rule, momentum), product = step, products[0]
        product.fill(0)
        for tile in self._tiles:
            here.check()
            update(_times(here, tile, short), g, rank, rule, momentum, long[tile.span], plain[tile.span])
            if tile.is_sparse:
                add_times_dense(tile.segments(here, flipped=True), long[tile.span], product)
            else:
                product += tile.on_card(here).T @ long[tile.span]
        return gram_of(long)


attach = FactorBlock


def _times(here: Here, tile: Tile, factor: Any) -> Any:
    if not tile.is_sparse:
        return tile.on_card(here) @ factor
    out = cupy.zeros((tile.span.stop - tile.span.start, factor.shape[1]), factor.dtype)
    add_times_dense(tile.segments(here), factor, out)
    return out
