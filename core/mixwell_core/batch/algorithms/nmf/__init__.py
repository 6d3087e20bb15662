"""Non-negative matrix factorisation: minimise ‖A − WH‖² over W ≥ 0 and H ≥ 0.

A is sharded along its longer side, transposed first if it is wide, so that only the short factor travels.
Below, A ≈ L · Sᵀ. Each shard keeps its rows of the long factor L, and updates a share of the short factor S.
In one round the shards gather S, update L, and make their parts of AᵀL. In the next each sums its share of AᵀL
and updates S there. The driver sees only LᵀL, SᵀS and the error, ‖A‖² − 2⟨AᵀL, S⟩ + ⟨LᵀL, SᵀS⟩: WH is never formed.

`mu` is from Lee and Seung, "Algorithms for non-negative matrix factorization" (2001). `hals` minimises over
one component at a time, with the extrapolation of Ang and Gillis, "Accelerating nonnegative matrix
factorization algorithms using extrapolation" (2019).
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixwell_core.batch.algorithms.nmf.starts import start_by_svd, start_randomly
from mixwell_core.batch.algorithms.nmf.state import Factors, one_shard_each
from mixwell_core.batch.algorithms.transpose import transposed
from mixwell_core.batch.blas import serial_blas
from mixwell_core.batch.blocks import Block, Csr
from mixwell_core.batch.iterating import History
from mixwell_core.batch.iterative_options import NmfOptions
from mixwell_core.batch.kernels import factors
from mixwell_core.batch.kernels.factorising import gram_of
from mixwell_core.batch.kernels.factors import KEEP, MULTIPLICATIVE, padded
from mixwell_core.batch.kernels.rows import with_type
from mixwell_core.batch.options import Options
from mixwell_core.batch.registry import job, step
from mixwell_core.batch.run import Each, Run
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here
from mixwell_core.errors import InvalidInput, LimitExceeded
from mixwell_core.host import machine_memory

_SMALL_ENTRIES, _STARTS_IF_SMALL = 400_000, 8
_SAME_MINIMUM = 1e-5  # errors that differ by a smaller part
_START_BYTES = 32  # for each entry of the short factor
_STALL_WINDOW = 5  # iterations
_INSPECTED = 1 << 22  # entries, by one thread at a time


@step
def inspect(here: Here, block: Block, start: int) -> tuple[float, float, list[tuple[int, int]]]:
    """The sum of the entries and of their squares, and the place of a negative one."""
    values = block.data if isinstance(block, Csr) else block.ravel()
    starts = range(0, max(len(values), 1), _INSPECTED)
    totals, sums, places = zip(
        *here.parallel(lambda at: factors.summarise(values[at : at + _INSPECTED]), starts), strict=True
    )
    total, squares = sum(totals), sum(sums)
    negative = next((at + place for at, place in zip(starts, places, strict=True) if place >= 0), -1)
    if negative < 0:
        return total, squares, []
    if isinstance(block, Csr):
        row, column = np.searchsorted(block.indptr, negative, "right") - 1, block.indices[negative]
    else:
        row, column = divmod(negative, block.shape[1])
    return total, squares, [(start + int(row), int(column))]


class _Momentum:
    """Grows while the error falls, but stays below the last value at which it rose."""

    def __init__(self, value: float = 0.5, ceiling: float = 1.0) -> None:
        self.value, self.ceiling = value, ceiling

    def adapt(self, improved: bool) -> None:
        if improved:
            self.value, self.ceiling = min(self.ceiling, 1.05 * self.value), min(1.0, 1.01 * self.ceiling)
        else:
            self.value, self.ceiling = self.value / 1.5, self.value


def _checked_sums(run: Run, matrix: Sharded, name: str) -> tuple[float, float]:
    totals, squares, negatives = zip(*run.map(inspect, matrix.shards, Each(matrix.cuts)), strict=True)
    for found in negatives:
        for row, column in found:
            raise InvalidInput(f"NMF needs entries ≥ 0, but {name} is negative in row {row}, column {column}")
    if sum(squares) > float(np.finfo(matrix.dtype).max) ** 0.75:
        raise InvalidInput(f"{name} has entries too large to be squared in {matrix.dtype}: scale it down")
    return sum(totals), sum(squares)


def check(options: NmfOptions, *, a: Sharded, w: Sharded | None = None, h: Sharded | None = None) -> None:
    (rows, columns), rank = a.shape, options.rank
    if rank > min(rows, columns):
        raise InvalidInput(
            f"rank={rank} is too high: a {rows} × {columns} matrix allows {min(rows, columns)}"
        )
    if (w is None) != (h is None):
        raise InvalidInput("a given start needs both w and h")
    for name, start, shape in ("w", w, (rows, rank)), ("h", h, (rank, columns)):
        if start is not None and (start.shape != shape or start.sparse):
            raise InvalidInput(f"the start {name} must be a dense matrix of shape {shape}, not {start.shape}")


def _stall(errors: list[float]) -> float:
    """By which part of itself the error has moved in each of the last iterations, on average."""
    recent = errors[-_STALL_WINDOW - 1 :]
    if len(recent) <= _STALL_WINDOW:
        return math.inf
    return (max(recent) - min(recent)) / _STALL_WINDOW / max(recent[-1], 1e-30)


@dataclass
class _Problem:
    """The matrix with its longer side down, and the given L and S if there are any."""

    run: Run
    options: NmfOptions
    a: Sharded
    wide: bool
    total: float
    squares: float
    given: tuple[Sharded, np.ndarray] | None

    def start(self, number: int) -> Factors:
        run, options, a = self.run, self.options, self.a
        state, seed = Factors(run, a, options.rank), [options.seed, number]
        typical = math.sqrt(self.total / math.prod(a.shape) / options.rank)  # such factors have A's mean
        if self.given:
            state.set_long(self.given[0], self.given[0])
            state.set_short(self.given[1], self.given[1])
        elif options.init == "random" or number:
            start_randomly(state, seed, typical)
        else:  # a multiplicative update never leaves zero
            start_by_svd(state, seed, math.sqrt(self.squares), 0.1 * typical * (options.solver == "mu"))
        return state

    def descend(self, part: tuple[int, int], earlier: list[float]) -> tuple[Factors, History]:
        """Iterate from one start. `earlier` has the errors that the starts before it reached."""
        run, options, a = self.run, self.options, self.a
        history, momentum = History(run, options.tol, options.max_iter, "error", part), _Momentum()
        if history.resumed:
            state, momentum = Factors(run, a, options.rank), _Momentum(*history.resumed["momentum"])
            state.restore(history.resumed)
        else:
            state = self.start(part[0])

        def saved() -> dict[str, Any]:
            return state.saved() | {"momentum": [momentum.value, momentum.ceiling], "earlier": list(earlier)}

        # Where the products cost much more than a sweep, more sweeps use them better.
        sweeps = [min(2 + a.nnz // (8 * side * options.rank), 6) for side in a.shape]
        resolution = 4 * math.sqrt(np.finfo(a.dtype).eps)  # the error is a difference of squares
        if options.solver == "mu" and not self.wide:
            state.update_long(KEEP)
        while not history.over:
            if options.solver == "hals":
                state.update_long(sweeps[0], momentum.value if history.values else 0.0)
                state.update_short(sweeps[1], momentum.value if history.values else 0.0)
                state.keep_balanced()
            elif self.wide:  # H comes first
                state.update_long(MULTIPLICATIVE)
                state.update_short(MULTIPLICATIVE)
            else:
                state.update_short(MULTIPLICATIVE)
                state.update_long(MULTIPLICATIVE)
                state.update_short(KEEP)
            error = math.sqrt(max(1 - state.explained / self.squares, 0))
            improved = not history.values or error <= history.values[-1]
            momentum.adapt(improved)
            if not improved:
                state.drop_extrapolation()
            distance = 0.0 if error < resolution else _stall([*history.values[-_STALL_WINDOW:], error])
            history.add(error, saved, distance if options.tol else math.inf)
        return state, history

    def best_descent(self) -> tuple[Factors, History]:
        """A descent ends in a local minimum. A small matrix gets more until the best has been found twice."""
        options = self.options
        cheap = self.a.nnz <= _SMALL_ENTRIES and options.solver == "hals"
        starts = 1 if self.given else options.starts or (_STARTS_IF_SMALL if cheap else 1)
        errors: list[float] = list(self.run.resume["earlier"]) if self.run.resume else []
        best: tuple[Factors, History] | None = None
        while len(errors) < starts:
            state, history = self.descend((len(errors), starts), errors)
            if history.values[-1] < min(errors, default=math.inf) * (1 - _SAME_MINIMUM):
                if best:
                    best[0].free()
                best = state, history
            else:
                state.free()
            errors.append(history.values[-1])
            if not options.starts and (len(_at_best(errors)) > 1 or not history.converged):
                break
        return best or self.descend((_at_best(errors)[0], starts), errors)  # it was lost with a worker


def _at_best(errors: list[float]) -> list[int]:
    return [i for i, error in enumerate(errors) if error <= min(errors) * (1 + _SAME_MINIMUM) + 1e-6]


def _require_room(run: Run, a: Sharded, rank: int) -> None:
    short, long = sorted(a.shape)
    entries = rank * (3 * long + 3 * short * len(run.workers))
    run.require_room(entries * a.dtype.itemsize, f"a factorisation of rank {rank:,}")
    needed, held = _START_BYTES * short * rank, machine_memory()
    if needed > held:  # a start is made by the driver, whose arrays cannot go to disk
        raise LimitExceeded(
            f"the start of a factorisation of rank {rank:,} needs about {needed / 1e9:,.1f} GB, "
            f"but the coordinator has {held / 1e9:,.1f} GB of memory"
        )


@job("nmf", NmfOptions, check)
@serial_blas()
def nmf(
    run: Run, options: NmfOptions, *, a: Sharded, w: Sharded | None = None, h: Sharded | None = None
) -> dict[str, Any]:
    _require_room(run, a, options.rank)
    wide, given = a.shape[1] > a.shape[0], None
    total, squares = _checked_sums(run, a, "the matrix")
    if squares < float(np.finfo(a.dtype).tiny) ** 0.6:
        raise InvalidInput("the matrix is zero, or too close to zero to be squared: nothing to factorise")
    if w is not None and h is not None:
        _checked_sums(run, w, "the start w")
        _checked_sums(run, h, "the start h")
        given = (transposed(run, h), run.gather(w)) if wide else (w, run.gather(h).T)
    problem = _Problem(
        run, options, one_shard_each(run, transposed(run, a) if wide else a), wide, total, squares, given
    )
    state, history = problem.best_descent()
    long, short = state.factor("long"), state.factor("short_plain")
    w, h = (short, transposed(run, long)) if wide else (long, transposed(run, short))
    h = replace(a, shards=h.shards)  # with the vocabulary, if there is one
    return {"w": w, "h": h, "error": history.values[-1], "solver": options.solver, **history.results()}


@step
def fit_rows(here: Here, block: Block, h: Sharded) -> Ref:
    """The W ≥ 0 that minimises ‖block − WH‖, by sweeps until each row has settled."""
    rank, short = h.shape[0], padded(here.rows(h).T, np.float64)
    g, w = gram_of(short), here.empty((len(block), rank), block.dtype)

    def fit(start: int) -> None:
        part = with_type(block[start : start + 256], np.float64)
        b, long, plain = (factors.blank(len(part), rank, np.float64) for _ in range(3))
        factors.multiply(part, short, b)
        for _ in range(1000):
            before = long.copy()
            factors.update(b, g, rank, 16, 0.0, long, plain)
            if (np.abs(long - before).max(axis=1) <= 1e-9 * long.max(axis=1)).all():
                break
        w[start : start + len(part)] = long[:, :rank]

    with serial_blas():
        here.parallel(fit, range(0, len(block), 256), report=True)
    return here.keep(w)


def check_transform(options: Options, *, a: Sharded, h: Sharded) -> None:
    if a.shape[1] != h.shape[1] or h.sparse:
        raise InvalidInput(f"the factors have {h.shape[1]} columns, but these rows have {a.shape[1]}")
    if a.vocabulary and h.vocabulary and a.vocabulary != h.vocabulary:
        raise InvalidInput("this matrix was made from documents with another vocabulary; pass the documents")


@job("nmf-transform", Options, check_transform)
def transform(run: Run, options: Options, *, a: Sharded, h: Sharded) -> dict[str, Any]:
    _checked_sums(run, a, "the matrix")
    with run.phase("fitting rows", 1.0):
        return {"matrix": Sharded.of(run.map(fit_rows, a.shards, h))}
