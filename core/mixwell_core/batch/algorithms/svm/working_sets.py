"""Block coordinate ascent for any kernel, in memory that grows only with the data.

Each shard keeps f = Kβ for its examples. A round broadcasts the examples whose β has just changed; each shard
computes their kernel values, updates f, and offers its worst violators. The driver solves the dual on the
worst of all, with the rest fixed. Half of them want β raised and half lowered, so that they can trade.
The last set's examples that are strictly within their bounds stay in it: else the rounds would undo each other.
"""

import math
from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from mixwell_core.batch.algorithms.svm.problems import Problems, Solution, fetch_rows, members, relative_gap
from mixwell_core.batch.blocks import Block, stack_rows
from mixwell_core.batch.devices import CPU
from mixwell_core.batch.devices.contracts import Array, KernelRows
from mixwell_core.batch.iterating import History
from mixwell_core.batch.kernels import ascent
from mixwell_core.batch.kernels.mercer import PANEL, KernelFunction
from mixwell_core.batch.kernels.rows import take_rows, with_type
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Each, Run
from mixwell_core.batch.sharded import Ref
from mixwell_core.batch.worker import Here

_SHRINK = 0.1  # a working set is solved until its largest violation is down to this part
_STEPS = 100 * PANEL


@dataclass
class _Examples:
    numbers: np.ndarray  # in the whole training set
    rows: Block
    dtype: str  # of the kernel's values
    kernel_rows: KernelRows
    y: Array
    costs: Array
    beta: Array
    f: Array  # Kβ without the bias
    pulls: Array


@dataclass
class _Set:
    """Examples that the driver has."""

    numbers: np.ndarray
    pulls: np.ndarray
    rows: Block

    def part(self, places: np.ndarray) -> "_Set":
        return _Set(self.numbers[places], self.pulls[places], take_rows(self.rows, places))

    @staticmethod
    def joined(sets: list["_Set"]) -> "_Set":
        numbers, pulls = np.concatenate([s.numbers for s in sets]), np.concatenate([s.pulls for s in sets])
        return _Set(numbers, pulls, stack_rows([s.rows for s in sets]))


@step
def begin(here: Here, block: Block, first: int, y: np.ndarray, costs: np.ndarray, dtype: str) -> Ref:
    chosen, rows = members(block, y)
    device = here.device
    vectors = (
        device.put(y[chosen]),
        device.put(costs[chosen]),
        *device.zeros(here, (3, len(rows)), np.float64),
    )
    return here.keep(
        _Examples(first + chosen, rows, dtype, device.kernel_sums.attach(here, rows, dtype), *vectors)
    )


def _strongest(pulls: Array, count: int) -> Array:
    """The sorted places of the `count` strongest pulls: as many up as down, where there are enough."""
    up, down = np.flatnonzero(pulls > 0), np.flatnonzero(pulls < 0)
    sides = []
    for side, other in (up, down), (down, up):
        wanted = count - min(len(other), count // 2)
        sides.append(
            side[np.argpartition(-np.abs(pulls[side]), wanted)[:wanted]] if len(side) > wanted else side
        )
    return np.sort(np.concatenate(sides))


@step
def advance(
    here: Here, own: _Examples, function: list[Any], moved: list[Any], offset: float
) -> tuple[float, float, np.ndarray, np.ndarray, Block]:
    """Apply a move: the examples' numbers, their rows, their new β and its change. `offset` is bias · Σβ.

    Returns this shard's part of the dual and of the gap, and its worst violators: numbers, pulls and rows.
    """
    device, (numbers, rows, beta, change) = here.device, moved
    if len(numbers) and len(own.y):
        places = np.searchsorted(own.numbers, numbers).clip(max=len(own.y) - 1)
        mine = own.numbers[places] == numbers
        own.beta[device.put(places[mine])] = device.put(beta[mine])
        own.kernel_rows.add_sums(here, KernelFunction(*function), rows, change, own.f)
    dual, gap = device.kernel_sums.survey(own.y, own.costs, own.beta, own.f, offset, own.pulls)
    strongest = _strongest(own.pulls, PANEL)
    worst, pulls = device.get(strongest), device.get(own.pulls[strongest])
    return dual, gap, own.numbers[worst], pulls, with_type(take_rows(own.rows, worst), own.dtype)


def _precision(problems: Problems) -> str:
    """float32 for the kernel's values, where what its rounding adds to a margin stays well below `tol`."""
    function, norm = problems.function, problems.largest_norm
    error = np.finfo(np.float32).eps * (
        function.largest(norm) if function.degree else 1 + function.gamma * norm
    )
    noise = error * problems.costs.max() * math.sqrt(len(problems.classes))
    return "float32" if noise < problems.options.tol / 2 and 1e-20 < norm < 1e20 else "float64"


def solve(
    run: Run, problems: Problems, number: int, history: History, solved: Callable[[], dict[str, Any]]
) -> Solution:
    x, bias, dtype = problems.x, problems.options.bias, _precision(problems)
    y, costs = problems.signs[problems.classes, number].astype(np.float64), problems.costs[problems.classes]
    shards = run.map(begin, x.shards, Each(x.cuts), problems.per_shard(y), problems.per_shard(costs), dtype)
    beta, function = np.zeros(len(y)), list(astuple(problems.function))
    moved: list[Any] = [np.empty(0, np.int64), None, None, None]
    if history.resumed:
        beta = history.resumed["beta"].copy()
        support = np.flatnonzero(beta)
        for numbers in np.array_split(support, len(support) // PANEL + 1):
            rows = with_type(fetch_rows(run, x, numbers), dtype)
            run.map(advance, shards, function, [numbers, rows, beta[numbers], beta[numbers]], 0.0)
    total, free = float(beta.sum()), None
    while True:
        replies = run.map(advance, shards, function, moved, bias * total)
        dual, gap = (sum(reply[part] for reply in replies) for part in (0, 1))
        history.add(relative_gap(dual, gap), lambda: {"beta": beta.copy(), **solved()})
        offered = _Set.joined([_Set(*reply[2:]) for reply in replies])
        if history.over or not len(offered.numbers):
            run.free(shards)
            return Solution.of(beta, dual, history)
        chosen = offered.part(_strongest(offered.pulls, PANEL))
        if free:
            chosen = _Set.joined(
                [chosen, free.part(np.flatnonzero(~np.isin(free.numbers, chosen.numbers))[:PANEL])]
            )
        old, ends = beta[chosen.numbers], y[chosen.numbers] * costs[chosen.numbers]
        k = CPU.kernel_sums.kernel_matrix(problems.function, chosen.rows)
        new = _improve(k, bias, chosen, old, np.minimum(ends, 0), np.maximum(ends, 0))
        free, changed = chosen.part(np.flatnonzero((new != 0) & (new != ends))), np.flatnonzero(new != old)
        moved = [chosen.numbers[changed], take_rows(chosen.rows, changed), new[changed], (new - old)[changed]]
        beta[chosen.numbers], total = new, total + float((new - old).sum())


def _improve(
    k: np.ndarray, bias: float, chosen: _Set, beta: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """A working set's new β. Its pulls are brought up to date."""
    count = len(beta)
    r, least, most = vectors = np.zeros((3, k.shape[1]), k.dtype)
    vectors[:, :count] = chosen.pulls, low - beta, high - beta
    change = ascent.solve_working_set(k, bias, r, least, most, _SHRINK, _STEPS)[:count]
    chosen.pulls[:] = r[:count]
    inside = np.clip(beta + change, low, high)
    return np.where(change == least[:count], low, np.where(change == most[:count], high, inside))
