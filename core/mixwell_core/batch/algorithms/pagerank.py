"""PageRank: the x ≥ 0 with Σx = 1 and x = Mx, where Mx = d · Pᵀx + (all that follows no link) · v.

P is the link matrix with its rows scaled to sum to 1, d the damping and v the personalisation.

Both solvers carry the residual r = Mx − x beside x. A sweep adds r to x and pushes it along the out-links,
which gives the next r: the graph is read as it is stored and never transposed. Since Σr = 0 and M shrinks
such vectors by d, x + r is within d · ‖r‖₁ / (1 − d) of the answer, and that bound is the stopping rule.

`power` is exactly that sweep. `anderson` lets a node pass on at once what it got earlier in the sweep
(Gauss-Seidel), and starts sweeps from the mixture of recent iterates that has the least residual
(Anderson, "Iterative procedures for nonlinear integral equations", 1965).
"""

import itertools
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from mixwell_core.batch.algorithms.transpose import transposed
from mixwell_core.batch.blocks import Block, Csr, weighted_cuts
from mixwell_core.batch.iterating import History
from mixwell_core.batch.iterative_options import PageRankOptions
from mixwell_core.batch.kernels import links
from mixwell_core.batch.kernels.rows import as_sparse
from mixwell_core.batch.registry import job, step
from mixwell_core.batch.run import Each, Run
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here
from mixwell_core.errors import InvalidInput

MIXED_ITERATES = 4
PASSES_PER_MIXTURE = 2  # mixing after every pass saves fewer than it costs
_FEW_CROSSINGS = 0.25  # of the links
_LINKS_PER_THREAD = 1 << 16  # fewer are not worth a thread
_LINKS_PER_NODE = 4  # a node's own vectors cost a sweep about as much as this many links


@dataclass
class _Piece:
    """Consecutive nodes that one thread sweeps."""

    first: int  # the first node's number in the graph
    start: int  # its place in the worker's vectors
    stop: int
    links: tuple[np.ndarray, np.ndarray, np.ndarray, int, bool, bool, np.ndarray, np.ndarray]


@dataclass
class _Nodes:
    """All that one worker holds."""

    lanes: list[list[_Piece]]  # the pieces of each thread
    boxes: np.ndarray  # for each thread, what it has pushed to each node of the graph
    foreign: list[tuple[int, int]]  # the ranges of nodes on other workers
    ranks: np.ndarray  # the recent iterates, one a row
    residuals: np.ndarray
    teleport: np.ndarray  # v on these nodes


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


@step
def prepare(
    here: Here,
    blocks: list[Block],
    firsts: list[int],
    foreign: list[tuple[int, int]],
    flags: tuple[bool, bool],
    depth: int,
    teleport: np.ndarray | None,
    start: np.ndarray | None,
) -> tuple[Ref, Ref, np.ndarray, int, int]:
    """Returns the state, the outgoing box, in-link counts, how many links stay in their lane, and a bad node."""
    shards = [as_sparse(block) for block in blocks]
    size, own = shards[0].columns, sum(map(len, shards))
    lanes = _cut_into_lanes(here, shards, firsts, flags)

    def weigh(lane: list[_Piece]) -> tuple[np.ndarray, int]:
        in_links = here.zeros(size, np.uint32)
        return in_links, max((links.weigh_links(*piece.links, in_links) for piece in lane), default=-1)

    counts, unusable = zip(*here.parallel(weigh, lanes), strict=True)
    staying = sum(
        int(in_links[piece.first :][: piece.stop - piece.start].sum())
        for in_links, lane in zip(counts, lanes, strict=True)
        for piece in lane
    )
    nodes = _Nodes(
        lanes,
        here.zeros((len(lanes), size), np.float64),
        foreign,
        here.zeros((depth, own), np.float64),
        here.empty((depth, own), np.float64),
        np.broadcast_to(1 / size, own) if teleport is None else teleport,
    )
    nodes.residuals[0] = nodes.teleport if start is None else start
    return here.keep(nodes), here.keep(nodes.boxes[0]), sum(counts[1:], counts[0]), staying, max(unusable)


@step
def sweep(
    here: Here, nodes: _Nodes, mixture: np.ndarray | None, slot: int, damping: float, passes: int
) -> float:
    """Sweep iterate `slot`, or a mixture of the iterates into that slot. Returns what followed no link.

    It makes so many Gauss-Seidel `passes`, or with 0 a power step.
    """
    for start, stop in nodes.foreign:
        nodes.boxes[0, start:stop] = 0

    def sweep_lane(lane: int) -> float:
        teleported = 0.0
        for piece in nodes.lanes[lane]:
            if mixture is not None:
                links.combine(nodes.ranks, mixture, slot, piece.start, piece.stop)
                links.combine(nodes.residuals, mixture, slot, piece.start, piece.stop)
            own = slot, slice(piece.start, piece.stop)
            residual, ranks = nodes.residuals[own], nodes.ranks[own]
            for number in range(max(passes, 1)):
                if number:  # what is left to pass on is in the box
                    residual.fill(0)
                teleported += links.push(
                    *piece.links, damping, passes > 0, residual, ranks, nodes.boxes[lane]
                )
        return teleported

    teleported = sum(here.parallel(sweep_lane, range(len(nodes.lanes))))
    for start, stop in nodes.foreign:
        links.drain(nodes.boxes[1:], start, nodes.boxes[0, start:stop])
    return teleported


