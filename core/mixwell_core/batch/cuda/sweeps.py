"""PageRank's sweeps on the card, where each node pulls from its in-links.

All nodes move at once, so none can pass on what it got earlier in the sweep. Instead, each pass improves δ in
δ = r + d · Pᵀδ, over the links between this worker's nodes, and only the last δ is sent to all.
"""

from typing import Any, NamedTuple

import cupy
import numpy as np
from cupyx import jit

from mixwell_core.batch.blocks import Csr
from mixwell_core.batch.cuda import sparse
from mixwell_core.batch.cuda.launch import (
    lane_number,
    launch,
    rawkernel,
    rawkernel_helper,
    thread_number,
    warp_sum,
)
from mixwell_core.batch.cuda.tiles import Tile, tiles_of
from mixwell_core.batch.worker import Here

_THREADS, _LINKS_PER_THREAD = 256, 8
_CHUNK, _SEGMENT = _THREADS * _LINKS_PER_THREAD, 32  # links
_SUMMING_THREADS = 1 << 18


@rawkernel
def _pull(chunks: Any, starts: Any, targets: Any, sources: Any, weights: Any, amounts: Any, box: Any) -> None:
    """box[t] += Σ weight · amounts[s] over the links s → t. A block fetches a chunk, and sums its segments."""
    fetched = jit.shared_memory(np.float64, _CHUNK)
    first = np.int32(jit.blockIdx.x) * _CHUNK
    thread = np.int32(jit.threadIdx.x)
    last = np.int32(len(sources) - 1)
    for turn in jit.range(_LINKS_PER_THREAD, unroll=True):
        fetched[turn * _THREADS + thread] = amounts[sources[min(first + turn * _THREADS + thread, last)]]
    if len(weights):
        for turn in jit.range(_LINKS_PER_THREAD, unroll=True):
            fetched[turn * _THREADS + thread] *= weights[min(first + turn * _THREADS + thread, last)]
    jit.syncthreads()
    for segment in range(chunks[jit.blockIdx.x] + thread, chunks[jit.blockIdx.x + 1], _THREADS):
        total = np.float64(0)
        for p in range(starts[segment] - first, starts[segment + 1] - first):
            total += fetched[p]
        jit.atomic_add(box, targets[segment], total)


@rawkernel_helper
def _add_up(sums: Any, place: Any, value: Any) -> None:
    value = warp_sum(value)
    if lane_number() == 0:
        jit.atomic_add(sums, place, value)


@rawkernel
def _mix(ranks: Any, residuals: Any, mixture: Any, slot: Any) -> None:
    i = thread_number()
    if i < ranks.shape[1]:
        rank = np.float64(0)
        residual = np.float64(0)
        for k in range(len(mixture)):
            rank += mixture[k] * ranks[k, i]
            residual += mixture[k] * residuals[k, i]
        ranks[slot, i] = rank
        residuals[slot, i] = residual


@rawkernel
def _send(
    residual: Any, shares: Any, damping: Any, final: Any, box: Any, amounts: Any, ranks: Any, sums: Any
) -> None:
    """δ = r + what is in the box, and each link gets d · δ · share.

    The `final` δ joins the rank. The box then starts from r − δ, so that the pull leaves what is still to pass on.
    """
    teleported = np.float64(0)
    for i in range(thread_number(), len(shares), _SUMMING_THREADS):
        received = box[i]
        delta = residual[i] + received
        amounts[i] = damping * delta * shares[i]
        box[i] = -received if final else 0
        if final:
            ranks[i] += delta
            teleported += delta * (1 - damping) if shares[i] != 0 else delta
    if final:
        _add_up(sums, 0, teleported)


@rawkernel
def _collect(
    box: Any,
    teleport: Any,
    teleported: Any,
    first_sweep: Any,
    ranks: Any,
    slot: Any,
    count: Any,
    residuals: Any,
    sums: Any,
) -> None:
    """r = box + teleported · v. `sums` gets its products with the other residuals, and then its L1 norm."""
    norm = np.float64(0)
    for i in range(thread_number(), len(box), _SUMMING_THREADS):
        residual = box[i] + teleported * teleport[min(i, len(teleport) - 1)]
        if first_sweep:  # it sent x itself, which gave Mx
            residual -= ranks[i]
        residuals[slot, i] = residual
        box[i] = 0
        norm += cupy.absolute(residual)
    _add_up(sums, count, norm)
    for k in range(count):
        product = np.float64(0)
        for i in range(thread_number(), len(box), _SUMMING_THREADS):
            product += residuals[slot, i] * residuals[k, i]
        _add_up(sums, k, product)


class _Links(NamedTuple):
    """The links that count from a range of nodes, sorted by target."""

    pulled: tuple[Any, ...]  # the first arguments of `_pull`
    shares: Any  # the part of its rank that a node gives a link of weight 1
    in_links: Any
    unusable: int


