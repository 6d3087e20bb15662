"""PageRank: the x ≥ 0 with Σx = 1 and x = Mx, where Mx = d · Pᵀx + (all that follows no link) · v.

P is the link matrix with its rows scaled to sum to 1, d the damping and v the personalisation.

Both solvers carry the residual r = Mx − x beside x. A sweep adds r to x and pushes it along the out-links,
which gives the next r: the graph is read as it is stored and never transposed. Since Σr = 0 and M shrinks
such vectors by d, x + r is within d · ‖r‖₁ / (1 − d) of the answer, and that bound is the stopping rule.

`power` is exactly that sweep. `anderson` lets a node pass on at once what it got earlier in the sweep
(Gauss-Seidel), and starts sweeps from the mixture of recent iterates that has
the least residual (Anderson, "Iterative procedures for nonlinear integral equations", 1965).
"""

import itertools
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from mixwell_core.batch.algorithms.transpose import transposed
from mixwell_core.batch.blocks import Block, Csr
from mixwell_core.batch.devices.contracts import Array, Nodes
from mixwell_core.batch.iterating import History
from mixwell_core.batch.iterative_options import PageRankOptions
from mixwell_core.batch.kernels.rows import as_sparse
from mixwell_core.batch.registry import job, step
from mixwell_core.batch.run import Each, Run
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here
from mixwell_core.errors import InvalidInput

MIXED_ITERATES = 4
PASSES_PER_MIXTURE = 2  # mixing after every pass saves fewer than it costs
_FEW_CROSSINGS = 0.25  # of the links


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
) -> tuple[Ref, Ref, np.ndarray, int, int, int]:
    """Returns the nodes and their box, and then what they have counted."""
    device, shards = here.device, [as_sparse(block) for block in blocks]
    nodes = device.sweeps.attach(here, shards, firsts, foreign, flags, depth, teleport)
    start = teleport if start is None else start
    nodes.residuals[0] = 1 / shards[0].columns if start is None else device.put(start)
    kept = here.keep(nodes), here.keep(device.window(nodes.box))
    return *kept, nodes.in_links, nodes.links, nodes.staying, nodes.unusable


@step
def sweep(here: Here, nodes: Nodes, *settings: Any) -> float:
    return nodes.sweep(here, *settings)


@step
def collect(here: Here, nodes: Nodes, *settings: Any) -> np.ndarray:
    return nodes.collect(here, *settings)


def _scores(nodes: Nodes, slot: int) -> Array:
    """Raising a negative score to 0 removes as much error as scaling back to a sum of 1 can add."""
    scores = nodes.ranks[slot] + nodes.residuals[slot]
    return np.maximum(scores, 0, out=scores)


@step
def total_score(here: Here, nodes: Nodes, slot: int) -> float:
    return float(_scores(nodes, slot).sum())


@step
def read_scores(here: Here, nodes: Nodes, slot: int, total: float | None) -> np.ndarray:
    """Without a `total`, these are all the nodes."""
    scores = _scores(nodes, slot)
    scores /= total or scores.sum()
    return here.device.get(scores)


@step
def total_rank(here: Here, nodes: Nodes, slot: int) -> float:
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
        self._nodes, boxes, counts, links, staying, unusable = zip(*run.call(tasks), strict=True)
        if max(unusable) >= 0:
            raise _unusable(max(unusable))
        self.in_links = sum(counts[1:], counts[0])
        self.crossing = 1 - sum(staying) / max(sum(links), 1)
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
        if len(self._nodes) == 1:
            return self._run.map(read_scores, self._nodes, slot, None)[0]
        scores, total = np.empty(self._size), self._run.sum(total_score, self._nodes, slot)
        for own, part in zip(self._ranges, self._run.map(read_scores, self._nodes, slot, total), strict=True):
            for start, stop in own:
                scores[start:stop], part = part[: stop - start], part[stop - start :]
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