@step
def collect(
    here: Here,
    nodes: _Nodes,
    arrivals: list[Any],
    teleported: float,
    slot: int,
    count: int,
    first_sweep: bool,
) -> np.ndarray:
    """Sum what was pushed to this worker's nodes into their new residual. Returns `links.measure`'s sums.

    `arrivals` holds what other workers pushed, each with its place in this worker's vectors.
    """

    def collect_lane(lane: list[_Piece]) -> np.ndarray:
        sums = np.zeros(count + 1)
        for piece in lane:
            own = slice(piece.start, piece.stop)
            residual = np.multiply(nodes.teleport[own], teleported, out=nodes.residuals[slot, own])
            links.drain(nodes.boxes, piece.first, residual)
            for offset, pushed in arrivals:
                if offset <= piece.start < offset + len(pushed):
                    residual += pushed[piece.start - offset : piece.stop - offset]
            if first_sweep:  # it pushed x itself, which gave Mx
                residual -= nodes.ranks[slot, own]
            links.measure(nodes.residuals, count, slot, piece.start, piece.stop, sums)
        return sums

    return np.sum(here.parallel(collect_lane, nodes.lanes), axis=0)


@step
def read_scores(here: Here, nodes: _Nodes, slot: int) -> np.ndarray:
    return nodes.ranks[slot] + nodes.residuals[slot]


@step
def total_rank(here: Here, nodes: _Nodes, slot: int) -> float:
    return float(nodes.ranks[slot].sum())


@step
def add_reverse_links(here: Here, block: Block, reverse: Sharded, start: int) -> Ref:
    forward = as_sparse(block).to_scipy()
    if forward.nnz and forward.data.min() < 0:  # the reverse link could hide it
        raise _unusable(start + int(forward.tocoo().row[forward.data.argmin()]))
    both = forward + as_sparse(here.rows(reverse, start, start + len(block))).to_scipy()
    return here.keep(Csr.from_scipy(both))


def _unusable(node: int) -> InvalidInput:
    return InvalidInput(f"the links in row {node} have a negative weight, or one too extreme to be summed")


class _Iteration:
    """The workers' state, seen from the driver."""

    def __init__(
        self, run: Run, graph: Sharded, options: PageRankOptions, depth: int, vectors: list[np.ndarray | None]
    ) -> None:
        self._run, self._size, self._damping = run, graph.shape[0], options.damping
        held: dict[str, list[tuple[Ref, int, int]]] = {}
        for shard, (start, stop) in zip(graph.shards, pairwise(graph.cuts), strict=True):
            if stop > start:
                held.setdefault(shard.worker, []).append((shard, start, stop))
        self._ranges = [[(start, stop) for _, start, stop in shards] for shards in held.values()]
        tasks = []
        for (worker, shards), own in zip(held.items(), self._ranges, strict=True):
            foreign = [span for spans in self._ranges if spans is not own for span in spans]
            parts = [v if v is None else np.concatenate([v[a:b] for a, b in own]) for v in vectors]
            blocks, firsts = [shard for shard, _, _ in shards], [start for start, _ in own]
            flags = options.self_links, options.weighted
            tasks.append((worker, prepare, [blocks, firsts, foreign, flags, depth, *parts]))
        self._nodes, boxes, counts, staying, unusable = zip(*run.call(tasks), strict=True)
        if max(unusable) >= 0:
            raise _unusable(max(unusable))
        self.in_links = sum(counts[1:], counts[0])
        self.crossing = 1 - sum(staying) / max(self.in_links.sum(), 1)
        self._arrivals = Each([self._sent_to(index, boxes) for index in range(len(boxes))])

    def _sent_to(self, index: int, boxes: tuple[Ref, ...]) -> list[tuple[int, Ref]]:
        own = self._ranges[index]
        offsets = np.cumsum([0, *(stop - start for start, stop in own)]).tolist()
        others = boxes[:index] + boxes[index + 1 :]
        return [
            (offset, box.rows(*span)) for offset, span in zip(offsets, own, strict=False) for box in others
        ]

    def advance(
        self, mixture: np.ndarray | None, slot: int, count: int, first: bool, passes: int
    ) -> np.ndarray:
        teleported = self._run.sum(sweep, self._nodes, mixture, slot, self._damping, passes)
        return self._run.sum(collect, self._nodes, self._arrivals, teleported, slot, count, first)

    def total(self, slot: int) -> float:
        return self._run.sum(total_rank, self._nodes, slot)

    def saved(self, slot: int) -> dict[str, Any]:
        return {"scores": self.scores(slot)}

    def scores(self, slot: int) -> np.ndarray:
        scores = np.empty(self._size)
        for own, part in zip(self._ranges, self._run.map(read_scores, self._nodes, slot), strict=True):
            for start, stop in own:
                scores[start:stop], part = part[: stop - start], part[stop - start :]
        # Raising a negative score to 0 removes as much error as scaling back to a sum of 1 can add.
        np.maximum(scores, 0, out=scores)
        scores /= scores.sum()
        return scores