def _weigh(block: Csr, first: int, self_links: bool, weighted: bool) -> tuple[Csr, Any, bool, int]:
    """The links that count, their nodes' shares, whether weights matter, and the first unusable node or -1."""
    uneven, negative = False, cupy.zeros(len(block), np.bool_)
    if not (self_links and bool((block.data == 1).all())):
        rows = sparse.row_numbers(block)
        negative[rows[block.data < 0]] = True
        counts = (block.data != 0) & (self_links | (block.indices != rows + first))
        block, rows = sparse.selected(block, counts), rows[counts]
        unequal = cupy.zeros(len(block), np.bool_)
        unequal[rows[block.data != block.data[block.indptr[rows]]]] = weighted
        uneven = bool(unequal.any())
    totals = links = cupy.diff(block.indptr).astype(np.float64)
    if uneven:
        block = Csr(block.indptr, block.indices, cupy.where(unequal[rows], block.data, 1), block.columns)
        totals = cupy.bincount(rows, block.data.astype(np.float64), len(block))
    shares = cupy.where(links > 0, 1 / totals, 0)
    unusable = cupy.flatnonzero(negative | ((links > 0) & ~((shares > 0) & (shares < np.inf))))
    return block, shares, uneven, first + int(unusable[0]) if len(unusable) else -1


def _links_of(block: Csr, first: int, flags: tuple[bool, bool]) -> _Links:
    block, shares, uneven, unusable = _weigh(block, first, *flags)
    incoming = sparse.transposed(block)
    starts, targets, sources, weights = sparse.Segments.of(incoming, _SEGMENT)
    marks = cupy.minimum(cupy.arange(0, incoming.nnz + _CHUNK, _CHUNK), incoming.nnz).astype(np.int32)
    chunks = cupy.searchsorted(starts, marks).astype(np.int32)
    pulled = chunks, starts, targets, sources, weights if uneven else cupy.empty(0, weights.dtype)
    return _Links(pulled, shares, cupy.diff(incoming.indptr), unusable)


class Nodes:
    def __init__(
        self,
        here: Here,
        shards: list[Csr],
        firsts: list[int],
        foreign: list[tuple[int, int]],
        flags: tuple[bool, bool],
        depth: int,
        teleport: np.ndarray | None,
    ) -> None:
        card, size, own = here.device, shards[0].columns, sum(map(len, shards))
        self._flags, self._foreign = (flags[0], flags[1]), [slice(*span) for span in foreign]
        # Of each shard: its place in this worker's vectors, and in the graph.
        self._spans: list[tuple[slice, slice]] = []
        self._tiles: list[tuple[slice, int, Tile]] = []
        offset = 0
        for shard, first in zip(shards, firsts, strict=True):
            self._spans.append((slice(offset, offset + len(shard)), slice(first, first + len(shard))))
            for tile in tiles_of(here, shard):
                own_span = slice(offset + tile.span.start, offset + tile.span.stop)
                self._tiles.append((own_span, first + tile.span.start, tile))
            offset += len(shard)
        self.ranks, self.residuals = cupy.zeros((2, depth, own))
        self.box, self._shares, self._amounts = cupy.zeros(size), cupy.empty(own), cupy.empty(own)
        self._teleport = card.put(np.array([1 / size]) if teleport is None else teleport)
        self._is_uniform = teleport is None
        in_links, self.unusable = cupy.zeros(size, np.int32), -1
        for span, first, tile in self._tiles:
            links = self._links(here, first, tile)
            self._shares[span], self.unusable = links.shares, max(self.unusable, links.unusable)
            in_links += links.in_links
        self.in_links, self.links = card.get(in_links).view(np.uint32), int(in_links.sum())
        self.staying = sum(int(in_links[nodes].sum()) for _, nodes in self._spans)

    def sweep(self, here: Here, mixture: np.ndarray | None, slot: int, damping: float, passes: int) -> float:
        if mixture is not None:
            launch(_mix, len(self._shares), self.ranks, self.residuals, here.device.put(mixture), slot)
        teleported = cupy.zeros(1)
        for number in range(passes + 1):
            final = number == passes
            for own, nodes in self._spans:
                vectors = self.box[nodes], self._amounts[own], self.ranks[slot, own], teleported
                launch(
                    _send,
                    _SUMMING_THREADS,
                    self.residuals[slot, own],
                    self._shares[own],
                    float(damping),
                    final,
                    *vectors,
                )
            for nodes in self._foreign if final else ():
                self.box[nodes] = 0
            for own, first, tile in self._tiles:
                here.check()
                pulled = self._links(here, first, tile).pulled
                launch(
                    _pull,
                    (len(pulled[0]) - 1) * _THREADS,
                    *pulled,
                    self._amounts[own],
                    self.box,
                    block=_THREADS,
                )
        return float(teleported[0])

    def collect(
        self, here: Here, arrivals: list[Any], teleported: float, slot: int, count: int, first_sweep: bool
    ) -> np.ndarray:
        sums = cupy.zeros(count + 1)
        for own, nodes in self._spans:
            box, teleport = self.box[nodes], self._teleport if self._is_uniform else self._teleport[own]
            for offset, pushed in arrivals:
                if offset == own.start:
                    box += here.device.put(pushed)
            arguments = first_sweep, self.ranks[slot, own], slot, count, self.residuals[:, own], sums
            launch(_collect, _SUMMING_THREADS, box, teleport, float(teleported), *arguments)
        return sums.get()

    def _links(self, here: Here, first: int, tile: Tile) -> _Links:
        flags = self._flags
        return tile.form(
            here, ("links", first, flags), lambda: _links_of(here.device.put(tile.rows), first, flags)
        )


attach = Nodes
