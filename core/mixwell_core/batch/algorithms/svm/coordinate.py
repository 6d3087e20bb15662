"""Dual coordinate ascent for the linear kernel and many features, such as words.

A pass changes w after every example, which no exchange between workers could keep up with. So the problems
are divided among threads and workers, not the examples: each worker that has problems holds a copy of X,
and solves as many at once as a vector has lanes. Data too large for that goes to `newton`.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from mixwell_core.batch.algorithms.svm.problems import Problems, Solution, relative_gap
from mixwell_core.batch.blocks import Csr, even_cuts
from mixwell_core.batch.iterating import History
from mixwell_core.batch.kernels import ascent
from mixwell_core.batch.kernels.layout import as_type
from mixwell_core.batch.kernels.rows import as_sparse, squared_norms
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Run
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here
from mixwell_core.intrinsics import VECTOR_BYTES

_MOST_PASSES = 16  # between two looks at the gap


@dataclass
class _Group:
    """Problems that share the lanes of a vector."""

    count: int
    tables: np.ndarray
    rests: np.ndarray  # for how many visits in a row each example has not moved
    beta: np.ndarray
    w: np.ndarray
    intercepts: np.ndarray
    sums: np.ndarray  # the duals and the gaps


@dataclass
class _Copy:
    x: Csr
    norms: np.ndarray
    classes: np.ndarray
    costs: np.ndarray
    ridges: np.ndarray
    bias: float
    groups: list[_Group]


@step
def begin(here: Here, x: Sharded, dtype: str, common: list[Any], groups: list[list[Any]]) -> Ref:
    """Each group comes as its tables and the β that it starts from, if any."""
    rows = here.rows(x)
    rows = as_type(here, as_sparse(rows), dtype)
    assert isinstance(rows, Csr)
    classes, costs, ridges, bias = common
    own = _Copy(rows, squared_norms(rows), classes, costs, ridges, bias, [])
    width = VECTOR_BYTES // rows.dtype.itemsize
    for tables, start in groups:
        count = tables.shape[2]
        group = _Group(
            count,
            np.pad(tables.astype(dtype), [(0, 0), (0, 0), (0, width - count)]),
            np.zeros(len(rows), np.uint8),
            here.zeros((len(rows), width), dtype),
            here.zeros((rows.columns, width if count > 1 else 1), dtype),
            np.zeros(width, dtype),
            np.array([[0.0] * count, [1.0] * count]),
        )
        if start is not None:
            group.beta[:, :count], group.w[:, :count] = start, rows.to_scipy().T @ start
            group.intercepts[:count] = own.bias * start.sum(axis=0, dtype=np.float64)
        own.groups.append(group)
    return here.keep(own)


@step
def ascend(here: Here, own: _Copy, first: int, passes: int, seed: int, tol: float) -> np.ndarray:
    """Make passes for the groups that have not converged. Returns each problem's dual and gap."""

    def ascend_group(group: _Group) -> None:
        state = group.rests, group.beta, group.w, group.intercepts
        random = np.random.default_rng([seed, first])
        for number in range(first, first + passes):
            here.check()
            # A row that has rested r times is due in every 2^r-th pass.
            due = (group.rests <= (number & -number or 256).bit_length() - 1).nonzero()[0]
            random.shuffle(due)
            ascent.linear_pass(
                own.x.arrays, due, own.classes, group.tables, own.ridges, own.norms, own.bias, *state
            )
        sums = ascent.linear_gaps(own.x.arrays, own.classes, group.tables, own.costs, own.ridges, *state)
        group.sums = sums[:, : group.count]

    here.parallel(ascend_group, [group for group in own.groups if relative_gap(*group.sums).max() > tol])
    return np.hstack([group.sums for group in own.groups])


@step
def read_weights(here: Here, own: _Copy) -> list[np.ndarray]:
    return [np.vstack([g.w[:, : g.count], g.intercepts[: g.count]]) for g in own.groups]


@step
def read_beta(here: Here, own: _Copy) -> np.ndarray:
    return np.hstack([group.beta[:, : group.count] for group in own.groups])


def _passes_needed(gaps: list[float], last_passes: int, tol: float) -> int:
    """How many more passes should reach `tol`, at the rate of the last ones."""
    if len(gaps) < 2 or gaps[-1] >= gaps[-2]:
        return min(last_passes + 1, _MOST_PASSES)
    needed = last_passes * math.log(tol / gaps[-1]) / math.log(gaps[-1] / gaps[-2])
    return min(math.ceil(needed), 2 * last_passes, _MOST_PASSES)


def solve(run: Run, problems: Problems) -> list[Solution]:
    options, count, x = problems.options, problems.count, problems.x
    scale = max(problems.largest_norm, 1) * problems.costs.max()
    dtype = np.dtype("float32" if options.tol >= 1e-4 * max(1, scale / 1000) else "float64")
    history = History(run, options.tol, options.max_iter or 1000, "gap")
    tables = np.stack([problems.signs, *problems.bounds()], axis=1)
    workers = sorted(run.capacities, key=lambda worker: worker.id != x.shards[0].worker)[:count]
    tasks = []
    for worker, (first, last) in zip(workers, pairwise(even_cuts(count, len(workers))), strict=True):
        rounds = math.ceil((last - first) * dtype.itemsize / VECTOR_BYTES / worker.threads)
        cuts = first + np.array(even_cuts(last - first, min(rounds * worker.threads, last - first)))
        groups = [
            [tables[:, :, a:b], history.resumed["beta"][:, a:b] if history.resumed else None]
            for a, b in pairwise(cuts)
        ]
        common = [problems.classes, problems.costs, problems.ridges, options.bias]
        tasks.append((worker.id, begin, [x, dtype.name, common, groups]))
    copies = run.call(tasks)
    done, passes = (history.resumed or {}).get("passes", (0, 3))

    def saved() -> dict[str, Any]:
        return {"beta": np.hstack(run.map(read_beta, copies)), "passes": (done + passes, passes)}

    while True:
        duals, gaps = np.hstack(run.map(ascend, copies, done, passes, options.seed, options.tol))
        history.add(relative_gap(duals, gaps).max(), saved)
        if history.over:
            break
        done, passes = done + passes, _passes_needed(history.values, passes, options.tol)
    weights = [column for part in run.map(read_weights, copies) for group in part for column in group.T]
    curve = np.array(history.values)
    return [Solution(w, None, dual, curve, history.converged) for w, dual in zip(weights, duals, strict=True)]