def _least_residual(products: np.ndarray) -> np.ndarray:
    """The mixture c with Σc = 1 that minimises ‖Σ c[k] · r[k]‖₂, given the residuals' inner products."""
    norms = np.sqrt(products.diagonal()) + 1e-150
    cosines = products / np.outer(norms, norms) + 1e-10 * np.eye(len(norms))
    mixture = np.linalg.solve(cosines, norms.min() / norms) / norms
    return mixture / mixture.sum()


def _distribution(values: np.ndarray | None) -> np.ndarray | None:
    if values is None:
        return None
    scaled = np.asarray(values, np.float64) / values.max()
    return scaled / scaled.sum()


def check(
    options: PageRankOptions,
    *,
    graph: Sharded,
    personalization: np.ndarray | None = None,
    start: np.ndarray | None = None,
    kept: Any = None,
) -> None:
    rows, columns = graph.shape
    if rows != columns or not rows:
        raise InvalidInput(f"a graph's matrix must be square and not empty, but this is {rows} × {columns}")
    for name, values in ("personalization", personalization), ("start", start):
        if values is not None and not (isinstance(values, np.ndarray) and values.shape == (rows,)):
            raise InvalidInput(f"{name} needs one value for each of the {rows:,} nodes")
        if values is not None and not (values.min() >= 0 and 0 < values.max() < np.inf):
            raise InvalidInput(f"the values of {name} must be finite, not negative and not all zero")


@job("pagerank", PageRankOptions, check)
def pagerank(
    run: Run,
    options: PageRankOptions,
    *,
    graph: Sharded,
    personalization: np.ndarray | None = None,
    start: np.ndarray | None = None,
    kept: Any = None,
) -> dict[str, Any]:
    """`kept` is the client's own, such as the nodes' ids, and comes back with the results."""
    vectors = 2 * MIXED_ITERATES + 2 + 2 * len(run.workers)
    run.require_room(8 * vectors * graph.shape[0], f"a graph of {graph.shape[0]:,} nodes")
    if not options.directed:
        reverse = transposed(run, graph)
        graph = Sharded.of(run.map(add_reverse_links, graph.shards, reverse, Each(graph.cuts)))
        run.free(reverse.shards)
    accelerated = options.solver != "power" and not options.iterations
    history = History(run, options.tol, options.iterations or options.max_iter, "error bound")
    if run.resume:
        start = run.resume["scores"]
    elif start is None and options.iterations:
        start = np.ones(graph.shape[0])
    depth, d = MIXED_ITERATES if accelerated else 1, options.damping
    state = _Iteration(run, graph, options, depth, [_distribution(personalization), _distribution(start)])

    products, total, mixing = np.zeros((depth, depth)), 1.0, accelerated
    slot, count = 0, 1
    # Where few links cross between threads or workers, a second pass gains as much without an exchange.
    passes = PASSES_PER_MIXTURE if state.crossing < _FEW_CROSSINGS else 1
    for sweeps in itertools.count():
        mixture = None
        if mixing and sweeps and (sweeps - 1) % (PASSES_PER_MIXTURE // passes) == 0:
            mixture = _least_residual(products[:count, :count])
            slot, count = (slot + 1) % depth, min(count + 1, depth)
        sums = state.advance(mixture, slot, count, not sweeps, passes if accelerated and sweeps else 0)
        products[slot, :count] = products[:count, slot] = sums[:-1]
        bound = sums[-1] * d / (1 - d)
        if accelerated and bound / total <= options.tol:  # Gauss-Seidel lets Σx drift from 1
            total = abs(state.total(slot))
        history.add(bound / total, partial(state.saved, slot))
        if history.exhausted or (history.converged and not options.iterations):
            break
        # Mixing has no guarantee, so it ends for good if it falls behind the one that plain sweeps have.
        mixing = mixing and sums[-1] <= 100 * d**sweeps
    return {
        "scores": state.scores(slot),
        "in_links": state.in_links,
        "kept": kept,
        "fixed_count": bool(options.iterations),
        "solver": "anderson" if accelerated else "power",
        **history.results(),
    }
