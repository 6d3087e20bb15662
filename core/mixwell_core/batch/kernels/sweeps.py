"""PageRank's sweeps on the CPU: each thread pushes its nodes' residuals into a box of its own."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from mixwell_core.batch.blocks import Csr, weighted_cuts
from mixwell_core.batch.kernels import links
from mixwell_core.batch.run import total
from mixwell_core.batch.worker import Here

_LINKS_PER_THREAD = 1 << 16  # fewer are not worth a thread
_LINKS_PER_NODE = 4  # a node's own vectors cost a sweep about as much as this many links


@dataclass
class _Piece:
    """Consecutive nodes that one thread sweeps."""

    first: int  # the first node's number in the graph
    start: int  # its place in the worker's vectors
    stop: int
    links: tuple[np.ndarray, np.ndarray, np.ndarray, int, bool, bool, np.ndarray, np.ndarray]


def _cut_into_lanes(
    here: Here, shards: list[Csr], firsts: list[int], flags: tuple[bool, bool]
) -> list[list[_Piece]]:
    entries = sum(shard.nnz for shard in shards)
    # Every thread costs a box as long as the graph, so their number stays below the links per node.
    threads = max(1, min(here.threads, entries // _LINKS_PER_THREAD, 2 + 2 * entries // shards[0].columns))
    lanes: list[list[_Piece]] = [[] for _ in range(threads)]
    offset = 0
    for shard, first in zip(shards, firsts, strict=True):
        cost = np.arange(0, _LINKS_PER_NODE * (len(shard) + 1), _LINKS_PER_NODE) + shard.indptr
        for lane, (a, b) in zip(lanes, pairwise(weighted_cuts(cost, threads)), strict=False):
            shares, even = here.empty(b - a, np.float64), here.empty(b - a, np.bool_)
            arguments = shard.indptr[a : b + 1], shard.indices, shard.data, first + a, *flags, shares, even
            lane.append(_Piece(first + a, offset + a, offset + b, arguments))
        offset += len(shard)
    return lanes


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
        size, own = shards[0].columns, sum(map(len, shards))
        self._lanes, self._foreign = _cut_into_lanes(here, shards, firsts, flags), foreign

        def weigh(lane: list[_Piece]) -> tuple[np.ndarray, int]:
            in_links = here.zeros(size, np.uint32)
            return in_links, max((links.weigh_links(*piece.links, in_links) for piece in lane), default=-1)

        counts, unusable = zip(*here.parallel(weigh, self._lanes), strict=True)
        self.in_links, self.unusable = total(counts), max(unusable)
        self.links = int(self.in_links.sum())
        self.staying = sum(
            int(in_links[piece.first :][: piece.stop - piece.start].sum())
            for in_links, lane in zip(counts, self._lanes, strict=True)
            for piece in lane
        )
        self._boxes = here.zeros((len(self._lanes), size), np.float64)
        self.box = self._boxes[0]
        self.ranks, self.residuals = (
            here.zeros((depth, own), np.float64),
            here.empty((depth, own), np.float64),
        )
        self._teleport = np.broadcast_to(1 / size, own) if teleport is None else teleport

    def sweep(self, here: Here, mixture: np.ndarray | None, slot: int, damping: float, passes: int) -> float:
        for start, stop in self._foreign:
            self.box[start:stop] = 0

        def sweep_lane(lane: int) -> float:
            teleported = 0.0
            for piece in self._lanes[lane]:
                if mixture is not None:
                    links.combine(self.ranks, mixture, slot, piece.start, piece.stop)
                    links.combine(self.residuals, mixture, slot, piece.start, piece.stop)
                own = slot, slice(piece.start, piece.stop)
                residual, ranks = self.residuals[own], self.ranks[own]
                for number in range(max(passes, 1)):
                    if number:  # what is left to pass on is in the box
                        residual.fill(0)
                    teleported += links.push(
                        *piece.links, damping, passes > 0, residual, ranks, self._boxes[lane]
                    )
            return teleported

        teleported = sum(here.parallel(sweep_lane, range(len(self._lanes))))
        for start, stop in self._foreign:
            links.drain(self._boxes[1:], start, self.box[start:stop])
        return teleported

    def collect(
        self, here: Here, arrivals: list[Any], teleported: float, slot: int, count: int, first_sweep: bool
    ) -> np.ndarray:
        def collect_lane(lane: list[_Piece]) -> np.ndarray:
            sums = np.zeros(count + 1)
            for piece in lane:
                own = slice(piece.start, piece.stop)
                residual = np.multiply(self._teleport[own], teleported, out=self.residuals[slot, own])
                links.drain(self._boxes, piece.first, residual)
                for offset, pushed in arrivals:
                    if offset <= piece.start < offset + len(pushed):
                        residual += pushed[piece.start - offset : piece.stop - offset]
                if first_sweep:  # it pushed x itself, which gave Mx
                    residual -= self.ranks[slot, own]
                links.measure(self.residuals, count, slot, piece.start, piece.stop, sums)
            return sums

        return total(here.parallel(collect_lane, self._lanes))


attach = Nodes
